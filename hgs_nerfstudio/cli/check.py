from pathlib import Path

from tyro.conf import Positional


def check(
    scene: Positional[Path],
    train: tuple[str, ...] = (),
    target: tuple[str, ...] = (),
    metres_per_unit: float | None = None,
    output: Path = Path("top-view.png"),
    overwrite: bool = False,
) -> None:
    """Show what was understood of a scene, test its poses against its images, and say whether this machine is ready.

    Args:
        scene: The scene's folder.
        train: What trains, as for street-data.
        target: What is rendered, as for street-data.
        metres_per_unit: The scale of the poses, as for street-data.
        output: The picture of the cameras and points from above.
        overwrite: Replace a file that hybrid-gs did not write.
    """
    from hgs_nerfstudio.imaging import images
    from hgs_nerfstudio.reports.inspection import describe_machine, describe_scene
    from hgs_nerfstudio.runtime import storage
    from hgs_nerfstudio.scene.reader import read_scene

    if images.read_stamp(output) is None:
        storage.refuse_existing(output, overwrite)
    street = read_scene(scene, train, target, 1, metres_per_unit)
    for lines in (describe_scene(street, output), describe_machine()):
        for line in lines:
            print(line, flush=True)
