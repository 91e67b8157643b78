"""Sorts, scans and grouped products in emitted Triton, run in Triton's interpreter against `fusewright run`."""

import runpy

import numpy as np
import pytest
from harness import assert_interpreter_agrees, fusewright
from test_triton import ONE_SM, check, emitted, random_arguments, torch
from test_triton_four_bits import written

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

AWKWARD = np.array([np.nan, -0.0, 0.0, np.inf, -np.inf, 1, 1, -2], np.float32)


def results_on(program, arguments, folder, *options):
    path, report = emitted(program, folder, *options)
    assert not any("PyTorch" in warning for warning in report["warnings"])
    results = [x.numpy() for x in runpy.run_path(str(path))["main"](*arguments)]
    assert_interpreter_agrees(program, arguments, results, folder)
    return results, path.read_text()


@pytest.mark.parametrize(("shape", "axis", "launches"), [((5, 21), 1, 1), ((2, 11, 3), 1, 1), ((4100,), 0, 5)])
def test_a_sort_is_stable_and_puts_nan_last(shape, axis, launches, tmp_path):
    x = np.random.default_rng(0).choice(np.concatenate([AWKWARD, np.arange(20, dtype=np.float32)]), shape)
    program = written(tmp_path, f"fn main(x: f32{list(shape)}) {{ return top_k(x, {shape[axis]}, {axis}, false); }}")
    (values, _), text = results_on(program, [x], tmp_path)
    assert np.array_equal(np.signbit(values), np.signbit(np.sort(x, axis, stable=True)))
    assert text.count("launch(sort") == launches


SORT_BY = """func.func @main(%a: tensor<2x37xf32>, %b: tensor<2x37xi8>, %c: tensor<2x37xi1>)
    -> (tensor<2x37xf32>, tensor<2x37xi8>, tensor<2x37xi1>) {{
  %sorted:3 = "stablehlo.sort"(%a, %b, %c) ({{
    ^bb0(%a0: tensor<f32>, %a1: tensor<f32>, %b0: tensor<i8>, %b1: tensor<i8>, %c0: tensor<i1>, %c1: tensor<i1>):
      %by_a = stablehlo.compare {}, %a0, %a1, {} : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %by_b = stablehlo.compare GT, %b0, %b1 : (tensor<i8>, tensor<i8>) -> tensor<i1>
      %tie = stablehlo.compare EQ, %b0, %b1 : (tensor<i8>, tensor<i8>) -> tensor<i1>
      %before = stablehlo.select %tie, %by_a, %by_b : tensor<i1>, tensor<i1>
      stablehlo.return %before : tensor<i1>
  }}) {{dimension = 1 : i64, is_stable = true}}
    : (tensor<2x37xf32>, tensor<2x37xi8>, tensor<2x37xi1>) -> (tensor<2x37xf32>, tensor<2x37xi8>, tensor<2x37xi1>)
  return %sorted#0, %sorted#1, %sorted#2 : tensor<2x37xf32>, tensor<2x37xi8>, tensor<2x37xi1>
}}"""


def operands(values):
    choose = np.random.default_rng(0).choice
    return [choose(values, (2, 37)), choose(np.int8([-128, 0, 127]), (2, 37)), choose([False, True], (2, 37))]


@pytest.mark.parametrize(("test", "kind", "values"), [("LT", "TOTALORDER", AWKWARD), ("LE", "FLOAT", AWKWARD[1:])])
def test_a_sort_follows_its_comparator(test, kind, values, tmp_path):
    results_on(written(tmp_path, SORT_BY.format(test, kind), "mlir"), operands(values), tmp_path)


def test_a_comparator_that_is_no_order_still_permutes(tmp_path):
    path, _ = emitted(written(tmp_path, SORT_BY.format("LT", "FLOAT"), "mlir"), tmp_path)
    x = operands(AWKWARD)
    result = runpy.run_path(str(path))["main"](*x)[0]
    np.testing.assert_array_equal(np.sort(result.numpy()), np.sort(x[0]))


