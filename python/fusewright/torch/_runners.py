"""The ways to run a compiled model on tensors."""

import importlib.util
import tempfile
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

import torch

from .._compiled import Compiled
from .._errors import ArgumentError, OptionError, warn
from ._tensors import NARROW_FLOATS, to_array, to_bits

Run: TypeAlias = Callable[..., Sequence[torch.Tensor]]
# Does the work on a model's weights, which it takes in order, and gives the function of the inputs.
Bind: TypeAlias = Callable[..., Run]


def choose(runner: str | None, compiled: Compiled, device: torch.device, graph: bool) -> Bind:
    """The runner of that name. Without one, native code runs if the schedule is for it."""
    if runner == "triton":
        return triton(compiled, device, graph)
    if runner == "native" and not compiled.is_native:
        raise OptionError(
            'error: only a schedule for this machine runs as native code\n  = help: use the target "host"'
        )
    return partial(native if compiled.is_native and runner != "executor" else executor, compiled)


def native(compiled: Compiled, *weights: torch.Tensor) -> Run:
    """Runs native code on the tensors' own memory. A float that NumPy lacks crosses as the integers of its bits."""
    core = compiled.bind(_by_name(compiled, weights))._core
    narrow = [NARROW_FLOATS.get(output.dtype) for output in compiled.model.outputs]

    def run(*inputs: torch.Tensor) -> list[torch.Tensor]:
        outputs = core.call(tuple(map(to_bits, inputs)), False)
        if outputs is None:
            raise ArgumentError("error: a tensor does not have the type or the shape that its graph was compiled for")
        tensors = map(torch.from_numpy, outputs if isinstance(outputs, tuple) else [outputs])
        return [x if dtype is None else x.view(dtype) for x, dtype in zip(tensors, narrow, strict=True)]

    return run


def executor(compiled: Compiled, *weights: torch.Tensor) -> Run:
    """Executes the schedule tile by tile on the host. A float that NumPy lacks comes back widened."""

    def run(*inputs: torch.Tensor) -> list[torch.Tensor]:
        outputs = compiled.run(*map(to_array, inputs), weights=_by_name(compiled, weights), checked=True)
        return [torch.from_numpy(array) for array in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


def triton(compiled: Compiled, device: torch.device, graph: bool) -> Bind:
    """Imports the emitted module. Triton reads a kernel's source, so it must lie in a file."""
    emitted = compiled.emit("triton")
    warn(emitted.warnings)
    with tempfile.NamedTemporaryFile("w", suffix=".py", dir=_folder().name, delete=False, encoding="utf-8") as file:
        file.write(emitted.text)
    spec = importlib.util.spec_from_file_location(f"fusewright_{Path(file.name).stem}", file.name)
    assert spec and spec.loader, "a .py file has a loader"
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return partial(module.prepare, device=device, graph=graph)


def _by_name(compiled: Compiled, weights: Sequence[torch.Tensor]) -> dict[str, Any]:
    names = [tensor.name for tensor in compiled.model.parameters if tensor.role == "weight"]
    return dict(zip(names, map(to_array, weights), strict=True))


@cache
def _folder() -> "tempfile.TemporaryDirectory[str]":
    """Private to this process, and removed when it ends."""
    return tempfile.TemporaryDirectory(prefix="fusewright-")
