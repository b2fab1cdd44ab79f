"""A road repeats along its length, so what no frame saw of it is filled in from what they did. In metres."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import gaussian_filter1d
from scipy.signal import fftconvolve
from torch import Tensor

from hgs_nerfstudio.imaging.filters import nearest_known, ramp, resample
from hgs_nerfstudio.survey.ground_fit import RUN_ON
from hgs_nerfstudio.survey.road_picture import NEARBY, RoadPicture

# Dashes repeat after a length between these. A road that has none is repeated after PLAIN_PERIOD.
PERIODS, PLAIN_PERIOD = (2.0, 20.0), 4.0
# Paint is brighter by this much than the road within PAINT_REACH to both sides.
PAINT_CONTRAST, PAINT_REACH = 0.08, 0.25
# A period's paint correlates this much better with the next one's than with that half as far. A multiple of it
# does about as well, so the shortest counts that has this share of the best correlation.
MIN_CORRELATION, NEARLY_BEST = 0.4, 0.8
# A gap takes the median of this many periods, which leaves out an arrow or a drain.
TEMPLATES = 3
# Tones are compared over about this length, and are the same within this share of white. The comparison counts in full
# where the gap and what was seen each cover this share of that length.
TONE_REACH, SAME_TONE, ENOUGH_OF_BOTH = 1.5, 0.015, 0.03


def _paint(picture: RoadPicture) -> Tensor:
    """[rows, columns] near the course: 1 on paint, 0 off it, and NaN where unknown."""
    grey = picture.colours[:, picture.edges[:-1].abs() < NEARBY].mean(-1)
    reach = max(1, round(PAINT_REACH * picture.grain.columns / picture.grain.block_side))
    lift = grey - torch.maximum(grey.roll(reach, 1), grey.roll(-reach, 1))
    return (lift > PAINT_CONTRAST).float().where(lift.isfinite(), torch.nan)


def _likeness(picture: RoadPicture) -> np.ndarray:
    """[lags, strips] how the paint in each strip along the road correlates with itself, so many rows on."""
    # Past the drive's ends, the road may leave the course.
    first, last = (round(along / picture.row_length) for along in (RUN_ON, picture.course.length - RUN_ON + NEARBY))
    # The driver drifts, so a dash is looked for a block wide.
    paint = F.max_pool1d(_paint(picture)[None, first:last], picture.grain.columns)[0]
    changes = (paint - paint.nanmean(0)).nan_to_num().numpy()
    return fftconvolve(changes, changes[::-1], axes=0)[len(changes) - 1 :]


def _merits(likeness: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """Any long stripe is like itself at every lag. Only dashes are unlike it halfway there."""
    return likeness[lags] - likeness[lags // 2]


def dash_period(picture: RoadPicture) -> float:
    by_strip = _likeness(picture)
    lags = np.arange(1, len(by_strip) - 1)
    lags = lags[(lags * picture.row_length > PERIODS[0]) & (lags * picture.row_length < PERIODS[1])]
    # Each strip is judged by itself, since leaves and gravel speckle far more of them than there are lines.
    is_dashed = (_merits(by_strip, lags) > MIN_CORRELATION * by_strip[0]).any(0)
    likeness = by_strip[:, is_dashed].sum(1)
    peaks = lags[(likeness[lags] > likeness[lags - 1]) & (likeness[lags] >= likeness[lags + 1])]
    merits = _merits(likeness, peaks)
    if not len(peaks) or merits.max() <= 0:
        return PLAIN_PERIOD
    shortest = peaks[merits >= NEARLY_BEST * merits.max()][0]
    return float(peaks[likeness[peaks[peaks < 1.5 * shortest]].argmax()] * picture.row_length)


def _repeated(colours: Tensor, rows: int) -> Tensor:
    """With each NaN taken from the periods after it, or else from those before."""
    periods = F.pad(colours, (0, 0, 0, 0, 0, -len(colours) % rows), value=torch.nan).unflatten(0, (-1, rows))
    for order in (range(len(periods) - 1, -1, -1), range(len(periods))):
        for place in range(1, len(order)):
            period, is_unknown = periods[order[place]], periods[order[place], ..., 0].isnan()
            templates = torch.stack([periods[index][is_unknown] for index in order[max(0, place - TEMPLATES) : place]])
            period[is_unknown] = templates.nanmedian(0).values
    return periods.flatten(0, 1)[: len(colours)]


def completed(picture: RoadPicture, period: float, fallback: Tensor) -> Tensor:
    """Its colours, with no NaN. Ground that is hidden all along takes after the nearest to its side."""
    colours = _repeated(picture.colours, max(1, round(period / picture.row_length)))
    is_known = colours[..., 0].isfinite()
    return nearest_known(colours, is_known) if is_known.any() else fallback.expand_as(colours)


def in_tone(colours: Tensor, picture: RoadPicture) -> Tensor:
    """A gap may have been filled from a sunnier place. It takes the tone of what was seen before and after it."""
    is_seen, block = picture.colours[..., :1].isfinite(), (picture.grain.rows, picture.grain.columns)

    def along_the_road(planes: Tensor) -> Tensor:
        blocks = F.avg_pool2d(planes.permute(2, 0, 1), block).numpy()
        return torch.from_numpy(gaussian_filter1d(blocks, TONE_REACH / picture.grain.block_side, axis=1))

    seen, share = along_the_road(colours * is_seen), along_the_road(is_seen.float())
    differences = seen / share.clamp(min=1e-3) - (along_the_road(colours) - seen) / (1 - share).clamp(min=1e-3)
    shifts = F.softshrink(differences, SAME_TONE) * ramp(torch.minimum(share, 1 - share), 0, ENOUGH_OF_BOTH)
    shifted = colours + resample(shifts.permute(1, 2, 0), (colours.shape[1], colours.shape[0]))
    return colours.where(is_seen, shifted.clamp_(0, 1))
