"""What sorts, scans and grouped products call."""

# mypy: allow-untyped-decorators

import triton
import triton.language as tl


@triton.jit
def _maximum(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return tl.maximum(x, y, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def _minimum(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return tl.minimum(x, y, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def _last(x: tl.tensor, carrier: tl.constexpr) -> tl.tensor:
    """The last column of a matrix, bit for bit."""
    is_last = tl.arange(0, x.shape[1])[None, :] == x.shape[1] - 1
    bits = tl.sum(tl.where(is_last, x.to(carrier, bitcast=True), 0), 1, keep_dims=True)
    return bits.to(carrier).to(x.dtype, bitcast=True)


@triton.jit
def _partner(x: tl.tensor, distance: tl.constexpr, carrier: tl.constexpr) -> tl.tensor:
    """`x[lane ^ distance]`. Triton makes the sum of a pair a shuffle, or nothing if one thread holds both."""
    pairs = tl.reshape(x.to(carrier, bitcast=True), (x.shape[0] // (2 * distance), 2, distance))
    others = (tl.sum(pairs, 1, keep_dims=True) - pairs).to(carrier)
    return tl.reshape(others, x.shape).to(x.dtype, bitcast=True)


@triton.jit
def _entries(block: tl.tensor, bits: tl.constexpr, low: tl.constexpr, high: tl.constexpr) -> tl.tensor:
    """The `2**bits` entries of a block. A lane gives their bits from `low` to `high`, and as many of the lowest as remain."""
    run: tl.constexpr = bits - (high - low)
    lane = tl.arange(0, 1 << bits).to(block.dtype)
    of_block = (block >> (low - run) << high) + ((block & ((1 << (low - run)) - 1)) << run)
    return of_block + (lane if run == 0 and low == 0 else (lane >> run << low) + (lane & ((1 << run) - 1)))


@triton.jit
def _sort_picks(
    matrices: tl.tensor,
    picks: tl.tensor,
    owners: tl.tensor,
    COUNT: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A counting sort of the picks by their matrices, with a block for each matrix.

    It fills that matrix's tiles of `picks`, with `COUNT` in the spare rows. `owners` gets the matrix of each tile, or -1
    for an empty one. One spare tile for each matrix lets a block find its first from the number of earlier picks alone.
    """
    own, lane = tl.program_id(0), tl.arange(0, BLOCK)
    earlier, equal = tl.zeros((BLOCK,), tl.int32), tl.zeros((BLOCK,), tl.int32)
    for start in range(0, COUNT, BLOCK):
        matrix = tl.load(matrices + start + lane, mask=start + lane < COUNT, other=own + 1)
        earlier += (matrix < own).to(tl.int32)
        equal += (matrix == own).to(tl.int32)
    before, count = tl.sum(earlier, 0), tl.sum(equal, 0)
    first, end = before // ROWS + own, (before + count) // ROWS + own + 1
    row = first * ROWS
    for start in range(0, COUNT, BLOCK):
        is_own = (tl.load(matrices + start + lane, mask=start + lane < COUNT, other=own + 1) == own).to(tl.int32)
        tl.store(picks + row + tl.cumsum(is_own, 0) - 1, start + lane, mask=is_own == 1)
        row += tl.sum(is_own, 0)
    for start in range(row, end * ROWS, BLOCK):
        tl.store(picks + start + lane, COUNT, mask=start + lane < end * ROWS)
    for start in range(first, end, BLOCK):
        tile = start + lane
        tl.store(owners + tile, tl.where((tile - first) * ROWS < count, own, -1), mask=tile < end)
