"""Compiles the kernels of emitted Triton modules for their GPUs, without one, and prints a line of JSON for each.

    python tests/emitted/ahead_of_time.py [--most N] [--typed] MODULE.py...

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
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import JITFunction, mangle_type


def launches(module: dict[str, Any]) -> dict[Any, tuple[list[str], dict[str, Any]]]:
    """Each kernel with the types and options of its first launch, from a run on tensors that hold no data."""
    found = dict[Any, tuple[list[str], dict[str, Any]]]()

    def record(kernel: Any, *tensors: torch.Tensor, grid: object, warmup: bool, **options: Any) -> None:
        found.setdefault(kernel, ([mangle_type(x) for x in tensors], options))

    arguments = [torch.empty(shape, dtype=dtype, device="meta") for _, _, dtype, shape in module["PARAMETERS"]]
    with mock.patch.object(JITFunction, "run", record):
        module["main"](*arguments, device="meta")
    return found


def gpu_of(architecture: str) -> Any:
    if architecture.startswith("sm_"):
        return GPUTarget("cuda", int(architecture[3:]), 32)
    return GPUTarget("hip", architecture, 64 if architecture.startswith("gfx9") else 32)


def typed_ir(source: Any, gpu: Any, options: dict[str, Any]) -> str:
    """The first of the compiler's stages, which refuses the types, functions and shapes that a GPU lacks."""
    backend, context = make_backend(gpu), ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    parsed = backend.parse_options(options)
    functions, modules = backend.get_codegen_implementation(parsed), backend.get_module_map()
    stages: dict[str, Any] = {}
    backend.add_stages(stages, parsed, source.language)
    return str(stages["ttir"](source.make_ir(gpu, parsed, functions, modules, context), {}))


def access_bytes(instruction: str, ptx: str) -> list[int]:
    """The widths in which threads load from global memory, or store to it."""
    accesses = re.findall(rf"\b{instruction}\.global\S*?(?:\.v(\d))?\.[bfsu](\d+)\s", ptx)
    return sorted({int(lanes or 1) * int(bits) // 8 for lanes, bits in accesses})


def figures_of(source: Any, gpu: Any, options: dict[str, Any]) -> dict[str, object]:
    """Only NVIDIA's assembler reports registers."""
    with contextlib.redirect_stdout(io.StringIO()) as log:
        compiled = triton.compile(source, gpu, options)
    code = compiled.asm["ptx" if gpu.backend == "cuda" else "amdgcn"]
    registers, spilled = (re.findall(rf"(\d+) {what}", log.getvalue()) for what in ("registers", "bytes spill stores"))
    return {
        "shared_bytes": compiled.metadata.shared,
        "registers": max(map(int, registers), default=None),
        "spilled_bytes": max(map(int, spilled), default=None),
        "uses_tensor_cores": re.search(r"mma[._]|v_mfma", code) is not None,
        "uses_warp_groups": "wgmma.mma_async" in code,
        "waits_for_each_product": "instructions are serialized" in log.getvalue(),
        "uses_descriptors": "cp.async.bulk.tensor" in code,
        "copy_bytes": sorted(
            {int(size, 0) for size in re.findall(r"cp\.async\.c[ag]\S* +\[.*?\], \[.*?\], (\w+)", code)}
        ),
        "load_bytes": access_bytes("ld", code),
        "store_bytes": access_bytes("st", code),
        "loads": len(re.findall(r"ld\.global|cp\.async|(?:global|buffer)_load", code)),
    }


def compile_module(path: str, most: int | None, is_typed_only: bool) -> Iterator[dict[str, object]]:
    module = runpy.run_path(path)
    gpu = gpu_of(module["ARCHITECTURE"] or "sm_90")
    for kernel, (types, options) in list(launches(module).items())[:most]:
        aligned = {(position,): [["tt.divisibility", 16]] for position, kind in enumerate(types) if kind[0] == "*"}
        constants = {name: options.pop(name) for name in kernel.arg_names[len(types) :]}
        signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
        source = ASTSource(kernel, signature, constants, aligned)
        figures: dict[str, object] = {"module": path, "kernel": kernel.__name__, "triton": triton.__version__}
        if is_typed_only:
            yield figures | {"dots": re.findall(r"tt\.dot .*", typed_ir(source, gpu, options))}
        else:
            yield figures | figures_of(source, gpu, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="+")
    parser.add_argument("--most", type=int, help="the most kernels to compile of each module")
    parser.add_argument("--typed", action="store_true", help="stops at Triton's first IR, once the types are checked")
    arguments = parser.parse_args()
    triton.knobs.nvidia.dump_ptxas_log = triton.knobs.compilation.always_compile = True
    for path in arguments.modules:
        for figures in compile_module(path, arguments.most, arguments.typed):
            print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
