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
    """PSNR, SSIM, LPIPS, the challenge score and markings F1, for training views and each level, full-frame and masked.

    Args:
        load_config: A run's config.yml, or a packed street, to render and score.
        renders: Score this folder of renders instead, against the run's scene or against --data.
        enhance: Clean the run's renders with its enhancer.
        output: Also write the figures, frame by frame, to this JSON file.
        overwrite: Replace a file that hybrid-gs did not write.
    """
    import json

    from hgs_nerfstudio.errors import HgsError
    from hgs_nerfstudio.evaluation import scoring
    from hgs_nerfstudio.run import Run
    from hgs_nerfstudio.runtime.outputs import one_output

    if load_config is None and renders is None:
        raise HgsError("Give --load-config to score a run, or --renders and --data to score a folder.")
    outputs = None if output is None else one_output(output, overwrite)
    if load_config is None:
        chosen = scoring.frames_to_score(scene.read(), options)
    else:
        run = Run(load_config, None if scene.data == Path() else scene.data)
        chosen = scoring.frames_to_score(scoring.run_scene(run, scene), options)
        pictures = scoring.run_pictures(run, enhance)
    if renders is not None:
        chosen, pictures = scoring.folder_pictures(renders, chosen)
    rows = scoring.score_frames(chosen, pictures, options)
    summary = scoring.summarise(rows)
    print(scoring.as_text(scoring.table(summary)))
    if outputs and output:
        outputs.write(output, json.dumps({"protocol": options.protocol, "summary": summary, "frames": rows}, indent=1))
