"""A program, and how a caller's arrays become its arguments."""

import os
import pathlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeAlias, Unpack

from numpy.typing import ArrayLike

from . import _arrays, _core, _options
from ._errors import ArgumentError, warn
from ._options import Path, Reading

Arrays: TypeAlias = Mapping[str, ArrayLike] | Path


class Tensor(NamedTuple):
    """A parameter or a result, as one device sees it."""

    name: str
    role: Literal["input", "state", "weight", "output"]
    dtype: str
    shape: tuple[int, ...]


class Convention:
    """How a model is called. A framework's front end overrides this to take and give its own structures."""

    def inputs(self, arguments: Sequence[Any]) -> Sequence[ArrayLike]:
        """The arrays for the parameters that are not weights, in order."""
        return arguments

    def weights(self, weights: Any) -> Arrays:
        """The weights by name, or their file."""
        if isinstance(weights, Mapping | str | os.PathLike):
            return weights
        raise ArgumentError("error: `weights` must map names to arrays, or name an .npz or .safetensors file")

    def warn(self, messages: Sequence[str]) -> None:
        """Passes on what the compiler says of a call's arrays."""
        warn(messages)

    def results(self, outputs: list[_arrays.Array]) -> Any:
        """What a run returns: one array, or a tuple of several."""
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


@dataclass
class _Gradients(Convention):
    """A gradient is called as its forward model is, and gives a tuple."""

    forward: Convention

    def inputs(self, arguments: Sequence[Any]) -> Sequence[ArrayLike]:
        return self.forward.inputs(arguments)

    def weights(self, weights: Any) -> Arrays:
        return self.forward.weights(weights)

    def results(self, outputs: list[_arrays.Array]) -> Any:
        return tuple(outputs)


@dataclass(frozen=True)
class Origin:
    """What a model was read from, so that it can be read again at other dims or on another machine."""

    path: str
    reading: dict[str, Any]
    content: bytes | None = field(default=None, repr=False)

    def at(self, dims: Mapping[str, int]) -> "Origin":
        return Origin(self.path, self.reading | {"dims": self.reading["dims"] | dict(dims)}, self.content)

    def read(self) -> _core.Model:
        if self.content is None:
            return _core.Model.load(self.path, self.reading)
        return _core.Model.parse(self.path, self.content, self.reading)


