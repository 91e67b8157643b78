"""Runs ONNX's own node tests through `fusewright run`, and compares the verdicts with `results.txt`.

The tests come from the installed `onnx` package. The supported ops are those that `docs/import.md` lists.
"""

import argparse
import difflib
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

Array = NDArray[Any]

ROOT = Path(__file__).resolve().parents[2]
RESULTS = Path(__file__).with_name("results.txt")
LEAST_PASS_RATE = 0.95

NUMPY_TYPES = ["BOOL", "FLOAT16", "FLOAT", "DOUBLE"] + [f"{u}INT{bits}" for u in ("", "U") for bits in (8, 16, 32, 64)]
# NumPy's files lack these, so their values travel in a wider type.
CARRIERS = {"INT4": "int32", "UINT4": "uint32"} | dict.fromkeys(
    ["BFLOAT16", "FLOAT8E4M3FN", "FLOAT8E5M2", "FLOAT4E2M1"], "float32"
)

# ONNX's own runner allows bf16 this much.
LEAST_RTOL = {"BFLOAT16": 2**-6}

# A float that fails a test is inexact rather than wrong if its error is at most this many epsilons of its type,
# times its magnitude or 1, whichever is greater.
ROUNDINGS = 2

# The inputs that decide a shape or an axis. A test passes them at run time, and a real model computes them from
# constants, so they become initializers.
STATIC_INPUTS = {
    "AffineGrid": [1],
    "ConstantOfShape": [0],
    "CenterCropPad|CumProd|CumSum|Expand|OneHot|Reduce.*|Reshape|Split|Squeeze|Tile|TopK|Unsqueeze|Upsample": [1],
    "Dropout": [1, 2],
    "Loop": [0, 1],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Resize": [1, 2, 3],
    "Slice": [1, 2, 3, 4],
}


class Verdict(StrEnum):
    """From the worst to the best."""

    WRONG = "WRONG"
    INEXACT = "inexact"
    REFUSED = "refused"
    UNSUPPORTED = "unsupported"
    PASS = "pass"


class Result(NamedTuple):
    name: str
    verdict: Verdict
    reason: str = ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", help="runs only the tests that match, and prints each verdict")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/debug/fusewright")
    parser.add_argument("--target", help="executes this chip's schedule instead of interpreting")
    parser.add_argument("--update", action="store_true", help="rewrites results.txt")
    options = parser.parse_args()

    warnings.simplefilter("ignore", RuntimeWarning)
    cases = [case for case in collect_testcases() if re.search(options.pattern or "", case.name)]
    command, ops = [str(options.binary), "run", *(["-t", options.target] if options.target else [])], supported_ops()
    with ThreadPoolExecutor() as pool:
        results = sorted(pool.map(lambda case: judge(case, command, ops), cases))

    for result in results:
        if options.pattern is not None or result.verdict == Verdict.WRONG:
            print(result.verdict, result.name, result.reason)
    counts = Counter(result.verdict for result in results)
    print(summary(counts))
    if options.pattern is not None:
        return int(counts[Verdict.WRONG] > 0)
    if options.update:
        RESULTS.write_text(listing(results))
    changes = list(difflib.unified_diff(RESULTS.read_text().splitlines(), listing(results).splitlines(), n=0))
    if changes:
        print(*changes[2:], f"{RESULTS.name} is out of date: if these changes are meant, pass --update", sep="\n")
    return int(bool(changes) or counts[Verdict.WRONG] > 0 or pass_rate(counts) < LEAST_PASS_RATE)


def supported_ops() -> set[str]:
    table = (ROOT / "docs/import.md").read_text().split("<!-- onnx ops -->")[1]
    return set(re.findall(r"`(\w+)`", table))


def judge(case: TestCase, command: list[str], ops: set[str]) -> Result:
    """Runs even an unsupported test, since it must be refused and never answered wrongly."""
    assert case.model is not None
    result = run(case, command)
    lacking = sorted(set(unsupported(case.model.graph, ops)))
    if lacking and result.verdict == Verdict.REFUSED:
        return Result(result.name, Verdict.UNSUPPORTED, " ".join(lacking))
    return result


def run(case: TestCase, command: list[str]) -> Result:
    assert case.model is not None
    assert case.data_sets is not None
    name, (given, expected) = case.name.removeprefix("test_"), case.data_sets[0]
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    arrays = {value.name: as_array(data) for value, data in zip(model.graph.input, given, strict=False)}
    if re.match(r"cast(like)?_FLOAT(16)?_to_INT4", name):
        # ONNX leaves a cast from outside an integer's range undefined. These tests expect 0 there.
        arrays = {
            key: None if x is None else np.where((x < -8) | (x > 7), np.zeros_like(x), x) for key, x in arrays.items()
        }
    inputs = freeze_static_inputs(model.graph, {name: array for name, array in arrays.items() if array is not None})
    with tempfile.TemporaryDirectory() as directory:
        folder = Path(directory)
        onnx.save(model, folder / "test.onnx")
        np.savez(folder / "in.npz", allow_pickle=True, **{key: carried(array) for key, array in inputs.items()})
        arguments = ["test.onnx", "--inputs", "in.npz", "--output", "out.npz"]
        done = subprocess.run(
            [Path(command[0]).resolve(), *command[1:], *arguments], cwd=folder, capture_output=True, check=False
        )
        message = done.stderr.decode().strip().partition("\n")[0].removeprefix("error: ")
        if done.returncode != 0:
            return Result(name, Verdict.REFUSED if done.returncode == 1 else Verdict.WRONG, message)
        with np.load(folder / "out.npz") as outputs:
            verdicts = [compare(outputs.get(f"out{at}"), as_array(data), case) for at, data in enumerate(expected)]
    return Result(name, *min(verdicts, key=lambda found: list(Verdict).index(found[0])))


