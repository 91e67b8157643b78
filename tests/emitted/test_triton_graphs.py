"""The launcher's arena, graphs and streams, on a mock of CUDA that records launches and replays them by address."""

import contextlib
import ctypes
import os
import runpy
from concurrent.futures import ThreadPoolExecutor

os.environ["TRITON_INTERPRET"] = "1"

import pytest
import torch
import triton
from harness import PROGRAMS, emit
from torch.testing import assert_close
from triton.runtime.interpreter import InterpretedFunction

STEP = """fn main(x: f32[8], at: i32) {
    state cache: f32[4, 8];
    state total: f32[8];
    cache = update(cache, barrier(x * 2)[None], [at, 0]);
    total = total + x;
    return barrier(sum(cache, 0)) + 1;
}"""
CHAIN = "dim n = 8; fn main(x: f32[n]) { return barrier(barrier(x + 1) * 2) - 3; }"


def by_address(x):
    """The same memory, which this does not keep alive."""
    if not isinstance(x, torch.Tensor):
        return x
    data = torch.frombuffer((ctypes.c_char * x.nbytes).from_address(x.data_ptr()), dtype=x.dtype)
    return data.as_strided(x.shape, x.stride())


class Cuda:
    def __init__(self, patch):
        self.log, self.recording, self.current, self.most_stages = [], None, self.Stream(), 99
        launch, copy = InterpretedFunction.run, torch.Tensor.copy_
        self.Stream.cuda = self.Graph.cuda = self

        def run(kernel, *arguments, **options):
            if options["num_stages"] > self.most_stages:
                self.log.append(("refusal", options["num_stages"]))
                raise triton.OutOfResources(2, 1, "shared memory")
            self.queue("launch", lambda *tensors: launch(kernel, *tensors, **options), arguments)

        patch.setattr(InterpretedFunction, "run", run)
        patch.setattr(torch.Tensor, "copy_", lambda *pair: self.queue("copy", copy, pair) or pair[0])
        patch.setattr(torch.Tensor, "record_stream", lambda x, stream: self.log.append(("use", x.data_ptr(), stream)))
        for name, value in {
            "CUDAGraph": self.Graph,
            "Stream": self.Stream,
            "Event": self.Event,
            "stream": self.on,
            "current_stream": lambda device=None: self.current,
            "is_current_stream_capturing": lambda: self.recording is not None,
        }.items():
            patch.setattr(torch.cuda, name, value)

    def queue(self, kind, work, arguments):
        if self.recording is None:
            self.log.append((kind, *(x.data_ptr() for x in arguments)))
            work(*arguments)
        else:
            self.recording.append((work, [by_address(x) for x in arguments]))

    def taken(self):
        log, self.log = self.log, []
        return log

    def kinds(self):
        return [entry[0] for entry in self.taken()]

    @contextlib.contextmanager
    def on(self, stream):
        before, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = before

    class Stream:
        def wait_event(self, event):
            self.cuda.log.append(("wait", self, event.stream))

    class Event:
        def record(self, stream):
            self.stream = stream

    class Graph:
        def capture_begin(self, capture_error_mode):
            assert self.cuda.recording is None
            self.work = self.cuda.recording = []

        def capture_end(self):
            self.cuda.recording = None

        def replay(self):
            assert self.cuda.recording is None
            self.cuda.log.append(("replay",))
            for work, arguments in self.work:
                work(*arguments)


@pytest.fixture
def cuda(monkeypatch):
    return Cuda(monkeypatch)


@pytest.fixture
def names(tmp_path):
    def emitted(program, *options):
        if isinstance(program, str):
            (tmp_path / "program.fw").write_text(program)
            program = tmp_path / "program.fw"
        emit(program, "triton", tmp_path / "program.py", "--set", "cores=1", *options)
        names = runpy.run_path(str(tmp_path / "program.py"))["prepare"].__globals__
        names["_has_streams"] = lambda device: True
        return names

    return emitted


