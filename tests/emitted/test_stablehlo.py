"""Emitted StableHLO, compiled and run by XLA on the CPU, against `fusewright run`."""

import os
import re

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import numpy as np
import pytest
from harness import PROGRAMS, ROOT, assert_interpreter_agrees, emit, fusewright
from jax.extend.backend import get_compile_options

jax.config.update("jax_num_cpu_devices", 4)


def build(text, replicas=1):
    devices = jax.devices()[:replicas]
    return devices[0].client.compile_and_load(text, devices, get_compile_options(replicas, 1))


def random_arguments(program):
    rng = np.random.default_rng(0)
    parameters = re.findall(
        r"(?m)^%\d+ = (?:input|weight|state) .* : (\w+)\[(.*?)\]", fusewright("opt", program).stdout
    )
    for dtype, extents in parameters:
        shape = [int(extent) for extent in extents.split(",") if extent]
        values = rng.uniform(-1, 1, shape) if dtype[0] == "f" else rng.integers(0, 8, shape)
        yield values.astype(bool if dtype == "bool" else f"{dtype[0]}{int(dtype[1:]) // 8}")


@pytest.mark.parametrize(
    ("name", "target"), [(name, "tpu-v5e") for name in PROGRAMS] + [("split", "h100"), ("convolutions", "h100")]
)
def test_xla_matches_the_interpreter(name, target, tmp_path):
    report = emit(PROGRAMS[name], "stablehlo", tmp_path / "out.mlir", "-t", target)
    text = (tmp_path / "out.mlir").read_text()
    assert all(f"call @{kernel['name']}(" in text for kernel in report["kernels"])
    arguments = list(random_arguments(PROGRAMS[name]))
    with jax.enable_x64():
        results = build(text).execute([jax.device_put(x.copy()) for x in arguments])
    assert_interpreter_agrees(PROGRAMS[name], arguments, [np.asarray(x) for x in results], tmp_path)


@pytest.mark.parametrize("weight", ["w", "tanh(w)"])
def test_load_and_run_compile_apart(weight, tmp_path):
    program = tmp_path / "layer.fw"
    program.write_text(f"fn main(x: f32[4, 8]) {{ weight w: f32[8, 8]; return x @ {weight}; }}")
    emit(program, "stablehlo", tmp_path / "out.mlir")
    text = (tmp_path / "out.mlir").read_text()
    load, run = (build(text.replace("@main(", "@whole(").replace(f"@{it}(", "@main(")) for it in ("load", "run"))
    assert re.findall(r"public @(\w+)", text) == ["main", "load", "run"]
    arguments = list(random_arguments(program))
    x, w = map(jax.device_put, arguments)
    results = run.execute([x, w, *load.execute([w])])
    assert_interpreter_agrees(program, arguments, [np.asarray(y) for y in results], tmp_path)


def test_xla_compiles_every_collective(tmp_path):
    report = emit(ROOT / "tests/cli/programs/sharded.mlir", "stablehlo", tmp_path / "out.mlir")
    compiled = build((tmp_path / "out.mlir").read_text(), report["devices"]).hlo_modules()[0].to_string()
    assert all(op in compiled for op in ("all-reduce", "all-gather", "all-to-all", "collective-permute"))
