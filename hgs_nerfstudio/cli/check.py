from pathlib import Path

from tyro.conf import Positional

from hgs_nerfstudio.scene.options import ReadingOptions, SceneOptions


def check(
    scene: Positional[Path], options: ReadingOptions, output: Path = Path("top-view.png"), overwrite: bool = False
) -> None:
    """Try whether this machine is ready, show what was understood of a scene, and test its poses against its images.

    hybrid-gs-lite reuses this command's seeding, unless it fits the drive in stretches.

    Args:
        scene: The scene's folder, or a video.
        output: The picture of the cameras and points from above.
        overwrite: Replace a file that hybrid-gs did not write.
    """
    from hgs_nerfstudio.importing.source import read_for_training
    from hgs_nerfstudio.reports.inspection import describe_scene
    from hgs_nerfstudio.reports.machine import describe_machine

    capture = read_for_training(SceneOptions(scene, **vars(options)))
    for lines in (describe_machine(), describe_scene(capture, output, overwrite)):
        for line in lines:
            print(line, flush=True)