class Model:
    """A well-typed program, from `load` or `Model.parse`. It reads no weight until it is run."""

    def __init__(
        self,
        core: _core.Model,
        *,
        weights: Mapping[str, ArrayLike] | None = None,
        convention: Convention | None = None,
        origin: Origin | None = None,
        guard: "Callable[[], Model | None]" = lambda: None,
    ) -> None:
        """For front ends. `weights` are the model's own, and are looked up only for a run that does not give them.

        `guard` may give a model of the same inputs, whose run raises for values that the framework refuses. It is run
        first, so a refused call changes no state, and the model's own estimate and outputs owe nothing to it.
        """
        self._core = core
        self._guard = guard
        self._weights = {} if weights is None else weights
        self._convention = convention or Convention()
        self._origin = origin

    @classmethod
    def parse(
        cls,
        text: str | bytes,
        name: str = "model.fw",
        *,
        dims: Mapping[str, int] | None = None,
        **options: Unpack[Reading],
    ) -> Self:
        """Reads what would be the content of a file of this name, whose extension gives the format."""
        _options.check(options, Reading)
        origin = Origin(name, _options.reading(options, dims), text.encode() if isinstance(text, str) else text)
        return cls(origin.read(), origin=origin)

    @property
    def name(self) -> str:
        """Its file's name."""
        return pathlib.Path(self._core.path()).name

    @property
    def dims(self) -> dict[str, int]:
        """The value of each named dimension."""
        return self._core.dims()

    @property
    def devices(self) -> int:
        """The devices that run it together."""
        return self._core.devices()

    @property
    def warnings(self) -> list[str]:
        """What was assumed or approximated in reading it."""
        return self._core.warnings()

    @cached_property
    def parameters(self) -> tuple[Tensor, ...]:
        """Its inputs, state and weights, in the order of declaration."""
        return tuple(Tensor(*entry[:3], tuple(entry[3])) for entry in self._core.parameters())

    @cached_property
    def inputs(self) -> tuple[Tensor, ...]:
        """The parameters that each run takes: all but the weights."""
        return tuple(parameter for parameter in self.parameters if parameter.role != "weight")

    @cached_property
    def weights(self) -> tuple[Tensor, ...]:
        """The parameters that can be bound once."""
        return tuple(parameter for parameter in self.parameters if parameter.role == "weight")

    @cached_property
    def outputs(self) -> tuple[Tensor, ...]:
        """Its results."""
        return tuple(Tensor(*entry[:3], tuple(entry[3])) for entry in self._core.outputs())

    def grad(self) -> "Model":
        """The model whose results are the sum of this one's first, and its gradient for each floating-point parameter.

        They follow the order of `parameters`. It takes its arguments and weights as this model does.
        """
        origin = self._origin
        is_first = origin is not None and not origin.reading["grad"]
        return Model(
            self._core.grad(),
            weights=self._weights,
            convention=_Gradients(self._convention),
            origin=replace(origin, reading=origin.reading | {"grad": True}) if origin and is_first else None,
            guard=self._guard,
        )

    def to_ir(self) -> str:
        """The IR as text, which parses back as a `.fwir` file."""
        return self._core.to_ir()

    def run(self, *arguments: Any, inputs: Arrays | None = None, weights: Any = None, random: int | None = None) -> Any:
        """Interprets the program as written.

        Inputs go by position, or by name in `inputs`. `inputs` and `weights` may also name an `.npz` or a `.safetensors`
        file. `random` is a seed, with which whatever is not given is filled.
        """
        inputs = self._by_name(arguments, inputs)
        if random is None and (guard := self._guard()):
            guard.run(inputs=inputs, weights=weights)
        return self._call(self._core.run, inputs, self._encode_weights(weights), random)

    def __repr__(self) -> str:
        counts = f"inputs={len(self.inputs)} weights={len(self.weights)} outputs={len(self.outputs)}"
        return f"<fusewright.Model {self.name!r} {counts}>"

    def _call(
        self,
        run: "Callable[[_core._Given], _core._Results]",
        inputs: Arrays,
        weights: "_core._Arrays",
        random: int | None,
    ) -> Any:
        outputs, warnings = run((encode(inputs), weights, random))
        self._convention.warn(warnings)
        return self._convention.results(_arrays.decode(outputs, inputs.values() if isinstance(inputs, Mapping) else []))

    def _by_name(self, arguments: Sequence[Any], inputs: Arrays | None) -> Arrays:
        if arguments and inputs is not None:
            raise ArgumentError("error: inputs are given both by position and in `inputs`; give them one way")
        if inputs is None:
            arrays = self._convention.inputs(arguments) if arguments else []
            if len(arrays) > len(self.inputs):
                raise ArgumentError(
                    f"error: {len(arrays)} arrays are given, but the program's inputs number {len(self.inputs)}\n"
                    f" --> {self.name}\n  = help: weights go in `weights`"
                )
            inputs = {parameter.name: array for parameter, array in zip(self.inputs, arrays, strict=False)}
        return inputs

    def _encode_weights(self, weights: Any) -> "_core._Arrays":
        given = {} if weights is None else self._convention.weights(weights)
        if isinstance(given, Mapping):
            lacking = (weight.name for weight in self.weights if weight.name not in given)
            given = {name: self._weights[name] for name in lacking if name in self._weights} | dict(given)
        return encode(given)


def encode(arrays: Arrays) -> "_core._Arrays":
    if isinstance(arrays, Mapping):
        return {name: _arrays.encode(name, array) for name, array in arrays.items()}
    return os.fspath(arrays)
