"""Turns any source into a model. A framework is imported only once one of its programs is given."""

import importlib
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, Unpack

from . import _options
from ._errors import OptionError
from ._model import Model, Origin
from ._options import Path, Reading

Source: TypeAlias = Path | Model | Callable[..., Any]


def load(source: Source, *examples: Any, dims: Mapping[str, int] | None = None, **options: Unpack[Reading]) -> Model:
    """Reads a file, or traces a JAX function or a PyTorch module on example arguments.

    `weight_args` gives the positions of a JAX function's arguments that are weights. A `Model` is returned as it is,
    or read again if `dims` are given. With `grad`, the result is the model's `grad()`.
    """
    _options.check(options, Reading)
    if options.pop("grad", None):
        return load(source, *examples, dims=dims, **options).grad()
    given = _options.only(options, Reading) | ({"dims": dims} if dims else {})
    if examples:
        given["example arguments"] = examples
    if isinstance(source, Model):
        _refuse(given, "a model that is loaded already", but=["dims"] if source._origin else [])
        if not (dims and source._origin):
            return source
        origin = source._origin.at(dims)
        return Model(origin.read(), weights=source._weights, convention=source._convention, origin=origin)
    if isinstance(source, str | os.PathLike):
        _refuse(given, "a file", but=["dims", "input_args", "opaque", "outputs"])
        origin = Origin(os.fspath(source), _options.reading(options, dims))
        return Model(origin.read(), origin=origin)
    if "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module):
        _refuse(given, "a PyTorch module", but=["example arguments"])
        exported: Model = importlib.import_module("fusewright.torch").export(source, examples)
        return exported
    if callable(source):
        _refuse(given, "a JAX function", but=["example arguments", "weight_args", "opaque"])
        from ._jax import trace

        return trace(source, examples, _options.listed(options.get("weight_args")), options.get("opaque"))
    raise TypeError(f"expected a path, a Model, a JAX function or a PyTorch module, not {type(source).__name__}")


def _refuse(given: Mapping[str, object], kind: str, but: list[str]) -> None:
    for name in given:
        if name not in but:
            raise OptionError(f"error: {kind} takes no {name}")
