"""The two ways to run a compiled model on tensors."""

import importlib.util
import tempfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import TypeAlias

import torch

from .._compiled import Compiled
from .._errors import warn
from ._tensors import to_array

Run: TypeAlias = Callable[..., Sequence[torch.Tensor]]


def executor(compiled: Compiled) -> Run:
    """Executes the schedule tile by tile on the host. A float that NumPy lacks comes back widened."""

    def run(*inputs: torch.Tensor) -> list[torch.Tensor]:
        outputs = compiled.run(*map(to_array, inputs))
        return [torch.from_numpy(array) for array in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


def triton(compiled: Compiled, device: torch.device) -> Run:
    """Imports the emitted module. Triton reads a kernel's source, so it must lie in a file."""
    emitted = compiled.emit("triton")
    warn(emitted.warnings)
    with tempfile.NamedTemporaryFile("w", suffix=".py", dir=_folder().name, delete=False, encoding="utf-8") as file:
        file.write(emitted.text)
    spec = importlib.util.spec_from_file_location(f"fusewright_{Path(file.name).stem}", file.name)
    assert spec and spec.loader, "a .py file has a loader"
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    def run(*inputs: torch.Tensor) -> Sequence[torch.Tensor]:
        with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
            outputs: Sequence[torch.Tensor] = module.main(*inputs)
        return outputs

    return run


@cache
def _folder() -> "tempfile.TemporaryDirectory[str]":
    """Private to this process, and removed when it ends."""
    return tempfile.TemporaryDirectory(prefix="fusewright-")
