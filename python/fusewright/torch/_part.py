"""A compiled part of a graph, as a module that takes and gives tensors with the strides that PyTorch expects."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor
from torch.fx import Node

from .._core import Value
from .._model import Model
from ._checks import Check, enforce
from ._lower import Lowerer, example_of, is_empty, source
from ._runners import Run
from ._tensors import Layout, dtype_name


def lower_part(
    name: str, nodes: list[Node], outputs: list[Node], checks: list[Check], views: Collection[Node]
) -> tuple[Model, list[Node]]:
    """The model of some nodes, and the nodes that are its inputs. The flag of each check follows its outputs."""
    inputs: list[Node] = []

    def outside(node: Node) -> Value:
        if node in views:
            view: Value = lowerer.lower(node)
            return view
        inputs.append(node)
        layout = Layout.of(example_of(node))
        packed = builder.at(source(node)).input(node.name, dtype_name(layout.dtype), layout.packed_shape)
        return builder.call("permute", packed, layout.inverse)

    lowerer = Lowerer(name, outside)
    builder = lowerer.builder
    for node in nodes:
        lowerer.lower(node)
    orders = {node: Layout.of(example_of(node)).order for node in outputs if not is_empty(example_of(node))}
    packed = [builder.at(source(node)).call("permute", lowerer.values[node], order) for node, order in orders.items()]
    return builder.finish(*packed, *(check.flag(lowerer) for check in checks)), inputs


class Part(torch.nn.Module):
    """It keeps no tensor between calls, so a parameter that has changed is never stale."""

    def __init__(
        self, run: Run, inputs: Sequence[Node], outputs: Sequence[Node], checks: Sequence[Check], device: torch.device
    ) -> None:
        super().__init__()
        self.run = run
        self.orders = [Layout.of(example_of(node)).order for node in inputs]
        self.layouts = [Layout.of(example_of(node)) for node in outputs]
        self.messages = [check.message for check in checks]
        self.device = device

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        packed = [x.to(self.device).permute(order).contiguous() for x, order in zip(inputs, self.orders, strict=True)]
        results = iter(self.run(*packed))
        taken = {x.untyped_storage().data_ptr() for x in packed}
        outputs = []
        for layout in self.layouts:
            if 0 in layout.shape:
                outputs.append(
                    torch.empty_strided(layout.shape, layout.strides, dtype=layout.dtype, device=self.device)
                )
                continue
            # The compiler sees no copy in `x.clone()`, and one value in two equal ones. Each must own its memory.
            result = next(results).to(self.device, layout.dtype)
            result = result.clone() if result.untyped_storage().data_ptr() in taken else result
            taken.add(result.untyped_storage().data_ptr())
            outputs.append(layout.restore(result))
        for flag, message in zip(results, self.messages, strict=True):
            enforce(flag, message)
        return outputs
