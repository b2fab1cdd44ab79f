from pathlib import Path


def actors(load_config: Path, scenario: Path | None = None, data: Path | None = None) -> None:
    """List a street's actors, with where each first appears: metres along the recorded drive, and to its right.

    Args:
        load_config: A run's config.yml, or a packed street.
        scenario: A YAML file of changes to its traffic.
        data: Where the scene is now, if it has moved.
    """
    import numpy as np

    from hgs_nerfstudio.evaluation.scoring import as_text
    from hgs_nerfstudio.run import Run
    from hgs_nerfstudio.traffic.editing import Stage
    from hgs_nerfstudio.traffic.trajectory import FOREVER

    street = Run(load_config, data).with_scenario(scenario or ()).street
    stage = Stage(street.recording.scene.train, street.ground)
    lines = [["actor", "class", "size (m)", "from (s)", "to (s)", "along (m)", "right (m)", "speed (m/s)"]]
    for actor in street.actors:
        first, last = actor.trajectory.times[[0, -1]]
        speed = np.linalg.norm(actor.trajectory.velocity_at(first))
        figures = first, last if last < FOREVER else np.inf, *stage.locate(actor.trajectory.positions[0]), speed
        size = "×".join(f"{side:.1f}" for side in actor.size)
        lines.append([str(actor.number), actor.kind or "unknown", size, *(f"{x:z.1f}" for x in figures)])
    print(as_text(lines) if street.actors else "The street has no actors.")
