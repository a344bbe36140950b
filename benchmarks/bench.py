"""What every job works with: the programs, the cores and a place for temporary files."""

import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path


class MeasurementError(Exception):
    """A contender did not start, failed a request or answered wrongly, so it has no result."""


@dataclass(frozen=True)
class Bench:
    build: Path
    scratch: Path
    triton: list[str]  # The command that starts it; empty if there is none.
    cores: tuple[int, ...] = field(default_factory=lambda: tuple(sorted(os.sched_getaffinity(0))))

    @property
    def despina(self) -> Path:
        return self.build / "bin" / "despina"

    def tool(self, name: str) -> Path:
        return self.build / "benchmarks" / name

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))
