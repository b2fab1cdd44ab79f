"""The manual's commands, run as written but for their placeholders and their size."""

import re
import shlex
import sys
from importlib.metadata import entry_points

import pytest

from hgs_nerfstudio.imaging import images
from tests.support.footage import drive, write_footage
from tests.support.helpers import ROOT, SMALL_OPTIONS, files_below, hgs, needs_program
from tests.support.tiny_detector import SAM

PAGES = ["video", "scenes", "method", "rendering", "traffic", "sensors", "simulator", "enhancers", "clusters"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)


@needs_program("ffmpeg")
@pytest.mark.usefixtures("jobs_in_this_process")
def test_the_documented_commands_run(trained, street, difix_folder, detector, tmp_path, monkeypatch):
    assert {path.stem for path in (ROOT / "docs").glob("*.md") if blocks(path.stem, "sh")} <= set(PAGES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HGS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("hgs_nerfstudio.plugin.model.HybridModel._perceptual", None)
    hgs("generate", "--output", "dataset", "--routes", "left", "middle", "--frames", 4, "--width", 160, "--height", 96)
    hgs("generate", "--output", "tiny", "--routes", "left", "--frames", 1, "--width", 160, "--height", 96)
    few_steps = ["--max-num-iterations", 3]
    smaller = {
        "ns-train": [*few_steps, "--pipeline.enhancer.model", "compact"]
        + [part for name, value in SMALL_OPTIONS.items() for part in (f"--{name}", value)],
        "masks": ["--data", "tiny", "--detector", detector, "--segmenter", SAM],
        "run": ["--steps", 3, "--downscale-factor", 4, "--no-preview"],
        "curate": few_steps,
        "benchmark": [*few_steps, "--no-all-tracks"],
        "finetune": ["--steps", 1, "--lpips-weight", 0, "--precision", "bf16"],
        "score": ["--every", 12],
        "report": ["--every", 12],
    }
    places = {"SCENE": street, "RUN": trained.parent, "DATASET": "dataset", "nvidia/difix_ref": difix_folder}

    places["drive.mp4"] = write_footage(tmp_path / "drive.mp4", [shot.rgb for shot in drive()[:12]])

    def placed(text):
        return re.sub("|".join(places), lambda match: str(places[match[0]]), text)

    for page in PAGES:
        for number, line in enumerate("".join(blocks(page, "sh")).splitlines()):
            program, *arguments = shlex.split(
                placed(line.replace("--recipe paper", "--recipe paper --model nvidia/difix_ref"))
            )
            extra = smaller.get(arguments[0] if program == "hgs" else program, [])
            extra = [] if "--load-dir" in arguments else extra
            extra = [*extra, "--timestamp", f"{page}{number}"] if program == "ns-train" else extra
            end = arguments.index("street-data") if "street-data" in arguments else len(arguments)
            monkeypatch.setattr(sys, "argv", [program, *map(str, [*arguments[:end], *extra, *arguments[end:]])])
            entry_points(group="console_scripts")[program].load()()
        for code in blocks(page, "python"):
            exec(placed(code), {})
    written = {"top-view.png", "seed.ply", "truck/transforms.json", "street.ply", "report.csv", "output.json"}
    written |= {"renders/output.mp4", "my-difix/enhancer.json", "hgs-benchmark/plain-dense.zip"}
    written |= {"my-street/next-lane.mp4", "my-scene/transforms.json"}
    assert written <= set(files_below(tmp_path))


def test_the_demo_writes_its_picture_and_video(tmp_path):
    hgs("demo", "--output", tmp_path, "--steps", 20, "--frames", 5, "--width", 160)
    assert images.read_rgb(tmp_path / "comparison.png").shape == (2 * 90, 3 * 160, 3)
    assert (tmp_path / "comparison.mp4").stat().st_size > 5000


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda path: path.stem
)
def test_links_lead_somewhere(page):
    assert [
        link for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()) if not (page.parent / link).exists()
    ] == []
