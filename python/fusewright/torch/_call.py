"""One ATen node as its lowering sees it, and the kinds of lowering that most ops share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from .._builder import Argument, Builder
from .._core import DType, Value
from ._tensors import dtype_name, type_of


@dataclass
class Call:
    """`args` follow the op's schema, defaults included. `examples` are the same with fake tensors."""

    builder: Builder
    args: list[Any]
    keywords: dict[str, Any]
    examples: list[Any]
    result: torch.Tensor

    @property
    def shape(self) -> list[int]:
        """The shape of the first result."""
        return type_of(self.result)[1]

    @property
    def dtype(self) -> DType:
        """The element type of the first result."""
        return DType(dtype_name(self.result.dtype))

    def __call__(self, function: str, /, *arguments: Argument, **keywords: Argument) -> list[Value]:
        return self.builder.call_all(function, *arguments, **keywords)

    def convert(self, operand: Any, dtype: torch.dtype) -> Any:
        """A number stays as it is, since it takes the type of the tensor beside it."""
        return self.builder.call("as", operand, DType(dtype_name(dtype))) if isinstance(operand, Value) else operand

    def in_type(self, dtype: torch.dtype, function: str) -> list[Value]:
        """Calls a function on all the arguments, with the tensors converted to one type."""
        return self(function, *(self.convert(operand, dtype) for operand in self.args), **self.keywords)


# A lowering gives the op's results in their shapes. The caller converts them to their types.
Lowering: TypeAlias = Callable[[Call], list[Value]]


def direct(function: str, *leading: Argument) -> Lowering:
    """The function takes the op's own arguments, so it refuses any that it does not know."""
    return lambda call: call(function, *leading, *call.args, **call.keywords)


def product(function: str, settings: Any) -> Lowering:
    """As `direct`. It may multiply `float32` in fewer bits only where these settings let PyTorch do so."""

    def lower(call: Call) -> list[Value]:
        is_exact = call.examples[0].dtype == torch.float32 and settings.fp32_precision != "tf32"
        return call(function, *call.args, **call.keywords, precision="highest" if is_exact else "default")

    return lower


def promoted(function: str) -> Lowering:
    """It works in the type of its result."""
    return lambda call: call.in_type(call.result.dtype, function)


def arithmetic(function: str) -> Lowering:
    """As `promoted`, but bools are numbers, and a narrow float is widened rather than an operand rounded."""

    def lower(call: Call) -> list[Value]:
        dtype = call.result.dtype
        operands = [*call.examples, *call.keywords.values()]
        if dtype.is_floating_point and dtype.itemsize < 4 and not all(_holds(dtype, each) for each in operands):
            dtype = torch.float32
        return call.in_type(torch.uint8 if dtype == torch.bool else dtype, function)

    return lower


def comparison(operator: str) -> Lowering:
    """It works in the type that its operands are promoted to."""
    kind = ELEMENTWISE_TYPE_PROMOTION_KIND.NO_OPMATH
    return lambda call: call.in_type(elementwise_dtypes(*call.examples, type_promotion_kind=kind)[0], operator)


def along_axes(function: str, *, promote: bool = False) -> Lowering:
    """It takes axes of its first operand, and PyTorch lets a tensor without axes stand for a vector of one."""

    def lower(call: Call) -> list[Value]:
        first, *others = call.args
        first = call.convert(first, call.result.dtype) if promote else first
        if first.shape:
            return call(function, first, *others, **call.keywords)
        operands = [call("flatten", each)[0] if isinstance(each, Value) else each for each in (first, *others)]
        return [call("reshape", result, call.shape)[0] for result in call(function, *operands, **call.keywords)]

    return lower


def _holds(dtype: torch.dtype, operand: object) -> bool:
    """Whether a narrow float type holds an operand exactly."""
    if isinstance(operand, torch.Tensor):
        return operand.dtype in (dtype, torch.bool)
    # Every such type holds the small integers.
    return not isinstance(operand, int | float) or operand in range(-8, 9)
