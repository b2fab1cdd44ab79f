"""`evidence.py` for the CPU, in one pass over sixteen pixels at a time."""

import numpy as np
from numba import prange

from hgs_nerfstudio.kernels.simd import (
    WIDTH,
    Lanes,
    any_lane,
    clipped,
    floor,
    gather,
    inlined,
    kernel,
    least,
    load,
    load_twelve,
    log,
    most,
    rows_from,
    spread,
    sqrt,
    store,
    where,
)

# Colour differences are small; this brings them to the size of the other inputs.
GAIN = 5.0
# The share of a photograph's finer copy where a point is as large there as in the render. It grows by 1 as that halves.
DETAIL_SHARE = 0.5
# A point that is less far ahead of a reference than this share of its depth in the render is not seen there.
MIN_AHEAD = 1e-3
# The bicubic filter's taps along each axis, and its slope at the first zero, which is torch's.
TAPS, SLOPE = 4, -0.75
# Rows of the scratch table: the picture's rows that each pixel reads, their weights, and its first column.
ROWS, WEIGHTS, COLUMN = 0, TAPS, 2 * TAPS

Table = np.ndarray


@inlined
def _cubic(fraction: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    rest = 1.0 - fraction
    second = ((SLOPE + 2) * fraction - (SLOPE + 3)) * fraction * fraction + 1.0
    third = ((SLOPE + 2) * rest - (SLOPE + 3)) * rest * rest + 1.0
    return SLOPE * fraction * rest * rest, second, third, SLOPE * rest * fraction * fraction


@inlined
def _bicubic(image: Table, u: Lanes, v: Lanes, scratch: Table, sums: Table) -> tuple[Lanes, Lanes, Lanes]:
    """Of [H, W, 3], at shares of its width and height. Beyond it, its border goes on."""
    height, width = image.shape[0], image.shape[1]
    x, y = u * width - 0.5, v * height - 0.5
    across, down, first = _cubic(x - floor(x)), _cubic(y - floor(y)), clipped(floor(x) - 1.0, 0.0, width - TAPS)
    for tap in range(TAPS):
        store(scratch, (ROWS + tap) * WIDTH, clipped(floor(y) + (tap - 1), 0.0, height - 1))
        store(scratch, (WEIGHTS + tap) * WIDTH, down[tap])
    store(scratch, COLUMN * WIDTH, first)
    # A pixel's four neighbours in a row are one load.
    for lane in range(WIDTH):
        total = spread(0)
        for tap in range(TAPS):
            start = 3 * (int(scratch[ROWS + tap, lane]) * width + int(scratch[COLUMN, lane]))
            total += load_twelve(image, start) * scratch[WEIGHTS + tap, lane]
        store(sums, lane * WIDTH, total)
    red = green = blue = spread(0)
    lanes = rows_from(0, WIDTH)
    for column in range(TAPS):
        weight = spread(0)
        for tap in range(TAPS):
            weight += where(abs(clipped(floor(x) + (tap - 1), 0.0, width - 1) - first - column) < 0.5, across[tap], 0.0)
        red += weight * gather(sums, lanes, 3 * column)
        green += weight * gather(sums, lanes, 3 * column + 1)
        blue += weight * gather(sums, lanes, 3 * column + 2)
    return red, green, blue


@inlined
def _nearest(plane: Table, u: Lanes, v: Lanes, scratch: Table) -> Lanes:
    store(scratch, 0, clipped(v * plane.shape[0], 0.0, plane.shape[0] - 1))
    store(scratch, WIDTH, clipped(u * plane.shape[1], 0.0, plane.shape[1] - 1))
    for lane in range(WIDTH):
        scratch[2, lane] = plane[int(scratch[0, lane]), int(scratch[1, lane])]
    return load(scratch, 2 * WIDTH)


@inlined
def _weigh(render: Table, reference: tuple, way: Table, y: int, left: int, work: tuple, evidence: Table) -> None:
    (photograph, its_render, detail, nearness), (scratch, sums) = reference, work
    plane, at = render.shape[1] * render.shape[2], y * render.shape[2] + left
    x_ray, y_ray, depth = load(render, 4 * plane + at), load(render, 5 * plane + at), load(render, 3 * plane + at)
    a, b, c = x_ray + way[3, 0] / depth, y_ray + way[3, 1] / depth, 1.0 + way[3, 2] / depth
    ahead = most(a * way[2, 0] + b * way[2, 1] + c * way[2, 2], MIN_AHEAD)
    u = clipped((a * way[0, 0] + b * way[0, 1] + c * way[0, 2]) / ahead, -1.0, 2.0)
    v = clipped((a * way[1, 0] + b * way[1, 1] + c * way[1, 2]) / ahead, -1.0, 2.0)
    found = _nearest(nearness, u, v, scratch)
    is_seen = (u >= 0) & (u < 1) & (v >= 0) & (v < 1) & (ahead > MIN_AHEAD) & (found > 0)
    if not any_lane(is_seen):
        for number in range(len(evidence)):
            store(evidence, number * plane + at, spread(0))
        return
    zoom, seen = log(way[4, 0] / ahead), where(is_seen, 1.0, 0.0)
    colours, drawn = _bicubic(photograph, u, v, scratch, sums), _bicubic(its_render, u, v, scratch, sums)
    finer = _bicubic(detail, u, v, scratch, sums) if len(detail) else colours
    share, from_render, from_own = clipped(DETAIL_SHARE - zoom * (1 / np.log(2)), 0.0, 1.0), spread(0), spread(0)
    for channel in range(3):
        colour = colours[channel] + (finer[channel] - colours[channel]) * share
        first = (colour - load(render, channel * plane + at)) * GAIN * seen
        second = (colour - drawn[channel]) * GAIN * seen
        store(evidence, channel * plane + at, first)
        store(evidence, (3 + channel) * plane + at, second)
        from_render, from_own = from_render + abs(first), from_own + abs(second)
    # tanh(4 ln r) is (r⁸ − 1) / (r⁸ + 1).
    power = clipped(ahead * depth * found, 1e-3, 1e3)
    for _ in range(3):
        power *= power
    cosine = (a * x_ray + b * y_ray + c) / sqrt((a * a + b * b + c * c) * (x_ray * x_ray + y_ray * y_ray + 1.0))
    angle = least(sqrt(most(2.0 - 2.0 * cosine, 0.0)), 1.0)
    others = (power - 1.0) / (power + 1.0), clipped(zoom, -2.0, 2.0), 3.0 * angle, seen, from_render / 3, from_own / 3
    for number in range(len(others)):
        store(evidence, (6 + number) * plane + at, others[number] * seen)


@kernel
def weigh_reference(
    render: Table, photograph: Table, its_render: Table, detail: Table, nearness: Table, way: Table, evidence: Table
) -> None:
    """Fill the [12, H, W] planes of one reference, which are at least a vector wide.

    `render` has the planes red, green, blue, depth, and its rays' x and y. `nearness` is the reference's inverse depth,
    or 0 where it is masked. `way` has three rows from the render's axes to shares of the reference's sides, then the
    render's place from the reference, and then the ratio of their focal lengths.
    """
    height, width = render.shape[1:]
    for y in prange(height):
        work = np.empty((COLUMN + 1, WIDTH), np.float32), np.empty((WIDTH, WIDTH), np.float32)
        for start in range(0, width, WIDTH):
            _weigh(
                render,
                (photograph, its_render, detail, nearness),
                way,
                np.intp(y),
                min(start, width - WIDTH),
                work,
                evidence,
            )
