"""Projected Gaussians ("splats") as rows of a table, and their sorting into tiles.

A tile is one thread's work at a time. It is made of blocks, whose 16 pixels are one vector's lanes.
"""

import numpy as np
from numba import njit

from hgs_nerfstudio.raster.lanes import inlined

BLOCK_WIDTH, BLOCK_HEIGHT = 8, 2
BLOCKS_ACROSS, BLOCKS_DOWN = 4, 16
TILE_WIDTH, TILE_HEIGHT = BLOCK_WIDTH * BLOCKS_ACROSS, BLOCK_HEIGHT * BLOCKS_DOWN
MIN_ALPHA, MAX_ALPHA = 1 / 255, 0.999

# A splat's row. LEFT to BOTTOM are the blocks that it reaches, ends excluded.
X, Y, CONIC, OPACITY, RGB, DEPTH, LEFT, RIGHT, TOP, BOTTOM, RADIUS, Z = 0, 1, 2, 5, 6, 9, 10, 11, 12, 13, 14, 15
# A row of gradients matches it up to DEPTH, except that OPACITY is with respect to the logarithm.
ABS_X, ABS_Y = 10, 11


@inlined
def blocks_reached(splats: np.ndarray, row: int) -> tuple[int, int, int, int]:
    return int(splats[row, LEFT]), int(splats[row, RIGHT]), int(splats[row, TOP]), int(splats[row, BOTTOM])


@njit(cache=True, nogil=True)
def _fill_tiles(
    splats: np.ndarray, order: np.ndarray, across: int, down: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts, slots = np.zeros(across * down + 1, np.int64), np.zeros(len(splats) + 1, np.int64)
    reach = np.empty((len(splats), 4), np.int16)
    for row in range(len(splats)):
        left, right, top, bottom = blocks_reached(splats, row)
        left, right = left // BLOCKS_ACROSS, (right - 1) // BLOCKS_ACROSS + 1
        top, bottom = top // BLOCKS_DOWN, (bottom - 1) // BLOCKS_DOWN + 1
        reach[row, 0], reach[row, 1], reach[row, 2], reach[row, 3] = left, right, top, bottom
        slots[row + 1] = slots[row] + (right - left) * (bottom - top)
        for y in range(top, bottom):
            for x in range(left, right):
                starts[y * across + x + 1] += 1
    starts = np.cumsum(starts)
    ends, entries = starts.copy(), np.empty((starts[-1], 2), np.int32)
    for row in order:
        slot = slots[row]
        for y in range(reach[row, 2], reach[row, 3]):
            for x in range(reach[row, 0], reach[row, 1]):
                entry = ends[y * across + x]
                entries[entry, 0], entries[entry, 1] = row, slot
                ends[y * across + x] = entry + 1
                slot += 1
    return starts, entries, slots


def sort_into_tiles(splats: np.ndarray, width: int, height: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each tile's splats from front to back: `entries[starts[tile]:starts[tile + 1]]`, as (row, slot).

    A slot is where that tile leaves its gradient for that splat; a splat owns `slots[row]:slots[row + 1]`.
    No two threads add to one number, so results are the same on any number of them.
    """
    # Positive floats order as their bits do, and NumPy sorts values much faster than it sorts indices.
    keys = splats[:, Z].view(np.int32).astype(np.int64) << 32 | np.arange(len(splats))
    keys.sort()
    return _fill_tiles(splats, keys.astype(np.int32), -(-width // TILE_WIDTH), -(-height // TILE_HEIGHT))
