"""Adam for Gaussians: a rate for each row, and given a sparse gradient, work on its rows alone."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

BETA1, BETA2 = 0.9, 0.999


def _update_whole(
    values: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, rates: Tensor | None, lr: float, eps: float
) -> None:
    mean.lerp_(gradient, 1 - BETA1)
    square.mul_(BETA2).addcmul_(gradient, gradient, value=1 - BETA2)
    direction = mean if rates is None else mean * rates.view(-1, *[1] * (mean.dim() - 1))
    values.addcdiv_(direction, square.sqrt().add_(eps), value=-lr)


def _update_gathered_rows(
    parameter: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, rates: Tensor | None, lr: float, eps: float
) -> None:
    rows, parts = gradient._indices()[0], gradient._values()
    # Accumulated gradients repeat rows, and coalescing would wait for the card. So each repeat gets the whole sum.
    places = rows.new_empty(len(parameter)).scatter_(0, rows, torch.arange(len(rows), device=rows.device))[rows]
    summed = torch.zeros_like(parts).index_add_(0, places, parts)[places]
    values, means, squares = gathered = [table.index_select(0, rows) for table in (parameter, mean, square)]
    _update_whole(values, summed, means, squares, None if rates is None else rates[rows], lr, eps)
    for table, changed in zip((parameter, mean, square), gathered, strict=True):
        table.index_copy_(0, rows, changed)


class RowAdam(torch.optim.Optimizer):
    row_rates: Tensor | None = None
    """[N] multiplies the learning rate, row by row."""

    def __init__(self, params: Iterable[Tensor] | Iterable[dict[str, Any]], lr: float, eps: float) -> None:
        super().__init__(params, {"lr": lr, "eps": eps})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None and parameter.numel():
                    self._update(parameter, parameter.grad, group["lr"], group["eps"])

    def _update(self, parameter: Tensor, gradient: Tensor, lr: float, eps: float) -> None:
        state = self.state[parameter]
        if not state:
            state.update(step=0, exp_avg=torch.zeros_like(parameter), exp_avg_sq=torch.zeros_like(parameter))
        state["step"] = step = int(state["step"]) + 1
        mean, square, rates = state["exp_avg"], state["exp_avg_sq"], self.row_rates
        lr *= (1 - BETA2**step) ** 0.5 / (1 - BETA1**step)
        if not gradient.is_sparse:
            _update_whole(parameter, gradient, mean, square, rates, lr, eps)
        elif parameter.is_cuda:
            _update_gathered_rows(parameter, gradient, mean, square, rates, lr, eps)
        else:
            from hgs_nerfstudio.kernels.adam import update_rows

            update_rows(parameter, gradient, mean, square, rates, lr, eps, (BETA1, BETA2))
