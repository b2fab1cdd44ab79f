"""What is fixed to the camera: a bonnet, a dashboard, a burnt-in caption or black bars. Their edges never flow."""

from collections.abc import Sequence

import cv2
import numpy as np

from hgs_nerfstudio.imaging.seams import best_seam
from hgs_nerfstudio.scene.road_plane import Glance, edges_across_motion, slopes_of

MIN_FRAMES = 6
# Each picture votes on which way brightness and tint change at each pixel. These slopes, in levels a pixel, give most
# of a vote. For a bonnet they are blurred over this share of the picture, in which thin reflections vanish.
BONNET_SLOPES, BONNET_BLUR, CAPTION_SLOPE = np.array([2.0, 0.7, 0.7], np.float32), 1 / 240, 8.0
# An edge is fixed if the mean vote is this strong.
BONNET_VOTE, CAPTION_VOTE = 0.5, 0.7
# A bonnet's outline lies where rays fall by at least this much.
MIN_DESCENT = 0.08
# It must be worth this share of the picture's width. A dashboard may lie before it, and a bonnet's own lines.
MIN_OUTLINE, OUTLINES = 0.12, 3
# A caption's strokes are thinner than STROKE pixels, stand out by this many levels, and vary by less than this many.
STROKE, STROKE_CONTRAST, MAX_FLICKER, MIN_STROKE_PIXELS = 7, 40, 20, 25
# Far things near the vanishing point stand still too. Captions lie in this share of the picture, at its top or bottom.
CAPTION_BAND = 0.22
# A line of text reaches this many pixels past its steady letters, over its running digits.
LINE_REACH = (41, 7)
# A bar is darker than this, and smoother than a night sky.
BLACK, BLACK_NOISE = 24, 1.0
# An edge is about this share of the picture thick, and masks grow by as much.
MARGIN = 1 / 120


def _thickness(picture: np.ndarray) -> int:
    return 2 * max(2, round(MARGIN * max(picture.shape))) + 1


def _outline(votes: np.ndarray, floor: np.ndarray) -> tuple[np.ndarray, float]:
    """The row in each column that best follows fixed edges above `floor`, and its worth. Following `floor` is free."""
    is_crest = votes == cv2.dilate(votes, np.ones((_thickness(votes), 1)))
    gains = (3 * (votes / BONNET_VOTE - 1)).clip(-1, np.where(is_crest, 1, -0.1))
    rows, gains = np.arange(len(votes) + 1)[:, None], np.vstack([gains, np.zeros(len(floor))])
    return best_seam(np.select([rows < floor, rows == floor], [gains, 0], -np.inf).T)


def _bonnet(crossing_votes: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Below the highest outline that leads from border to border along fixed edges. A car ahead is an island."""
    height, width = votes.shape
    floor, rows = np.full(width, height), np.arange(height)[:, None]
    for _ in range(OUTLINES):
        outline, worth = _outline(crossing_votes, floor)
        if worth < MIN_OUTLINE * width:
            break
        floor = outline
    # At its sides a bonnet may slope as the lane lines do. Those alone would lead up to the horizon.
    return rows >= _outline(votes * (rows >= floor.min()), floor)[0]


def _captions(mean: np.ndarray, is_steady: np.ndarray) -> np.ndarray:
    window = np.ones((STROKE, STROKE), np.uint8)
    contrast = np.maximum(*(cv2.morphologyEx(mean, kind, window) for kind in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT)))
    is_stroke = (contrast > STROKE_CONTRAST) & is_steady
    band = round(CAPTION_BAND * len(mean))
    is_stroke[band : len(mean) - band] = False
    count, lines = cv2.connectedComponents(cv2.dilate(np.uint8(is_stroke), np.ones(LINE_REACH[::-1])))
    return (np.bincount(lines[is_stroke], minlength=count) >= MIN_STROKE_PIXELS)[lines]


def _black_bars(greys: np.ndarray) -> np.ndarray:
    def outer(axes: tuple[int, int]) -> np.ndarray:
        is_bar = (greys.max(axes) < BLACK) & (greys.std(axes) < BLACK_NOISE)
        return np.logical_and.accumulate(is_bar) | np.logical_and.accumulate(is_bar[::-1])[::-1]

    return outer((0, 2))[:, None] | outer((0, 1))


def _votes(slopes: np.ndarray, full: np.ndarray | float) -> np.ndarray:
    return slopes / np.sqrt(slopes[0] ** 2 + slopes[1] ** 2 + full**2)


def fixtures(glances: Sequence[Glance], heading: np.ndarray, down: np.ndarray) -> np.ndarray:
    """[H, W] from one camera's pictures of different places. The directions are those at the first."""
    camera, count = glances[0].camera, len(glances)
    if count < MIN_FRAMES:
        return np.zeros(camera.size[::-1], bool)
    blur = max(BONNET_BLUR * max(camera.size), 0.7)
    colours = (cv2.cvtColor(glance.rgb.astype(np.float32), cv2.COLOR_RGB2YCrCb) for glance in glances)
    broad = np.sum([_votes(slopes_of(picture, blur), BONNET_SLOPES) for picture in colours], axis=0) / count
    fine = np.sum([_votes(slopes_of(glance.grey), CAPTION_SLOPE) for glance in glances], axis=0) / count
    *by_channel, strokes = (
        edges_across_motion(votes, camera, heading) != 0 for votes in (*np.moveaxis(broad, -1, 0), fine)
    )
    votes = np.hypot(*broad) * (camera.rays().numpy() @ down > MIN_DESCENT)[..., None]
    greys = np.stack([glance.grey for glance in glances])
    found = _bonnet((votes * np.dstack(by_channel)).max(2), votes.max(2)) | _black_bars(greys)
    is_by_fixed_edge = cv2.dilate(np.uint8(strokes & (np.hypot(*fine) > CAPTION_VOTE)), None) > 0
    found |= _captions(greys.mean(0), is_by_fixed_edge & (greys.std(0) < MAX_FLICKER))
    return cv2.dilate(np.uint8(found), np.ones((_thickness(found),) * 2)) > 0
