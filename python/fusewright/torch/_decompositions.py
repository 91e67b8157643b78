"""How PyTorch is to spell a program: in the core ATen ops, and the few others that have a lowering of their own."""

import itertools
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions

from ._attention import attention, encoder_layer, multi_head_attention
from ._ops import lowering

aten = torch.ops.aten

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
        aten.scaled_dot_product_attention.default: attention,
        aten._native_multi_head_attention.default: multi_head_attention,
        aten._transformer_encoder_layer_fwd.default: encoder_layer,
        aten.split_with_sizes.default: _split,
        aten.native_dropout.default: _dropout,
    }
    # An op that PyTorch always composes from others has no gradient of its own, so it cannot be kept.
    return {op: rule for op, rule in table.items() if not lowering(op) or op._can_decompose()}


def _split(x: Tensor, sizes: list[int], dim: int = 0) -> list[Tensor]:
    """As slices, so that every view has one result."""
    return [x.narrow(dim, end - size, size) for size, end in zip(sizes, itertools.accumulate(sizes), strict=True)]


def _dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    """Its random numbers wait for no operand, so PyTorch can draw them first, and the graph stays whole."""
    if train is False or p == 0:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = torch.rand(x.shape, device=x.device) >= p
    return x * kept * (1 / (1 - p) if p < 1 else 0), kept
