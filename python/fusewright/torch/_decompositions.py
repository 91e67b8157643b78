"""How PyTorch is to spell a program: in the core ATen ops, and the few others that have a lowering of their own."""

import itertools
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions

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
        aten.split_with_sizes.default: _split,
        aten.native_dropout.default: _dropout,
    }
    # An op that PyTorch always composes from others has no gradient of its own, so it cannot be kept.
    return {op: rule for op, rule in table.items() if not lowering(op) or op._can_decompose()}


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`scaled_dot_product_attention` with products in the operands' type. PyTorch's own formula widens them."""
    if enable_gqa:
        key, value = (x.repeat_interleave(query.size(-3) // x.size(-3), -3) for x in (key, value))
    scores = (query @ key.mT).to(torch.promote_types(query.dtype, torch.float32))
    scores = scores * (1 / math.sqrt(query.size(-1)) if scale is None else scale)
    if is_causal:
        rows, columns = (torch.arange(extent, device=query.device) for extent in scores.shape[-2:])
        scores = torch.where(columns <= rows[:, None], scores, -math.inf)
    if attn_mask is None:
        shares = scores.softmax(-1)
    else:
        masked = torch.where(attn_mask, scores, -math.inf) if attn_mask.dtype == torch.bool else scores + attn_mask
        shares = aten._safe_softmax(masked, -1)
    return (torch.dropout(shares, dropout_p, True) if dropout_p else shares).to(value.dtype) @ value


def _split(x: Tensor, sizes: list[int], dim: int = 0) -> list[Tensor]:
    """As slices, so that every view has one result."""
    return [x.narrow(dim, end - size, size) for size, end in zip(sizes, itertools.accumulate(sizes), strict=True)]


def _dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    """Its random numbers wait for no operand, so PyTorch can draw them first, and the graph stays whole."""
    if train is False or p == 0:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = torch.rand(x.shape, device=x.device) >= p
    return x * kept * (1 / (1 - p) if p < 1 else 0), kept
