"""PyTorch programs: `export` for a module, and the back end behind `torch.compile(model, backend="fusewright")`."""

from ._backend import FallbackWarning, Graph, backend, graphs
from ._export import export

__all__ = ["FallbackWarning", "Graph", "backend", "export", "graphs"]
