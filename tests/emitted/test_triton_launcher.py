"""What an emitted module's launcher makes of its arguments, and of the caller's settings."""

import os
import runpy

os.environ["TRITON_INTERPRET"] = "1"

import pytest
import torch
from harness import emit
from torch.testing import assert_close

CACHE = """fn main(x: f32[2], at: i32) {
    state cache: f32[4, 2];
    state count: i32[2];
    cache = update(cache, x[None], [at, 0]);
    count = count + 1;
    return count, x;
}"""


@pytest.fixture
def module(tmp_path):
    def emitted(text, *options):
        (tmp_path / "program.fw").write_text(text)
        emit(tmp_path / "program.fw", "triton", tmp_path / "program.py", *options)
        return runpy.run_path(str(tmp_path / "program.py"))

    return emitted


@pytest.mark.parametrize(
    ("dtype", "fits", "does_not"),
    [
        ("i8", [-128, 127], [1, 200]),
        ("i8", torch.tensor([1, 127], dtype=torch.uint8), torch.tensor([1, 255], dtype=torch.uint8)),
        ("i32", [0, 2**24], [0, 2**31]),
        ("u64", [0, 2**62], [0, -1]),
        ("bool", [0, 1], [0, 2]),
        ("i32", [True, False], [1.5, 2.0]),
        ("i32", [1, 2], [1j, 2j]),
        ("f16", [65504.0, float("inf")], [0.0, 65521.0]),
        ("f8", [-448.0, 0.5], [0.0, 500.0]),
        ("f32", [0.5, 2.0**100], [0.0, 1e39]),
    ],
)
def test_a_value_that_does_not_fit_its_parameter_is_refused(module, dtype, fits, does_not):
    main = module(f"fn main(x: {dtype}[2]) {{ return x as f64; }}", "-t", "a100")["main"]
    assert main(fits)[0].tolist() == [float(x) for x in fits]
    with pytest.raises(ValueError, match=r"'x' (holds|must be)"):
        main(does_not)


def test_the_callers_settings_change_nothing(module):
    text = "fn main(x: f32[4, 64], y: f64[2]) { weight a: f32[64, 64]; weight b: f32[64, 64]; return x @ tanh(a @ b), tanh(y); }"
    main = module(text, "--numerics", "strict")["main"]
    torch.manual_seed(0)
    x, a, b = (torch.randn(shape, requires_grad=True) for shape in [(4, 64), (64, 64), (64, 64)])
    expected = main(x, [0.1, 0.2], a, b)
    assert_close(expected[0], x @ (a @ b).tanh(), atol=1e-4, rtol=1e-4)
    assert_close(expected[1], torch.tensor([0.1, 0.2], dtype=torch.float64).tanh(), atol=0, rtol=1e-15)
    try:
        torch.set_default_dtype(torch.float16)
        torch.set_float32_matmul_precision("medium")
        with torch.autocast("cpu"), torch.device("meta"), torch.inference_mode():
            results = main(x, [0.1, 0.2], a, b)
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_float32_matmul_precision("highest")
    assert all(map(torch.equal, results, expected))
    assert not any(result.requires_grad for result in expected)


@pytest.mark.parametrize(
    "cache", [torch.zeros(4, 2), torch.zeros(2, 4).T, torch.zeros(4, 4)[:, ::2], torch.zeros(4, 2).double()]
)
def test_state_is_overwritten_however_it_lies(module, cache):
    run, count = module(CACHE)["prepare"](), torch.zeros(2, dtype=torch.int64)
    for at in (1, 3):
        results = run(torch.ones(2) * at, at, cache, count)
    assert cache.tolist() == results[2].tolist() == [[0, 0], [1, 1], [0, 0], [3, 3]]
    assert count.tolist() == results[3].tolist() == [2, 2]


def test_state_shares_no_memory(module):
    run, count = module(CACHE)["prepare"](), torch.zeros(2, dtype=torch.int32)
    rows = torch.ones(5, 2)
    with pytest.raises(ValueError, match="'cache' shares memory"):
        run(rows[3], 0, rows[:4], count)
    results = run(rows[4], 0, rows[:4], count)
    assert results[2].data_ptr() == rows.data_ptr()
    assert len({x.untyped_storage().data_ptr() for x in [*results, count]}) == len(results) + 1


def test_autograd_learns_that_a_state_has_changed(module):
    cache, scale = torch.ones(4, 2), torch.ones(2, requires_grad=True)
    loss = (cache * scale).sum()
    module(CACHE)["main"](torch.zeros(2), 0, cache, [0, 0])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
