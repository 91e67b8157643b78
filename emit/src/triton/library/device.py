"""What kernels call."""

# A kernel tests for NaN by `x != x`.
# ruff: noqa: PLR0124
# mypy: allow-untyped-decorators

from collections.abc import Callable

import torch
import triton
import triton.language as tl


def _on_host(name: str) -> object:
    """Stands in for a function of libdevice, which Triton's interpreter lacks."""
    own: dict[str, Callable[..., torch.Tensor]] = {"rint": torch.round, "cbrt": lambda x: x.sign() * x.abs() ** (1 / 3)}
    function = own.get(name) or getattr(torch, name)

    def call(*operands: tl.tensor) -> tl.tensor:
        result = sum(operands[1:], operands[0] * 1)
        result.handle.data[...] = function(*(torch.tensor(x.handle.data) for x in operands)).numpy()
        return result

    return call


if triton.knobs.runtime.interpret:
    libdevice = type("libdevice", (), {"__getattr__": staticmethod(_on_host)})()


@triton.jit
def _with_nan(extreme: tl.tensor, x: tl.tensor, axis: tl.constexpr) -> tl.tensor:
    """A maximum or minimum of `x`, or NaN where `x` has one, which Triton's own reductions skip."""
    nan = tl.sum(tl.where(x != x, x, 0.0), axis)
    return tl.where(nan != nan, nan, extreme)


@triton.jit
def _multiply(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return x * y


@triton.jit
def _to_integer(x: tl.tensor, dtype: tl.constexpr, least: tl.constexpr, greatest: tl.constexpr) -> tl.tensor:
    """Truncates and saturates. NaN gives 0."""
    low, high = x <= least * 1.0, x >= greatest * 1.0
    inside = tl.where(low | high | (x != x), 0.0, x).to(dtype)
    return tl.where(low, tl.full((), least, dtype), tl.where(high, tl.full((), greatest, dtype), inside))


@triton.jit
def _pop_count(x: tl.tensor, bits: tl.constexpr) -> tl.tensor:
    count = x & 1
    for bit in tl.static_range(1, bits):
        count += (x >> bit) & 1
    return count


@triton.jit
def _leading_zeros(x: tl.tensor, bits: tl.constexpr) -> tl.tensor:
    count = (x == 0).to(tl.int32)
    for bit in tl.static_range(1, bits):
        count += ((x >> bit) == 0).to(tl.int32)
    return count


@triton.jit
def _integer_power(base: tl.tensor, exponent: tl.tensor, bits: tl.constexpr) -> tl.tensor:
    power, square = base * 0 + exponent * 0 + 1, base
    for bit in tl.static_range(bits):
        power = tl.where(((exponent >> bit) & 1) == 1, power * square, power)
        square *= square
    return tl.where((exponent < 0) & (tl.abs(base) != 1), 0, power)
