"""Cuts a graph into parts that we compile, and the ops between them that PyTorch runs.

A view belongs to no part. Each part that reads one makes it again, and so does PyTorch, from the same tensor. Results
therefore share memory exactly as in eager mode, and no kernel is spent on a view.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import is_concrete_int
from torch.utils._pytree import tree_leaves

from ._checks import checks_of
from ._lower import Lowerer, example_of, is_assertion, is_empty
from ._tensors import Unsupported, type_of


class Partition:
    """PyTorch runs the even stages, and each odd one is a part. `fallbacks` says why it runs each op."""

    def __init__(self, module: GraphModule, device: torch.device) -> None:
        self.module = module
        self.views: set[Node] = set()
        self.fallbacks: dict[str, str] = {}
        self._stages: dict[Node, int] = {}
        for check in module.graph.find_nodes(op="call_function", target=torch.ops.aten._assert_tensor_metadata.default):
            module.graph.erase_node(check)
        self._place_early(device)
        self._place_late()

    def rebuild(
        self, compile_part: Callable[[list[Node], list[Node]], tuple[torch.nn.Module, list[Node]]]
    ) -> GraphModule:
        """The same function with a call for each part, given what compiles nodes to outputs and names its inputs."""
        graph = Graph()
        copies: dict[Node, Any] = {}

        def copy(node: Node) -> Any:
            if node not in copies:
                example = example_of(node)
                copies[node] = (
                    (None if example is None else int(example)) if _is_known(node) else graph.node_copy(node, copy)
                )
            return copies[node]

        for node in self.module.graph.find_nodes(op="placeholder"):
            copy(node)
        stages = defaultdict(list)
        for node, stage in self._stages.items():
            stages[stage].append(node)
        for stage, nodes in sorted(stages.items()):
            if stage % 2 == 0:
                for node in nodes:
                    copy(node)
                continue
            outputs = [node for node in nodes if any(self._stages.get(user) != stage for user in self._users(node))]
            if outputs or checks_of(nodes):
                part, inputs = compile_part(nodes, outputs)
                self.module.add_module(f"part{stage}", part)
                results = graph.call_module(f"part{stage}", tuple(map(copy, inputs)))
                copies |= {
                    node: graph.call_function(operator.getitem, (results, at)) for at, node in enumerate(outputs)
                }
        copy(self.module.graph.output_node())
        return GraphModule(self.module, graph)

    def _place_early(self, device: torch.device) -> None:
        """Puts each node in the first stage that it can be in. PyTorch's keep their order, for their effects."""
        trial: Lowerer = Lowerer("trial", lambda node: trial.builder.input(node.name, *type_of(example_of(node))))
        ready: dict[Node, int] = defaultdict(int)
        latest = 0
        for node in self.module.graph.nodes:
            ready[node] = max((ready[operand] for operand in node.all_input_nodes), default=0)
            if node.op != "call_function" or _is_known(node):
                continue
            if node.target is operator.getitem:
                self._stages[node] = ready[node]
            elif not self._lowers(node, trial, device):
                self._stages[node] = ready[node] = latest = max(latest, ready[node] + ready[node] % 2)
            elif _is_view(node):
                self.views.add(node)
            else:
                self._stages[node] = ready[node] = ready[node] | 1

    def _place_late(self) -> None:
        """Moves our nodes to the part that first reads them, so that they can fuse there."""
        for node, stage in reversed(self._stages.items()):
            if stage % 2 == 1:
                needs = [self._stages[user] for user in self._users(node) if user in self._stages]
                self._stages[node] = (min(needs, default=stage) - 1) | 1
        for node in self._stages:
            if node.target is operator.getitem:
                self._stages[node] = self._stages[node.all_input_nodes[0]]

    def _lowers(self, node: Node, trial: Lowerer, device: torch.device) -> bool:
        try:
            trial.lower(node)
        except Unsupported as reason:
            self.fallbacks.setdefault(str(node.target), str(reason))
            return False
        # The host's work beside a GPU's is not ours.
        shown = node.all_input_nodes[0] if is_assertion(node) else node
        tensors = [tensor for tensor in tree_leaves(example_of(shown)) if tensor is not None]
        return all(tensor.device == device for tensor in tensors) and (
            _is_view(node) or not all(map(is_empty, tensors))
        )

    def _users(self, node: Node) -> Iterator[Node]:
        """What reads a node or a view of it."""
        pending = list(node.users)
        while pending:
            user = pending.pop()
            if user in self.views:
                pending.extend(user.users)
            elif not _is_known(user):
                yield user


def _is_known(node: Node) -> bool:
    """Whether it computes a size, or picks a result that was not asked for."""
    example = example_of(node)
    if example is None:
        return node.target is operator.getitem
    return node.op == "call_function" and type(example) in (int, torch.SymInt) and is_concrete_int(example)


def _is_view(node: Node) -> bool:
    """An empty tensor counts, since it too can be made again for nothing."""
    op: Any = node.target
    return op.is_view or (isinstance(example_of(node), torch.Tensor) and is_empty(example_of(node)))
