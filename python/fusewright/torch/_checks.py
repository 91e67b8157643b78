"""What eager mode demands of an op's values. A compiled graph computes a flag for each demand, and its runner tests it."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node

from .._arrays import Array
from .._core import Value
from .._errors import RunError
from ._lower import Lowerer, arguments_of, example_of, source
from ._tensors import fixed

aten = torch.ops.aten

OUT_OF_RANGE = "an index is out of range"


class ValueFault(RunError, RuntimeError):
    """A tensor holds a value that eager mode refuses."""


class IndexFault(ValueFault, IndexError):
    """Eager mode raises an `IndexError` for an index in some ops, and a `RuntimeError` in others."""


@dataclass(frozen=True)
class Check:
    """A function of `formulas/checks.fw` that must hold of its arguments. Equal checks are made once."""

    function: str
    arguments: tuple[Any, ...]
    problem: str = field(compare=False)
    node: Node = field(compare=False)

    @property
    def operands(self) -> list[Node]:
        return [each for each in self.arguments if isinstance(each, Node)]

    @property
    def message(self) -> str:
        return f"error: {self.problem}\n --> at {source(self.node)}"

    def flag(self, lowerer: Lowerer) -> Value:
        """A `bool` without axes, which is true where the check passes."""
        arguments = map(lowerer.argument, self.arguments)
        return lowerer.builder.at(source(self.node)).call(self.function, *arguments)


def enforce(flag: torch.Tensor | Array, message: str) -> None:
    """Raises if a flag is false. A GPU asserts it instead, so that the host does not wait."""
    if isinstance(flag, torch.Tensor) and flag.is_cuda:
        torch._assert_async(flag, message)
    elif not flag:
        raise (IndexFault if message.startswith(f"error: {OUT_OF_RANGE}") else ValueFault)(message)


def overflow(value: Any, dtype: torch.dtype) -> str | None:
    """Why eager mode refuses a number as a value of a type, if it does. An unsigned type wraps a negative number."""
    if type(value) not in (int, float) or not math.isfinite(value) or dtype == torch.bool:
        return None
    limits = torch.finfo(dtype) if dtype.is_floating_point or dtype.is_complex else torch.iinfo(dtype)
    fits = (limits.min or -limits.max) <= value <= limits.max
    return None if fits else f"{value} cannot be converted to {dtype} without overflow"


def checks_of(nodes: list[Node]) -> list[Check]:
    """The checks of these nodes, in order, but for those that cannot fail."""
    return list(dict.fromkeys(check for node in nodes for check in _checks(node)))


def _checks(node: Node) -> Iterator[Check]:
    op = getattr(node.target, "overloadpacket", None)
    given = arguments_of(node) if op else {}
    for name in _converted(op, node):
        if problem := overflow(given.get(name), example_of(node).dtype):
            yield Check("check_all", (False,), problem, node)
    if op is aten._assert_async:
        yield Check("check_all", (given["self"],), given.get("assert_msg", "an assertion failed"), node)
    elif op is aten.embedding:
        yield from _in_range(node, given["indices"], _extent(given["weight"], 0))
    elif op in (aten.index_select, aten.gather, aten.scatter, aten.scatter_add, aten.scatter_reduce):
        yield from _in_range(node, given["index"], _extent(given["self"], given["dim"]))
    elif op in (aten.index, aten.index_put):
        for axis, index in enumerate(given["indices"]):
            if index is not None and example_of(index).dtype != torch.bool:
                yield from _in_range(node, index, _extent(given["self"], axis), from_end=True)
    elif op is aten.masked_scatter:
        counts = (fixed(example_of(each).numel()) for each in (node, given["source"]))
        yield Check(
            "check_enough", (given["mask"], *counts), "the mask selects more elements than the source has", node
        )
    elif op in (aten.div, aten.floor_divide, aten.remainder, aten.fmod) and not example_of(node).is_floating_point():
        divisor = given["other"]
        if isinstance(divisor, Node) or divisor == 0:
            arguments = divisor, example_of(node).dtype
            yield Check("check_divisor", arguments, "ZeroDivisionError: an integer is divided by zero", node)


def _converted(op: Any, node: Node) -> tuple[str, ...]:
    """The arguments that eager mode converts to the result's type, and refuses if they do not fit it."""
    if op in (aten.constant_pad_nd, aten.scatter):
        return ("value",)
    # A single element is stored unchecked, and a GPU clamps in 32 bits.
    if op in (aten.full, aten.full_like) and _extent(node, None) > 1:
        return ("fill_value",)
    if op in (aten.clamp, aten.hardtanh) and example_of(node).is_cpu:
        return "min", "max", "min_val", "max_val"
    return ()


def _in_range(node: Node, index: Node, extent: int, from_end: bool = False) -> Iterator[Check]:
    least, known = -extent if from_end else 0, _bounds(index)
    if known is None or known[0] < least or known[1] >= extent:
        problem = f"{OUT_OF_RANGE}: it must be from {least} to {extent - 1}"
        yield Check("check_range", (index, least, extent), problem, node)


def _extent(node: Node, axis: int | None) -> int:
    """No axis stands for all the elements."""
    tensor = example_of(node)
    return fixed(tensor.numel() if axis is None or tensor.ndim == 0 else tensor.size(axis))


# Each element of the result is one of the first operand's.
_MOVES = "alias clone expand flip gather index index_select permute repeat select slice squeeze unsqueeze view"
# The last result holds positions along `dim`.
_SEARCHES = "argmax argmin max min sort topk"


def _bounds(node: Node) -> tuple[int, int] | None:
    """The least and the greatest value that a tensor of indices can hold, if the ops that made it tell."""
    if example_of(node).dtype != torch.int64:
        return None
    maker = node.all_input_nodes[0] if node.target is operator.getitem and node.args[1] == 1 else node
    name = getattr(maker.target, "_opname", None) if getattr(maker.target, "namespace", None) == "aten" else None
    given = arguments_of(maker) if name else {}
    if name in _MOVES.split():
        return _bounds(given["self"])
    if name in _SEARCHES.split() and (maker is not node or name.startswith("arg")):
        return 0, _extent(given["self"], given["dim"]) - 1
    if name == "arange" and type(given.get("start")) is type(given.get("step")) is int:
        ends = given["start"], given["start"] + given["step"] * (_extent(node, 0) - 1)
        return min(ends), max(ends)
    if name == "add" and type(given["other"]) is int and given["alpha"] == 1 and (known := _bounds(given["self"])):
        return known[0] + given["other"], known[1] + given["other"]
    return None
