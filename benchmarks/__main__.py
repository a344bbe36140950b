"""`python -m benchmarks`: runs the jobs, and prints each with its ratios, spread and targets.

The exit status is 1 if despina could not be measured on some job. A missed target only shows in the report.
"""

import argparse
import json
import math
import os
import re
import shlex
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import onnxruntime

from benchmarks.bench import Bench, MeasurementError
from benchmarks.configurations import DEFAULT
from benchmarks.contest import hold_contest
from benchmarks.figures import Record, Side
from benchmarks.jobs import JOBS, Job
from benchmarks.report import Outcome, as_data, describe, summarise

Number = TypeVar("Number", int, float)


def named_jobs(names: str) -> list[Job]:
    known = {job.name: job for job in JOBS}
    try:
        return [known[name] for name in names.split(",")]
    except KeyError as name:
        raise argparse.ArgumentTypeError(f"no job is named {name}; there are {', '.join(known)}") from None


def positive(convert: Callable[[str], Number]) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        if not 0 < (value := convert(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a positive number")
        return value

    return number


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "--triton",
        metavar="COMMAND",
        type=shlex.split,
        default=os.environ.get("DESPINA_TRITON", ""),
        help="starts Triton, with its ONNX Runtime backend, as a local process (default: $DESPINA_TRITON)",
    )
    add("--jobs", type=named_jobs, default=JOBS, help=f"some of {', '.join(job.name for job in JOBS)}")
    add("--rounds", type=positive(int), help="samples of each contender (default: 5, and 3 for memory)")
    add("--seconds", type=positive(float), default=2.0, help="length of one timed window (default: 2)")
    add("--json", metavar="FILE", type=Path, help="also write the figures and every sample here")
    add(
        "--build",
        metavar="DIR",
        type=Path,
        default=Path(__file__).parents[1] / "build",
        help="CMake's folder",
    )
    arguments = parser.parse_args()
    for program in ("bin/despina", "benchmarks/load_generator", "benchmarks/bare_engine"):
        if not (arguments.build / program).exists():
            parser.error(f"{arguments.build / program} is not built: run `make bench`")
    return arguments


def describe_machine() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = name[1] if name else os.uname().machine
    return f"{len(os.sched_getaffinity(0))} cores of {processor}, ONNX Runtime {onnxruntime.__version__}"


def run_job(job: Job, arguments: argparse.Namespace) -> Outcome:
    # Beside the build, since the system's temporary folder may be in memory and engine caches are large.
    with tempfile.TemporaryDirectory(dir=arguments.build / "benchmarks") as scratch:
        bench = Bench(arguments.build.resolve(), Path(scratch).resolve(), arguments.triton)
        try:
            contenders = job.method.contenders(bench, job.workload(bench))
        except MeasurementError as error:
            return Outcome(job, [Record(Side.DESPINA, DEFAULT.name, failure=str(error))])
        rounds = arguments.rounds or job.rounds
        return Outcome(job, hold_contest(contenders, job.figures, rounds, arguments.seconds))


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinding is what stops the servers.
    machine = describe_machine()
    print(machine, end="\n\n", flush=True)
    outcomes = []
    for job in arguments.jobs:
        outcomes.append(run_job(job, arguments))
        print(describe(outcomes[-1]), end="\n\n", flush=True)
        if arguments.json:
            jobs = {outcome.job.name: as_data(outcome) for outcome in outcomes}
            arguments.json.write_text(json.dumps({"machine": machine, "jobs": jobs}, indent=2) + "\n")
    print(summarise(outcomes))
    records = [record for outcome in outcomes for record in outcome.records]
    return int(any(record.failure for record in records if record.side is Side.DESPINA))


if __name__ == "__main__":
    sys.exit(main())
