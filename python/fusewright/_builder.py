"""Builds a model call by call, as a framework walks its own graph."""

from collections.abc import Sequence
from typing import Self, TypeAlias

from numpy.typing import ArrayLike

from . import _arrays, _core
from ._core import DType, Value
from ._errors import ProgramError
from ._model import Model

Argument: TypeAlias = "Value | DType | bool | int | float | str | Sequence[Argument] | None"


class Builder:
    """Builds a `Model` from calls of the language's functions and operators. A step that is refused changes nothing."""

    def __init__(self, name: str = "model") -> None:
        self._core = _core.Builder(name)

    def at(self, node: object) -> Self:
        """Names the caller's own node that the next steps belong to. Kernels' `sources` and errors quote it."""
        self._core.at(str(node))
        return self

    def input(self, name: str, dtype: str, shape: Sequence[int]) -> Value:
        """Declares a tensor that is given for each run."""
        return self._core.input(name, DType(dtype), shape)

    def weight(self, name: str, dtype: str, shape: Sequence[int]) -> Value:
        """Declares a tensor that is given once. Work on weights alone is done at load."""
        return self._core.weight(name, DType(dtype), shape)

    def state(self, name: str, dtype: str, shape: Sequence[int]) -> Value:
        """Declares an input that a run may overwrite, such as a cache."""
        return self._core.state(name, DType(dtype), shape)

    def constant(self, array: ArrayLike) -> Value:
        """Adds a tensor whose elements are part of the model. A number needs none: it is an argument as it is."""
        return self._core.constant(_arrays.encode("the constant", array))

    def define(self, text: str, name: str = "functions.fw") -> None:
        """Adds functions that are written in the language. They hide any earlier one of the same name."""
        self._core.define(name, text)

    def call(self, function: str, /, *arguments: Argument, **keywords: Argument) -> Value:
        """Calls a function by its name, such as `conv2d`, or an operator by its symbol, such as `@` or `as`."""
        results = self.call_all(function, *arguments, **keywords)
        if len(results) != 1:
            raise ProgramError(f"error: `{function}` gives {len(results)} tensors\n  = help: use `call_all`")
        return results[0]

    def call_all(self, function: str, /, *arguments: Argument, **keywords: Argument) -> list[Value]:
        """As `call`, for a function that may give several tensors, such as `split`."""
        return self._core.call(function, arguments, keywords)

    def assign(self, state: Value, next: Value) -> None:
        """Says what a state holds after a run."""
        self._core.assign(state, next)

    def finish(self, *outputs: Value) -> Model:
        """The model that returns these values, then the next value of each state that was assigned."""
        return Model(self._core.finish(outputs))
