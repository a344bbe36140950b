"""The bare engine: the same ONNX Runtime library, one single-threaded run per core, and no server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import onnxruntime

from benchmarks.bench import Bench
from benchmarks.processes import Program
from benchmarks.replay import Replay, Window

_LIBRARY = Path(onnxruntime.__file__).parent / "capi" / f"libonnxruntime.so.{onnxruntime.__version__}"


@contextmanager
def bare_engine(bench: Bench, replay: Replay, sessions: int) -> Iterator[Callable[[float], Window]]:
    """Gives a function that runs one window of about so many seconds. The first also pays for loading."""
    command = [bench.tool("bare_engine"), _LIBRARY, replay.workload.model, len(bench.cores), sessions]
    with Program([*command, replay.requests, replay.replies], bench.cores, talks=True) as program:

        def run(seconds: float) -> Window:
            before = program.cpu_seconds()
            summary = program.ask(str(seconds))
            return replay.checked_window(summary, program.cpu_seconds() - before)

        yield run
