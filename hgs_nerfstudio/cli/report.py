from pathlib import Path

from hgs_nerfstudio.evaluation.config import ScoreConfig


def report(
    load_config: tuple[Path, ...],
    options: ScoreConfig,
    output: Path = Path("report.html"),
    data: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Write one self-contained page about one or more runs, with its figures as JSON and CSV beside it.

    Args:
        load_config: Each run's config.yml, or a packed street.
        output: The HTML file.
        data: Where the runs' scene is now, if it has moved.
        overwrite: Replace files that hybrid-gs did not write.
    """
    from hgs_nerfstudio.reports.report import write_report

    write_report(load_config, data, output, options, overwrite)
