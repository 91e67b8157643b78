"""Whole models, small and randomly initialised, through `torch.compile` with no fallback."""

import copy

import pytest
import torch
from torch import nn

from fusewright.torch import backend

transformers = pytest.importorskip("transformers")
torchvision = pytest.importorskip("torchvision")

pytestmark = pytest.mark.filterwarnings("error::fusewright.torch.FallbackWarning")

SIZES = {"vocab_size": 96, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
TRANSFORMERS = {
    "gpt2": lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config(**SIZES, bos_token_id=0, eos_token_id=0)),
    "llama": lambda: transformers.LlamaForCausalLM(
        transformers.LlamaConfig(**SIZES, intermediate_size=48, num_key_value_heads=2)
    ),
    "bert": lambda: transformers.BertForMaskedLM(transformers.BertConfig(**SIZES, intermediate_size=48)),
}


@pytest.mark.parametrize("name", TRANSFORMERS)
@torch.no_grad()
def test_a_transformer_matches_eager(name, graphs):
    model, ids = TRANSFORMERS[name]().eval(), torch.randint(96, (2, 12))
    mask = (torch.arange(12) < torch.tensor([[12], [7]])).long()
    logits = torch.compile(model, backend=backend, fullgraph=True)(ids, attention_mask=mask).logits
    torch.testing.assert_close(logits, model(ids, attention_mask=mask).logits)
    assert [(graph.kind, len(graph.reports)) for graph in graphs] == [("inference", 1)]


@torch.no_grad()
def test_resnet18_matches_eager(graphs):
    model, images = torchvision.models.resnet18(num_classes=10).eval(), torch.randn(1, 3, 32, 32)
    torch.testing.assert_close(torch.compile(model, backend=backend)(images), model(images), atol=1e-4, rtol=1e-4)
    assert len(graphs) == 1


@torch.no_grad()
def test_the_fast_paths_of_pytorchs_own_layers_match_eager():
    layers = [
        nn.TransformerEncoderLayer(8, 2, 12, activation=activation, norm_first=is_first, batch_first=True).eval()
        for activation, is_first in [("relu", False), ("gelu", True)]
    ]
    padding, ahead = torch.arange(5) >= torch.tensor([[5], [3]]), torch.ones(5, 5, dtype=torch.bool).triu(1)

    def function(x):
        y = layers[1](layers[0](x, src_key_padding_mask=padding), ahead)
        return layers[0].self_attn(y, y, y), layers[1].self_attn(y, y, y, need_weights=False)

    x = torch.randn(2, 5, 8)
    torch.testing.assert_close(torch.compile(function, backend=backend, fullgraph=True)(x), function(x))


def test_an_mlp_trains_as_in_eager(graphs):
    eager = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.LayerNorm(16), nn.Linear(16, 4), nn.ReLU())
    ours = copy.deepcopy(eager)
    x = torch.randn(5, 8)
    for model in [eager, torch.compile(ours, backend=backend)]:
        optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            optimiser.zero_grad()
            model(x).square().mean().backward()
            optimiser.step()
    torch.testing.assert_close(*([(p, p.grad) for p in model.parameters()] for model in [ours, eager]))
    assert [graph.kind for graph in graphs] == ["forward", "backward"]
