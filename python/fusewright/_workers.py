"""Parts of a sweep, on workers that need not share this machine's files."""

import json
import math
import os
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

from . import _core
from ._errors import Error, OptionError

# Enough to keep a cluster busy, and few enough that the files are not sent too often.
_TASKS = 64


@dataclass(frozen=True)
class Job:
    """A sweep, as plain data that pickles."""

    axes: dict[str, Any]
    reading: dict[str, Any]
    tuning: dict[str, Any]
    usage: dict[str, Any]

    def space(self) -> _core.Space:
        return _core.Space(self.axes, self.reading, self.tuning, self.usage)

    def paths(self) -> list[str]:
        """The files that it names."""
        chips = [name for name in self.axes["targets"] if name.lower().endswith(".toml") or os.sep in name]
        prices = [self.usage["prices"]] if self.usage["prices"] else []
        return [*self.axes["files"], *chips, *self.tuning["rules"], *prices]

    def moved(self, places: dict[str, str]) -> "Job":
        """The same job, with each of those files in its new place."""
        paths = {key: [places.get(name, name) for name in self.axes[key]] for key in ("files", "targets")}
        tuning = self.tuning | {"rules": [places[path] for path in self.tuning["rules"]]}
        usage = self.usage | {"prices": places.get(self.usage["prices"])}
        # A baseline may name a path, and only joining the parts needs it.
        return Job(self.axes | paths | {"baseline": {}}, self.reading, tuning, usage)


class File(NamedTuple):
    """A file on its way to a worker. One that does not exist has no content, and fails there as it would here."""

    path: str
    absolute: str
    content: bytes | None

    @classmethod
    def read(cls, path: str) -> Self:
        return cls(path, os.path.abspath(path), Path(path).read_bytes() if os.path.isfile(path) else None)

    def write(self, folder: str) -> str:
        """Files keep their places relative to one another, so that imports resolve."""
        place = Path(folder, *Path(self.absolute).parts[1:])
        if self.content is not None:
            place.parent.mkdir(parents=True, exist_ok=True)
            place.write_bytes(self.content)
        return str(place)


def spread(job: Job, imports: list[str], points: int, executor: Executor, chunksize: int | None) -> list[str]:
    """Each part's result. If one fails, those that have not started are cancelled."""
    if chunksize is not None and chunksize < 1:
        raise OptionError("error: `chunksize` must be at least 1")
    files = [File.read(path) for path in dict.fromkeys(job.paths() + imports)]
    size = chunksize or math.ceil(points / _TASKS)
    futures = [executor.submit(_work, _core.VERSION, job, files, at, at + size) for at in range(0, points, size)]
    try:
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


def _work(version: str, job: Job, files: list[File], start: int, end: int) -> str:
    if version != _core.VERSION:
        raise Error(f"error: a worker has fusewright {_core.VERSION}, and not {version}; install the same on all")
    with TemporaryDirectory(prefix="fusewright-") as folder:
        places = {file.path: file.write(folder) for file in files}
        part = job.moved(places).space().sweep_part(start, end)
    # A row's error may name a file, and must name it as the caller does.
    for path, place in places.items():
        part = part.replace(_in_json(place), _in_json(path))
    return part


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
