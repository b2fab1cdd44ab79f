"""Adam's update of the rows in a sparse gradient, on the CPU."""

import numpy as np
from numba import prange
from torch import Tensor

from hgs_nerfstudio.kernels.simd import (
    WIDTH,
    Lanes,
    any_lane,
    gather,
    inlined,
    kernel,
    rows_from,
    scatter,
    spread,
    sqrt,
    take,
    where,
)
from hgs_nerfstudio.kernels.tables import as_table

Table = np.ndarray


@inlined
def _fade(value: Lanes, kept: float, new: Lanes) -> Lanes:
    """A running mean, flushed to zero before it reaches the denormal numbers that stall a CPU."""
    value = value * kept + new * (1 - kept)
    return where(abs(value) > 1e-33, value, 0)


@kernel
def _update(tables: tuple, visible: Table, rates: Table, lr: float, eps: float, betas: tuple[float, float]) -> None:
    values, gradients, means, squares = tables
    for chunk in prange((len(visible) + WIDTH - 1) // WIDTH):
        rows = rows_from(chunk * WIDTH, len(visible))
        ids = take(visible, rows)
        rate = gather(rates, ids, 0) * lr if len(rates) else spread(lr)
        # The road and the sky, which learn little or nothing, lie in long runs of rows.
        for column in range(values.shape[1] if any_lane(rate > 0) else 0):
            gradient = gather(gradients, rows, column)
            mean = _fade(gather(means, ids, column), betas[0], gradient)
            square = _fade(gather(squares, ids, column), betas[1], gradient * gradient)
            scatter(means, ids, column, mean)
            scatter(squares, ids, column, square)
            scatter(values, ids, column, gather(values, ids, column) - rate * mean / (sqrt(square) + eps))


def update_rows(
    parameter: Tensor,
    gradient: Tensor,
    mean: Tensor,
    square: Tensor,
    rates: Tensor | None,
    lr: float,
    eps: float,
    betas: tuple[float, float],
) -> None:
    rows = gradient._indices()[0].numpy()
    # Autograd forgets that the rasteriser's rows are unique, and checking costs far less than coalescing.
    if (rows[1:] <= rows[:-1]).any():
        gradient = gradient.coalesce()
        rows = gradient._indices()[0].numpy()
    values, means, squares = (x.detach().view(len(x), -1).numpy() for x in (parameter, mean, square))
    row_rates = np.empty((0, 1), np.float32) if rates is None else as_table(rates[:, None])
    _update((values, as_table(gradient._values()), means, squares), rows, row_rates, float(lr), eps, betas)
