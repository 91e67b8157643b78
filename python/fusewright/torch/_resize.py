"""`interpolate` as eager mode computes it. PyTorch's own decompositions pick other pixels, and subtract infinities."""

import itertools
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.utils._python_dispatch import _disable_current_modes

aten = torch.ops.aten

# Eager mode has another kernel for this many channels or more, where they lie last.
_MANY_CHANNELS = 4


def nearest(op: Any, x: Tensor, sizes: list[int] | None, scales: list[float] | None) -> Tensor:
    positions = []
    for axis in range(x.ndim - 2):
        old, picks = int(x.size(axis + 2)), _picks(op, x, sizes, scales, axis)
        is_even = picks == [i * old // len(picks) for i in range(len(picks))]
        evenly = torch.arange(len(picks), device=x.device) * old // len(picks)
        positions.append(_along(evenly if is_even else _listed(evenly, picks), x, axis))
    resized: Tensor = aten._unsafe_index(x, [None, None, *positions])
    return resized.contiguous(memory_format=suggest_memory_format(x))


def linear(x: Tensor, sizes: list[int] | None, align_corners: bool, scales: list[float] | None) -> Tensor:
    dtype = torch.promote_types(x.dtype, torch.float32)
    taps: list[list[tuple[Tensor, Tensor | float]]] = []
    sizes = sizes or [int(extent * scale) for extent, scale in zip(x.shape[2:], scales or [], strict=True)]
    for axis, new in enumerate(sizes):
        old, i = x.size(axis + 2), _along(torch.arange(new, device=x.device), x, axis)
        if new == old:
            taps.append([(i, 1.0)])
            continue
        if align_corners:
            at = i.to(dtype) * ((old - 1) / max(new - 1, 1))
        else:
            at = ((i.to(dtype) + 0.5) * (1 / scales[axis] if scales else old / new) - 0.5).clamp(min=0)
        below = at.long().clamp(max=old - 1)
        share = (at - below).clamp(max=1)
        taps.append([(below, 1 - share), ((below + 1).clamp(max=old - 1), share)])
    corners = itertools.product(*([position for position, _ in pair] for pair in taps))
    terms: list[Tensor] = [aten._unsafe_index(x, [None, None, *corner]).to(dtype) for corner in corners]
    for pair in reversed(taps):
        if len(pair) == 2:
            terms = [low * pair[0][1] + high * pair[1][1] for low, high in zip(terms[::2], terms[1::2], strict=True)]
    resized = terms[0] if x.is_floating_point() else terms[0].round()
    return resized.to(x.dtype).contiguous(memory_format=suggest_memory_format(x))


def _picks(op: Any, x: Tensor, sizes: list[int] | None, scales: list[float] | None, axis: int) -> list[int]:
    """Each kernel of eager mode rounds positions in its own way, so `op` is run on pixels that hold their position."""
    shape, layout = [1, min(int(x.size(1)), _MANY_CHANNELS), *map(int, x.shape[2:])], suggest_memory_format(x)
    sizes, dtype = sizes and [int(extent) for extent in sizes], torch.promote_types(x.dtype, torch.float32)
    device = "cpu" if x.is_meta else x.device
    with _disable_current_modes(), torch._C._DisablePythonDispatcher():
        positions = torch.arange(shape[axis + 2], dtype=dtype, device=device)
        pixels = _along(positions, x, axis).expand(shape).clone(memory_format=layout)
        picks: list[int] = op(pixels, sizes, scales).movedim(axis + 2, -1)[(0,) * (x.ndim - 1)].long().tolist()
    return picks


@torch.library.custom_op("fusewright::listed", mutates_args=())
def _listed(like: Tensor, values: list[int]) -> Tensor:
    """A constant vector. An export does not let a rule call `torch.tensor`."""
    return like.new_tensor(values)


_listed.register_fake(lambda like, values: like.new_empty(len(values)))

LISTED = torch.ops.fusewright.listed.default


def _along(vector: Tensor, x: Tensor, axis: int) -> Tensor:
    """Lines a vector up with a spatial axis of `x`."""
    return vector.view(-1, *[1] * (x.ndim - 3 - axis))
