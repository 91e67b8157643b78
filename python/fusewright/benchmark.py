"""What `Executable.bench` measured. The attributes are the keys of the JSON of `fusewright bench`."""

import json
from typing import Any

from ._errors import OptionError
from ._record import Record


class KernelTime(Record):
    """One kernel's time, for one launch. A kernel that no run launched has no `measured_s`."""

    name: str
    ops: str
    kind: str
    sources: tuple[str, ...]
    class_: int
    count: int
    tile: str
    bound: str
    measured_s: float | None
    latency_s: float


class Benchmark(Record):
    """Measured times beside their estimates. `measured_s` is the least of `runs`, and `latency_s` is the estimate."""

    target: str
    threads: int
    warm_up_runs: int
    runs: int
    kernel_runs: int
    measured_s: float
    median_s: float
    latency_s: float
    warnings: tuple[str, ...]
    kernels: tuple[KernelTime, ...]

    def __init__(self, text: str, screen: str, table: str | None, refusal: str) -> None:
        super().__init__(json.loads(text))
        vars(self).update(_arguments=(text, screen, table, refusal))

    def to_json(self) -> str:
        """As `fusewright bench --json` prints it."""
        text: str = vars(self)["_arguments"][0]
        return text

    def to_rows(self) -> list[dict[str, Any]]:
        """A dictionary for each kernel."""
        return [kernel.to_dict() for kernel in self.kernels]

    def to_csv(self) -> str:
        """The whole run, as a table for `fusewright calibrate` and `validate`. The program must have a file."""
        _, _, table, refusal = vars(self)["_arguments"]
        if table is None:
            raise OptionError(refusal)
        return str(table)

    def __repr__(self) -> str:
        return str(vars(self)["_arguments"][1])
