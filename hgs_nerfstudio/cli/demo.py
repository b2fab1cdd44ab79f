from pathlib import Path


def demo(
    output: Path = Path("hgs-demo"), steps: int = 1200, frames: int = 40, width: int = 480, overwrite: bool = False
) -> None:
    """Generate a three-lane street, train on one lane, and show the other two. It downloads nothing.

    Args:
        output: The folder for the scene, the run, comparison.png and comparison.mp4.
        steps: Training steps.
        frames: Frames a lane.
        width: Of each frame, in pixels.
        overwrite: Replace files that hybrid-gs did not write.
    """
    from hgs_nerfstudio.batch import training
    from hgs_nerfstudio.reports.comparison import write_comparison
    from hgs_nerfstudio.run import Run
    from hgs_nerfstudio.runtime.console import say
    from hgs_nerfstudio.runtime.outputs import Outputs
    from hgs_nerfstudio.scene.options import SceneOptions
    from hgs_nerfstudio.synthetic.capture import ensure_capture
    from hgs_nerfstudio.synthetic.config import CaptureConfig

    picture, video = output / "comparison.png", output / "comparison.mp4"
    outputs = Outputs(output, dict.fromkeys([picture, video]), overwrite)
    ensure_capture(
        CaptureConfig(seed=1, frames=frames, width=width, height=width * 9 // 16, flaws=0.3), output / "scene"
    )
    config = training.method_config("hybrid-gs-lite", {"max-num-iterations": steps})
    run = Run(training.train(config, SceneOptions(output / "scene"), output / "runs", f"{steps}-steps"))
    write_comparison(run, outputs, picture, video)
    say(f"Look at {picture} and {video}. The run is {run.file.parents[1] / 'config.yml'}")
