"""Assertions for what eager mode demands of an op, where PyTorch's rule for it gives ops that demand less."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._checks import OUT_OF_RANGE, overflow

aten = torch.ops.aten


def demand(condition: Tensor, problem: str) -> None:
    """Traces an assertion, which becomes a check like any other."""
    aten._assert_async.msg(condition.all(), problem)


def demanding(demands: Callable[..., None], rule: Callable[..., Any]) -> Callable[..., Any]:
    """The rule, after the demands on the same arguments."""

    def both(*args: Any, **keywords: Any) -> Any:
        demands(*args, **keywords)
        return rule(*args, **keywords)

    return both


def _from_the_start(index: Tensor) -> None:
    demand(index >= 0, f"{OUT_OF_RANGE}: it must not be negative")


def _within_a_plane(x: Tensor, indices: Tensor, extents: list[int], *_: Any) -> None:
    demand((indices >= 0) & (indices < math.prod(extents)), f"{OUT_OF_RANGE}: it must lie in a plane of {extents}")


def _probabilities(*tensors: Tensor) -> None:
    for x in tensors:
        demand((x >= 0) & (x <= 1), "a probability is not between 0 and 1")


def _fill_fits(x: Tensor, *others: Any) -> None:
    """The fill is the last argument."""
    if problem := overflow(others[-1], x.dtype):
        demand(x.new_zeros([], dtype=torch.bool), problem)


DEMANDS: dict[Any, Callable[..., None]] = {
    aten.index_add.default: lambda x, dim, index, source, alpha=1: _from_the_start(index),
    aten.index_copy.default: lambda x, dim, index, source: _from_the_start(index),
    aten.max_unpool2d.default: _within_a_plane,
    aten.max_unpool3d.default: _within_a_plane,
    aten.binary_cross_entropy.default: lambda x, target, *others: _probabilities(x, target),
    aten.bernoulli.default: lambda x, generator=None: _probabilities(x),
    **dict.fromkeys([aten.masked_fill.Scalar, aten.index_fill.int_Scalar, aten.threshold.default], _fill_fits),
}
