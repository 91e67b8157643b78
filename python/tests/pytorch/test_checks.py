"""A compiled function fails on the values that eager mode fails on, and on no others."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import fusewright as fw
from fusewright.torch import backend, export

pytestmark = pytest.mark.filterwarnings("error::fusewright.torch.FallbackWarning")

F = nn.functional

# Each has an index `i` of its own.
CASES = """
    F.embedding(i, x); x[:, i]; x.gather(0, i[None]); x.index_select(1, i); x.scatter(0, i[None], 1); x.take(i)
    x.index_put((i,), x[:2], True); x.index_add(0, i, x[:2]); x.index_copy(0, i, x[:2]); x.index_fill(1, i, 3)
    F.one_hot(i, 4); F.cross_entropy(x[:2], i); F.max_unpool1d(x[None, :1, :2], i[None, None], 2); 7 // i; i % i
    x[0].masked_scatter(torch.arange(4) < i[1], x[1, :2]); F.binary_cross_entropy(x[0, :2].sigmoid() * i, x[1, :2] * 0)
    [torch._assert_async(i[1] < 4, "too large"), x + 1][1]
"""


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except (IndexError, RuntimeError) as error:
        return error


def test_ops_fail_where_eager_mode_does(graphs):
    cases = [case.strip() for line in CASES.strip().splitlines() for case in line.split(";")]
    each = [eval(f"lambda x, i: {case}") for case in cases]

    def function(x, indices):
        return [one(x, i) for one, i in zip(each, indices, strict=True)]

    ours, x = torch.compile(function, backend=backend, fullgraph=True), torch.randn(4, 4)
    for position, case in enumerate(cases):
        for index in [0, 3, 4, 16, -1, -4, -5, -100, 2**32 + 1]:
            indices = [torch.tensor([1, index if at == position else 1]) for at in range(len(cases))]
            result, expected = outcome(ours, x, indices), outcome(function, x, indices)
            if isinstance(expected, Exception):
                assert isinstance(result, type(expected)) and isinstance(result, fw.RunError), (case, index)
            else:
                assert_close(result, expected, msg=f"{case} at {index}")
    assert len(graphs) == 1


@pytest.mark.parametrize("runner", ["native", "executor", "triton"])
def test_a_call_that_fails_changes_nothing(runner):
    def function(cache, steps, at):
        steps += 1
        cache[at] = 1.0

    ours = torch.compile(function, backend=backend, fullgraph=True, options={"runner": runner})
    cache, steps = torch.zeros(4), torch.zeros(1)
    with pytest.raises(IndexError, match="must be from -4 to 3\n --> at index_put"):
        ours(cache, steps, torch.tensor([0, 4]))
    assert not cache.any() and not steps.any()
    ours(cache, steps, torch.tensor([0, -1]))
    assert (cache.tolist(), steps.item()) == ([1, 0, 0, 1], 1)


def test_a_forward_graph_checks_for_its_backward_graph():
    x = torch.randn(4, 2, requires_grad=True)
    with pytest.raises(IndexError, match="must not be negative"):
        torch.compile(lambda x, i: x.index_add(0, i, x[:1]), backend=backend)(x, torch.tensor([-1]))


# Each has a constant `c`. Eager mode refuses one that overflows in all but the last two.
CONSTANTS = """
    x.masked_fill(x > 0, c); x.clamp(min=c); F.hardtanh(x, c, 0); F.pad(x, (1, 1), value=c); x.clone().fill_(c) + x
    F.threshold(x, 1, c); x.index_fill(0, x.argmax()[None], c); x.scatter(0, x.argmax()[None], c)
    x.where(x > 1, c); x.new_full([], c) + x
"""


@pytest.mark.parametrize("case", [case.strip() for case in CONSTANTS.strip().replace("\n", ";").split(";")])
def test_a_constant_that_its_type_cannot_hold_is_refused_where_eager_mode_refuses_it(case):
    x = torch.ones(2).half()
    for constant in [-65504, -1e9]:
        function = eval(f"lambda x, c={constant}: {case}")
        result, expected = outcome(torch.compile(function, backend=backend), x), outcome(function, x)
        if isinstance(expected, Exception):
            assert isinstance(result, fw.RunError) and "without overflow" in str(result)
        else:
            assert_close(result, expected)


def test_an_index_that_cannot_be_out_of_range_is_not_checked(graphs):
    def function(x):
        return x[x.topk(2)[1].flatten()] + x[torch.arange(2).repeat(4) + 1], x.gather(1, x.argmax(1, True))

    torch.compile(function, backend=backend, fullgraph=True)(torch.randn(4, 4))
    assert len(graphs[0].parts[0].model.outputs) == 2


class Counted(nn.Module):
    def __init__(self):
        super().__init__()
        self.rows = nn.Embedding(4, 2)
        self.register_buffer("shift", torch.tensor(0))

    def forward(self, ids, calls):
        calls += 1
        return self.rows(ids + self.shift)


@pytest.mark.filterwarnings("error::fusewright.FusewrightWarning")
def test_an_exported_module_is_checked_apart_from_its_model(tmp_path):
    module, good, bad, calls = Counted(), torch.tensor([3]), torch.tensor([4]), torch.zeros(1)
    model = export(module, (good, calls))
    assert [output.dtype for output in model.outputs] == ["f32", "f32"]
    native = fw.compile(model, target="host")
    for run in [model.run, fw.compile(model).run, fw.compile(model).bind(), native.run, native.bind()]:
        assert_close(run(good, calls)[0], module.rows(good))
        with pytest.raises(IndexError, match="at rows:embedding"):
            run(bad, calls)
    np.savez(tmp_path / "weights.npz", **module.state_dict())
    assert_close(model.run(good, calls, weights=tmp_path / "weights.npz")[0], module.rows(good))
    state = np.zeros(1, np.float32)
    with pytest.raises(IndexError):
        native.bind(module.state_dict() | {"shift": torch.tensor(1)})(good, state, in_place=True)
    assert not state.any()
