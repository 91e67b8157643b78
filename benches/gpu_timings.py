"""Times emitted Triton kernels on a GPU, beside eager PyTorch, Inductor and Fusewright's estimate.

    python benches/gpu_timings.py --target h100 --output timings.csv
    fusewright calibrate timings.csv -t h100 -o fitted.toml

Each time is the median of `triton.testing.do_bench`, which clears the cache before every run.
"""

import argparse
import csv
import io
import json
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
import triton.testing
from torch.nn import functional

ROOT = Path(__file__).resolve().parents[1]
# The programs that `calibrate` takes a row to mean.
PROGRAMS = ROOT / "src/study/measurements/ops"

Function = Callable[..., torch.Tensor]
Row = dict[str, object]


@dataclass
class Case:
    op: str
    dims: dict[str, int]
    reference: Function


@dataclass
class Setup:
    fusewright: str
    target: str
    device: str
    # Microseconds for one call.
    time: Callable[[Callable[[], object]], float]
    inductor: Callable[[Function], Function]


def matmul(**dims: int) -> Case:
    return Case("matmul", {"b": 1, **dims}, torch.matmul)


def conv2d(**dims: int) -> Case:
    def reference(image: torch.Tensor, filters: torch.Tensor) -> torch.Tensor:
        operands = image.permute(0, 3, 1, 2), filters.permute(3, 2, 0, 1)
        return functional.conv2d(*operands, stride=dims["stride"], padding=dims["pad"]).permute(0, 2, 3, 1)

    return Case("conv2d", {**dims, "s": dims["r"], "groups": 1}, reference)


def attention(**dims: int) -> Case:
    def reference(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        return functional.scaled_dot_product_attention(query[:, :, 0], key, value, is_causal=dims["causal"] != 0)[
            :, :, None
        ]

    return Case("attention", {**dims, "kv_heads": dims["heads"]}, reference)


def add(**dims: int) -> Case:
    return Case("add", dims, torch.add)


# Ten or more of each op, from those that a launch bounds to those that memory or the matrix unit does.
CASES = [
    *(matmul(m=side, n=side, k=side) for side in (128, 256, 512, 1024, 2048, 4096, 8192)),
    *(matmul(m=rows, n=14336, k=4096) for rows in (1, 16, 128, 1024)),
    *(
        conv2d(n=batch, c=channels, h=side, w=side, k=channels, r=3, stride=1, pad=1)
        for batch in (1, 8, 64)
        for channels, side in ((64, 56), (128, 28), (256, 14), (512, 7))
    ),
    *(
        attention(b=4, heads=16, q=length, kv=length, d=head, causal=causal)
        for length in (512, 2048, 4096)
        for head in (64, 128)
        for causal in (0, 1)
    ),
    *(add(n=1 << bits) for bits in range(10, 30, 2)),
]


def source(case: Case) -> str:
    dims = "".join(f"dim {name} = {value};\n" for name, value in case.dims.items())
    return f"const E = f16;\n{dims}{(PROGRAMS / f'{case.op}.fw').read_text()}"


def measure(case: Case, setup: Setup) -> Row:
    """One row of the table. A kernel whose results are not PyTorch's stops the run."""
    with tempfile.TemporaryDirectory() as folder:
        program, emitted = Path(folder, "program.fw"), Path(folder, "emitted.py")
        program.write_text(source(case))
        options = ["--target", setup.target, "--json", "--emit", "triton", "--output", str(emitted)]
        report = json.loads(subprocess.check_output([setup.fusewright, "compile", str(program), *options]))
        module = runpy.run_path(str(emitted))
        inputs = [torch.randn(shape, dtype=dtype, device=setup.device) for _, _, dtype, shape in module["PARAMETERS"]]
        run, compiled = module["prepare"](device=setup.device), setup.inductor(case.reference)
        expected = case.reference(*inputs)
        torch.testing.assert_close(run(*inputs)[0], expected, rtol=0, atol=0.01 * expected.abs().max().item())
        return {
            "target": report["target"],
            "op": case.op,
            "dtype": "f16",
            "dims": " ".join(f"{name}={value}" for name, value in case.dims.items()),
            "source": "emitted-triton",
            "latency_us": f"{setup.time(lambda: run(*inputs)):.2f}",
            "eager_us": f"{setup.time(lambda: case.reference(*inputs)):.2f}",
            "inductor_us": f"{setup.time(lambda: compiled(*inputs)):.2f}",
            "estimate_us": f"{report['latency_s'] * 1e6:.2f}",
        }


def write_table(path: Path, rows: Sequence[Row]) -> None:
    text = io.StringIO()
    table = csv.DictWriter(text, rows[0].keys(), lineterminator="\n")
    table.writeheader()
    table.writerows(rows)
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(text.getvalue())
    partial.replace(path)


def median_us(call: Callable[[], object]) -> float:
    return float(triton.testing.do_bench(call, return_mode="median")) * 1e3


def inductor(function: Function) -> Function:
    # Past a few shapes of one function, PyTorch would silently run it eagerly.
    torch.compiler.reset()
    compiled: Function = torch.compile(function, dynamic=False, fullgraph=True)
    return compiled


def mismatch(fusewright: str, target: str, gpu: str) -> str | None:
    """Why a GPU's times must not be filed under a built-in chip. A chip file of the user's own is taken at its word."""

    def chip_file(name: str) -> bytes:
        return subprocess.run([fusewright, "targets", name], capture_output=True, check=False).stdout

    if Path(target).is_file() or chip_file(target) == chip_file(gpu) != b"":
        return None
    return f"`{target}` does not describe this {gpu}; give a chip file, which may start from a `base`"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--target", required=True, help="the built-in chip or chip file that describes this GPU")
    parser.add_argument("--output", required=True, type=Path, help="the CSV file to write")
    parser.add_argument("--fusewright", default="fusewright", help="the command")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("error: PyTorch finds no GPU, and there is nothing to time without one")
    if why := mismatch(arguments.fusewright, arguments.target, torch.cuda.get_device_name()):
        sys.exit(f"error: {why}")
    if arguments.output.exists() and arguments.output.stat().st_size:
        sys.exit(f"error: {arguments.output} exists, and measurements are never replaced; give another name")
    setup, rows = Setup(arguments.fusewright, arguments.target, "cuda", median_us, inductor), []
    for case in CASES:
        rows.append(measure(case, setup))
        print(", ".join(f"{column} {value}" for column, value in rows[-1].items()), flush=True)
        # What has been measured survives a later failure.
        write_table(arguments.output, rows)


if __name__ == "__main__":
    main()
