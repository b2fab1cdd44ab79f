"""The pictures in a report, as text that a page can hold."""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.reports.top_view import top_view
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.splats.start import Part
from hgs_nerfstudio.street.street import Street

WIDTH, TOP_VIEW_POINTS = 960, 200_000
MASK_TINT = np.array([127, 0, 64], np.uint8)


class Comparison(NamedTuple):
    caption: str
    pictures: dict[str, str]
    """By name. The first and the last are shown first."""


def _embedded(pixels: np.ndarray) -> str:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((WIDTH, WIDTH))
    image.save(file, "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def _compared(caption: str, pictures: dict[str, np.ndarray]) -> Comparison:
    return Comparison(caption, {name: _embedded(pixels) for name, pixels in pictures.items()})


def renders_of(run: Run, frame: Frame, caption: str, has_photograph: bool) -> Comparison:
    """Beside its photograph, or else its confidence."""
    view = run.render(frame)
    pictures = {"real": frame.load().rgb} if has_photograph else {"confidence": images.to_bytes(view.confidence)}
    pictures["splat"] = images.to_bytes(view.rgb_raw)
    return _compared(caption, pictures | ({"enhanced": images.to_bytes(view.rgb)} if run.street.enhancer else {}))


def mask_of(street: Street, index: int) -> Comparison:
    rgb, keep = street.photo(index)
    tinted = rgb if keep is None else np.where(keep[..., None], rgb, rgb // 2 + MASK_TINT)
    share = 0 if keep is None else 1 - keep.mean()
    return _compared(
        f"{street.recording.scene.train[index].stem}: {share:.0%} is masked.", {"real": rgb, "masked": tinted}
    )


def map_of(street: Street, marked: Sequence[Camera]) -> str:
    gaussians = street.gaussians
    rows = ((street.parts != Part.SKY) & (gaussians.opacities[:, 0] > 0)).nonzero()[:, 0]
    rows = rows[:: len(rows) // TOP_VIEW_POINTS + 1]
    # Painted from the ground up.
    rows = rows[gaussians.means[rows, 2].argsort()]
    points, colours = gaussians.means[rows].numpy(force=True), images.to_bytes(gaussians.base_colours[rows])
    return _embedded(top_view(points, colours, street.recording.scene, marked))
