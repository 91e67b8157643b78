import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import fusewright as fw

rng = np.random.default_rng(0)
X, W, B = (rng.standard_normal(shape, dtype=np.float32) for shape in [(4, 8), (8, 6), (6,)])
WEIGHTS = {"w": W, "b": B}
EXPECTED = np.maximum(X @ W + B, 0)


def identity(dtype, size=3):
    return fw.Model.parse(f"fn main(x: {dtype}[{size}]) {{ return x; }}")


def assert_right(result):
    assert result.dtype == np.float32 and result.flags.writeable
    np.testing.assert_allclose(result, EXPECTED, atol=1e-5)


@pytest.mark.parametrize("target", [None, "h100", "tpu-v5e", "edge-npu"])
def test_a_program_runs_as_written_and_as_scheduled(layer, target):
    assert_right(fw.run(layer, X, weights=WEIGHTS, target=target))


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        X.astype(">f4"),
        X.astype(np.float64),
        X.astype(np.longdouble),
        X[::-1].copy()[::-1],
        X.tolist(),
    ],
    ids=["fortran", "big-endian", "f64", "long double", "reversed", "list"],
)
def test_an_array_may_have_any_layout_or_a_wider_type(layer, x):
    assert_right(fw.run(layer, x, weights=WEIGHTS))


def test_weights_are_bound_once_and_copied(layer):
    weights = {name: array.copy() for name, array in WEIGHTS.items()}
    executable = fw.compile(layer).bind(weights)
    weights["w"].fill(0)
    assert_right(executable(X))
    np.testing.assert_array_equal(executable.run(inputs={"x": 0 * X})[0], np.maximum(B, 0))
    with pytest.raises(fw.ArgumentError, match="no array is given for the input `x`"):
        executable()


def test_arrays_go_by_name_or_come_from_files(layer, tmp_path):
    np.savez(tmp_path / "in.npz", x=X)
    np.savez(tmp_path / "weights.npz", **WEIGHTS)
    assert_right(fw.run(layer, inputs={"x": X}, weights=tmp_path / "weights.npz"))
    assert_right(fw.run(layer, inputs=tmp_path / "in.npz", weights=WEIGHTS))


def test_a_seed_fills_the_rest_as_on_the_command_line(layer, tmp_path, command):
    command("run", layer, "--random", 7, "--output", tmp_path / "out.npz")
    np.testing.assert_array_equal(fw.run(layer, random=7), np.load(tmp_path / "out.npz")["out0"])


def test_several_results_are_a_tuple():
    model = fw.Model.parse("fn main(x: i32[]) { return x + 1, x > 0; }")
    number, flag = model.run(2)
    assert (number.shape, number.dtype, number, flag.dtype, flag) == ((), np.int32, 3, bool, True)


@pytest.mark.parametrize(
    ("dtype", "narrow", "wide"),
    [
        ("bf16", ml_dtypes.bfloat16, np.float32),
        ("f8", ml_dtypes.float8_e4m3fn, np.float32),
        ("i4", ml_dtypes.int4, np.int32),
    ],
)
def test_a_type_that_numpy_lacks_comes_back_only_if_it_was_given(dtype, narrow, wide):
    for given in (narrow, wide):
        result = identity(dtype).run(np.array([1, -2, 3], given))
        assert (result.dtype, result.astype(int).tolist()) == (given, [1, -2, 3])


def test_large_integers_are_exact():
    values = np.array([2**64 - 1, 2**53 + 1, 0], np.uint64)
    np.testing.assert_array_equal(identity("u64").run(values), values)


def test_what_is_lost_or_ignored_is_a_warning_at_the_callers_line(layer):
    with pytest.warns(fw.FusewrightWarning, match="holds 1000000, which becomes inf as f16") as caught:
        identity("f16").run([1e6, 0, 0])
    assert caught[0].filename == __file__
    with pytest.warns(fw.FusewrightWarning, match="the array `bias` is not used"):
        fw.run(layer, X, weights=WEIGHTS | {"bias": B})


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ([X.T], {"weights": WEIGHTS}, "transpose the array"),
        ([X], {"weights": {"w": W}}, "no array is given for the weight `b`"),
        ([X, W, B], {}, "3 arrays are given, but the program's inputs number 1"),
        ([X], {"inputs": {"x": X}}, "both by position and in `inputs`"),
        ([X], {"weights": [W, B]}, "must map names to arrays"),
        ([X * 1j], {"weights": WEIGHTS}, "holds complex64"),
        ([[[1], [1, 2]]], {"weights": WEIGHTS}, "`x` is not an array"),
    ],
)
def test_a_bad_argument_is_refused(layer, arguments, keywords, message):
    with pytest.raises(fw.ArgumentError, match=message):
        fw.run(layer, *arguments, **keywords)


def test_an_integer_must_fit():
    with pytest.raises(fw.ArgumentError, match="holds 300, which i8 cannot"):
        identity("i8").run([1, 2, 300])


def test_tuning_needs_a_target(layer):
    with pytest.raises(TypeError, match="'fusion' needs a 'target'"):
        fw.run(layer, random=0, fusion="none")


SHORT_OF_MEMORY = """
import resource
import fusewright as fw

small = fw.Model.parse("fn main(x: f32[4]) { return -x; }")
small.run(random=0)
held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (held + 2**29, held + 2**29))
for text in ["fn main(x: f32[16000, 16000]) { return -x; }", "fn main(x: f32[9000]) { return x[:, None] * x; }"]:
    model = fw.Model.parse(text)
    for program in (model, fw.compile(model), fw.compile(model, target="host")):
        try:
            program.run(random=0)
        except (fw.RunError, MemoryError):
            print("refused")
print(small.run(random=0).shape)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the address space")
def test_a_run_that_memory_cannot_hold_raises():
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", SHORT_OF_MEMORY]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    assert done.stdout.splitlines() == ["refused"] * 6 + ["(4,)"]
