"""Native code on NumPy's arrays."""

import gc
import multiprocessing
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fusewright as fw

LARGE = 1 << 18


def bound(text):
    return fw.compile(fw.Model.parse(text), target="host").bind()


def address(array):
    return array.__array_interface__["data"][0]


@pytest.fixture(scope="module")
def square():
    return bound(f"fn main(x: f32[{LARGE}]) {{ return x * x; }}")


@pytest.fixture(scope="module")
def accumulator():
    return bound("fn main(x: f32[2, 3], step: i32) { state sum: f32[2, 3]; sum = sum + x; return step + 1; }")


def test_weights_are_copied_and_not_kept(layer):
    rng = np.random.default_rng(0)
    x, w, b = (rng.standard_normal(shape, np.float32) for shape in [(4, 8), (8, 6), (6,)])
    expected, original = np.maximum(x @ w + b, 0), weakref.ref(w)
    compiled = fw.compile(layer, target="host")
    executable = compiled.bind({"w": w, "b": b})
    for result in [compiled.run(x, weights={"w": w, "b": b}, checked=checked) for checked in (False, True)]:
        np.testing.assert_allclose(result, expected, atol=1e-5)
    w[:] = 0
    del w
    assert executable.is_native and original() is None
    np.testing.assert_allclose(executable(x), expected, atol=1e-5)


def test_bind_takes_the_weights_in_the_models_file(tmp_path):
    onnx = pytest.importorskip("onnx")
    text = '<ir_version: 10, opset_import: ["": 21]> m (float[3] x) => (float[3] y) <float[3] w = {1, 2, 3}> {y = Mul(x, w)}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    assert fw.compile(tmp_path / "m.onnx", target="host").bind()(np.float32([2, 2, 2])).tolist() == [2, 4, 6]


def test_any_array_gives_what_the_exact_one_does(accumulator, tmp_path):
    x, zeros = np.arange(6, dtype=np.float32).reshape(2, 3), np.zeros((2, 3), np.float32)
    misaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(2, 3)
    others = [np.asfortranarray(x), np.repeat(x, 2, 1)[:, ::2], x.astype(">f4"), x.astype(int), x.tolist(), misaligned]
    np.savez(tmp_path / "in.npz", x=x, step=7, sum=zeros)
    results = [accumulator(each, step, zeros) for each in [x, *others] for step in (np.array(7, np.int32), 7)]
    results += [
        accumulator(inputs=each) for each in (tmp_path / "in.npz", {"arg0": x, "step": np.int32(7), "sum": zeros})
    ]
    assert all(step == 8 and step.dtype == np.int32 and (total == x).all() for step, total in results)
    assert not zeros.any()


def test_wrong_arguments_are_explained(accumulator):
    x = np.zeros((2, 3), np.float32)
    for arguments, message in [
        ((x, 1), "no array is given for the state `sum`"),
        ((x, 1, x, x), "4 arrays are given"),
        ((x.T, 1, x), r"the shape \[3, 2\]"),
        ((x, 2**40, x), "which i32 cannot"),
        ((x, "one", x), "not real numbers"),
    ]:
        with pytest.raises(fw.ArgumentError, match=message):
            accumulator(*arguments)


def test_state_is_updated_in_place(accumulator):
    x, total = np.ones((2, 3), np.float32), np.zeros((2, 3), np.float32)
    for step in [np.array(0, np.int32), 1]:
        assert accumulator(x, step, total, in_place=True)[1] is total
    assert (total == 2).all()
    read_only = np.frombuffer(total.tobytes(), np.float32).reshape(2, 3)
    for state in [read_only, np.asfortranarray(total), total.astype(np.float64), total.tolist(), x]:
        with pytest.raises(fw.ArgumentError, match="`sum` cannot be updated in place"):
            accumulator(x, 0, state, in_place=True)


def test_every_type_crosses_both_ways():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    types = {"bool": bool, "i4": ml_dtypes.int4, "u8": np.uint8, "i64": np.int64, "f16": np.float16, "f64": np.float64}
    types |= {"bf16": ml_dtypes.bfloat16, "f8": ml_dtypes.float8_e4m3fn}
    parameters, results = ", ".join(f"x_{it}: {it}[3]" for it in types), ", ".join(f"x_{it}[::-1]" for it in types)
    executable = bound(f"fn main({parameters}) {{ return {results}; }}")
    arrays = [np.array([0, 1, 3]).astype(dtype) for dtype in types.values()]
    for result, array in zip(executable(*arrays), arrays, strict=True):
        assert result.dtype == array.dtype and result.tolist() == array[::-1].tolist()
    widened = executable(*[[0, 1, 1]] * len(types))[-2]
    assert widened.dtype == np.float32 and widened.tolist() == [1, 1, 0]


def test_a_results_memory_is_used_again_only_once_it_is_dropped(square):
    view = square(np.full(LARGE, 2, np.float32))[::2]
    gc.collect()
    later = square(np.full(LARGE, 3, np.float32))
    assert (view == 4).all() and (later == 9).all() and later.flags.writeable
    place = address(later)
    del later
    assert address(square(np.zeros(LARGE, np.float32))) == place


def test_threads_call_one_model_at_once(square):
    def work(number):
        return all((square(np.full(LARGE, number, np.float32)) == number**2).all() for _ in range(10))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_can_call_it(square):
    def work():
        assert (square(np.full(LARGE, 3, np.float32)) == 9).all()

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_missing_compiler_says_what_to_install(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(fw.RunError, match="install gcc or clang"):
        bound("fn main(x: f32[2]) { return -x; }")


def test_bench_gives_times_beside_the_reports_estimates(layer, command, tmp_path):
    compiled = fw.compile(layer, target="host", dims={"batch": 2})
    benchmark = compiled.bind(random=0).bench(time=0.001)
    assert benchmark.latency_s == compiled.report.latency_s and benchmark.measured_s > 0
    assert [kernel.name for kernel in benchmark.kernels] == [kernel.name for kernel in compiled.report.kernels]
    assert pickle.loads(pickle.dumps(benchmark)) == benchmark and "estimate" in repr(benchmark)
    (tmp_path / "table.csv").write_text(benchmark.to_csv())
    assert "layer.fw batch=2" in command("validate", tmp_path / "table.csv", "--json")
    with pytest.raises(fw.OptionError, match="only native code"):
        fw.compile(layer).bind(random=0).bench()
