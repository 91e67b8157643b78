"""`interpolate` as eager mode computes it. PyTorch's own decompositions pick other pixels, and subtract infinities."""

import itertools
import math
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.utils._python_dispatch import _disable_current_modes

aten = torch.ops.aten

# Eager mode has another kernel for this many channels or more, where they lie last.
_MANY_CHANNELS = 4


def nearest(op: Any, x: Tensor, sizes: list[int] | None, scales: list[float] | None) -> Tensor:
    """Each kernel of eager mode rounds positions in its own way, so `op` is run on pixels that hold their number."""
    old, layout = [int(extent) for extent in x.shape[2:]], suggest_memory_format(x)
    sizes, shape = sizes and [int(extent) for extent in sizes], [1, min(int(x.size(1)), _MANY_CHANNELS), *old]
    with _disable_current_modes(), torch._C._DisablePythonDispatcher():
        numbers = torch.arange(math.prod(old), dtype=torch.float64, device="cpu" if x.is_meta else x.device)
        picked = op(numbers.view(old).expand(shape).clone(memory_format=layout), sizes, scales)[0, 0].long()
        lines = [picked.movedim(axis, -1)[(0,) * (len(old) - 1)].tolist() for axis in range(len(old))]
    positions = []
    for axis, line in enumerate(lines):
        picks = [number // math.prod(old[axis + 1 :]) % old[axis] for number in line]
        is_even = picks == [i * old[axis] // len(picks) for i in range(len(picks))]
        evenly = torch.arange(len(picks), device=x.device) * old[axis] // len(picks)
        positions.append(_along(evenly if is_even else torch.tensor(picks, device=x.device), x, axis))
    resized: Tensor = aten._unsafe_index(x, [None, None, *positions])
    return resized.contiguous(memory_format=layout)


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


def _along(vector: Tensor, x: Tensor, axis: int) -> Tensor:
    """Lines a vector up with a spatial axis of `x`."""
    return vector.view(-1, *[1] * (x.ndim - 3 - axis))
