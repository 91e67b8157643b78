"""Modules as models."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import fusewright as fw
from fusewright.torch import export


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(10, 4, dtype=torch.bfloat16)
        self.head = nn.Linear(4, 10, dtype=torch.bfloat16)
        self.head.weight = self.tokens.weight
        self.register_buffer("scale", torch.tensor(2.0), persistent=False)

    def forward(self, ids, shift=0):
        return {"logits": self.head(self.tokens(ids)) * self.scale + shift, "none": None}


@torch.no_grad()
def test_a_module_runs_with_its_own_weights_as_they_are_now():
    module, ids = Tied(), torch.tensor([[1, 7, 3]])
    model = export(module, ids, {"shift": 1})
    assert [tensor.name for tensor in model.inputs] == ["ids"]
    assert sorted(tensor.name for tensor in model.weights) == ["head.bias", "scale", "tokens.weight"]
    module.head.bias.add_(1)
    for runner in [model, fw.compile(model)]:
        assert_close(runner.run(ids), module(ids, 1), atol=0.1, rtol=0.02)
    other = Tied()
    assert_close(model.run(ids, weights=other.state_dict()), other(ids, 1), atol=0.1, rtol=0.02)


def test_what_a_module_changes_is_state():
    module, x = nn.BatchNorm1d(3), torch.randn(5, 3)
    model = export(module, x)
    assert [tensor.name for tensor in model.inputs] == ["input", "running_mean", "running_var", "num_batches_tracked"]
    assert_close(model.run(x), (module(x), *module.buffers()))


class Cached(nn.Module):
    def __init__(self, length):
        super().__init__()
        self.register_buffer("cache", torch.randn(4, length, 8))

    def forward(self, row, at):
        self.cache[1].index_copy_(0, at, row)
        self.cache[-1, 2:3] = row * 2
        return self.cache[1, :3] + self.cache[-1, :3]


def test_an_assignment_into_one_layer_of_a_buffer_copies_no_layer():
    module, arguments = Cached(5), (torch.randn(1, 8), torch.tensor([1]))
    assert_close(fw.compile(module, *arguments).run(*arguments), (module(*arguments), module.cache))
    assert fw.compile(Cached(1 << 15), *arguments).report.io_bytes < 1 << 15


@pytest.mark.parametrize(("setting", "is_exact"), [("highest", True), ("high", False)])
def test_a_product_is_as_precise_as_pytorch_makes_it(setting, is_exact, request):
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision(setting)
    assert ("precision=highest" in export(nn.Linear(2, 2), torch.ones(1, 2)).to_ir()) == is_exact


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_resize_picks_the_pixels_that_eager_mode_picks(dtype):
    # Pixel 23 of 46 lies on an edge, and falls on the other side of it in `float32`.
    module, x = nn.Upsample((3, 46)), torch.arange(28, dtype=dtype).view(1, 1, 2, 14)
    assert torch.equal(export(module, x).run(x), module(x))


def test_an_unknown_op_is_an_error_that_names_its_module():
    class Gamma(nn.Module):
        def forward(self, x):
            return x.lgamma()

    with pytest.raises(fw.ProgramError, match=r"aten.lgamma.default: it has no lowering\n --> Sequential, at 1:lgamma"):
        export(nn.Sequential(nn.ReLU(), Gamma()), torch.ones(2))


def test_a_llama_on_the_meta_device_is_estimated_and_its_attention_is_one_kernel():
    transformers = pytest.importorskip("transformers")
    config = transformers.LlamaConfig(num_hidden_layers=1, num_key_value_heads=8, use_cache=False)
    with torch.device("meta"):
        module, ids = transformers.LlamaModel(config).bfloat16().eval(), torch.zeros(1, 2048, dtype=torch.long)
    compiled = fw.compile(module, ids)
    scores_bytes = 32 * 2048 * 2048 * 2
    attention = [kernel for kernel in compiled.report.kernels if any(":attention" in each for each in kernel.sources)]
    assert len(attention) == 1 and attention[0].io_bytes < scores_bytes / 4
    with pytest.raises(fw.ArgumentError, match="meta device"):
        compiled.run(ids)
