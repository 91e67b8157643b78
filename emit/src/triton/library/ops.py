"""The primitives that take more than one call of PyTorch."""

from collections.abc import Callable, Sequence

import torch

Tensors = Sequence[torch.Tensor]


Shape = Sequence[int]


# For each axis: low, high and interior padding, then any window's size, stride and dilation.
Windows = Sequence[Sequence[int]]


def _constant(digits: str, dtype: torch.dtype, shape: Shape, device: torch.device) -> torch.Tensor:
    return torch.frombuffer(bytearray.fromhex(digits), dtype=dtype).reshape(shape).to(device)


def _saturate(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Truncates to an integer type. NaN gives 0."""
    x, limits = x.double().nan_to_num(0.0), torch.iinfo(dtype)
    # The upper half of `uint64` passes through `int64` as negative numbers.
    inside = torch.where(x >= 2.0**63, x - 2.0**64, x).clamp(min=-(2.0**63)).long().where(x > limits.min, limits.min)
    return torch.where(x >= float(limits.max), -1 if dtype == torch.uint64 else limits.max, inside).to(dtype)


def _as_f8(x: torch.Tensor) -> torch.Tensor:
    """What would round past 448 is NaN. PyTorch's own conversion saturates."""
    x = x.float()
    return x.where(x.abs() <= 464, torch.nan).to(torch.float8_e4m3fn)


def _divide(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """The processor traps on a divisor of 0, and on one of -1 under the least integer."""
    x, y = x.long(), y.long()
    quotient = torch.div(x, torch.where((y == 0) | (y == -1), 1, y), rounding_mode="trunc")
    return torch.where(y == 0, -1, torch.where(y == -1, -x, quotient))


def _power(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return torch.where((y < 0) & (x.abs() != 1), 0, x.long() ** y.long().abs())


def _shift(x: torch.Tensor, by: torch.Tensor, bits: int, kind: str) -> torch.Tensor:
    inside = (by >= 0) & (by < bits)
    x, by = x.long() << (64 - bits) >> (64 - bits), torch.where(inside, by.long(), bits - 1)
    if kind == "shift_right_arithmetic":
        return x >> by
    return torch.where(inside, x << by if kind == "shift_left" else (x >> by) & ~(-2 << (bits - 1 - by)), 0)


def _bits(x: torch.Tensor, bits: int) -> torch.Tensor:
    """Each element's bits along a new last axis, the highest first."""
    return (x.long()[..., None] >> torch.arange(bits - 1, -1, -1, device=x.device)) & 1


def _fold(x: torch.Tensor, reducer: str, axes: Shape) -> torch.Tensor:
    """A sum, prod, amax or amin over some axes."""
    x = x.movedim(tuple(axes), tuple(range(len(axes)))).flatten(0, len(axes) - 1) if axes else x[None]
    folded: torch.Tensor = getattr(x, reducer)(0)
    return folded


def _pad(x: torch.Tensor, fill: torch.Tensor | float, paddings: Windows) -> torch.Tensor:
    for axis, (low, high, interior, *_) in enumerate(paddings):
        if low or high or interior:
            x = x.movedim(axis, 0)
            spread = max((len(x) - 1) * (interior + 1) + 1, 0)
            padded = x.new_empty((max(low, 0) + spread + max(high, 0), *x.shape[1:])).fill_(fill)
            padded[max(low, 0) : max(low, 0) + spread : interior + 1] = x
            x = padded[max(-low, 0) : len(padded) - max(-high, 0)].movedim(0, axis)
    return x


def _taps(x: torch.Tensor, fill: torch.Tensor | float, windows: Windows) -> torch.Tensor:
    """What lies under each position of a window, along a new last axis."""
    x = _pad(x, fill, windows)
    for axis, (*_, size, stride, dilation) in enumerate(windows):
        x = x.unfold(axis, (size - 1) * dilation + 1, stride)[..., ::dilation]
    return x.reshape(*x.shape[: len(windows)], -1)


def _factor(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A product's operand, in the type of its sums."""
    return x.to(dtype)


def _contract(x: torch.Tensor, x_axes: Shape, y: torch.Tensor, y_axes: Shape, axes: Shape) -> torch.Tensor:
    if x.is_floating_point():
        # The caller's settings may let PyTorch multiply `float32` in tf32 or `bfloat16`.
        return torch.einsum(x.double(), x_axes, y.double(), y_axes, axes).to(x.dtype)
    # PyTorch multiplies matrices of integers only on the CPU.
    return torch.einsum(x.cpu(), x_axes, y.cpu(), y_axes, axes).to(x.device)


def _convolve(x: torch.Tensor, filters: torch.Tensor, windows: Windows, groups: int) -> torch.Tensor:
    """Both operands and the result have their channels second."""
    taps = _taps(x, 0, [(0, 0, 0, 1, 1, 1)] * 2 + list(windows))
    pixels, x = taps.shape[2:-1], taps.reshape(len(x), groups, filters.shape[1], -1, taps.shape[-1])
    filters = filters.reshape(groups, len(filters) // groups, filters.shape[1], -1)
    return _contract(x, (0, 1, 2, 3, 4), filters, (1, 5, 2, 4), (0, 1, 5, 3)).reshape(len(x), -1, *pixels)


def _locate(table: torch.Tensor, sizes: Shape, starts: dict[int, torch.Tensor]) -> Tensors:
    """The row-major position of each element of each block, and whether the block lay inside before it was clamped."""
    at = torch.zeros((), dtype=torch.int64, device=table.device)
    inside = at == 0
    for axis, (extent, size) in enumerate(zip(table.shape, sizes, strict=True)):
        asked = starts.get(axis, at.new_zeros(())).long()[(..., *[None] * len(sizes))]
        start = asked.clamp(0, extent - size)
        within = torch.arange(size, device=table.device).reshape(size, *[1] * (len(sizes) - axis - 1))
        at, inside = at * extent + start + within, inside & (start == asked)
    return at, inside.expand(at.shape)


def _gather(table: torch.Tensor, sizes: Shape, starts: dict[int, torch.Tensor]) -> torch.Tensor:
    return table.reshape(-1)[_locate(table, sizes, starts)[0]]


def _scatter(table: torch.Tensor, blocks: torch.Tensor, starts: dict[int, torch.Tensor], how: str) -> torch.Tensor:
    """`how` is a reducer, "replace", or "update", which alone clamps a block and does not drop it."""
    at, inside = _locate(table, blocks.shape[blocks.ndim - table.ndim :], starts)
    # What is dropped goes to a spare element, so that no shape depends on data.
    at = (at if how == "update" else at.where(inside, table.numel())).reshape(-1)
    flat, blocks = torch.cat([table.reshape(-1), table.new_zeros(1)]), blocks.reshape(-1)
    flat = flat.index_put((at,), blocks) if how in ("update", "replace") else flat.scatter_reduce(0, at, blocks, how)
    return flat[:-1].reshape(table.shape)


def _reduce_with(combine: Callable[..., Tensors], windows: Windows, *operands: torch.Tensor) -> Tensors:
    """Combines neighbours in a tree, which keeps their order."""
    tensors, fills = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    taps = (_taps(x, fill, windows).movedim(-1, 0) for x, fill in zip(tensors, fills, strict=True))
    rows = [torch.cat([fill.expand(1, *x.shape[1:]), x]) for x, fill in zip(taps, fills, strict=True)]
    while len(rows[0]) > 1:
        even = len(rows[0]) // 2 * 2
        pairs = combine(*(x[0:even:2] for x in rows), *(x[1:even:2] for x in rows))
        rows = [torch.cat([y.expand(x[:even:2].shape), x[even:]]) for x, y in zip(rows, pairs, strict=True)]
    return [x[0] for x in rows]


def _sort(before: Callable[..., Tensors], axis: int, *operands: torch.Tensor) -> Tensors:
    """A bitonic network, which takes any comparator. Ties keep their order."""
    extent = operands[0].shape[axis]
    rows = [x.movedim(axis, -1) for x in operands]
    own = torch.arange(extent, device=rows[0].device)
    order = own.expand(rows[0].shape)
    for level in range(1, (extent - 1).bit_length() + 1):
        for flipped in [(1 << level) - 1, *(1 << bit for bit in reversed(range(level - 1)))]:
            partner = torch.where(own ^ flipped < extent, own ^ flipped, own)
            first, second = order[..., torch.minimum(own, partner)], order[..., torch.maximum(own, partner)]
            pairs = [(x.gather(-1, first), x.gather(-1, second)) for x in rows]
            in_order = before(*(x for pair in pairs for x in pair))[0]
            reverse = before(*(x for pair in pairs for x in pair[::-1]))[0]
            order = torch.where(torch.where(in_order == reverse, second < first, reverse), order[..., partner], order)
    return [x.gather(-1, order).movedim(-1, axis) for x in rows]
