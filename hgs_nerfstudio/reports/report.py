"""One self-contained page about some runs, and its figures as JSON and CSV."""

import base64
import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.evaluation import scoring
from hgs_nerfstudio.evaluation.config import ScoreConfig
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.reports.top_view import top_view
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.runtime.outputs import Outputs
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.splats.start import Part
from hgs_nerfstudio.stored.pack import is_pack
from hgs_nerfstudio.street.street import Street

WORST_FRAMES, PICTURE_WIDTH, TOP_VIEW_POINTS = 4, 960, 200_000


def _embedded(pixels: np.ndarray) -> str:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((PICTURE_WIDTH, PICTURE_WIDTH))
    image.save(file, "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def _comparison(run: Run, frame: Frame, caption: str) -> dict[str, str]:
    rendering = run.render(frame)
    pictures = {"splat": images.to_bytes(rendering.rgb_raw), "enhanced": images.to_bytes(rendering.rgb)}
    pictures |= {"real": frame.load().rgb} if frame.path.is_file() else {}
    return {"caption": caption} | {name: _embedded(pixels) for name, pixels in pictures.items()}


def _top_view(street: Street) -> str:
    gaussians = street.gaussians
    rows = ((street.parts != Part.SKY) & (gaussians.opacities[:, 0] > 0)).nonzero()[:, 0]
    rows = rows[:: len(rows) // TOP_VIEW_POINTS + 1]
    # Painted from the ground up.
    rows = rows[gaussians.means[rows, 2].argsort()]
    points, colours = gaussians.means[rows].numpy(force=True), images.to_bytes(gaussians.base_colours[rows])
    return _embedded(top_view(points, colours, street.recording.scene))


def _section(run: Run, name: str, config: ScoreConfig) -> tuple[dict, dict]:
    """What the page shows of a run, and what the JSON holds."""
    chosen = scoring.frames_to_score(run.scene, config)
    outputs = ("splat", "enhanced") if run.street.enhancer else ("splat",)
    rows = {
        kind: scoring.score_frames(chosen, scoring.run_pictures(run, kind == "enhanced"), config) for kind in outputs
    }
    final = rows[outputs[-1]]
    metric = "psnr" if config.lpips == "none" else f"score_{config.lpips}"
    ranked = sorted(zip(final, (frame for frame, _ in chosen), strict=True), key=lambda pair: pair[0]["full"][metric])
    summaries = {kind: scoring.summarise(figures) for kind, figures in rows.items()}

    def shown(row: dict, frame: Frame) -> dict[str, str]:
        return _comparison(run, frame, f"{row['name']}: {row['group']}, {metric} {row['full'][metric]:.3f}")

    groups = [[pair for pair in ranked if pair[0]["group"] == group] for group in summaries["splat"]]
    typical = [shown(*members[len(members) // 2]) for members in groups]
    unscored = [frame for frame in scoring.with_truth(run.frames("test"), config.truth) if not frame.path.is_file()]
    page = {
        "name": name,
        "metric": metric,
        "tables": {kind: scoring.table(summary) for kind, summary in summaries.items()},
        "typical": typical + [_comparison(run, frame, f"{frame.stem}: no photograph") for frame in unscored[:1]],
        "worst": [shown(*pair) for pair in ranked[:WORST_FRAMES]],
        "top_view": _top_view(run.street),
        "points": [(row["metres"], row["full"][metric], row["name"], row["group"]) for row in final],
    }
    return page, {"name": name, "protocol": config.protocol, "summary": summaries, "frames": rows}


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


def report_files(page: Path) -> list[Path]:
    return [page, page.with_suffix(".json"), page.with_suffix(".csv")]


def write_report(
    configs: Sequence[Path], data: Path | None, output: Path, config: ScoreConfig, overwrite: bool
) -> None:
    if not configs or output.suffix.lower() not in (".html", ".htm"):
        raise HgsError("Give --load-config at least one run, and --output a name that ends in .html.")
    _, json_path, csv_path = report_files(output)
    outputs, sections = Outputs(output.parent, dict.fromkeys(report_files(output)), overwrite), []
    for path in configs:
        run = Run(path, data)
        # A run is known by its scene, method and timestamp.
        name = path.name if is_pack(path) else "/".join(run.file.resolve().parts[-5:-2])
        sections.append(_section(run, name, config))
    pages, figures = zip(*sections, strict=True)
    template = jinja2.Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8"), autoescape=True)
    outputs.write(json_path, json.dumps({"runs": figures}, indent=1))
    outputs.write(csv_path, _csv(figures))
    outputs.write(output, template.render(runs=pages))
