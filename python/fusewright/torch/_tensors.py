"""PyTorch's element types and tensors in the compiler's terms."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch
from torch.fx.experimental.symbolic_shapes import is_concrete_int

from .._arrays import Array
from .._errors import ArgumentError, ProgramError

_NAMES = {
    torch.bool: "bool",
    **{getattr(torch, f"int{bits}"): f"i{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(torch, f"uint{bits}"): f"u{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(torch, f"float{bits}"): f"f{bits}" for bits in (16, 32, 64)},
    torch.bfloat16: "bf16",
    torch.float8_e4m3fn: "f8",
    torch.float8_e5m2: "f8e5m2",
}
_BITS = {torch.bfloat16: torch.uint16, torch.float8_e4m3fn: torch.uint8, torch.float8_e5m2: torch.uint8}

NARROW_FLOATS = {_NAMES[dtype]: dtype for dtype in _BITS}
"""The types that NumPy lacks, by the compiler's names."""


class Unsupported(ProgramError):
    """Why a node has no lowering."""


@dataclass(frozen=True)
class Layout:
    """How a tensor lies in memory. Models see its axes in that order, so a transposed one needs no copy."""

    shape: list[int]
    strides: list[int]
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: torch.Tensor) -> Self:
        return cls(type_of(tensor)[1], [fixed(stride) for stride in tensor.stride()], tensor.dtype)

    @cached_property
    def order(self) -> list[int]:
        """The axes from the outermost. Those that take no step keep their place."""
        moving = [axis for axis, extent in enumerate(self.shape) if extent > 1 and self.strides[axis] > 0]
        ranked = iter(sorted(moving, key=lambda axis: -self.strides[axis]))
        return [next(ranked) if axis in moving else axis for axis in range(len(self.shape))]

    @cached_property
    def inverse(self) -> list[int]:
        return sorted(range(len(self.shape)), key=self.order.__getitem__)

    @cached_property
    def packed_shape(self) -> list[int]:
        return [self.shape[axis] for axis in self.order]

    @cached_property
    def is_dense(self) -> bool:
        """Whether its elements fill one stretch of memory, once each."""
        steps = (math.prod(self.packed_shape[place + 1 :]) for place in self.inverse)
        return all(
            extent == 1 or stride == step for extent, stride, step in zip(self.shape, self.strides, steps, strict=True)
        )

    def restore(self, packed: torch.Tensor) -> torch.Tensor:
        """The tensor whose axes `packed` holds in `order`."""
        tensor = packed.permute(self.inverse)
        if self.is_dense and packed.is_contiguous():
            return tensor.as_strided(self.shape, self.strides)
        return tensor.new_empty_strided(self.shape, self.strides).copy_(tensor)


def dtype_name(dtype: torch.dtype) -> str:
    if dtype not in _NAMES:
        raise Unsupported(f"{dtype} is not supported")
    return _NAMES[dtype]


def type_of(tensor: torch.Tensor) -> tuple[str, list[int]]:
    """The element type and shape of a real, fake or meta tensor."""
    if tensor.layout != torch.strided:
        raise Unsupported(f"{tensor.layout} is not supported")
    return dtype_name(tensor.dtype), [fixed(extent) for extent in tensor.shape]


def fixed(number: int | torch.SymInt) -> int:
    if not is_concrete_int(number):
        raise Unsupported("a size depends on data")
    return int(number)


def to_array(value: Any) -> Any:
    """A tensor as a NumPy array. A float that NumPy lacks is widened, which is exact."""
    if not isinstance(value, torch.Tensor):
        return value
    if value.is_meta:
        raise ArgumentError("error: a tensor on the meta device has no elements to run on")
    is_lacking = value.is_floating_point() and value.dtype not in (torch.float16, torch.float32, torch.float64)
    return (value.float() if is_lacking else value).numpy(force=True)


def to_bits(tensor: torch.Tensor) -> Array:
    """A contiguous tensor's own memory. A float that NumPy lacks is seen as unsigned integers."""
    bits = _BITS.get(tensor.dtype)
    array: Array = (tensor if bits is None else tensor.detach().resolve_neg().view(bits)).numpy(force=True)
    return array if array.flags.aligned else array.copy()


def from_array(array: Array, dtype: torch.dtype) -> torch.Tensor:
    return torch.from_numpy(array).to(dtype)