def test_results_outlive_replays_and_a_state_is_never_copied(cuda, names):
    run = names(STEP)["prepare"]()
    caches, total = [torch.zeros(4, 8), torch.zeros(4, 8)], torch.zeros(8)
    inputs = [(torch.full((8,), float(call)), torch.tensor(call // 2 % 4).int()) for call in range(12)]
    results = [run(x, at, caches[call % 2], total) for call, (x, at) in enumerate(inputs)]
    rows = torch.zeros(2, 4)
    for call, (summed, cache, so_far) in enumerate(results):
        rows[call % 2, call // 2 % 4] = 2 * call
        assert summed.tolist() == [rows[call % 2].sum().item() + 1] * 8
        assert so_far.tolist() == [call * (call + 1) / 2] * 8
        assert cache.data_ptr() == caches[call % 2].data_ptr()
    assert total.tolist() == [66] * 8
    log = cuda.taken()
    assert log.count(("replay",)) == 9
    assert not {x.data_ptr() for x in caches} & {at for kind, *places in log if kind == "copy" for at in places}


def test_a_run_allocates_only_its_results(cuda, names, monkeypatch):
    run, x, empty, shapes = names(CHAIN)["prepare"](graph=False), torch.ones(8), torch.empty, []
    monkeypatch.setattr(torch, "empty", lambda shape, **rest: shapes.append(shape) or empty(shape, **rest))
    results = [run(x)[0] for _ in range(4)]
    assert shapes == [(8,)] * 4
    assert all(result.tolist() == [1] * 8 for result in results)
    log = cuda.taken()
    assert [entry[0] for entry in log] == ["launch"] * 12
    assert all(address % 16 == 0 for _, *addresses in log for address in addresses)


def test_a_large_tensor_that_moves_is_not_copied(cuda, names):
    module = names(CHAIN)
    module["_Graphs"].STAGED_BYTES = 1
    run, inputs = module["prepare"](), [torch.full((8,), float(call)) for call in range(20)]
    results = [run(x)[0] for x in inputs]
    assert_close(results, [2 * x - 1 for x in inputs])
    assert set(cuda.kinds()) == {"launch"}
    assert len(run.graphs.graphs) == module["_Graphs"].MOST_GRAPHS


@pytest.mark.parametrize("program", ["control", "combiner"])
def test_a_run_that_waits_for_the_gpu_has_no_graph(cuda, names, program):
    module = names(PROGRAMS[program])
    run = module["prepare"]()
    inputs = [torch.ones(shape, dtype=dtype) for _, _, dtype, shape in module["PARAMETERS"]]
    results = [run(*inputs) for _ in range(4)]
    assert_close(results[0], results[3])
    assert "replay" not in cuda.kinds()


def test_another_stream_waits_for_the_last_call_and_keeps_the_arena(cuda, names):
    run, first, second = names(CHAIN)["prepare"](), cuda.current, Cuda.Stream()
    with cuda.on(second):
        run(torch.ones(8))
    assert cuda.taken()[:2] == [("wait", second, first), ("use", run.arena.data_ptr(), second)]
    run(torch.ones(8))
    assert cuda.taken()[0] == ("wait", first, second)


def test_a_callers_capture_gets_plain_launches_in_an_arena_of_its_own(cuda, names):
    run, x = names(CHAIN)["prepare"](), torch.ones(8)
    earlier = [run(x) for _ in range(3)]
    assert cuda.kinds()[-2:] == ["replay", "copy"]
    graph = Cuda.Graph()
    with cuda.on(Cuda.Stream()):
        graph.capture_begin("global")
        run(x)
        graph.capture_end()
    assert (len(graph.work), cuda.log) == (3, [])
    addresses = {x.data_ptr() for _, arguments in graph.work for x in arguments}
    assert not addresses & {run.arena.data_ptr(), *(result.data_ptr() for (result,) in earlier)}


def test_threads_take_turns(cuda, names):
    run, inputs = names(CHAIN)["prepare"](), [torch.full((8,), float(call)) for call in range(24)]
    with ThreadPoolExecutor(4) as pool:
        assert_close([y for (y,) in pool.map(run, inputs)], [2 * x - 1 for x in inputs])
    assert "replay" in cuda.kinds()


def test_a_failed_capture_leaves_plain_launches(cuda, names, monkeypatch):
    def fail(graph):
        cuda.recording = None
        raise RuntimeError("capture invalidated")

    monkeypatch.setattr(Cuda.Graph, "capture_end", fail)
    run = names(CHAIN)["prepare"]()
    with pytest.warns(UserWarning, match="no CUDA graph.*capture invalidated") as caught:
        results = [run(torch.ones(8))[0] for _ in range(8)]
    assert len(caught) == 1
    assert_close(results, [torch.ones(8)] * 8)


def test_a_kernel_that_does_not_fit_steps_down_once(cuda, names):
    module = names("fn main(x: f32[32, 32]) { return x @ x; }", "--pin", "*:tile=16x16/16", "--pin", "*:stages=4")
    run, x, cuda.most_stages = module["prepare"](graph=False), torch.eye(32), 2
    with pytest.warns(RuntimeWarning, match="with 4 stages, so it runs with 2"):
        assert_close(run(x)[0], x)
    run(x)
    assert cuda.kinds() == ["refusal", "refusal", "launch", "launch"]
    cuda.most_stages = 0
    with pytest.raises(triton.OutOfResources, match="pin a smaller tile"):
        run(x)
