"""The targets side by side with their renders, as a picture and a video."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.imaging.video import write_video
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.runtime.console import progress
from hgs_nerfstudio.runtime.outputs import Outputs
from hgs_nerfstudio.scene.frame import Frame, series_of


def _captioned(pixels: np.ndarray, caption: str) -> np.ndarray:
    image = Image.fromarray(pixels)
    size = max(8, image.height // 18)
    ImageDraw.Draw(image).text(
        (6, image.height - 6), caption, "white", anchor="ld", font_size=size, stroke_width=1, stroke_fill="black"
    )
    return np.asarray(image)


def _row(run: Run, frame: Frame) -> np.ndarray:
    rendering = run.render(frame)
    panels = {
        f"{frame.traversal}: true view, never trained on": frame.load().rgb,
        "splats": images.to_bytes(rendering.rgb_raw),
        "enhanced": images.to_bytes(rendering.rgb),
    }
    return np.hstack([_captioned(pixels, caption) for caption, pixels in panels.items()])


def write_comparison(run: Run, outputs: Outputs, picture: Path, video: Path) -> None:
    """A row for each target traversal. The picture is the video's middle frame."""
    lanes = series_of(run.frames("test"))
    instants = list(zip(*lanes.values(), strict=False))

    def sheets() -> Iterator[np.ndarray]:
        for index, frames in enumerate(progress(instants, "Rendering the other lanes")):
            sheet = np.vstack([_row(run, frame) for frame in frames])
            if index == len(instants) // 2:
                outputs.write(picture, images.encoded(sheet, picture.suffix))
            yield sheet

    with outputs.writing(video) as draft:
        write_video(draft, sheets(), fps=10)
