"""Compiles the kernels of emitted Triton modules for sm_90, with no GPU, and prints a line of JSON for each.

    python tests/emitted/ahead_of_time.py [--most N] MODULE.py...

It is a program of its own because Triton chooses between its interpreter and its compiler when it is imported.
"""

import argparse
import contextlib
import io
import json
import re
import runpy
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type


def launches(path: str) -> dict[Any, tuple[list[str], dict[str, Any]]]:
    """Each kernel with the types and options of its first launch, from a run on tensors that hold no data."""
    module, found = runpy.run_path(path), dict[Any, tuple[list[str], dict[str, Any]]]()

    def record(kernel: Any, *tensors: torch.Tensor, grid: object, warmup: bool, **options: Any) -> None:
        found.setdefault(kernel, ([mangle_type(x) for x in tensors], options))

    arguments = [torch.empty(shape, dtype=dtype, device="meta") for _, _, dtype, shape in module["PARAMETERS"]]
    with mock.patch.object(JITFunction, "run", record):
        module["main"](*arguments, device="meta")
    return found


def compile_module(path: str, most: int | None) -> Iterator[dict[str, object]]:
    for kernel, (types, options) in list(launches(path).items())[:most]:
        aligned = {(position,): [["tt.divisibility", 16]] for position in range(len(types))}
        source = ASTSource(kernel, dict(zip(kernel.arg_names, types, strict=True)), attrs=aligned)
        with contextlib.redirect_stdout(io.StringIO()) as log:
            compiled = triton.compile(source, GPUTarget("cuda", 90, 32), options)
        registers, spilled = (
            re.findall(rf"(\d+) {what}", log.getvalue()) for what in ("registers", "bytes spill stores")
        )
        yield {
            "module": path,
            "kernel": kernel.__name__,
            "shared_bytes": compiled.metadata.shared,
            "registers": max(map(int, registers)),
            "spilled_bytes": max(map(int, spilled)),
            "uses_tensor_cores": "mma" in compiled.asm["ptx"],
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="+")
    parser.add_argument("--most", type=int, help="the most kernels to compile of each module")
    arguments = parser.parse_args()
    triton.knobs.nvidia.dump_ptxas_log = triton.knobs.compilation.always_compile = True
    for path in arguments.modules:
        for figures in compile_module(path, arguments.most):
            print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
