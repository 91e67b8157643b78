"""`Model.grad` beside autograd."""

import numpy as np
import torch

import fusewright


def network(device="cpu"):
    with torch.device(device):
        return torch.nn.Sequential(
            torch.nn.Conv2d(3, 4, 3, stride=2, padding=1),
            torch.nn.SiLU(),
            torch.nn.MaxPool2d(2),
            torch.nn.Flatten(),
            torch.nn.Linear(16, 5),
            torch.nn.LayerNorm(5),
            torch.nn.Tanh(),
        )


def test_a_module_has_the_gradients_of_autograd():
    torch.manual_seed(0)
    module, x = network(), torch.randn(2, 3, 8, 8, requires_grad=True)
    model = fusewright.load(module, x.detach()).grad()
    loss, *gradients = model.run(x.detach())
    module(x).sum().backward()
    tensors = dict(module.named_parameters())
    np.testing.assert_allclose(loss, module(x).sum().item(), rtol=1e-4)
    for parameter, gradient in zip(model.parameters, gradients, strict=True):
        np.testing.assert_allclose(gradient, tensors.get(parameter.name, x).grad, rtol=1e-3, atol=1e-5)


def test_a_backward_pass_is_estimated_on_the_meta_device():
    x = torch.empty(2, 3, 8, 8, device="meta")
    forward, backward = (fusewright.load(network("meta"), x, grad=grad) for grad in (False, True))
    assert len(backward.outputs) == 1 + len(forward.parameters)
    assert (
        fusewright.compile(backward, target="h100").report.macs
        >= 3 * fusewright.compile(forward, target="h100").report.macs
    )
