"""Front-to-back alpha compositing of one tile at a time, and its gradient.

A tile's working state is a few planes for each block. A pixel that has stopped keeps its transmittance negated.
"""

import numpy as np
from numba import prange

from hgs_nerfstudio.kernels.simd import (
    WIDTH,
    Lanes,
    any_lane,
    exp2,
    floor,
    fold,
    inlined,
    kernel,
    lane_numbers,
    least,
    load,
    prefetch,
    spread,
    store,
    where,
)
from hgs_nerfstudio.raster.tiles import (
    BLOCK_HEIGHT,
    BLOCK_WIDTH,
    BLOCKS_ACROSS,
    BLOCKS_DOWN,
    CONIC,
    OPACITY,
    RGB,
    TILE_HEIGHT,
    TILE_WIDTH,
    X,
    Y,
    blocks_reached,
)
from hgs_nerfstudio.raster.types import MAX_ALPHA, MIN_ALPHA

MIN_TRANSMITTANCE = 1e-4
# A tile meets its splats in order of depth, which is no order in memory.
LOOK_AHEAD = 8
LOG2_E = 1.4426950408889634
# Planes: red, green, blue and depth (going backward, their gradients); transmittance; the loss yet to be explained.
CHANNELS, LIGHT, REMAINDER, PLANES = 4, 4, 5, 6
STATE_SIZE = BLOCKS_ACROSS * BLOCKS_DOWN * PLANES * WIDTH
Table = np.ndarray


@inlined
def _block(x: int, y: int) -> int:
    return (y * BLOCKS_ACROSS + x) * PLANES * WIDTH


