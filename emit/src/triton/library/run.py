"""The function that `prepare` returns."""

import threading
from collections.abc import Callable, Collection, Sequence

import torch
from arguments import PARAMETERS, _aligned, _checked, _converted, _overlapping, _own_settings, _spans, _tensor
from graphs import _Graphs

Tensors = Sequence[torch.Tensor]
RESULTS: list[tuple[torch.dtype, tuple[int, ...]]] = []


def _has_streams(device: torch.device) -> bool:
    return device.type == "cuda"


class _Run:
    """Runs a program. Its calls take turns in one arena: on the host by a lock, and on the GPU by an event.

    `steps_in(arena)` gives the steps, as a function of the inputs and then of the results that are not `in_place`.
    `held` is all else that they read. By a state's input, `successors` has its result. `launches` is the size of the
    steps' CUDA graph, or 0 for none.
    """

    def __init__(
        self,
        steps_in: Callable[[torch.Tensor], Callable[..., None]],
        device: torch.device,
        held: Tensors,
        arena_bytes: int,
        successors: dict[int, int],
        in_place: Collection[int],
        launches: int,
    ) -> None:
        self.steps_in, self.device, self.held, self.successors = steps_in, device, held, successors
        self.in_place = {successors[at]: at for at in in_place}
        self.names = [name for name, role, _, _ in PARAMETERS if role != "weight"]
        self.held_spans = _spans(held, len(self.names))
        self.arena = torch.empty(arena_bytes, dtype=torch.uint8, device=device)
        self.steps = steps_in(self.arena)
        self.lock = threading.Lock()
        if _has_streams(device):
            self.graphs = _Graphs(self.steps, launches, len(self.names), successors)
            self.stream, self.done = torch.cuda.current_stream(device), torch.cuda.Event()  # type: ignore[no-untyped-call]
            self.done.record(self.stream)

    def __call__(self, *inputs: torch.Tensor) -> Tensors:
        with _own_settings(self.device):
            checked = _checked(inputs, "inputs", self.device)
            states = {at: _tensor(inputs[at], checked[at].dtype) for at in self.successors if not self.arena.is_meta}
            if states:
                spans = _spans([states.get(at, x) for at, x in enumerate(checked)]) + self.held_spans
                for at in sorted(_overlapping(spans) & states.keys()):
                    raise ValueError(f"the state {self.names[at]!r} shares memory with another argument; pass a clone")
            checked = [_aligned(x) for x in checked]
            results = [
                checked[self.in_place[at]]
                if at in self.in_place
                else torch.empty(shape, dtype=dtype, device=self.device)
                for at, (dtype, shape) in enumerate(RESULTS)
            ]
            # In this mode PyTorch writes to any tensor, whichever mode it was made in.
            with torch.inference_mode():
                self.take_steps(*checked, *(x for at, x in enumerate(results) if at not in self.in_place))
            for at, state in states.items():
                if checked[at].data_ptr() == state.data_ptr():
                    torch.autograd.graph.increment_version(state)
                else:
                    state.copy_(_converted(checked[at], state.dtype, self.names[at]))
            return tuple(results)

    def take_steps(self, *tensors: torch.Tensor) -> None:
        if not _has_streams(self.device):
            with self.lock:
                self.steps(*tensors)
        elif torch.cuda.is_current_stream_capturing():
            # The caller's graph is replayed out of turn, so it gets an arena from its own pool.
            self.steps_in(torch.empty_like(self.arena))(*tensors)
        else:
            with self.lock:
                self.move_to(torch.cuda.current_stream())
                try:
                    self.graphs(*tensors)
                finally:
                    self.done.record(self.stream)

    def move_to(self, stream: torch.cuda.Stream) -> None:
        if stream != self.stream:
            stream.wait_event(self.done)
            # Once these are freed, the allocator must wait for this stream too.
            for x in (self.arena, *self.held, *self.graphs.staged.values()):
                x.record_stream(stream)
            self.stream = stream
