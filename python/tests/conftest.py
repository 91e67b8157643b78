import os
import subprocess
from pathlib import Path

import pytest

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["COLUMNS"] = "100"

ROOT = Path(__file__).parents[2]
os.environ["XDG_CACHE_HOME"] = str(ROOT / "target" / "tmp")

LAYER = """
dim batch = 4;
fn main(x: f32[batch, 8]) {
    weight w: f32[8, 6];
    weight b: f32[6];
    return relu(x @ w + b);
}
"""


@pytest.fixture
def layer(tmp_path):
    """The file of a small dense layer."""
    path = tmp_path / "layer.fw"
    path.write_text(LAYER)
    return path


@pytest.fixture
def command():
    """Runs the command line that `cargo test` or `cargo build` has built."""
    binary = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug" / "fusewright"
    assert binary.exists(), "run `cargo build` first"

    def run(*arguments):
        done = subprocess.run([binary, *map(str, arguments)], capture_output=True, text=True, check=False)
        return (done.stdout if done.returncode == 0 else done.stderr).rstrip("\n")

    return run
