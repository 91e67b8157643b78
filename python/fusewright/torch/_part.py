"""A compiled part of a graph, as a module that takes and gives tensors with the strides that PyTorch expects."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Node
from torch.utils.weak import WeakTensorKeyDictionary

from .._core import Value
from .._model import Model
from ._checks import Check, enforce
from ._lower import Lowerer, example_of, is_empty, source
from ._runners import Bind, Run
from ._tensors import Layout, dtype_name


def lower_part(
    name: str,
    nodes: list[Node],
    outputs: list[Node],
    checks: list[Check],
    views: Collection[Node],
    frozen: Collection[Node],
) -> tuple[Model, list[Node]]:
    """The model of some nodes, and the nodes that are its parameters, of which the frozen ones are weights.

    The flag of each check follows its outputs.
    """
    inputs: list[Node] = []

    def outside(node: Node) -> Value:
        if node in views:
            view: Value = lowerer.lower(node)
            return view
        inputs.append(node)
        layout = Layout.of(example_of(node))
        declare = builder.at(source(node)).weight if node in frozen else builder.at(source(node)).input
        packed = declare(node.name, dtype_name(layout.dtype), layout.packed_shape)
        return builder.call("permute", packed, layout.inverse)

    lowerer = Lowerer(name, outside)
    builder = lowerer.builder
    for node in nodes:
        lowerer.lower(node)
    orders = {node: Layout.of(example_of(node)).order for node in outputs if not is_empty(example_of(node))}
    packed = [builder.at(source(node)).call("permute", lowerer.values[node], order) for node, order in orders.items()]
    return builder.finish(*packed, *(check.flag(lowerer) for check in checks)), inputs


class Part(torch.nn.Module):
    """It keeps no tensor between calls but the frozen ones, so no other parameter that has changed is ever stale."""

    def __init__(
        self,
        bind: Bind,
        inputs: Sequence[Node],
        frozen: Collection[Node],
        outputs: Sequence[Node],
        checks: Sequence[Check],
        device: torch.device,
    ) -> None:
        super().__init__()
        self.orders = [Layout.of(example_of(node)).order for node in inputs]
        self.weights = [at for at, node in enumerate(inputs) if node in frozen]
        self.inputs = [at for at, node in enumerate(inputs) if node not in frozen]
        self.bind = bind
        # A graph is compiled among fake tensors, and an arena must be real.
        with unset_fake_temporarily():
            self.run = None if self.weights else bind()
        # Modules of one class share a graph. Each has its own run, which lasts as long as its first weight.
        self.runs: Any = WeakTensorKeyDictionary()
        self.layouts = [Layout.of(example_of(node)) for node in outputs]
        self.messages = [check.message for check in checks]
        self.device = device

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        packed = [self.packed(inputs[at], at) for at in self.inputs]
        results = iter((self.run or self.frozen_run([inputs[at] for at in self.weights]))(*packed))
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

    def packed(self, x: Tensor, position: int) -> Tensor:
        return x.to(self.device).permute(self.orders[position]).contiguous()

    def frozen_run(self, weights: Sequence[Tensor]) -> Run:
        """The work at load is done again once a weight is replaced, or PyTorch counts a change to it."""
        stamp = [(x.data_ptr(), 0 if x.is_inference() else x._version) for x in weights]
        bound = self.runs.get(weights[0])
        if bound is None or bound[0] != stamp:
            # These keep the weights' memory, so that no other tensor comes to have its address.
            kept = [x.detach() for x in weights]
            bound = self.runs[weights[0]] = stamp, self.bind(*map(self.packed, kept, self.weights)), kept
        run: Run = bound[1]
        return run
