"""Replays a program's steps as CUDA graphs."""

import warnings
from collections.abc import Callable, Collection, Sequence

import torch

Tensors = Sequence[torch.Tensor]


class _Graphs:
    """Takes the steps, as a CUDA graph once their tensors lie where they have lain before.

    A graph holds addresses and no tensor, so it serves whichever tensors lie there now, and copies none of them. A
    small input or result that moves between calls is staged through memory that stays. A state never is.
    """

    MOST_GRAPHS = 16
    # The bytes that may be staged for each launch. A GPU copies them in a fraction of the shortest launch.
    STAGED_BYTES = 1 << 18

    def __init__(self, steps: Callable[..., None], launches: int, inputs: int, states: Collection[int]) -> None:
        self.steps, self.inputs, self.states = steps, inputs, states
        self.room = launches * self.STAGED_BYTES
        self.staged: dict[int, torch.Tensor] = {}
        self.addresses: list[int] = []
        # From the least recently used. Addresses that have been seen only once have no graph yet.
        self.graphs: dict[tuple[int, ...], torch.cuda.CUDAGraph | None] = {}
        self.can_capture = launches > 0

    def __call__(self, *tensors: torch.Tensor) -> None:
        if not self.can_capture:
            self.steps(*tensors)
            return
        self.stage_what_moves(tensors)
        given = [self.staged.get(at, x) for at, x in enumerate(tensors)]
        for at in self.staged:
            if at < self.inputs:
                given[at].copy_(tensors[at])
        key = tuple(x.data_ptr() for x in given)
        graph = (self.graphs.pop(key) or self.capture(given)) if key in self.graphs else None
        if graph:
            graph.replay()
        else:
            self.steps(*given)
        self.graphs[key] = graph
        if len(self.graphs) > self.MOST_GRAPHS:
            del self.graphs[next(iter(self.graphs))]
        for at in self.staged:
            if at >= self.inputs:
                tensors[at].copy_(given[at])

    def stage_what_moves(self, tensors: Tensors) -> None:
        before, self.addresses = self.addresses, [x.data_ptr() for x in tensors]
        for at, address in enumerate(before):
            has_moved = address != self.addresses[at]
            if has_moved and at not in self.staged and at not in self.states and tensors[at].nbytes <= self.room:
                self.staged[at] = torch.empty_like(tensors[at])
                self.room -= tensors[at].nbytes

    def capture(self, tensors: Tensors) -> torch.cuda.CUDAGraph | None:
        """Runs nothing. `torch.cuda.graph` would also wait for the GPU, and empty the cache that repeats addresses."""
        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call]
                # A capture may make tensors for the random generator, which the caller's own captures then update.
                with torch.inference_mode(False):
                    graph.capture_begin(capture_error_mode="thread_local")
                try:
                    self.steps(*tensors)
                finally:
                    graph.capture_end()
        except RuntimeError as error:
            self.can_capture = False
            warnings.warn(f"no CUDA graph could be captured, so each kernel is launched: {error}", stacklevel=1)
            return None
        return graph
