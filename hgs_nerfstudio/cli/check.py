from pathlib import Path

from tyro.conf import Positional


def check(
    scene: Positional[Path],
    train: tuple[str, ...] = (),
    target: tuple[str, ...] = (),
    downscale_factor: float = 1,
    metres_per_unit: float | None = None,
    scene_name: str = "",
    output: Path = Path("top-view.png"),
    overwrite: bool = False,
) -> None:
    """Try whether this machine is ready, show what was understood of a scene, and test its poses against its images.

    Args:
        scene: The scene's folder.
        train: What trains, as for street-data.
        target: What is rendered, as for street-data.
        downscale_factor: The size that you will train at. hybrid-gs-lite then reuses this command's seeding.
        metres_per_unit: The scale of the poses, as for street-data.
        scene_name: Which scene, where the folder holds several.
        output: The picture of the cameras and points from above.
        overwrite: Replace a file that hybrid-gs did not write.
    """
    from hgs_nerfstudio.reports.inspection import describe_scene
    from hgs_nerfstudio.reports.machine import describe_machine
    from hgs_nerfstudio.scene.reader import read_scene

    capture = read_scene(scene, train, target, downscale_factor, metres_per_unit, name=scene_name)
    for lines in (describe_machine(), describe_scene(capture, output, overwrite)):
        for line in lines:
            print(line, flush=True)
