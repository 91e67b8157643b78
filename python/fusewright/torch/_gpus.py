"""The built-in chip that describes a GPU, or else stands in for it."""

import re
from collections.abc import Mapping
from typing import Any

from .._core import builtin, targets
from .._errors import warn


def options_for(gpu: Any, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The target for a GPU of these properties. A stand-in takes the GPU's own instruction set and count of SMs."""
    target = target_for(gpu.name, gpu.multi_processor_count)
    if _describes(target, gpu.name, gpu.multi_processor_count):
        return {"target": target}
    amd = re.match(r"gfx[0-9a-f]+", getattr(gpu, "gcnArchName", ""))
    own = {"architecture": amd[0] if amd else f"sm_{gpu.major}{gpu.minor}", "cores": gpu.multi_processor_count}
    return {"target": target, "set": {**own, **overrides}}


def target_for(name: str, cores: int | None = None) -> str:
    """The chip that goes by a GPU's name and has its cores. Any other comes with a warning."""
    named = builtin(name)
    if named and _describes(named[0], name, cores):
        return named[0]
    words = re.split(r"\W+", name.lower())
    mentioned = [target for target in targets() if all(word in words for word in target.split("-"))]
    # Tiles for the GPU with the least shared memory fit any other.
    target = max(mentioned, key=len, default="t4")
    gpu = name if cores is None else f"{name} with {cores} SMs"
    warn(
        [f"{gpu} is no built-in chip, so kernels are tiled and estimated as for {target}; give a `target` of your own"]
    )
    return target


def _describes(target: str, name: str, cores: int | None) -> bool:
    """A partition of a GPU may have the name of the whole."""
    named = builtin(name)
    return named is not None and named[0] == target and cores in (None, named[1])
