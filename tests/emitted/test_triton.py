"""Emitted Triton, run in Triton's interpreter against `fusewright run`. No GPU is needed."""

import os
import re
import runpy

os.environ["TRITON_INTERPRET"] = "1"

import every_op
import ml_dtypes
import numpy as np
import pytest
import torch
from harness import PROGRAMS, assert_interpreter_agrees, emit, fusewright

NARROW = {"f8": ml_dtypes.float8_e4m3fn, "f8e5m2": ml_dtypes.float8_e5m2}

# On a whole GPU a small program gets tiles of a few elements. These give it large tiles, and loops over small ones.
ONE_SM = ["--set", "cores=1"]
SMALL_SM = [*ONE_SM, "--set", "onchip_bytes=45000"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def emitted(program, folder, *options):
    """The module's path, and the report."""
    path = folder / f"{program.stem}.py"
    return path, emit(program, "triton", path, *options)


def random_arguments(module):
    torch.manual_seed(0)
    arguments = [
        (torch.rand(shape) * 2 - 1 if dtype.is_floating_point else torch.randint(0, 8, shape)).to(dtype)
        for _, _, dtype, shape in module["PARAMETERS"]
    ]
    for at, dtype in module["FOUR_BITS"].items():
        values = torch.tensor(every_op.FOUR_BITS[dtype], dtype=arguments[at].dtype)
        arguments[at] = values[torch.randint(0, 16, arguments[at].shape)]
    return arguments


def check(program, folder, *options):
    """Holds the emitted module to the interpreter, and returns its text and its warnings."""
    path, report = emitted(program, folder, *options)
    module = runpy.run_path(str(path))
    assert all(kernel["name"] in module for kernel in report["kernels"])
    arguments = random_arguments(module)
    given = [x.numpy().copy() for x in arguments]
    assert_interpreter_agrees(program, given, [x.numpy() for x in module["main"](*arguments)], folder)
    for (name, role, *_), after, before in zip(module["PARAMETERS"], arguments, given, strict=True):
        assert role == "state" or np.array_equal(after.numpy(), before), f"{name} was overwritten"
    return path.read_text(), "\n".join(report["warnings"])


@pytest.mark.parametrize(
    ("name", "options", "shows"),
    [
        ("floats", ONE_SM, "libdevice.tanh"),
        ("floats", [*ONE_SM, "--numerics", "strict"], "tl.div_rn"),
        ("integers", ONE_SM, "_integer_power"),
        ("bits", ONE_SM, "_leading_zeros"),
        ("products", ONE_SM, "tl.dot"),
        ("products", [*SMALL_SM, "--numerics", "strict"], 'input_precision="ieee"'),
        ("attention", ONE_SM, "tl.dot"),
        ("attention", [*ONE_SM, "--pin", "*:tile=1x2x16x24/16x16"], "in range(tl.maximum(0, "),
        ("split", ["--set", "cores=12"], "_view(arena, 0, torch.float32"),
        ("convolutions", ONE_SM, "tl.dot"),
        ("convolutions", [*SMALL_SM, "--fusion", "none"], ", (0, 2, 3, 1))"),
        ("positions", ONE_SM, "tl.atomic_add"),
        ("control", ONE_SM, "_branch"),
        ("shared_memory", ONE_SM, "tl.store"),
    ],
)
def test_kernels_match_the_interpreter(name, options, shows, tmp_path):
    text, warnings = check(PROGRAMS[name], tmp_path, *options)
    assert shows in text
    assert "PyTorch" not in warnings


@pytest.mark.parametrize(("name", "ops"), [("routines", {"scatter"}), ("combiner", {"reduce_with"})])
def test_what_has_no_kernel_calls_pytorch_and_is_named(name, ops, tmp_path):
    _, warnings = check(PROGRAMS[name], tmp_path, *ONE_SM)
    assert set(re.findall(rf"calls PyTorch for `(\w+)` at {name}", warnings)) == ops


@pytest.mark.parametrize("name", PROGRAMS)
def test_work_at_load_matches_the_interpreter(name, tmp_path):
    program = tmp_path / "weights.fwir"
    program.write_text(re.sub(r"\binput\b", "weight", fusewright("opt", PROGRAMS[name]).stdout))
    text, _ = check(program, tmp_path, *ONE_SM)
    assert "def _at_load" in text


def test_wrong_arguments_are_refused(tmp_path):
    module = runpy.run_path(str(emitted(PROGRAMS["floats"], tmp_path)[0]))
    with pytest.raises(TypeError, match="expected 2 inputs, not 1"):
        module["prepare"]()(torch.zeros(25))
    with pytest.raises(ValueError, match=r"'b' must be torch.float32 \[25\], not torch.float32 \[24\]"):
        module["main"](torch.zeros(25), torch.zeros(24))


@pytest.mark.parametrize(
    ("role", "dtype"),
    [("input", "f8"), ("input", "f8e5m2"), ("input", "f64"), ("weight", "f8"), ("weight", "f64"), ("weight", "i64")],
)
def test_every_op_matches_the_interpreter_at_the_edges_of_its_type(role, dtype, tmp_path):
    """The A100 has no 8-bit floats, so its kernels convert their bytes, which Triton's interpreter does rightly."""
    values = every_op.edges(dtype)
    values = values.astype(NARROW[dtype]).astype(np.float64) if dtype in NARROW else values
    x, y = np.repeat(values, len(values)), np.tile(values, len(values))
    program, written = tmp_path / "ops.fwir", every_op.scalar_ops(dtype, [len(x)], role)
    program.write_text(str(written))
    path, _ = emitted(program, tmp_path, "-t", "a100", *ONE_SM)
    np.savez(tmp_path / "in.npz", arg0=x, arg1=y)
    fusewright("run", program, "--inputs", tmp_path / "in.npz", "--output", tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as outputs:
        for position, result in enumerate(runpy.run_path(str(path))["main"](x, y)):
            line, expected = written.lines[int(written.results[position][1:])], outputs[f"out{position}"]
            if result.dtype == torch.bfloat16 and role == "input":
                continue
            if "bitcast" in line:
                # A NaN's payload is not kept.
                result, expected = result[~np.isnan(y)], expected[~np.isnan(y)]
            if not result.is_floating_point():
                np.testing.assert_array_equal(result.numpy(), expected, line)
                continue
            # A function that is computed in `f32` may round to the other neighbour.
            slack = 1e-13 if dtype == "f64" else 2**-16 if "atan2" in line else 0
            np.testing.assert_allclose(result.double().numpy(), expected, slack * (dtype == "f64"), slack, err_msg=line)


@pytest.mark.parametrize(("target", "dtype"), [("t4", "i8"), ("a100", "f8")])
def test_an_emulated_product_is_exact(target, dtype, tmp_path):
    program = tmp_path / "product.fw"
    operand, result = ("(32 * x - 128) as i8", "i32") if dtype == "i8" else ("(x - 4) as f8", "f32")
    program.write_text(f"fn main(x: i32[32, 3000]) {{ let y = barrier({operand}); return matmul(y, y.T, {result}); }}")
    text, warnings = check(program, tmp_path, "-t", target, *ONE_SM)
    assert "tl.dot" in text
    assert "PyTorch" not in warnings
