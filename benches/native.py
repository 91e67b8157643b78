"""Times native code beside ONNX Runtime, eager PyTorch and Inductor, and prints the table of docs/native.md.

    python benches/native.py [MODEL ...]

It needs the installed package, torch, torchvision, transformers, onnxscript and onnxruntime, and an idle machine.
"""

import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Final

import numpy as np
import onnxruntime
import torch
import torchvision
import transformers
from torch import Tensor, nn
from torch._inductor.cpu_vec_isa import valid_vec_isa_list
from torch.nn import functional

import fusewright as fw

Case = tuple[nn.Module, list[Tensor]]

THREADS = int(os.environ.setdefault("FUSEWRIGHT_THREADS", "2"))
MODES: Final = ("none", "greedy", "saturate")
# The contenders take turns, so that a slow spell of the machine falls on them all. The pause lets threads go to sleep.
ROUNDS, TURN_S, PAUSE_S = 8, 0.1, 0.03


class Wrapped(nn.Module):
    """A function of some modules, and then of the inputs."""

    def __init__(self, function: Callable[..., Tensor], *parts: nn.Module) -> None:
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*self.parts, *inputs)


def vision(name: str) -> Case:
    model, image = torchvision.models.get_model(name), torch.randn(1, 3, 224, 224)
    # Batch norms take the statistics of real signals, or those would fade to subnormals.
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = 1.0
    model.train()(image)
    return model, [image]


def language(architecture: Callable[[Any], nn.Module], config: Any, tokens: int) -> Case:
    model = architecture(config)
    return Wrapped(lambda model, ids: model(ids).last_hidden_state, model), [torch.randint(1000, (1, tokens))]


def one_token() -> Case:
    """Gated MLPs on one row, which stream 340 MB of weights as a decoding step does."""

    def step(layers: Any, x: Tensor) -> Tensor:
        for norm, gate, up, down in layers:
            x = x + down(functional.silu(gate(y := norm(x))) * up(y))
        return x

    shapes = [(768, 2304), (768, 2304), (2304, 768)]
    layers = (nn.ModuleList([nn.RMSNorm(768, 1e-5), *(nn.Linear(*it, bias=False) for it in shapes)]) for _ in range(16))
    return Wrapped(step, nn.ModuleList(layers)), [torch.randn(1, 768)]


MODELS: dict[str, Callable[[], Case]] = {
    "ResNet-50": partial(vision, "resnet50"),
    "MobileNetV2": partial(vision, "mobilenet_v2"),
    "BERT base, 128 tokens": lambda: language(transformers.BertModel, transformers.BertConfig(), 128),
    "GPT-2, 256 tokens": lambda: language(transformers.GPT2Model, transformers.GPT2Config(use_cache=False), 256),
    "16 gated MLPs, one token": one_token,
    "LSTM, 2 x 512, 64 steps": lambda: (
        Wrapped(lambda lstm, x: lstm(x)[0], nn.LSTM(256, 512, 2)),
        [torch.randn(64, 1, 256)],
    ),
    "Causal attention, 8 x 2048 x 64": lambda: (
        Wrapped(partial(functional.scaled_dot_product_attention, is_causal=True)),
        [torch.randn(1, 8, 2048, 64) for _ in "qkv"],
    ),
    "Norm, GELU, softmax, 2048 x 1024": lambda: (
        nn.Sequential(nn.LayerNorm(1024), nn.GELU(), nn.Softmax(-1)),
        [torch.randn(2048, 1024)],
    ),
}


def least_times(calls: list[Callable[[], object]]) -> list[float]:
    least = [math.inf] * len(calls)
    for _ in range(ROUNDS):
        for position, call in enumerate(calls):
            time.sleep(PAUSE_S)
            end, runs = time.perf_counter() + TURN_S, 0
            while (start := time.perf_counter()) < end or runs < 2:
                call()
                least[position], runs = min(least[position], time.perf_counter() - start), runs + 1
    return least


def measure(model: nn.Module, inputs: list[Tensor], file: Path) -> list[float]:
    """The times of the three peers and of each mode, and then the last mode's estimate."""
    torch.onnx.export(model, tuple(inputs), file, opset_version=23, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(file, options)
    arrays = [tensor.numpy() for tensor in inputs]
    theirs = partial(session.run, None, {it.name: x for it, x in zip(session.get_inputs(), arrays, strict=True)})

    compiled = [fw.compile(str(file), target="host", fusion=mode) for mode in MODES]
    ours = [partial(it.bind(), *arrays) for it in compiled]
    (expected,) = theirs()
    for call in ours:
        np.testing.assert_allclose(call(), expected, rtol=0, atol=2e-3 * expected.std())

    if any(isinstance(part, nn.Conv2d) for part in model.modules()):
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        inputs = [tensor.contiguous(memory_format=torch.channels_last) for tensor in inputs]
    torch.compiler.reset()
    inductor = partial(torch.compile(model, options={"freezing": True}), *inputs)
    inductor()
    return [*least_times([theirs, partial(model, *inputs), inductor, *ours]), compiled[-1].report.latency_s]


def main() -> None:
    if not valid_vec_isa_list():
        sys.exit("Inductor would make scalar code. With conda-forge's PyTorch, set LD_PRELOAD to its libsleef.so.")
    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    header = ["Model", "ONNX Runtime", "Eager", "Inductor", *(f"`{mode}`" for mode in MODES), "Estimate"]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    rows = []
    for name in [name for name in MODELS if any(part in name for part in sys.argv[1:] or [""])]:
        torch.manual_seed(0)
        model, inputs = MODELS[name]()
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(model.eval(), inputs, Path(folder) / "model.onnx"))
        print(f"| {name} | {' | '.join(f'{1e3 * seconds:.3g}' for seconds in rows[-1])} |", flush=True)
    means = [statistics.geometric_mean(row[column] / row[0] for row in rows) for column in range(len(header) - 1)]
    print(f"| Geometric mean, against ONNX Runtime | {' | '.join(f'{mean:.2f}' for mean in means)} |")


if __name__ == "__main__":
    main()
