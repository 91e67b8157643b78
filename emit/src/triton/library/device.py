"""What kernels call."""

# A kernel tests for NaN by `x != x`.
# ruff: noqa: PLR0124
# mypy: allow-untyped-decorators

import torch
import triton
import triton.language as tl


def _on_host(name: str) -> object:
    """Stands in for a function of libdevice, which Triton's interpreter lacks."""
    function = getattr(torch, "round" if name == "rint" else name)

    def call(*operands: tl.tensor) -> tl.tensor:
        result = sum(operands[1:], operands[0] * 1)
        result.handle.data[...] = function(*(torch.tensor(x.handle.data, device="cpu") for x in operands)).numpy()
        return result

    return call


if triton.knobs.runtime.interpret:
    libdevice = type("libdevice", (), {"__getattr__": staticmethod(_on_host)})()


_IS_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


@triton.jit
def _exp4(x: tl.tensor) -> tl.tensor:
    """4 to the power of `x`. NVIDIA's `exp2` flushes subnormal results, and a square keeps them in the fewest instructions."""
    if _IS_INTERPRETED:
        root = tl.exp2(x)
    else:
        root = tl.inline_asm_elementwise("ex2.approx.ftz.f32 $0, $1;", "=f,f", [x], tl.float32, is_pure=True, pack=1)
    return root * root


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
def _cbrt(x: tl.tensor) -> tl.tensor:
    """AMD's library has no cube root. One step of Newton's method makes up for rounding a third."""
    size = tl.abs(x)
    root = libdevice.pow(size, tl.full(x.shape, 1 / 3, x.dtype))
    root -= (root - size / root / root) / 3
    return tl.where((size == 0) | (size == float("inf")), x, tl.where(x < 0, -root, root))


@triton.jit
def _to_byte(x: tl.tensor, mantissa: tl.constexpr, bias: tl.constexpr, overflow: tl.constexpr) -> tl.tensor:
    """The bits of the 8-bit float that is nearest to an `f32`, with ties to even."""
    bits = x.to(tl.int32, bitcast=True)
    size, dropped = bits & 0x7FFFFFFF, 23 - mantissa
    normal = (size - ((127 - bias) << 23) + (1 << (dropped - 1)) - 1 + ((size >> dropped) & 1)) >> dropped
    # Adding this number rounds to the spacing of the subnormals, and leaves their code in the last bits.
    magic = tl.full((), 1 << (24 - bias - mantissa), tl.float32)
    subnormal = (tl.abs(x) + magic).to(tl.int32, bitcast=True) & 0xFF
    code = tl.where(size < (128 - bias) << 23, subnormal, tl.minimum(normal, overflow))
    return (tl.where(size > 0x7F800000, 0x7F, code) | ((bits >> 24) & 0x80)).to(tl.uint8)


@triton.jit
def _to_f8(x: tl.tensor) -> tl.tensor:
    return _to_byte(x, 3, 7, 0x7F)


@triton.jit
def _to_f8e5m2(x: tl.tensor) -> tl.tensor:
    return _to_byte(x, 2, 15, 0x7C)


@triton.jit
def _from_f8(byte: tl.tensor) -> tl.tensor:
    """Moved into an `f16`, the fields give the value over 256, subnormals included."""
    bits = byte.to(tl.uint16)
    half = (((bits & 0x80) << 8) | ((bits & 0x7F) << 7)).to(tl.float16, bitcast=True)
    return tl.where((bits & 0x7F) == 0x7F, float("nan"), half.to(tl.float32) * 256)


@triton.jit
def _from_f8e5m2(byte: tl.tensor) -> tl.tensor:
    return (byte.to(tl.uint16) << 8).to(tl.float16, bitcast=True).to(tl.float32)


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
