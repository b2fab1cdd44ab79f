from pathlib import Path

from tyro.conf import Positional

from hgs_nerfstudio.scene.options import ReadingOptions, SceneOptions


def run(
    drive: Positional[Path],
    options: ReadingOptions,
    output: Path,
    method: str | None = None,
    steps: int | None = None,
    lateral: float | None = None,
    preview: bool = True,
    ray_address: str | None = None,
    overwrite: bool = False,
) -> None:
    """From any drive to a street: next-lane.mp4, report.html and street.hgs. Run it again to continue after a stop.

    Args:
        drive: A video, a folder of frames, or any scene.
        output: The folder for those files, the run, and a video's scene.
        method: By default hybrid-gs on a GPU, and hybrid-gs-lite at a reduced size without one.
        steps: Training steps. By default they follow the method and the drive's length.
        lateral: Metres to the right for next-lane.mp4. By default a lane's width, to the side that has more road.
        preview: First write preview.mp4, from hybrid-gs-instant.
        ray_address: Fit a long drive's stretches on this Ray cluster (auto, or HOST:PORT).
        overwrite: Replace what was made from something else, or files that hybrid-gs did not write.
    """
    from hgs_nerfstudio.batch.whole_drive import Choices, run_drive

    run_drive(
        SceneOptions(drive, **vars(options)), output, Choices(method, steps, lateral, preview, ray_address), overwrite
    )
