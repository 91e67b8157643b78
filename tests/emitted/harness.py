"""What the tests of both emitters share: the command, the programs, and the interpreter's results."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
FUSEWRIGHT = os.environ.get("FUSEWRIGHT", ROOT / "target/debug/fusewright")
PROGRAMS = {path.stem: path for path in sorted((HERE / "programs").iterdir())}


def fusewright(*arguments):
    done = subprocess.run([FUSEWRIGHT, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


def emit(program, backend, path, *options):
    """Writes the module, and returns the report."""
    return json.loads(fusewright("compile", program, "--json", "--emit", backend, "-o", path, *options).stdout)


def assert_interpreter_agrees(program, arguments, results, folder):
    np.savez(folder / "in.npz", **{f"arg{position}": x for position, x in enumerate(arguments)})
    fusewright("run", program, "--inputs", folder / "in.npz", "--output", folder / "out.npz")
    with np.load(folder / "out.npz") as outputs:
        assert len(results) == len(outputs.files)
        for position, got in enumerate(results):
            expected = outputs[f"out{position}"]
            slack = {"float64": 1e-12, "float32": 1e-4, "float16": 4e-3}.get(got.dtype.name)
            if slack:
                np.testing.assert_allclose(got, expected, slack, slack, err_msg=f"out{position}", strict=True)
            else:
                np.testing.assert_array_equal(got, expected, err_msg=f"out{position}", strict=True)
