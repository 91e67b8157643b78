"""How PyTorch is to spell a program: in the core ATen ops, and the few others that have a lowering of their own."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch._decomp import get_decompositions

from . import _resize
from ._attention import attention, encoder_layer, multi_head_attention
from ._checks import OUT_OF_RANGE
from ._demands import DEMANDS, demand, demanding
from ._ops import lowering

aten = torch.ops.aten

# The values of a loss's `reduction`.
_MEAN, _SUM = 1, 2

# PyTorch can spell these in core ops, but does not by default.
_FURTHER = [
    aten._batch_norm_no_update,
    aten._batch_norm_with_update_functional,
    aten._native_batch_norm_legit,
    aten._native_batch_norm_legit_functional,
    aten.adaptive_max_pool2d,
    aten.batch_norm_backward,
    aten.grid_sampler_2d,
    aten.linalg_vector_norm,
    aten.native_batch_norm,
    aten.native_group_norm,
    aten.upsample_bicubic2d,
    aten.upsample_bilinear2d,
    aten.upsample_nearest2d,
]


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table: dict[Any, Any] = {
        **torch.export.default_decompositions().materialize(),
        **get_decompositions(_FURTHER),
        **_composites(),
        aten._native_multi_head_attention.default: multi_head_attention,
        aten._transformer_encoder_layer_fwd.default: encoder_layer,
        aten.split_with_sizes.default: _split,
        aten.native_dropout.default: _dropout,
    }
    table[aten.index_fill.int_Scalar] = table[aten.index_fill.int_Tensor] = _index_fill
    table |= {op: demanding(demands, table[op]) for op, demands in DEMANDS.items()}
    # An op that PyTorch always composes from others has no gradient of its own, so it cannot be kept.
    return {op: rule for op, rule in table.items() if not lowering(op) or op._can_decompose()}


@contextmanager
def composing() -> Iterator[None]:
    """Puts our rules in the place of PyTorch's for the ops that it takes apart before a table of rules can see them."""
    saved = {op: op.py_kernels for op in _composites()}
    try:
        for op, rule in _composites().items():
            keys = [DispatchKey.CompositeImplicitAutograd, *op.py_kernels.keys() & {DispatchKey.Autograd}]
            op.py_kernels = op.py_kernels | dict.fromkeys(keys, rule)
            op._dispatch_cache.clear()
        yield
    finally:
        for op, kernels in saved.items():
            op.py_kernels = kernels
            op._dispatch_cache.clear()


def _composites() -> dict[Any, Callable[..., Any]]:
    nearest = [
        getattr(aten, f"{name}{n}d").vec for name in ("upsample_nearest", "_upsample_nearest_exact") for n in "123"
    ]
    linear = [aten.upsample_linear1d.vec, aten.upsample_bilinear2d.vec, aten.upsample_trilinear3d.vec]
    return {
        aten.scaled_dot_product_attention.default: attention,
        aten.one_hot.default: _one_hot,
        aten.multilabel_margin_loss.default: _multilabel_margin_loss,
        **{op: partial(_resize.nearest, op) for op in nearest},
        **dict.fromkeys(linear, _resize.linear),
    }


def _one_hot(x: Tensor, num_classes: int = -1) -> Tensor:
    count = int(x.max()) + 1 if num_classes == -1 else num_classes
    demand((x >= 0) & (x < count), f"{OUT_OF_RANGE}: a class must be from 0 to {count - 1}")
    return (x[..., None] == torch.arange(count, device=x.device)).long()


def _index_fill(x: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    """PyTorch's rule goes through `index_copy`, which takes no index from the end."""
    fill = value.to(x) if isinstance(value, Tensor) else x.new_full([], value)
    filled: Tensor = aten.index_put(x if x.ndim else x[None], [*[None] * (dim % max(x.ndim, 1)), index], fill)
    return filled.view(x.shape)


def _multilabel_margin_loss(x: Tensor, target: Tensor, reduction: int = _MEAN) -> Tensor:
    """A row's labels end at its first -1. PyTorch's rule counts what follows as class 0."""
    demand((target >= -1) & (target < x.size(-1)), f"{OUT_OF_RANGE}: a label must be a class or -1")
    is_label = ((target < 0).cumsum(-1) == 0)[..., None]
    is_target = (is_label & (target[..., None] == torch.arange(x.size(-1), device=x.device))).any(-2, keepdim=True)
    margins = 1 - x.gather(-1, target.clamp(min=0))[..., None] + x[..., None, :]
    losses = torch.where(is_label & ~is_target, margins.relu(), 0).sum((-2, -1)) / x.size(-1)
    return losses.mean() if reduction == _MEAN else losses.sum() if reduction == _SUM else losses


def _split(x: Tensor, sizes: list[int], dim: int = 0) -> list[Tensor]:
    """As slices, so that every view has one result."""
    return [x.narrow(dim, end - size, size) for size, end in zip(sizes, itertools.accumulate(sizes), strict=True)]


def _dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    """Its random numbers wait for no operand, so PyTorch can draw them first, and the graph stays whole."""
    if train is False or p == 0:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = torch.rand(x.shape, device=x.device) >= p
    return x * kept * (1 / (1 - p) if p < 1 else 0), kept
