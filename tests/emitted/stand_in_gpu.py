"""Runs the timer of `fusewright bench` in Triton's interpreter, as if that were a GPU that likes many warps.

With WRONG set, each kernel of that many warps leaves its results unwritten but for NaN.
"""

import functools
import os
import sys
from pathlib import Path

os.environ.update(TRITON_INTERPRET="1", JAX_PLATFORMS="cpu")
sys.path.insert(0, str(Path(sys.argv[1]).parent))

import timer
import torch
from triton.runtime.interpreter import InterpretedFunction

launch, events = InterpretedFunction.run, []


def run(kernel, *arguments, **options):
    events.append((kernel.fn.__name__, 1e-4 / options["num_warps"]))
    launch(kernel, *arguments, **options)
    if str(options["num_warps"]) == os.environ.get("WRONG"):
        arguments[-1].fill_(torch.nan)


class StandIn(timer.Gpu):
    device = platform = "cpu"

    def describe(self):
        return {"name": os.environ.get("GPU", "NVIDIA H100 80GB HBM3"), "cores": 132}

    def wait(self):
        pass

    def captured(self, work):
        return None

    def trace(self, work):
        events.clear()
        work()
        return [("Memcpy DtoD", 1.0), *events]


InterpretedFunction.run = run
# Inductor would spend a minute in a C++ compiler.
torch.compile = functools.partial(torch.compile, backend="eager")
timer.serve(StandIn())
