import os

import pytest

# Triton reads this once, as it is imported.
os.environ["TRITON_INTERPRET"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def graphs():
    """The graphs that one test compiles."""
    from fusewright.torch import graphs

    torch.manual_seed(0)
    torch.compiler.reset()
    graphs.clear()
    return graphs
