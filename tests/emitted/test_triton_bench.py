"""`fusewright bench` for a GPU, in Triton's interpreter. Where it needs times, a stand-in makes them up."""

import csv
import json
import os
import shlex
import subprocess
import sys

import pytest
from harness import FUSEWRIGHT, HERE, fusewright

LAYERS = """fn main(x: f32[1, 2, 4, 4], at: i32) {
    weight filter: f32[1, 2, 3, 3];
    weight w: f32[16, 16];
    state cache: f32[2, 16];
    let y = barrier(reshape(conv2d(x, filter, padding = 1), [1, 16]));
    cache = update(cache, barrier(barrier(y @ tanh(w)) @ tanh(w)), [at, 0]);
    return sum(cache, 0);
}"""


@pytest.fixture
def bench(tmp_path):
    (tmp_path / "layers.fw").write_text(LAYERS)
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, str(HERE / "stand_in_gpu.py")])} "$@"\n')
    python.chmod(0o755)

    def run(*options, **variables):
        command = [FUSEWRIGHT, "bench", "layers.fw", "-t", "h100", "--time", "1ms", *options]
        environment = os.environ | {"FUSEWRIGHT_PYTHON": str(python)} | variables
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)

    return run


def test_it_times_tunes_and_writes_what_other_commands_read(bench, tmp_path):
    done = bench("--json", "-o", "times.csv", "--tune", "best.pins", "--candidates", "4")
    assert done.returncode == 0, done.stderr
    found, pins = json.loads(done.stdout), tmp_path / "best.pins"
    assert [peer["name"] for peer in found["peers"]] == ["eager", "inductor", "xla"], found["warnings"]
    assert found["error"] < 1e-5 and 0 < found["measured_s"] <= found["median_s"]
    assert found["tuned"] and all(it["measured_s"] < it["untuned_s"] for it in found["tuned"])

    command = "compile", tmp_path / "layers.fw", "--backend", "triton", "--json"
    untuned, tuned = (json.loads(fusewright(*command, *more).stdout) for more in ([], ["--pins", pins]))
    assert found["latency_s"] == tuned["latency_s"]
    warps = [{it["name"]: it["launch"]["warps"] for it in report["kernels"]} for report in (untuned, tuned)]
    assert {it["name"]: it["measured_s"] for it in found["kernels"]} == {k: 1e-4 / n for k, n in warps[1].items()}
    assert all(warps[1][name] > warps[0][name] for winner in found["tuned"] for name in winner["kernels"])

    with open(tmp_path / "times.csv") as table:
        (row,) = csv.DictReader(table)
    assert row["compiled_with"].startswith("backend=triton pin=") and float(row["xla_us"]) > 0
    fusewright("calibrate", tmp_path / "times.csv", "-t", "h100", "--backend", "triton", "-o", tmp_path / "fitted.toml")
    assert "[measured" in (tmp_path / "fitted.toml").read_text()
    assert "new measurements" in bench("-o", "times.csv").stderr


def test_a_candidate_with_wrong_values_never_wins(bench, tmp_path):
    done = bench("--pin", "*:warps=2", "--tune", "best.pins", "--no-peers", WRONG="4", GPU="NVIDIA H100 PCIe")
    screen = " ".join(done.stdout.split())
    assert "is left out: it departs from the written program" in screen, done.stderr
    assert "`h100` does not describe this NVIDIA H100 PCIe" in screen
    assert "*:warps=2" in (tmp_path / "best.pins").read_text() and "warps=4" not in (tmp_path / "best.pins").read_text()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"WRONG": "2"}, "departs from the written program"),
        ({"GPU": "NVIDIA H100 PCIe"}, "does not describe"),
        ({"FUSEWRIGHT_PYTHON": sys.executable, "TRITON_INTERPRET": "1"}, "has no time to record"),
        ({"FUSEWRIGHT_PYTHON": sys.executable, "TRITON_INTERPRET": "0", "CUDA_VISIBLE_DEVICES": ""}, "finds no GPU"),
        ({"FUSEWRIGHT_PYTHON": "./absent"}, "`./absent` does not start"),
        ({"FUSEWRIGHT_PYTHON": "false"}, "Python stopped"),
    ],
)
def test_no_table_holds_a_time_that_is_not_the_gpus(bench, tmp_path, variables, message):
    done = bench("--pin", "*:warps=2", "-o", "times.csv", **variables)
    assert done.returncode == 1 and message in done.stderr, done.stderr
    assert not done.stdout and not (tmp_path / "times.csv").exists()


def test_the_interpreter_checks_values_and_times_nothing(bench):
    found = json.loads(bench("--json", FUSEWRIGHT_PYTHON=sys.executable, TRITON_INTERPRET="1").stdout)
    assert found["error"] < 1e-5 and found["latency_s"] > 0
    assert (found["gpu"], found["measured_s"], found["peers"]) == (None, None, [])
    assert {kernel["measured_s"] for kernel in found["kernels"]} == {None}


def test_a_wrong_line_of_pins_is_named(bench, tmp_path):
    (tmp_path / "mine.pins").write_text("# Mine.\n\n*:warps=4  # four\n*:warps=3\n")
    assert "1, 2, 4, 8 or 16 warps\n --> mine.pins:4" in bench("--pins", "mine.pins").stderr
