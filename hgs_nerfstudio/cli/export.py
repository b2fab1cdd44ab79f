from pathlib import Path


def export(
    load_config: Path,
    output: Path,
    sky: bool = True,
    invented: bool = True,
    traffic: bool = True,
    scenario: Path | None = None,
    data: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Write a run's Gaussians as a standard splat PLY, or its ground as a mesh, in the dataset's frame.

    Args:
        load_config: A run's config.yml, or a packed street.
        output: The .ply file to write, or an .obj for the ground.
        sky: Keep the sky's dome.
        invented: Keep the copies in places that no frame saw.
        traffic: Write each actor as a PLY of its own, and their trajectories, into a folder beside it.
        scenario: A YAML file of changes to the traffic.
        data: Where the scene is now, if it has moved.
        overwrite: Replace an existing file.
    """
    from hgs_nerfstudio.outputs.export import Contents, export_street
    from hgs_nerfstudio.outputs.mesh import export_ground
    from hgs_nerfstudio.run import Run
    from hgs_nerfstudio.runtime.console import say

    run = Run(load_config, data).with_scenario(scenario or ())
    if output.suffix.lower() == ".obj":
        export_ground(run, output, overwrite)
    else:
        export_street(run, output, Contents(sky, invented, traffic), overwrite)
    if adjustment := run.street.recording.adjustment:
        say(f"{adjustment} The Gaussians belong with the adjusted ones, which hgs render --scene writes.")
