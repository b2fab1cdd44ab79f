"""Which pixels are sky: from the scene's own sky masks, or else from how sky looks, with no model to download."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.geometry.world import up_direction
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.scene.frame import Frame, cameras_of

# In 8-bit levels, by day: the most that open sky varies over 3×3 pixels, its least blue, and how far a gap in foliage
# may differ from it.
SMOOTH, MIN_BLUE, GAP_TOLERANCE = 6, 90, 16
# By day, sky is blue or grey: its blue is at least this share of its strongest colour, and is about DAYLIGHT.
MIN_BLUE_SHARE, DAYLIGHT = 0.9, 200
# In other light the tolerances shrink with the sky's brightness, down to this share, which is a camera's noise.
MIN_TOLERANCE_SHARE = 1 / 3
# Such a sky's colours are within this share of its usual one, or within this many levels.
COLOUR_LEEWAY, MIN_COLOUR_LEEWAY = 0.45, 8
# A patch of sky reaches into this top share of the frame, and covers this share of it.
TOP_SHARE, MIN_AREA = 0.05, 0.002
# A smooth patch is a wall, not sky, if stereo found a depth for more than this share of it.
MAX_SOLID_SHARE = 0.25
# The light is judged from this many frames. It is day if what looks like a day's sky is this share of any sky at all.
SAMPLED_FRAMES, MIN_DAYLIGHT_SHARE = 12, 0.5
# The sky's colour near each pixel is gathered on this grid, mostly from close by, and a little from far away.
COLOUR_GRID, CLOSE_BLUR, FAR_BLUR, FAR_WEIGHT = (32, 18), 1, 16, 0.01


class Sight(NamedTuple):
    """What one frame has to tell sky by."""

    rgb: np.ndarray
    is_raised: np.ndarray
    """[H, W] above the horizon, and not masked"""
    is_solid: np.ndarray
    """[H, W] where stereo found a depth"""


class Light(NamedTuple):
    """How the sky looks on this drive."""

    colour: np.ndarray | None = None
    """Its usual colour at dusk, at night or in coloured light; None by day."""

    @property
    def tolerance_share(self) -> float:
        return 1.0 if self.colour is None else float(np.clip(self.colour.max() / DAYLIGHT, MIN_TOLERANCE_SHARE, 1))

    def has_sky_colour(self, rgb: np.ndarray) -> np.ndarray:
        is_pale = (rgb[..., 2] >= MIN_BLUE) & (rgb[..., 2] >= np.float32(MIN_BLUE_SHARE) * images.brightest(rgb))
        if self.colour is None:
            return is_pale
        leeway = np.maximum(COLOUR_LEEWAY * self.colour, MIN_COLOUR_LEEWAY)
        return is_pale | (np.abs(rgb - self.colour) <= leeway).all(-1)


def _unevenness(rgb: np.ndarray) -> np.ndarray:
    return images.brightest(cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))


def _open_patches(sight: Sight, is_candidate: np.ndarray) -> np.ndarray:
    """The patches of candidates above the horizon that reach the top of the frame, and have no depth."""
    candidates = (is_candidate & sight.is_raised).astype(np.uint8)
    count, labels, statistics, _ = cv2.connectedComponentsWithStats(candidates, connectivity=4)
    tops, areas = statistics[:, cv2.CC_STAT_TOP], statistics[:, cv2.CC_STAT_AREA]
    is_sky = (tops < max(1, int(TOP_SHARE * len(labels)))) & (areas > MIN_AREA * labels.size)
    is_sky &= np.bincount(labels[sight.is_solid & is_candidate], minlength=count) < MAX_SOLID_SHARE * areas
    is_sky[0] = False
    return is_sky.take(labels)


def _open_sky(sight: Sight, light: Light) -> np.ndarray:
    is_smooth = _unevenness(sight.rgb) <= SMOOTH * light.tolerance_share
    return _open_patches(sight, is_smooth & light.has_sky_colour(sight.rgb))


def _judge_light(sights: Sequence[Sight]) -> Light:
    """From the smooth patches of any colour that could be sky."""
    colours = []
    for sight in sights:
        tolerance_share = np.clip(images.brightest(sight.rgb) / DAYLIGHT, MIN_TOLERANCE_SHARE, 1)
        colours.append(sight.rgb[_open_patches(sight, _unevenness(sight.rgb) <= SMOOTH * tolerance_share)])
    found = np.concatenate(colours)
    if not len(found) or Light().has_sky_colour(found).mean() >= MIN_DAYLIGHT_SHARE:
        return Light()
    return Light(np.median(found, axis=0))


def _sky_coloured(rgb: np.ndarray, open_sky: np.ndarray, light: Light) -> np.ndarray:
    """Pixels with the colour of the open sky nearest to them: gaps in foliage, mostly."""
    if not open_sky.any():
        return open_sky
    weighted = images.resize(
        cv2.copyTo(np.dstack([rgb, open_sky]), open_sky.view(np.uint8)).astype(np.float32), COLOUR_GRID
    )
    spread = cv2.GaussianBlur(weighted, (0, 0), CLOSE_BLUR) + FAR_WEIGHT * cv2.GaussianBlur(weighted, (0, 0), FAR_BLUR)
    expected = images.resize(spread[..., :3] / np.maximum(spread[..., 3:], 1e-12), (rgb.shape[1], rgb.shape[0]))
    return images.brightest(cv2.absdiff(rgb.astype(np.float32), expected)) < GAP_TOLERANCE * light.tolerance_share


def with_sky(frames: Sequence[Frame], maps: Sequence[Tensor] | None = None) -> list[Tensor]:
    """The frames' inverse depths, if any, with 0 for sky, and NaN where stereo may have lent sky a leaf's depth."""
    up = up_direction(cameras_of(frames))

    def inverse_depth(index: int) -> np.ndarray:
        return maps[index].float().numpy() if maps else np.full(frames[index].camera.size[::-1], np.nan, np.float32)

    def sight_of(index: int) -> Sight:
        rgb, keep = frames[index].load()
        is_raised = (frames[index].camera.rays() @ torch.from_numpy(up).float() > 0).numpy()
        return Sight(rgb, is_raised if keep is None else is_raised & keep, np.isfinite(inverse_depth(index)))

    def marked(index: int) -> Tensor:
        values, sky = inverse_depth(index), frames[index].load_sky()
        if sky is None:
            sight = sight_of(index)
            open_sky = _open_sky(sight, light)
            looks_like_sky = _sky_coloured(sight.rgb, open_sky, light) & sight.is_raised
            sky = open_sky | (looks_like_sky & ~sight.is_solid)
            values = np.where(looks_like_sky, np.nan, values)
        elif (keep := frames[index].load().keep) is not None:
            sky &= keep
        return torch.from_numpy(np.where(sky, 0, values)).half()

    light = _judge_light([sight_of(index) for index in range(0, len(frames), len(frames) // SAMPLED_FRAMES + 1)])
    return [marked(index) for index in range(len(frames))]
