"""The 4-bit types in emitted Triton, run in Triton's interpreter against `fusewright run`."""

import runpy

import every_op
import numpy as np
import pytest
from harness import fusewright
from test_triton import ONE_SM, check, emitted, torch

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

GROUPED_SCALES = """fn main(x: f16[{rows}, 96]) {{
    weight w: {dtype}[{shape}];
    weight scale: f16[{scales}];
    return x @ dequantize(w, scale).reshape({matrix}){turned};
}}"""
BY_ROWS = {"shape": "3, 32, 40", "scales": "3, 1, 40", "matrix": "96, 40", "turned": ""}
BY_COLUMNS = {"shape": "40, 3, 32", "scales": "40, 3, 1", "matrix": "40, 96", "turned": ".T"}


def written(folder, text, suffix="fw"):
    program = folder / f"program.{suffix}"
    program.write_text(text)
    return program


@pytest.mark.parametrize(
    ("dtype", "rows", "form", "options"),
    [
        ("i4", 24, BY_ROWS, []),
        ("u4", 1, BY_COLUMNS, []),
        ("f4", 24, BY_COLUMNS, ["--pin", "*:tile=16x16/2x32"]),
        ("u4", 24, BY_ROWS, ["--pin", "*:tile=32x32/2x16"]),
    ],
)
def test_a_quantised_product_is_one_kernel_that_loads_whole_bytes(dtype, rows, form, options, tmp_path):
    program = written(tmp_path, GROUPED_SCALES.format(dtype=dtype, rows=rows, **form))
    text, _ = check(program, tmp_path, *ONE_SM, *options)
    assert (text.count("    launch("), "tl.join(" in text, "= _packed(" in text) == (1, True, True)


def test_any_other_access_finds_its_half_of_a_byte(tmp_path):
    text = """fn main(x: f32[1, 3, 9, 9], ids: i32[5], small: i4[7]) {
        weight table: i4[9, 7];
        weight filter: f4[4, 3, 3, 3];
        let held = barrier(table[ids] + small);
        let sums = barrier(cumsum(held as f4, 1)) as f32;
        return held as i8, sort(held) as i8, sums, conv2d(x, filter as f32), table[1:, 1:6] as f32;
    }"""
    assert ">> 1" in check(written(tmp_path, text), tmp_path, *ONE_SM)[0]


@pytest.mark.parametrize("role", ["input", "weight"])
@pytest.mark.parametrize("dtype", [*every_op.FOUR_BITS, "f32"])
def test_every_op_matches_the_interpreter_on_every_value(role, dtype, tmp_path):
    if dtype == "f32":
        x = y = np.concatenate([every_op.edges(dtype), np.arange(-72, 137) / 8]).astype(np.float32)
        ops = every_op.Program(role)
        first, _ = ops.parameter(dtype, [len(x)]), ops.parameter(dtype, [len(x)])
        for other in every_op.FOUR_BITS:
            ops.result(f"convert({first})", other, [len(x)])
    else:
        values = np.array(every_op.FOUR_BITS[dtype])
        x, y = np.repeat(values, 16), np.tile(values, 16)
        ops = every_op.scalar_ops(dtype, [len(x)], role)
    program = written(tmp_path, str(ops), "fwir")
    path, _ = emitted(program, tmp_path, "-t", "a100", *ONE_SM)
    np.savez(tmp_path / "in.npz", arg0=x, arg1=y)
    fusewright("run", program, "--inputs", tmp_path / "in.npz", "--output", tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as outputs:
        for position, result in enumerate(runpy.run_path(str(path))["main"](x, y)):
            line = ops.lines[int(ops.results[position][1:])]
            if result.dtype != torch.bfloat16:
                got = result.double() if result.is_floating_point() else result
                np.testing.assert_array_equal(got.numpy(), outputs[f"out{position}"], line)


@pytest.mark.parametrize(("dtype", "value"), [("i4", 8), ("i4", -9), ("u4", 16), ("f4", 2.5), ("f4", np.nan)])
def test_a_value_that_does_not_fit_is_refused(dtype, value, tmp_path):
    program = written(tmp_path, f"fn main(x: f32[2]) {{ weight w: {dtype}[2]; return x * w as f32; }}")
    module = runpy.run_path(str(emitted(program, tmp_path)[0]))
    with pytest.raises(ValueError, match=f"'w' holds {value}, which does not fit in {dtype}"):
        module["prepare"](torch.tensor([1, value]))


def test_a_state_is_carried_whole(tmp_path):
    program = written(tmp_path, "fn main() { state n: u4[300]; n = flip(n) + 9; return n as i8; }")
    state = torch.arange(300, dtype=torch.int32).remainder(16).to(torch.uint8)
    expected = (state.flip(0) + 9) % 16
    runpy.run_path(str(emitted(program, tmp_path)[0]))["main"](state)
    assert torch.equal(state, expected)


def test_only_the_packed_copy_is_kept(tmp_path):
    program = written(tmp_path, GROUPED_SCALES.format(dtype="i4", rows=24, **BY_ROWS))
    w, scale = torch.ones(3, 32, 40, dtype=torch.int8), torch.ones(3, 1, 40, dtype=torch.float16)
    run = runpy.run_path(str(emitted(program, tmp_path)[0]))["prepare"](w, scale)
    assert sum(x.nbytes for x in run.held) == w.nbytes // 2 + scale.nbytes