def unsupported(graph: onnx.GraphProto, ops: set[str]) -> Iterator[str]:
    """The ops and types of a graph that the documentation does not list."""
    for value in [*graph.input, *graph.output]:
        kind = value.type.WhichOneof("value") or "tensor_type"
        dtype = onnx.TensorProto.DataType.Name(value.type.tensor_type.elem_type)
        if kind != "tensor_type":
            yield kind
        elif dtype not in [*NUMPY_TYPES, *CARRIERS, "UNDEFINED"]:
            yield dtype
    for node in graph.node:
        if node.domain or node.op_type not in ops:
            yield node.op_type
        for attribute in node.attribute:
            yield from unsupported(attribute.g, ops)


def freeze_static_inputs(graph: onnx.GraphProto, arrays: dict[str, Array]) -> dict[str, Array]:
    """Makes initializers of the inputs whose values reach one of `STATIC_INPUTS`, and returns the others."""
    static: set[str] = set()
    trace_static(graph, static)
    for value in [value for value in graph.input if value.name in static and value.name in arrays]:
        graph.initializer.append(numpy_helper.from_array(arrays[value.name], value.name))
        graph.input.remove(value)
    return {name: array for name, array in arrays.items() if name not in static}


def trace_static(graph: onnx.GraphProto, static: set[str]) -> None:
    """Adds the names of the values that must be known before the graph runs."""
    for node in reversed(graph.node):
        positions = next((listed for ops, listed in STATIC_INPUTS.items() if re.fullmatch(ops, node.op_type)), [])
        if static.intersection(node.output) and node.op_type not in ("Shape", "Size"):
            static.update(node.input[:1] if node.op_type == "CastLike" else node.input)
            static.update(value.name for attribute in node.attribute for value in attribute.g.output)
        static.update(name for position, name in enumerate(node.input) if position in positions)
        for attribute in node.attribute:
            trace_static(attribute.g, static)


def compare(actual: Array | None, written: Array | None, case: TestCase) -> tuple[Verdict, str]:
    if actual is None or written is None:
        return Verdict.WRONG, "an output is missing, or should be no tensor"
    rtol, expected = max(case.rtol, LEAST_RTOL.get(type_name(written), 0)), carried(written)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return Verdict.WRONG, f"{actual.dtype}{list(actual.shape)} for {expected.dtype}{list(expected.shape)}"
    is_float = expected.dtype.kind == "f"
    agrees = np.isclose(actual, expected, rtol, case.atol, equal_nan=True) if is_float else actual == expected
    if agrees.all():
        return Verdict.PASS, ""
    given, wanted = actual[~agrees], expected[~agrees]
    slack = ROUNDINGS * float(np.spacing(np.ones((), written.dtype))) if is_float and written.itemsize > 1 else 0
    is_inexact = slack > 0 and (abs(given - wanted) / np.maximum(abs(wanted), 1) <= slack).all()
    return Verdict.INEXACT if is_inexact else Verdict.WRONG, f"{given[0]:.4g} for {wanted[0]:.4g}"


def as_array(data: object) -> Array | None:
    """A test's tensor. A sequence or an empty optional is none."""
    if isinstance(data, onnx.TensorProto):
        return numpy_helper.to_array(data)
    return np.asarray(data) if isinstance(data, np.ndarray | np.generic) else None


def type_name(array: Array) -> str:
    return str(onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(array.dtype)))


def carried(array: Array) -> Array:
    return array.astype(CARRIERS.get(type_name(array), array.dtype))


def pass_rate(counts: Counter[Verdict]) -> float:
    return counts[Verdict.PASS] / max(1, counts.total() - counts[Verdict.UNSUPPORTED])


def summary(counts: Counter[Verdict]) -> str:
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in reversed(Verdict))
    return f"onnx {onnx.__version__}, {counts.total()} tests: {tally}. {pass_rate(counts):.1%} of the supported pass."


def listing(results: list[Result]) -> str:
    """Each failure with its reason, the unsupported tests by what they need, and the passes by their first word."""
    lines = [summary(Counter(result.verdict for result in results))]
    for verdict in Verdict:
        lines.append(f"\n[{verdict}]")
        matching = [result for result in results if result.verdict == verdict]
        if verdict == Verdict.PASS:
            for stem, group in groupby(matching, lambda result: result.name.partition("_")[0]):
                lines.append(f"{stem}: {sum(1 for _ in group)}")
        elif verdict == Verdict.UNSUPPORTED:
            lines += [f"{needs}: {count}" for needs, count in sorted(Counter(r.reason for r in matching).items())]
        else:
            lines += [f"{result.name}: {result.reason}" for result in matching]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    sys.exit(main())
