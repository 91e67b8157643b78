"""The same program on other stacks."""

import functools
import os
import string
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

Work = Callable[[], Any]
Shape = Sequence[int]

CONVOLUTIONS = {1: torch.conv1d, 2: torch.conv2d, 3: torch.conv3d}


def pytorch(
    module: dict[str, Any], arguments: Sequence[torch.Tensor], device: str, compiles: bool, strict: bool
) -> Work:
    """The written program, with its floats multiplied by PyTorch's libraries in their own types, and not in `float64`."""
    exact = dict(module)

    def factor(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        if x.is_floating_point() and dtype.is_floating_point:
            return x if x.itemsize > 1 else x.half()
        return x.to(dtype)

    def contract(x: torch.Tensor, x_axes: Shape, y: torch.Tensor, y_axes: Shape, axes: Shape) -> Any:
        if not x.is_floating_point():
            return exact["_contract"](x, x_axes, y, y_axes, axes)
        left, right, result = ("".join([string.ascii_letters[at] for at in it]) for it in (x_axes, y_axes, axes))
        dtype = torch.promote_types(x.dtype, y.dtype)
        return torch.einsum(f"{left},{right}->{result}", x.to(dtype), y.to(dtype))

    def convolve(x: torch.Tensor, filters: torch.Tensor, windows: Sequence[Shape], groups: int) -> Any:
        if not x.is_floating_point() or x.dtype != filters.dtype or len(windows) not in CONVOLUTIONS:
            return exact["_convolve"](x, filters, windows, groups)
        low, high, interior, _, strides, dilations = zip(*windows, strict=True)
        if low != high or min(low) < 0 or any(interior):
            x, low = exact["_pad"](x, 0, [(0, 0, 0)] * 2 + list(windows)), (0,) * len(windows)
        return CONVOLUTIONS[len(windows)](x, filters, None, strides, low, dilations, groups)

    module.update(_factor=factor, _contract=contract, _convolve=convolve)
    if "_constant" in module:
        kept = functools.cache(module["_constant"])
        module["_constant"] = torch.compiler.assume_constant_result(lambda *key: kept(*key))  # type: ignore[no-untyped-call]
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = not strict
    torch.backends.cudnn.benchmark = True
    program = torch.compile(module["program"], dynamic=False) if compiles else module["program"]
    return lambda: program(device, *arguments)


def xla(
    path: str, arguments: Sequence[torch.Tensor], platform: str, module: dict[str, Any], states: list[tuple[int, int]]
) -> tuple[Work, Work]:
    """The emitted StableHLO's `@run`, and what waits for it. `states` has each state's position and its successor's."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax
    from jax.extend.backend import get_compile_options

    # PyTorch would keep the memory that XLA needs.
    torch.cuda.empty_cache()
    jax.config.update("jax_enable_x64", True)  # type: ignore[no-untyped-call]
    device, text = jax.devices(platform)[0], Path(path).read_text().replace("public @main(", "private @whole(")

    def compiled(name: str) -> Any:
        own = text.replace(f"public @{name}(", "public @main(").replace(f"call @{name}(", "call @main(")
        return device.client.compile_and_load(own, [device], get_compile_options(1, 1))

    given = [jax.dlpack.from_dlpack(x) for x in arguments]
    for position, _ in states:
        given[position] = given[position].copy()
    given += compiled("load").execute(
        [x for x, it in zip(given, module["PARAMETERS"], strict=True) if it[1] == "weight"]
    )
    run, results = compiled("run"), list[Any]()

    def work() -> list[Any]:
        results[:] = run.execute(given)
        for position, successor in states:
            given[position] = results[successor]
        return results

    return work, lambda: jax.block_until_ready(results)  # type: ignore[no-untyped-call]
