"""The kinds of job. Each says who contends on a workload, and what one sample of them is."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.bare import bare_engine
from benchmarks.bench import Bench, MeasurementError
from benchmarks.configurations import DEFAULT, Configuration, candidates, prioritised, single_threaded
from benchmarks.contest import Contender, Measure
from benchmarks.figures import Sample, Side
from benchmarks.protocols import BARE, GRPC_RAW, Protocol
from benchmarks.replay import Replay, Window
from benchmarks.servers import Clients, Placement, Server, serve
from benchmarks.workloads import Workload

CPU_PER_REQUEST = "CPU per request, µs"
LATENCY = "median latency, µs"
THROUGHPUT = "requests per second"
EFFICIENCY = "requests per CPU second"
LONE_LATENCY = "then one client's median latency, ms"
MEMORY_LOADED = "memory when loaded, MiB"
MEMORY_AFTER_TRAFFIC = "memory after traffic, MiB"
FIRST_ANSWER = "start to first answer, ms"
URGENT_LATENCY = "median latency at high priority, in runs"
LONGEST_URGENT_LATENCY = "longest latency at high priority, in runs"

_MIB = 2**20
_WARM_UP = 1.0  # Seconds.

StartServer = Callable[[], AbstractContextManager[Server]]


@dataclass(frozen=True)
class ServerCost:
    """The server has one core to itself and the load generator has another."""

    protocol: Protocol
    clients: Clients

    def contenders(self, bench: Bench, workload: Workload) -> list[Contender]:
        replay = Replay(bench, workload, self.protocol)

        @contextmanager
        def start(start_server: StartServer) -> Iterator[Measure]:
            with start_server() as server:
                server.drive(replay, self.clients, _WARM_UP)
                yield lambda seconds: _sample(server.drive(replay, self.clients, seconds))

        placement = Placement(server=bench.cores[:1], load_generator=bench.cores[-1:])
        return _Servers(bench, workload, placement, start).usual(self.clients)


@dataclass(frozen=True)
class Priority:
    """One client calls at high priority while others keep the queue full.

    It calls again as soon as it has an answer, just after the next run has started: the worst time.
    """

    crowd: Clients

    def contenders(self, bench: Bench, workload: Workload) -> list[Contender]:
        low = Replay(bench, workload, GRPC_RAW, priority=2)
        high = Replay(bench, workload, GRPC_RAW, priority=1)

        def measure(server: Server, seconds: float) -> Sample:
            with ThreadPoolExecutor() as background:
                crowding = background.submit(server.drive, low, self.crowd, seconds + 2 * _WARM_UP)
                time.sleep(_WARM_UP / 2)
                runs_before, seconds_before = server.runs()
                urgent = server.drive(high, Clients(1), seconds)
                runs_after, seconds_after = server.runs()
                crowding.result()
            run = (seconds_after - seconds_before) / (runs_after - runs_before)
            return {
                URGENT_LATENCY: urgent.median_latency / run,
                LONGEST_URGENT_LATENCY: urgent.longest_latency / run,
            }

        @contextmanager
        def start(start_server: StartServer) -> Iterator[Measure]:
            with start_server() as server:
                yield partial(measure, server)

        servers = _Servers(bench, workload, _all_cores(bench), start)
        configuration = prioritised(workload)
        two_runs = _constant(Side.RUNS, {URGENT_LATENCY: 2})
        return [servers.despina(configuration), *servers.triton([configuration]), two_runs]


@dataclass(frozen=True)
class ModelCost:
    """gRPC clients against all cores, beside the bare engine."""

    clients: Clients
    then_one_client: bool = False

    def contenders(self, bench: Bench, workload: Workload) -> list[Contender]:
        replay = Replay(bench, workload, GRPC_RAW)
        bare_replay = Replay(bench, workload, BARE)

        def measure(server: Server, seconds: float) -> Sample:
            sample = _sample(server.drive(replay, self.clients, seconds))
            if self.then_one_client:
                sample[LONE_LATENCY] = 1e3 * server.drive(replay, Clients(1), seconds / 3).median_latency
            return sample

        @contextmanager
        def start(start_server: StartServer) -> Iterator[Measure]:
            with start_server() as server:
                measure(server, _WARM_UP)
                yield partial(measure, server)

        @contextmanager
        def start_bare(sessions: int) -> Iterator[Measure]:
            with bare_engine(bench, bare_replay, sessions) as run:
                run(_WARM_UP)
                yield lambda seconds: _sample(run(seconds))

        # Shared weights suit the last-level cache, and separate sessions contend for no allocator.
        sessions = {"one session": 1, "a session per core": len(bench.cores)}
        bare = [Contender(Side.BARE, name, partial(start_bare, count)) for name, count in sessions.items()]
        return [*_Servers(bench, workload, _all_cores(bench), start).usual(self.clients), *bare]


@dataclass(frozen=True)
class Memory:
    """Each sample starts a server, with an empty cache, and sends it two passes over gRPC."""

    clients: Clients
    instances: int | None = None
    writable_cache: bool = True

    def contenders(self, bench: Bench, workload: Workload) -> list[Contender]:
        replay = Replay(bench, workload, GRPC_RAW)

        def measure(start_server: StartServer) -> Sample:
            with start_server() as server:
                loaded = server.program.memory_bytes()
                for _ in range(2):  # ONNX Runtime plans a shape's memory on one run and takes it on the next.
                    server.drive(replay, self.clients, seconds=0)
                after_traffic = server.program.memory_bytes()
            return {MEMORY_LOADED: loaded / _MIB, MEMORY_AFTER_TRAFFIC: after_traffic / _MIB}

        servers = _Servers(bench, workload, _all_cores(bench), _restarting(measure))
        two_copies = _constant(Side.WEIGHTS, {MEMORY_AFTER_TRAFFIC: 2 * workload.model_bytes / _MIB})
        if self.instances:
            configuration = single_threaded(workload, self.instances)
            return [servers.despina(configuration), *servers.triton([configuration]), two_copies]
        if not self.writable_cache:
            # Permissions do not stop root, but nobody can make a folder beneath a file.
            return [servers.despina(cache=workload.model / "cache"), two_copies]
        return servers.usual(self.clients)


@dataclass(frozen=True)
class SecondStart:
    """Each sample starts a server that has served this model before, and sends it one pass over gRPC."""

    def contenders(self, bench: Bench, workload: Workload) -> list[Contender]:
        replay = Replay(bench, workload, GRPC_RAW)

        def measure(start_server: StartServer) -> Sample:
            with start_server() as server:
                answering = server.drive(replay, Clients(1), seconds=0).seconds
                return {FIRST_ANSWER: 1e3 * (server.seconds_to_ready + answering)}

        def start(start_server: StartServer) -> AbstractContextManager[Measure]:
            measure(start_server)
            return _restarting(measure)(start_server)

        servers = _Servers(bench, workload, _all_cores(bench), start)
        return servers.usual(Clients(1), cache=bench.new_folder())


@dataclass(frozen=True)
class _Servers:
    """Makes contenders of despina and Triton, which `start` measures alike."""

    bench: Bench
    workload: Workload
    placement: Placement
    start: Callable[[StartServer], AbstractContextManager[Measure]]

    def usual(self, clients: Clients, cache: Path | None = None) -> list[Contender]:
        """Each server's candidates for the workload."""
        in_flight = clients.connections * clients.in_flight
        ours, theirs = candidates(self.workload, len(self.placement.server), in_flight)
        return [*(self.despina(configuration, cache) for configuration in ours), *self.triton(theirs)]

    def despina(self, configuration: Configuration = DEFAULT, cache: Path | None = None) -> Contender:
        def command() -> Sequence[object]:
            return [self.bench.despina, f"--engine-cache={cache or self.bench.new_folder()}"]

        return self._contender(Side.DESPINA, command, configuration)

    def triton(self, configurations: Sequence[Configuration]) -> list[Contender]:
        def command() -> Sequence[object]:
            if not self.bench.triton:
                raise MeasurementError("no command was given (--triton or DESPINA_TRITON)")
            return self.bench.triton

        return [self._contender(Side.TRITON, command, configuration) for configuration in configurations]

    def _contender(
        self, side: Side, command: Callable[[], Sequence[object]], configuration: Configuration
    ) -> Contender:
        def start_server() -> AbstractContextManager[Server]:
            return serve(self.bench, command(), self.workload.model, configuration, self.placement)

        return Contender(side, configuration.name, partial(self.start, start_server))


def _all_cores(bench: Bench) -> Placement:
    return Placement(server=bench.cores, load_generator=bench.cores)


def _restarting(
    measure: Callable[[StartServer], Sample],
) -> Callable[[StartServer], AbstractContextManager[Measure]]:
    """For samples that start a server of their own, and take as long as they take."""
    return lambda start_server: nullcontext(lambda _: measure(start_server))


def _constant(side: Side, sample: Sample) -> Contender:
    return Contender(side, DEFAULT.name, lambda: nullcontext(lambda _: sample))


def _sample(window: Window) -> Sample:
    return {
        CPU_PER_REQUEST: 1e6 * window.cpu_seconds / window.requests,
        EFFICIENCY: window.requests / window.cpu_seconds,
        THROUGHPUT: window.requests / window.seconds,
        LATENCY: 1e6 * window.median_latency,
    }