@pytest.mark.parametrize(
    ("reducer", "dtype", "shape", "axis", "launches"),
    [
        ("sum", "f16", [3, 21], 1, 1),
        ("sum", "i64", [2, 9000], 1, 2),
        ("sum", "f32", [2, 300, 33], 1, 2),
        ("product", "u8", [2500], 0, 1),
        ("max", "f32", [7, 5], 0, 1),
        ("min", "bool", [2, 9], 1, 1),
    ],
)
def test_a_scan_carries_its_totals(reducer, dtype, shape, axis, launches, tmp_path):
    ty = f"{dtype}{shape}"
    text = f'fwir 1\n%0 = input name="x" : {ty}\n%1 = cumulative(%0) reducer={reducer} axis={axis} : {ty}\nreturn %1\n'
    values = {"sum": np.arange(-3, 5), "product": [1, 3, 255], "max": AWKWARD, "min": [1, 1, 1, 0]}[reducer]
    held = {"f": "float", "i": "int", "u": "uint", "b": "b"}[dtype[0]] + dtype[1:]
    x = np.random.default_rng(0).choice(values, shape).astype(held)
    assert results_on(written(tmp_path, text, "fwir"), [x], tmp_path)[1].count("launch(cumulative") == launches


EXPERTS = {
    "plain": "fn main(x: f16[70, 1, 96], ids: i64[70]) { weight w: f16[5, 96, 40]; return x @ w[ids]; }",
    "gated": """fn main(x: f16[35, 1, 1, 96], ids: i32[35, 2], share: f16[35, 2, 1, 1]) {
        weight gate: f16[5, 96, 40];
        weight up: f16[5, 96, 40];
        weight bias: f16[5, 1, 40];
        let position = arange(35).reshape(35, 1, 1, 1) as f16;
        return silu(matmul(x, gate[ids], f32)) as f16 * (x @ up[ids] + bias[ids]) * share / 64 + position;
    }""",
    "quantised": """fn main(x: f16[70, 1, 96], ids: u8[70]) {
        weight w: i4[5, 3, 32, 40];
        weight scale: f16[5, 3, 1, 40];
        return x @ dequantize(w[ids], scale[ids]).reshape(70, 96, 40);
    }""",
    "two ids": """fn main(x: f16[70, 1, 96], ids: i32[70], sets: i32[70]) {
        weight w: f16[2, 3, 96, 40];
        return x @ w[sets, ids];
    }""",
}

# With a slow clock, arithmetic outweighs the launches of the sort even in a small program.
SLOW_SM = [*ONE_SM, "--set", "clock_hz=1e7"]


@pytest.mark.parametrize("name", EXPERTS)
def test_experts_are_multiplied_a_tile_of_picks_at_a_time(name, tmp_path):
    """The ids reach past the last expert, and so are clamped."""
    text, warnings = check(written(tmp_path, EXPERTS[name]), tmp_path, *SLOW_SM)
    assert (text.count("launch(_sort_picks"), "tl.dot" in text) == (1, True)
    assert "uniform routing" in warnings


@pytest.mark.parametrize("ids", [[4] * 70, [-5] * 69 + [-1], [0] * 32 + [1] * 32 + [3] * 6])
def test_the_grid_has_room_for_any_routing(ids, tmp_path):
    program = written(tmp_path, EXPERTS["plain"])
    x, _, w = random_arguments(runpy.run_path(str(emitted(program, tmp_path)[0])))
    _, text = results_on(program, [x.numpy(), torch.tensor(ids).numpy(), w.numpy()], tmp_path, *SLOW_SM)
    assert "launch(_sort_picks" in text


def test_a_pinned_tile_is_kept_even_where_one_pick_at_a_time_is_cheaper(tmp_path):
    program, pin = written(tmp_path, EXPERTS["plain"]), ["--pin", "dot*:tile=2x2x4/4"]
    assert emitted(program, tmp_path, *SLOW_SM, *pin)[1]["kernels"][-1]["tile"] == "2x2x4/4"


@pytest.mark.parametrize("backend", [[], ["--backend", "triton"]])
def test_the_schedule_of_a_grouped_product_runs(backend, tmp_path):
    run = ["run", written(tmp_path, EXPERTS["plain"]), "--random", "1", "--output"]
    fusewright(*run, tmp_path / "written.npz")
    fusewright(*run, tmp_path / "scheduled.npz", "-t", "h100", *SLOW_SM, *backend)
    with np.load(tmp_path / "written.npz") as expected, np.load(tmp_path / "scheduled.npz") as got:
        np.testing.assert_allclose(got["out0"], expected["out0"], 4e-3, 4e-3)


def test_a_few_picks_are_not_worth_sorting(tmp_path):
    text, _ = check(written(tmp_path, EXPERTS["plain"].replace("70", "2")), tmp_path)
    assert "_sort_picks" not in text
