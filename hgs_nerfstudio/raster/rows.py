"""Gradients with a row for each visible Gaussian alone, so that Adam leaves the others be, on either device."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Layout(NamedTuple):
    """What is needed of a parameter to give it its gradient."""

    shape: torch.Size
    is_leaf: bool

    @staticmethod
    def of(parameter: Tensor) -> "Layout":
        return Layout(parameter.shape, parameter.is_leaf)

    def gradient(self, visible: Tensor, rows: Tensor) -> Tensor:
        rows = rows.reshape(len(rows), *self.shape[1:])
        sparse = torch.sparse_coo_tensor(visible[None], rows, self.shape, is_coalesced=True, check_invariants=False)
        # Few of torch's operations can pass a sparse gradient further back.
        return sparse if self.is_leaf else sparse.to_dense()


class VisibleRows(torch.autograd.Function):
    """`parameter[visible]`, with a sparse gradient."""

    @staticmethod
    def forward(ctx: Any, parameter: Tensor, visible: Tensor) -> Tensor:
        ctx.layout, ctx.visible = Layout.of(parameter), visible
        return parameter.index_select(0, visible)

    @staticmethod
    def backward(ctx: Any, rows: Tensor) -> tuple[Tensor, None]:
        return ctx.layout.gradient(ctx.visible, rows.contiguous()), None
