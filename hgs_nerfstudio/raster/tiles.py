"""Projected Gaussians ("splats") as rows of a table, and their sorting into tiles.

A tile is one thread's work at a time. It is made of blocks, whose 16 pixels are one vector's lanes.
"""

import numpy as np
from numba import get_num_threads, prange

from hgs_nerfstudio.kernels.simd import inlined, kernel, prefetch

BLOCK_WIDTH, BLOCK_HEIGHT = 8, 2
BLOCKS_ACROSS, BLOCKS_DOWN = 4, 16
TILE_WIDTH, TILE_HEIGHT = BLOCK_WIDTH * BLOCKS_ACROSS, BLOCK_HEIGHT * BLOCKS_DOWN

# A splat's row. LEFT to BOTTOM are the blocks that it reaches, ends excluded.
X, Y, CONIC, OPACITY, RGB, DEPTH, LEFT, RIGHT, TOP, BOTTOM, RADIUS, Z = 0, 1, 2, 5, 6, 9, 10, 11, 12, 13, 14, 15
# A row of gradients matches it up to DEPTH, except that OPACITY is with respect to the logarithm.
ABS_X = 10
ROW_BITS = 2**32 - 1
Table = np.ndarray


@inlined
def blocks_reached(splats: Table, row: int) -> tuple[int, int, int, int]:
    return int(splats[row, LEFT]), int(splats[row, RIGHT]), int(splats[row, TOP]), int(splats[row, BOTTOM])


@kernel
def _count(splats: Table, across: int, reach: Table, keys: Table) -> None:
    """Each splat's first tile, how many it spans across, and in all; and a key that sorts it by depth."""
    for row in prange(len(splats)):
        left, right, top, bottom = blocks_reached(splats, row)
        left, right = left // BLOCKS_ACROSS, (right - 1) // BLOCKS_ACROSS + 1
        top, bottom = top // BLOCKS_DOWN, (bottom - 1) // BLOCKS_DOWN + 1
        reach[row, 0], reach[row, 1], reach[row, 2] = top * across + left, right - left, (right - left) * (bottom - top)
        # Positive floats order as their bits do, and NumPy sorts values much faster than it sorts indices.
        keys[row] = np.int64(np.float32(splats[row, Z]).view(np.int32)) << 32 | np.int64(row)


@inlined
def _visit(keys: Table, reach: Table, across: int, cursors: Table, entries: Table) -> None:
    """Advance each tile's cursor past these splats, and enter them if there is a table of entries yet."""
    for place in range(len(keys)):
        prefetch(reach, 4 * (keys[min(place + 16, len(keys) - 1)] & ROW_BITS))
        row = keys[place] & ROW_BITS
        tile, span, column = reach[row, 0], reach[row, 1], 0
        for slot in range(reach[row, 3], reach[row, 3] + reach[row, 2]):
            if len(entries):
                entries[cursors[tile + column], 0], entries[cursors[tile + column], 1] = row, slot
            cursors[tile + column] += 1
            column += 1
            if column == span:
                tile, column = tile + across, 0


@kernel
def _sweep(keys: Table, reach: Table, across: int, cursors: Table, entries: Table) -> None:
    """Each thread takes one range of depths, and has a row of cursors."""
    threads = len(cursors)
    for thread in prange(threads):
        first, end = len(keys) * np.intp(thread) // threads, len(keys) * (np.intp(thread) + 1) // threads
        _visit(keys[first:end], reach, across, cursors[thread], entries)


def sort_into_tiles(splats: Table, width: int, height: int) -> tuple[Table, Table, Table]:
    """Each tile's splats from front to back: `entries[starts[tile]:starts[tile + 1]]`, as (row, slot).

    A slot is where that tile leaves its gradient for that splat; a splat owns `slots[row]:slots[row + 1]`.
    No two threads add to one number, so results are the same on any number of them.
    """
    across, down = -(-width // TILE_WIDTH), -(-height // TILE_HEIGHT)
    reach, keys = np.empty((len(splats), 4), np.int32), np.empty(len(splats), np.int64)
    _count(splats, across, reach, keys)
    slots = np.zeros(len(splats) + 1, np.int64)
    np.cumsum(reach[:, 2], out=slots[1:])
    reach[:, 3] = slots[:-1]
    counts, entries = np.zeros((get_num_threads(), across * down), np.int64), np.empty((slots[-1], 2), np.int32)
    keys.sort()
    _sweep(keys, reach, across, counts, entries[:0])
    starts = np.concatenate([[0], counts.sum(0).cumsum()])
    _sweep(keys, reach, across, starts[:-1] + counts.cumsum(0) - counts, entries)
    return starts, entries, slots
