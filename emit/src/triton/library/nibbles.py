"""The 4-bit types, in kernels and in PyTorch."""

# A kernel tests for NaN by `x != x`.
# ruff: noqa: PLR0124
# mypy: allow-untyped-decorators

import torch
import triton
import triton.language as tl


@triton.jit
def _clamp(x: tl.tensor, least: tl.constexpr, greatest: tl.constexpr) -> tl.tensor:
    return tl.minimum(tl.maximum(x, least), greatest).to(x.dtype)


@triton.jit
def _to_f4(x: tl.tensor) -> tl.tensor:
    """The bits of the nearest `f4`, which count the midpoints passed. Ties go to even, and NaN gives -0."""
    size = tl.abs(x)
    code = (size > 0.25).to(tl.uint8) + (size > 1.25).to(tl.uint8) + (size > 2.5).to(tl.uint8) + (size > 5).to(tl.uint8)
    code += (size >= 0.75).to(tl.uint8) + (size >= 1.75).to(tl.uint8) + (size >= 3.5).to(tl.uint8)
    is_negative = (x.to(tl.float32).to(tl.int32, bitcast=True) < 0) | (x != x)
    return code + is_negative.to(tl.uint8) * 8


@triton.jit
def _from_f4(code: tl.tensor) -> tl.tensor:
    """Moved into an `f16`, the fields give the value over 2**14, subnormals included."""
    bits = code.to(tl.uint16)
    return (((bits & 8) << 12) | ((bits & 7) << 9)).to(tl.float16, bitcast=True) * 16384.0


def _encode_f4(x: torch.Tensor) -> torch.Tensor:
    """The bits of the nearest `f4`, which count the midpoints passed. Ties go to even, and NaN gives -0."""
    size, code = x.abs(), (x.signbit() | x.isnan()).to(torch.uint8) * 8
    for below, midpoint in enumerate((0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)):
        code = code + (size >= midpoint if below % 2 else size > midpoint)
    return code


def _decode_f4(code: torch.Tensor) -> torch.Tensor:
    bits = code.to(torch.int16)
    return (((bits & 8) << 12) | ((bits & 7) << 9)).view(torch.float16) * 16384


def _packed(codes: torch.Tensor) -> torch.Tensor:
    """The low bits of each element in row-major order, two to a byte."""
    flat = codes.reshape(-1).to(torch.uint8) & 15
    packed = flat[0::2].clone(memory_format=torch.contiguous_format)
    packed[: len(flat) // 2] |= flat[1::2] << 4
    return packed
