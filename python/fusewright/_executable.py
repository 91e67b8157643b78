"""A compiled program with its weights bound, and how arrays reach its native code."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _arrays, _core
from ._arrays import Array
from ._errors import ArgumentError, OptionError, warn
from ._model import Arrays, Convention, Model, Tensor, encode
from .benchmark import Benchmark


class Executable:
    """A compiled program whose weights are bound, and whose work on them is done. Several threads may call it at once."""

    def __init__(self, model: Model, core: _core.Executable, guard: "Executable | None" = None) -> None:
        self.is_native = core.is_native()
        # Native code has its own copy of the weights, so it keeps nothing that holds the originals.
        self.model = Model(core.model(), convention=model._convention) if self.is_native else model
        self._core = core
        self._guard = guard
        are_numpys = all(_arrays.is_numpys(tensor.dtype) for tensor in (*model.inputs, *model.outputs))
        self._is_direct = self.is_native and are_numpys and type(model._convention) is Convention

    def run(
        self, *arguments: Any, inputs: Arrays | None = None, random: int | None = None, in_place: bool = False
    ) -> Any:
        """As `Compiled.run`, without the weights.

        Native code reads an array where it lies, if it is contiguous and has its parameter's type. With `in_place` it
        overwrites each state's array with the next value, and that array is among the results.
        """
        if self._is_direct and inputs is None and (results := self._core.call(arguments, in_place)) is not None:
            return results
        inputs = self.model._by_name(arguments, inputs)
        if random is None and self._guard:
            self._guard.run(inputs=inputs)
        if self.is_native:
            return self._run_native(inputs, random, in_place)
        if in_place:
            raise OptionError('error: only native code updates state in place\n  = help: compile with `target="host"`')
        return self.model._call(self._core.run, inputs, None, random)

    __call__ = run

    def bench(self, *arguments: Any, inputs: Arrays | None = None, random: int = 0, time: float = 2.0) -> Benchmark:
        """Times native code for about `time` seconds, whole and by kernel. Inputs that are not given are random."""
        return Benchmark(*self._core.bench((encode(self.model._by_name(arguments, inputs)), None, random), time))

    def _run_native(self, inputs: Arrays, random: int | None, in_place: bool) -> Any:
        given = inputs if isinstance(inputs, Mapping) else {}
        written = [tensor.name for tensor in self.model.inputs if in_place and tensor.role == "state"]
        arrays = {
            tensor.name: array
            for tensor in self.model.inputs
            if (array := _arrays.lend(given.get(tensor.name), tensor.dtype, tensor.shape)) is not None
        }
        for name in written:
            if name not in arrays or not (arrays[name].size == 0 or np.may_share_memory(arrays[name], given[name])):
                raise _not_writable(name)
        rest = {name: array for name, array in given.items() if name not in arrays} if given else inputs
        arrays |= self._convert(rest, [tensor for tensor in self.model.inputs if tensor.name not in arrays], random)
        results = self._core.call(tuple(arrays[tensor.name] for tensor in self.model.inputs), in_place)
        if results is None:
            raise _not_writable(*written)
        pairs = zip(results if isinstance(results, tuple) else [results], self.model.outputs, strict=True)
        outputs = [_arrays.receive(array, tensor.dtype, tensor.shape, given.values()) for array, tensor in pairs]
        return self.model._convention.results(outputs)

    def _convert(self, inputs: Arrays, wanted: Sequence[Tensor], random: int | None) -> dict[str, Array]:
        """The inputs that must be rounded, read or drawn, as they would be for any other run."""
        if not inputs and not wanted:
            return {}
        contents, warnings = self._core.convert((encode(inputs), None, random), {tensor.name for tensor in wanted})
        warn(warnings)
        return {
            it.name: _arrays.over(content, it.dtype, it.shape) for it, content in zip(wanted, contents, strict=True)
        }


def _not_writable(*names: str) -> ArgumentError:
    if not names:
        return ArgumentError("error: an input is being updated in place by another call")
    return ArgumentError(
        f"error: the state `{'` or `'.join(names)}` cannot be updated in place\n"
        "  = help: give a contiguous, writable array of its own type and shape, which no other argument or call shares"
    )
