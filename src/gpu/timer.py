"""Runs and times emitted modules for `fusewright bench`, which starts this program.

Each line of standard input is a request in JSON: the name of a method of `Timer`, and its arguments. Each gets a line in
reply: `{"Ok": value}` or `{"Err": message}`, and a list of warnings.
"""

import json
import math
import os
import runpy
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

import peers
import torch
import triton

Work = Callable[[], Any]
Tensors = Sequence[torch.Tensor]

FEWEST_BATCHES, BATCHES = 3, 20


class Gpu:
    """All that needs a real one."""

    device, platform = "cuda", "gpu"

    def describe(self) -> dict[str, Any] | None:
        """Nothing in Triton's interpreter, which has no time to give."""
        if triton.knobs.runtime.interpret:
            self.device = "cpu"
            return None
        if not torch.cuda.is_available():
            raise RuntimeError("PyTorch finds no GPU")
        properties = torch.cuda.get_device_properties(self.device)
        return {"name": properties.name, "cores": properties.multi_processor_count}

    def wait(self) -> None:
        torch.cuda.synchronize()

    def captured(self, work: Work) -> Work | None:
        """The same work as a CUDA graph, unless it waits for the GPU."""
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()  # type: ignore[no-untyped-call]
        self.wait()
        with torch.cuda.stream(stream):
            work()
            try:
                torch.cuda.set_sync_debug_mode("error")
                work()
                torch.cuda.set_sync_debug_mode("default")
                with torch.cuda.graph(graph, stream=stream):
                    work()
            except RuntimeError:
                return None
            finally:
                torch.cuda.set_sync_debug_mode("default")
                self.wait()
        return graph.replay

    def trace(self, work: Work) -> list[tuple[str, float]]:
        """The function and the seconds of each kernel that the work launches, in order."""
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            work()
            self.wait()
        events = [it for it in profile.events() or () if it.device_type.name == "CUDA"]
        events.sort(key=lambda it: it.time_range.start)
        return [(it.name, it.time_range.elapsed_us() / 1e6) for it in events]


class Noted:
    """A kernel that notes each launch under its name in the report. Equal kernels have one function."""

    def __init__(self, name: str, kernel: Any, launches: list[tuple[str, str]]) -> None:
        self.name, self.kernel, self.launches = name, kernel, launches

    def __getitem__(self, grid: tuple[int, ...]) -> Callable[..., None]:
        def launch(*arguments: object, **options: object) -> None:
            self.kernel[grid](*arguments, **options)
            self.launches.append((self.name, self.kernel.fn.__name__))

        return launch

    def __str__(self) -> str:
        return self.name


