from pathlib import Path

from hgs_nerfstudio.evaluation.config import ScoreConfig
from hgs_nerfstudio.scene.options import SceneOptions


def score(
    scene: SceneOptions,
    options: ScoreConfig,
    load_config: Path | None = None,
    renders: Path | None = None,
    enhance: bool = True,
    output: Path | None = None,
    overwrite: bool = False,
) -> None:
    """PSNR, SSIM, LPIPS and the challenge score, for training views and each level, full-frame and masked.

    Args:
        load_config: The config.yml of a run to render and score.
        renders: Score this folder of renders instead, against the run's scene or against --data.
        enhance: Clean the run's renders with its enhancer.
        output: Also write the figures, frame by frame, to this JSON file.
        overwrite: Replace an existing file.
    """
    import json

    from hgs_nerfstudio.errors import HgsError
    from hgs_nerfstudio.evaluation import scoring
    from hgs_nerfstudio.runtime import storage

    if output is not None:
        storage.refuse_existing(output, overwrite)
    if load_config is not None:
        from hgs_nerfstudio.run import Run

        run = Run(load_config, None if scene.data == Path() else scene.data)
        chosen = scoring.frames_to_score(run.frames("train"), run.frames("test"), run.metres_per_unit, options)
        pictures = scoring.run_pictures(run, enhance)
    elif renders is not None:
        street = scene.read()
        chosen = scoring.frames_to_score(street.train, street.targets, street.metres_per_unit, options)
    else:
        raise HgsError("Give --load-config to score a run, or --renders and --data to score a folder.")
    if renders is not None:
        chosen, pictures = scoring.folder_pictures(renders, chosen)
    rows = scoring.score_frames(chosen, pictures, options)
    summary = scoring.summarise(rows)
    print(scoring.as_text(scoring.table(summary)))
    if output is not None:
        storage.write_text(
            output, json.dumps({"protocol": options.protocol, "summary": summary, "frames": rows}, indent=1)
        )
