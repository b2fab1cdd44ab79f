"""One self-contained page about some runs, and its figures as JSON and CSV."""

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path

import jinja2

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.evaluation import scoring
from hgs_nerfstudio.evaluation.config import ScoreConfig
from hgs_nerfstudio.evaluation.levels import LEVEL_NAMES
from hgs_nerfstudio.reports.chart import axes_for
from hgs_nerfstudio.reports.section import Section, main_metric, section_of
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.runtime.outputs import Outputs
from hgs_nerfstudio.stored.pack import is_pack

GROUP_COLOURS = dict(
    zip((scoring.TRAINING, *LEVEL_NAMES), ("#2f81f7", "#2da44e", "#e8590c", "#bf4bd6", "#b59a00"), strict=True)
)


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _csv(runs: Sequence[dict]) -> str:
    lines = [
        {"run": _as_text(run["name"]), "output": kind, "frame": _as_text(row["name"]), "group": row["group"]}
        | {"metres": row["metres"], "pixels": region}
        | row[region]
        for run in runs
        for kind, rows in run["frames"].items()
        for row in rows
        for region in scoring.REGIONS
        if region in row
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, lines[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(lines)
    return text.getvalue()


def _page(sections: Sequence[Section], config: ScoreConfig, files: Sequence[str]) -> str:
    metric, rows = main_metric(config), [row for own in sections for row in own.rows[own.final]]
    across, up = axes_for([row["metres"] for row in rows], [row["full"][metric] for row in rows])
    groups = {name: colour for name, colour in GROUP_COLOURS.items() if any(row["group"] == name for row in rows)}
    # The figure that ranks comes first, where a narrow screen still shows it.
    metrics = sorted(rows[0]["full"], key=lambda name: name != metric)
    template = jinja2.Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8"), autoescape=True)
    return template.render(runs=sections, metrics=metrics, groups=groups, across=across, up=up, files=files)


def report_files(page: Path) -> list[Path]:
    return [page, page.with_suffix(".json"), page.with_suffix(".csv")]


def write_report(
    configs: Sequence[Path], data: Path | None, output: Path, config: ScoreConfig, overwrite: bool
) -> None:
    if not configs or output.suffix.lower() not in (".html", ".htm"):
        raise HgsError("Give --load-config at least one run, and --output a name that ends in .html.")
    _, json_path, csv_path = report_files(output)
    outputs, sections = Outputs(output.parent, dict.fromkeys(report_files(output)), overwrite), list[Section]()
    for path in configs:
        run = Run(path, data)
        # A run is known by its scene, method and timestamp.
        name = path.name if is_pack(path) else "/".join(run.file.resolve().parts[-5:-2])
        sections.append(section_of(run, f"{len(sections) + 1}. {name}" if len(configs) > 1 else name, config))
    figures = [
        {
            "name": own.name,
            "facts": own.facts,
            "protocol": config.protocol,
            "summary": own.summaries,
            "frames": own.rows,
        }
        for own in sections
    ]
    outputs.write(json_path, json.dumps({"runs": figures}, indent=1))
    outputs.write(csv_path, _csv(figures))
    outputs.write(output, _page(sections, config, [csv_path.name, json_path.name]))
    say(f"Wrote {output}, with its figures in {csv_path.name} and {json_path.name}.")