class Timer:
    def __init__(self, gpu: Gpu, requests: BinaryIO) -> None:
        self.gpu, self.requests = gpu, requests
        self.data: list[torch.Tensor] = []
        self.expected: Tensors | None = None

    def open(self) -> dict[str, Any] | None:
        return self.gpu.describe()

    def receive(self, size: int) -> None:
        """The next argument, whose bytes follow the request."""
        data = bytearray(self.requests.read(size))
        tensor = torch.frombuffer(data, dtype=torch.uint8) if size else torch.empty(0, dtype=torch.uint8)
        self.data.append(tensor.to(self.gpu.device))

    def expect(self, path: str) -> None:
        """Computes the results of the program as it is written."""
        module = runpy.run_path(path)
        self.expected = [x.cpu() for x in module["program"](self.gpu.device, *self.arguments(module))]

    def check(self, path: str) -> list[float | None]:
        """Each result's error. With nothing expected yet, these results are what later ones are held to."""
        module = runpy.run_path(path)
        return self.errors(module["main"](*self.arguments(module), device=self.gpu.device))

    def time(self, path: str, seconds: float) -> dict[str, Any]:
        return self.timed(self.prepared(runpy.run_path(path)), seconds)

    def profile(self, path: str, names: list[str], seconds: float) -> tuple[int, dict[str, float]]:
        """The runs, and by kernel the least time of all its launches in one run."""
        module, launches = runpy.run_path(path)["prepare"].__globals__, list[tuple[str, str]]()
        for name in names:
            if isinstance(module.get(name), triton.KernelInterface):
                module[name] = Noted(name, module[name], launches)
        work, least, runs = self.prepared(module, graph=False), dict[str, float](), 0
        work()
        end = time.perf_counter() + seconds
        while runs < FEWEST_BATCHES or time.perf_counter() < end:
            launches.clear()
            events, totals = self.gpu.trace(work), dict[str, float]()
            functions = {function for _, function in launches}
            events = [event for event in events if event[0] in functions]
            if [function for function, _ in events] != [function for _, function in launches]:
                raise RuntimeError(f"PyTorch's profiler saw {len(events)} of the {len(launches)} launches")
            for (name, _), (_, taken) in zip(launches, events, strict=True):
                totals[name] = totals.get(name, 0) + taken
            least |= {name: min(taken, least.get(name, taken)) for name, taken in totals.items()}
            runs += 1
        return runs, least

    def peer(self, name: str, path: str, seconds: float, **program: Any) -> tuple[dict[str, Any], list[float | None]]:
        """Another stack's time, and its errors."""
        module = runpy.run_path(path)["program"].__globals__
        if name != "xla":
            work = peers.pytorch(module, self.arguments(module), self.gpu.device, name == "inductor", program["strict"])
            errors = self.errors(work())
            return self.timed(work, seconds), errors
        work, wait = peers.xla(
            program["stablehlo"], self.arguments(module), self.gpu.platform, module, program["states"]
        )
        errors = self.errors([torch.from_dlpack(x) for x in work()])  # type: ignore[attr-defined]
        return self.batches(work, wait, seconds) | {"captured": False}, errors

    def arguments(self, module: dict[str, Any]) -> Tensors:
        """With a fresh copy of each state."""
        pairs = zip(self.data, module["PARAMETERS"], strict=True)
        return [(x.clone() if role == "state" else x).view(dtype).view(shape) for x, (_, role, dtype, shape) in pairs]

    def prepared(self, module: dict[str, Any], **options: bool) -> Work:
        pairs = list(zip(self.arguments(module), (role for _, role, _, _ in module["PARAMETERS"]), strict=True))
        run = module["prepare"](*(x for x, role in pairs if role == "weight"), device=self.gpu.device, **options)
        inputs = [x for x, role in pairs if role != "weight"]
        return lambda: run(*inputs)

    def errors(self, results: Tensors) -> list[float | None]:
        self.expected = self.expected or [x.cpu() for x in results]
        return [error(x.cpu(), expected) for x, expected in zip(results, self.expected, strict=True)]

    def timed(self, work: Work, seconds: float) -> dict[str, Any]:
        replay = self.gpu.captured(work)
        return self.batches(replay or work, self.gpu.wait, seconds) | {"captured": replay is not None}

    @staticmethod
    def batches(work: Work, wait: Work, seconds: float) -> dict[str, Any]:
        """Runs are queued back to back, and the clock is read around each batch of them."""

        def batch(runs: int) -> float:
            start = time.perf_counter()
            for _ in range(runs):
                work()
            wait()
            return (time.perf_counter() - start) / runs

        runs = 1
        batch(runs)
        while batch(runs) * runs < seconds / BATCHES / 2:
            runs *= 2
        times, end = list[float](), time.perf_counter() + seconds
        while len(times) < FEWEST_BATCHES or time.perf_counter() < end:
            times.append(batch(runs))
        return {"runs": runs * len(times), "measured_s": min(times), "median_s": sorted(times)[len(times) // 2]}


def error(x: torch.Tensor, expected: torch.Tensor) -> float | None:
    """For floats the norm of the difference over that of what is expected, and otherwise the share that differ.

    It is `None` if they are not infinite or NaN in the same places, or if zeros are expected and not found.
    """
    if not expected.is_floating_point():
        return int((x != expected).sum()) / max(x.numel(), 1)
    x, expected = x.double(), expected.double()
    finite = expected.isfinite()
    if not (finite | (x == expected) | x.isnan() & expected.isnan()).all():
        return None
    difference, size = (float(it.where(finite, 0).norm()) for it in (x - expected, expected))
    ratio = difference and difference / (size or math.nan)
    return ratio if math.isfinite(ratio) else None


def serve(gpu: Gpu) -> None:
    # Whatever a library prints goes to standard error.
    replies, timer = os.fdopen(os.dup(1), "w"), Timer(gpu, sys.stdin.buffer)
    os.dup2(2, 1)
    for line in iter(sys.stdin.buffer.readline, b""):
        method, arguments = json.loads(line)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("ignore")
            warnings.filterwarnings("default", message=".* does not fit this GPU")
            try:
                reply = {"Ok": getattr(timer, method)(**arguments)}
            except Exception as cause:  # noqa: BLE001
                reply = {"Err": " ".join([str(cause) or repr(cause), *getattr(cause, "__notes__", ())])}
        print(json.dumps([reply, [str(it.message) for it in caught]]), file=replies, flush=True)


if __name__ == "__main__":
    serve(Gpu())
