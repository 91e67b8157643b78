"""The forms that make a kernel fast, in Triton's interpreter against `fusewright run`."""

import runpy

import numpy as np
import pytest
import torch
from harness import assert_interpreter_agrees
from test_triton import ONE_SM, check, emitted

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def written(source, folder):
    path = folder / "program.fw"
    path.write_text(source)
    return path


def loops(text):
    """The text from each loop of the kernels to its end."""
    kernels = text[text.index("@triton.jit\ndef dot_") :].split("def prepare")[0]
    lines = (loop.splitlines() for loop in kernels.split("\n    for ")[1:])
    return ["\n".join(line for line in loop if line.startswith(" " * 8)) for loop in lines]


@pytest.mark.parametrize(
    ("mask", "tile"),
    [
        ("row >= key", "32x16/16x16"),
        ("row + 20 >= key", "16x16/32x16"),
        ("key >= row", "32x16/16x16"),
        ("(row >= key) & (row - key < 70)", "16x16/16x16"),
        ("(row >= key) & (row - key < 5)", "32x16/16x16"),
        ("!(key > row + 3)", "16x16/16x16"),
        ("true", "32x16/16x16"),
    ],
)
def test_only_edge_tiles_are_masked(mask, tile, tmp_path):
    source = f"""fn main(q: f32[96, 16], k: f32[139, 16], v: f32[139, 16]) {{
        let row, key = iota(96)[:, None], iota(139);
        return softmax(where({mask}, q @ k.T * 0.3, -1e30)) @ v;
    }}"""
    text, _ = check(written(source, tmp_path), tmp_path, *ONE_SM, "--pin", f"*:tile={tile}")
    interior, edges = sorted(loops(text), key=len)
    assert "mask=" in edges
    assert "mask=" not in interior
    # What is left chooses for whole rows: a maximum of 0 for -inf, and its scale.
    assert interior.count("tl.where") == 2
    assert "_exp4" in interior
    assert ("(5 - block0" in text or "(2 - block0" in text) == (mask not in ("key >= row", "true")), "longest first"


@pytest.mark.parametrize("fill", ["-1e4", "-1e9", "-1e30", "-3.4028234e38"])
@pytest.mark.parametrize("scale", [0.3, 7])
def test_a_scaled_exponent_keeps_fills_and_large_scores_in_range(fill, scale, tmp_path):
    source = f"""fn main(q: f32[16, 16], k: f32[64, 16], v: f32[64, 16], shown: bool[16, 64]) {{
        return softmax(where(shown, q @ k.T * {scale}, {fill})) @ v;
    }}"""
    program, random = written(source, tmp_path), np.random.default_rng(0)
    path, _ = emitted(program, tmp_path, *ONE_SM, "--pin", "*:tile=16x16/16x16")
    q, k, v = (random.standard_normal((rows, 16), np.float32) for rows in (16, 64, 64))
    shown = random.random((16, 64)) < 0.7
    shown[0], shown[1, :40] = False, False
    q[2:6] *= np.float32([[1e7], [1e12], [1e25], [1e36]])
    (result,) = runpy.run_path(str(path))["main"](q, k, v, torch.from_numpy(shown))
    assert_interpreter_agrees(program, [q, k, v, shown], [result.numpy()], tmp_path)


@pytest.mark.parametrize(("options", "roundings"), [([], 1), (["--numerics", "strict"], 4)])
def test_an_epilogue_rounds_once_unless_the_numerics_are_strict(options, roundings, tmp_path):
    source = "fn main(x: f16[32, 32], w: f16[32, 32]) { return tanh(exp(x @ w / 8)); }"
    text, _ = check(written(source, tmp_path), tmp_path, *ONE_SM, *options)
    assert text.count(".to(tl.float16)") == roundings


def test_a_long_sum_combines_its_lanes_once(tmp_path):
    source = "fn main(x: f32[1000], w: f32[1000, 8]) { return x @ w; }"
    text, _ = check(written(source, tmp_path), tmp_path, *ONE_SM, "--pin", "*:tile=8/64")
    assert text.count("tl.sum") == 1
    assert not any("tl.sum" in loop for loop in loops(text))


def test_a_weight_of_odd_width_is_transposed_at_load(tmp_path):
    source = "fn main(x: f32[20, 32]) { weight w: f32[32, 45]; return x @ w; }"
    text, _ = check(written(source, tmp_path), tmp_path, *ONE_SM)
    assert "_laid(w1, (1, 0))" in text


def test_blocks_in_groups_cover_a_grid_whose_last_group_is_short(tmp_path):
    source = "fn main(x: f32[100, 16], w: f32[16, 150]) { return x @ w; }"
    text, _ = check(written(source, tmp_path), tmp_path, "--set", "cores=2", "--pin", "*:tile=16x16/16")
    assert "height0 = tl.minimum(7 - " in text


def test_flattened_pixels_stop_at_the_last(tmp_path):
    source = """fn main(x: f32[3, 5, 7, 16]) {
        weight w: f32[16, 16, 3, 3];
        return transpose(conv2d(transpose(x, [0, 3, 1, 2]), w, padding=1), [0, 2, 3, 1]);
    }"""
    text, _ = check(written(source, tmp_path), tmp_path, "--set", "cores=4")
    assert "rows0 < 105" in text


@pytest.mark.parametrize(
    ("result", "shows"),
    [
        ("x @ w", "d2.store"),
        ("(u @ x.T).T", "tl.trans(d"),
        ("x[8:, 8:] @ w[8:, 16:] + 1, relu(x[8:, 8:] @ w[8:, 16:]) + w[0, 16:]", "d3.store"),
        ("x @ u[:77].T", "tl.store"),
    ],
)
def test_a_persistent_grid_takes_every_tile_through_descriptors(result, shows, tmp_path):
    source = f"fn main(x: f16[200, 536], w: f16[536, 144], u: f16[144, 536]) {{ return {result}; }}"
    pins = ["--pin", "*:tile=64x64/64", "--pin", "*:persistent=true"]
    text, _ = check(written(source, tmp_path), tmp_path, *ONE_SM, *pins)
    assert "flatten=True" in text
    assert shows in text


@pytest.mark.parametrize(
    ("target", "depth", "result", "is_persistent"),
    [
        ("h100", 4096, "x @ w", True),
        ("a100", 4096, "x @ w", False),
        ("h100", 256, "x @ w", False),
        ("h100", 4099, "x @ w", False),
        ("h100", 4096, "x[:64] @ w[:, :512]", False),
    ],
)
def test_only_a_large_product_of_aligned_matrices_is_persistent(target, depth, result, is_persistent, tmp_path):
    source = f"fn main(x: bf16[4096, {depth}], w: bf16[{depth}, 4096]) {{ return {result}; }}"
    _, report = emitted(written(source, tmp_path), tmp_path, "-t", target)
    assert any(kernel["launch"]["persistent"] for kernel in report["kernels"]) == is_persistent
