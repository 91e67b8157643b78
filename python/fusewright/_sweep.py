"""Models at every combination of some values, here or on an executor's workers."""

import os
import pathlib
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from itertools import islice
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from . import _core, _options
from ._compare import chip_names
from ._errors import Error, OptionError
from ._load import Source, load
from ._model import Origin
from ._options import Field, Fusion, Numerics, Path, Reading, Shared
from ._workers import Job, spread
from .tables import Sweep

# Values beyond a sweep's limit of points are not read, since a range may be endless in effect.
_MOST_VALUES = 100_000


def sweep(
    source: Source | Iterable[Source],
    *examples: Any,
    targets: Path | Iterable[Path] = "h100",
    set: Mapping[str, Field | Iterable[Field]] | None = None,
    dims: Mapping[str, int | str | Iterable[int]] | None = None,
    fusion: Fusion | Iterable[Fusion] | None = None,
    numerics: Numerics | Iterable[Numerics] | None = None,
    beam: int | str | Iterable[int] | None = None,
    ablate: str | Iterable[str] = (),
    baseline: Mapping[str, Field] | None = None,
    executor: Executor | None = None,
    chunksize: int | None = None,
    **options: Unpack[Shared],
) -> Sweep:
    """Estimates programs at every combination of chips, chip fields, dims, compiler options and disabled rules.

    An axis takes one value, several, or text such as `"1..256"`. A point that fails keeps its row, unless every one does.
    With an `executor`, each task compiles `chunksize` points and carries the files that it needs. The result is the same.
    """
    _options.check(options, Shared)
    origins = [_origin(one, examples, _options.only(options, Reading), dims or {}) for one in _sources(source)]
    if not origins or any(origin.reading != origins[0].reading for origin in origins):
        raise OptionError("error: a sweep needs one model, or several that are read with the same options")
    fixed = {name: value for name, value in origins[0].reading["dims"].items() if name not in (dims or {})}
    modes = {"fusion": _options.listed(fusion), "numerics": _options.listed(numerics)}
    axes: dict[str, Any] = {
        "targets": chip_names(targets),
        "fields": _axes(set),
        "dims": _axes(dims),
        **modes,
        "beam": [] if beam is None else [_values(beam)],
        "ablate": _options.listed(ablate),
        "baseline": {axis: _options.field(value) for axis, value in (baseline or {}).items()},
    }
    tuning = _options.tuning({**options, **{keyword: given[0] for keyword, given in modes.items() if given}})
    with TemporaryDirectory(prefix="fusewright-") as folder:
        axes["files"] = [_on_disk(origin, pathlib.Path(folder, str(at))) for at, origin in enumerate(origins)]
        job = Job(axes, origins[0].reading | {"dims": fixed}, tuning, _options.usage(options))
        try:
            space = job.space()
            if executor is None:
                return Sweep(space.sweep())
            imports = [file for origin in origins for file in _imports(origin)]
            return Sweep(space.join(spread(job, imports, space.point_count(), executor, chunksize)))
        except Error as error:
            # The caller knows nothing of this folder.
            error.args = (str(error).replace(os.path.join(folder, "0", ""), ""),)
            raise


def _sources(source: Any) -> list[Source]:
    # `torch.nn.Sequential` is iterable too.
    return [source] if callable(source) else _options.listed(source)


def _origin(source: Source, examples: tuple[Any, ...], reading: Any, dims: Iterable[str]) -> Origin:
    """A file is not read yet, since it may need the dims that the sweep gives."""
    if isinstance(source, str | os.PathLike) and not examples and "weight_args" not in reading:
        return Origin(os.fspath(source), _options.reading(reading, None))
    model = load(source, *examples, **reading)
    # This refuses a dim that the model lacks.
    load(model, dims={name: 1 for name in dims if name not in model.dims})
    return model._origin or Origin(f"{model.name}.fwir", _options.reading({}, None), model.to_ir().encode())


def _axes(axes: Mapping[str, Any] | None) -> list[str]:
    return [f"{name}={_values(values)}" for name, values in (axes or {}).items()]


def _values(values: Any) -> str:
    is_one = isinstance(values, str) or not isinstance(values, Iterable)
    return ",".join(map(_options.field, [values] if is_one else islice(values, _MOST_VALUES)))


def _on_disk(origin: Origin, folder: pathlib.Path) -> str:
    if origin.content is None:
        return origin.path
    folder.mkdir()
    path = folder / pathlib.Path(origin.path).name
    path.write_bytes(origin.content)
    return str(path)


def _imports(origin: Origin) -> list[str]:
    """Only the language has any. A program that cannot be read here fails on the workers too, in its own rows."""
    if origin.content is None and origin.path.lower().endswith(".fw"):
        with suppress(Error):
            return [str(file) for file in _core.Model.load(origin.path, origin.reading).files()]
    return []
