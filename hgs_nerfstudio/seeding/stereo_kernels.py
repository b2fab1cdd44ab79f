"""Stereo's two inner loops on the CPU. `matching_cost.py` and `stereo.py` have them in torch, for a GPU."""

import numpy as np
from numba import prange

from hgs_nerfstudio.kernels.simd import (
    WIDTH,
    Lanes,
    clipped,
    floor,
    inlined,
    kernel,
    lane_numbers,
    least,
    load,
    most,
    spread,
    sqrt,
    store,
    where,
)

# A thread works on so many rows of one hypothesis at a time, which stay in its cache.
BAND = 32
SIDE, MARGIN = 5, 2

Table = np.ndarray


@inlined
def _sample_row(plane: Table, places: Table, corners: Table, row: Table) -> None:
    """Bilinearly, at [2, N] places short of the last row and column. Pixel centres lie at whole numbers."""
    values, width, one, length = plane.reshape(-1), np.uintp(plane.shape[1]), np.uintp(1), len(row)
    # Plain loads are three times as fast as a CPU's vector gather.
    for index in range(length):
        pixel = np.uintp(np.int32(places[1, index])) * width + np.uintp(np.int32(places[0, index]))
        corners[0, index], corners[1, index] = values[pixel], values[pixel + one]
        corners[2, index], corners[3, index] = values[pixel + width], values[pixel + width + one]
    for start in range(0, length, WIDTH):
        at = min(start, length - WIDTH)
        x, y, a, b = load(places, at), load(places, length + at), load(corners, at), load(corners, length + at)
        c, d = load(corners, 2 * length + at), load(corners, 3 * length + at)
        above, below = a + (b - a) * (x - floor(x)), c + (d - c) * (x - floor(x))
        store(row, at, above + (below - above) * (y - floor(y)))


@inlined
def _warp_band(source: Table, way: Table, inverse_depth: Table, first: int, rows: int, warped: Table) -> None:
    """Rows of the padded reference, from `first` on, as the source shows them."""
    height, width = inverse_depth.shape[0] - 2 * MARGIN, inverse_depth.shape[1] - 2 * MARGIN
    length, right, bottom = warped.shape[1], source.shape[1] - 1.01, source.shape[0] - 1.01
    places, corners = np.empty((2, length), np.float32), np.empty((4, length), np.float32)
    for row in range(rows):
        y = np.float32(min(max(first + row - MARGIN, 0), height - 1))
        for start in range(0, length, WIDTH):
            at = min(start, length - WIDTH)
            x = clipped(lane_numbers() + (at - MARGIN), 0.0, width - 1)
            nearness = load(inverse_depth, (first + row) * length + at)
            across = x * way[0, 0] + nearness * way[0, 3] + (y * way[0, 1] + way[0, 2])
            down = x * way[1, 0] + nearness * way[1, 3] + (y * way[1, 1] + way[1, 2])
            zoom = 1.0 / most(x * way[2, 0] + nearness * way[2, 3] + (y * way[2, 1] + way[2, 2]), 1e-6)
            store(places, at, clipped(across * zoom, 0.0, right))
            store(places, length + at, clipped(down * zoom, 0.0, bottom))
        _sample_row(source, places, corners, warped[row])


@inlined
def _row_sums(warped: Table, at: int, grey: Table, grey_at: int) -> tuple[Lanes, Lanes, Lanes]:
    sums = products = squares = spread(0)
    for tap in range(SIDE):
        value = load(warped, at + tap)
        sums, products, squares = sums + value, products + value * load(grey, grey_at + tap), squares + value * value
    return sums, products, squares


@inlined
def _correlate_band(reference: tuple, warped: Table, first: int, rows: int, limits: tuple, costs: Table) -> None:
    """Take this source's share off the costs."""
    (grey, mean, gain), (noise, worst, unseen, share) = reference, limits
    width, padded = mean.shape[1], warped.shape[1]
    for start in range(0, width, WIDTH):
        # The last vector of a row overlaps the one before it.
        x = min(start, width - WIDTH)
        own_share = where(lane_numbers() >= start - x, share, 0.0)
        a = b = c = d = _row_sums(warped, x, grey, x)
        for row in range(rows + 2 * MARGIN):
            e = _row_sums(warped, row * padded + x, grey, (first + row) * padded + x)
            if row >= 2 * MARGIN:
                at, sums = (first + row - 2 * MARGIN) * width + x, a[0] + b[0] + c[0] + d[0] + e[0]
                products, squares = a[1] + b[1] + c[1] + d[1] + e[1], a[2] + b[2] + c[2] + d[2] + e[2]
                deviation = sqrt(squares - sums * sums * (1 / SIDE**2) + SIDE**2 * noise)
                correlation = (products - sums * load(mean, at)) * load(gain, at) / deviation
                # NaN fails both tests.
                counted = where(correlation < 1 - worst, 1 - worst, where(correlation > -2, correlation, 1 - unseen))
                store(costs, at, load(costs, at) - own_share * counted)
            a, b, c, d = b, c, d, e


@kernel
def subtract_correlations(
    grey: Table, mean: Table, gain: Table, source: Table, way: Table, maps: Table, limits: tuple, costs: Table
) -> None:
    """For padded [D, H + 4, W + 4] maps, and [D, H, W] costs at least a vector wide."""
    height = costs.shape[1]
    for job in prange((height + BAND - 1) // BAND * len(maps)):
        band, index = divmod(int(np.intp(job)), len(maps))
        rows, warped = min(BAND, height - band * BAND), np.empty((BAND + 2 * MARGIN, grey.shape[1]), np.float32)
        _warp_band(source, way, maps[index], band * BAND, rows + 2 * MARGIN, warped)
        _correlate_band((grey, mean, gain), warped, band * BAND, rows, limits, costs[index])


@kernel
def add_scanline_costs(costs: Table, small_step: float, jump: float, totals: Table) -> None:
    """Semi-global matching down and up [L, M, D], whose D is whole vectors."""
    length, lines, planes = costs.shape
    for line in prange(lines):
        before, path = np.full(planes + 2, jump, np.float32), np.empty(planes, np.float32)
        for direction in (1, -1):
            before[1:-1] = 0
            for step in range(length):
                at = ((step if direction > 0 else length - 1 - step) * lines + np.intp(line)) * planes
                lowest = spread(np.inf)
                for plane in range(0, planes, WIDTH):
                    beside = least(load(before, plane), load(before, plane + 2)) + small_step
                    total = load(costs, at + plane) + least(least(load(before, plane + 1), beside), jump)
                    store(totals, at + plane, load(totals, at + plane) + total)
                    store(path, plane, total)
                    lowest = least(lowest, total)
                store(before, 1, lowest)
                best = before[1]
                for lane in range(2, WIDTH + 1):
                    best = min(best, before[lane])
                for plane in range(0, planes, WIDTH):
                    store(before, plane + 1, load(path, plane) - best)
