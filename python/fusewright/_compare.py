"""One model on several chips."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from . import _core, _options
from ._load import Source, load
from ._options import Field, Options, Path, Reading
from .tables import Comparison


def compare(
    source: Source,
    *examples: Any,
    targets: Path | Iterable[Path] = ("h100", "tpu-v5e", "edge-npu"),
    set: Mapping[str, Field] | None = None,
    dims: Mapping[str, int] | None = None,
    **options: Unpack[Options],
) -> Comparison:
    """Estimates a program on each chip, or on `"all"`. A chip that fails keeps its row, unless every one does."""
    _options.check(options, Options)
    model = load(source, *examples, dims=dims, **_options.only(options, Reading))
    chips = [_options.target(name, set) for name in chip_names(targets)]
    forms, details = model._core.compare(chips, _options.tuning(options), _options.usage(options))
    return Comparison(forms, *details)


def chip_names(targets: Path | Iterable[Path]) -> list[str]:
    """Each chip once."""
    names = map(os.fspath, _options.listed(targets))
    return list(dict.fromkeys(one for name in names for one in (_core.targets() if name.lower() == "all" else [name])))