@inlined
def _pixel(x: int, y: int) -> int:
    return _block(x // BLOCK_WIDTH, y // BLOCK_HEIGHT) + y % BLOCK_HEIGHT * BLOCK_WIDTH + x % BLOCK_WIDTH


@inlined
def _open_tile(tile: int, image: Table, state: Table) -> tuple[int, int, int, int]:
    """Reset the state; return the tile's corner and the size of its part that lies in the image."""
    across = (image.shape[1] + TILE_WIDTH - 1) // TILE_WIDTH
    left, top = tile % across * TILE_WIDTH, tile // across * TILE_HEIGHT
    width, height = min(TILE_WIDTH, image.shape[1] - left), min(TILE_HEIGHT, image.shape[0] - top)
    state[:] = 0
    for y in range(height):
        for x in range(width):
            state[_pixel(x, y) + LIGHT * WIDTH] = 1
    return left, top, width, height


@inlined
def _place(splats: Table, row: int, left: int, top: int) -> tuple:
    """The tile's blocks that a splat reaches, and its offsets from the pixels of the tile's first block."""
    x0, x1, y0, y1 = blocks_reached(splats, row)
    column, line = left // BLOCK_WIDTH, top // BLOCK_HEIGHT
    down = floor(lane_numbers() * (1 / BLOCK_WIDTH))
    dx = spread(splats[row, X]) - left - (lane_numbers() - down * BLOCK_WIDTH + 0.5)
    dy = spread(splats[row, Y]) - top - (down + 0.5)
    return max(x0 - column, 0), min(x1 - column, BLOCKS_ACROSS), max(y0 - line, 0), min(y1 - line, BLOCKS_DOWN), dx, dy


@inlined
def _appearance(splats: Table, row: int) -> tuple[tuple, tuple]:
    shape = splats[row, CONIC], splats[row, CONIC + 1], splats[row, CONIC + 2], splats[row, OPACITY]
    return shape, (splats[row, RGB], splats[row, RGB + 1], splats[row, RGB + 2], splats[row, RGB + 3])


@inlined
def _blend(shape: tuple, dx: Lanes, dy: Lanes, light: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """A splat's alpha on a block, the light that it leaves, and the slopes of its exponent."""
    a, b, c, opacity = shape
    slope_x, slope_y = a * dx + b * dy, b * dx + c * dy
    alpha = least(opacity * exp2((dx * slope_x + dy * slope_y) * (-0.5 * LOG2_E)), MAX_ALPHA)
    alpha = where(alpha >= MIN_ALPHA, alpha, 0)
    left_over = light - light * alpha
    going = left_over > MIN_TRANSMITTANCE
    return where(going, alpha, 0), where(going, left_over, -abs(light)), slope_x, slope_y


@inlined
def _tile_forward(tile: int, splats: Table, starts: Table, entries: Table, image: Table, state: Table) -> None:
    left, top, width, height = _open_tile(tile, image, state)
    for entry in range(starts[tile], starts[tile + 1]):
        prefetch(splats, entries[min(entry + LOOK_AHEAD, len(entries) - 1), 0] * WIDTH)
        x0, x1, y0, y1, dx, dy = _place(splats, entries[entry, 0], left, top)
        shape, colour = _appearance(splats, entries[entry, 0])
        for x in range(x0, x1):
            for y in range(y0, y1):
                at = _block(x, y)
                light = load(state, at + LIGHT * WIDTH)
                if any_lane(light > 0):
                    alpha, left_over, _, _ = _blend(shape, dx - x * BLOCK_WIDTH, dy - y * BLOCK_HEIGHT, light)
                    store(state, at + LIGHT * WIDTH, left_over)
                    for channel in range(CHANNELS):
                        plane = at + channel * WIDTH
                        store(state, plane, load(state, plane) + alpha * light * colour[channel])
    for y in range(height):
        for x in range(width):
            for channel in range(CHANNELS):
                image[top + y, left + x, channel] = state[_pixel(x, y) + channel * WIDTH]
            image[top + y, left + x, LIGHT] = abs(state[_pixel(x, y) + LIGHT * WIDTH])


@inlined
def _tile_backward(
    tile: int, splats: Table, starts: Table, entries: Table, image: Table, v_image: Table, v_slots: Table, state: Table
) -> None:
    left, top, width, height = _open_tile(tile, image, state)
    for y in range(height):
        for x in range(width):
            total = np.float32(0)
            for channel in range(CHANNELS + 1):
                total += image[top + y, left + x, channel] * v_image[top + y, left + x, channel]
            state[_pixel(x, y) + REMAINDER * WIDTH] = total
            for channel in range(CHANNELS):
                state[_pixel(x, y) + channel * WIDTH] = v_image[top + y, left + x, channel]
    for entry in range(starts[tile], starts[tile + 1]):
        coming = min(entry + LOOK_AHEAD, len(entries) - 1)
        prefetch(splats, entries[coming, 0] * WIDTH)
        prefetch(v_slots, entries[coming, 1] * WIDTH)
        x0, x1, y0, y1, dx0, dy0 = _place(splats, entries[entry, 0], left, top)
        shape, colour = _appearance(splats, entries[entry, 0])
        v_x = v_y = v_a = v_b = v_c = v_opacity = v_red = v_green = v_blue = v_depth = abs_x = abs_y = spread(0)
        for x in range(x0, x1):
            for y in range(y0, y1):
                at = _block(x, y)
                light = load(state, at + LIGHT * WIDTH)
                if not any_lane(light > 0):
                    continue
                dx, dy = dx0 - x * BLOCK_WIDTH, dy0 - y * BLOCK_HEIGHT
                alpha, left_over, slope_x, slope_y = _blend(shape, dx, dy, light)
                red, green = load(state, at), load(state, at + WIDTH)
                blue, depth = load(state, at + 2 * WIDTH), load(state, at + 3 * WIDTH)
                weight = alpha * light
                own = weight * (red * colour[0] + green * colour[1] + blue * colour[2] + depth * colour[3])
                behind = load(state, at + REMAINDER * WIDTH) - own
                store(state, at + REMAINDER * WIDTH, behind)
                store(state, at + LIGHT * WIDTH, left_over)
                v_log_alpha = where(alpha < MAX_ALPHA, own - behind * alpha / (1.0 - alpha), 0)
                pull_x, pull_y = v_log_alpha * slope_x, v_log_alpha * slope_y
                v_x, v_y, abs_x, abs_y = v_x - pull_x, v_y - pull_y, abs_x + abs(pull_x), abs_y + abs(pull_y)
                v_a -= v_log_alpha * dx * dx
                v_b -= v_log_alpha * dx * dy
                v_c -= v_log_alpha * dy * dy
                v_opacity += v_log_alpha
                v_red, v_green = v_red + weight * red, v_green + weight * green
                v_blue, v_depth = v_blue + weight * blue, v_depth + weight * depth
        # Four rounds of folding leave each sum in a lane of its own, in the order of a splat's row.
        first = fold(fold(v_x, v_y), fold(0.5 * v_a, v_b))
        second = fold(fold(0.5 * v_c, v_opacity), fold(v_red, v_green))
        third = fold(fold(v_blue, v_depth), fold(abs_x, abs_y))
        store(v_slots, np.intp(entries[entry, 1]) * WIDTH, fold(fold(first, second), fold(third, 0)))


@kernel
def composite(splats: Table, starts: Table, entries: Table, threads: int, image: Table) -> None:
    """Fill the [H, W, 5] `image` with colour, depth and transmittance. Threads take tiles in turn."""
    for thread in prange(threads):
        state = np.empty(STATE_SIZE, np.float32)
        for tile in range(np.intp(thread), len(starts) - 1, threads):
            _tile_forward(tile, splats, starts, entries, image, state)


@kernel
def composite_backward(
    splats: Table, starts: Table, entries: Table, threads: int, image: Table, v_image: Table, v_slots: Table
) -> None:
    for thread in prange(threads):
        state = np.empty(STATE_SIZE, np.float32)
        for tile in range(np.intp(thread), len(starts) - 1, threads):
            _tile_backward(tile, splats, starts, entries, image, v_image, v_slots, state)
