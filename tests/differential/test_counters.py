"""Statistics and metrics after the same traffic. Times differ, so only whether they are zero counts."""

from dataclasses import replace
from functools import partial
from itertools import product

import pytest
from support.server import wait_until

from .allowed import Allowed, Reason
from .grpc_calls import rpc
from .http_calls import get, model_path
from .pair import ENCODINGS, Case, each
from .tensors import Infer, x

TIMES = {"ns", "last_inference"}


def traffic():
    for model in ("counted", "counted_dynamic"):
        for indices in ([0], [0, 1, 2], [1], [0] * 8, [3], [0, 3]):  # The last two fail.
            yield Infer(model, x("INT64", indices, [len(indices), 1]))
        yield Infer(model, x("INT64", [0], [1, 1]), ["y"], classes=1)
        yield Infer(model, x("FP32", [0.0], [1, 1]))
    for version in ("", "1", "1", "3"):
        yield Infer("counted_versions", x("INT32", [1, 2]), version=version)


def has_counted_the_last_requests(server):
    """A server may count a request after it has answered."""
    entry = get("/v2/models/counted_versions/versions/1/stats")(server).body["model_stats"][0]
    return entry["execution_count"] == entry["inference_stats"]["success"]["count"] == 2 * len(ENCODINGS)


@pytest.fixture(scope="module")
def used_pair(pair):
    for server in (pair.triton, pair.despina):
        for request, encode in product(traffic(), ENCODINGS.values()):
            encode(request)(server)
        wait_until(partial(has_counted_the_last_requests, server), "the counts", seconds=10)
    return pair


def without_times(node):
    if isinstance(node, dict):
        return {key: int(item) > 0 if key in TIMES else without_times(item) for key, item in node.items()}
    return [without_times(item) for item in node] if isinstance(node, list) else node


def seen_as(view, call):
    def viewed(server):
        answer = call(server)
        answer.body = view(answer.body)
        return answer

    return viewed


def versions_listed(statistics):
    return [(entry["name"], entry["version"]) for entry in statistics["model_stats"]]


COUNTED = [
    ("counted", ""),
    ("counted_dynamic", ""),
    ("counted_idle", ""),
    ("counted_versions", ""),
    ("counted_versions", "1"),
]
STATISTICS = {
    **{f"{m}{v}-http": Case(seen_as(without_times, get(model_path(m, v) + "/stats"))) for m, v in COUNTED},
    **{
        f"{m}{v}-grpc": Case(seen_as(without_times, rpc("ModelStatistics", name=m, version=v)))
        for m, v in COUNTED
    },
    "all-http": Case(seen_as(versions_listed, get("/v2/models/stats"))),
    "all-grpc": Case(seen_as(versions_listed, rpc("ModelStatistics"))),
}


@each(STATISTICS)
def test_statistics(used_pair, case):
    used_pair.check(case)


def types_of(page):
    """Read by hand, because Prometheus' parser renames counters that lack `_total`."""
    return dict(sorted(line.split()[2:] for line in page.splitlines() if line.startswith("# TYPE nv_")))


def series_of(family):
    """Labels as printed. Values show for counts of the models that have had the same traffic."""

    def shown(series, value):
        return float(value) if 'model="counted' in series and not family.endswith("_us") else None

    def parse(page):
        samples = (
            line.rsplit(" ", 1) for line in page.splitlines() if line.split("{")[0].split(" ")[0] == family
        )
        series = {series: shown(series, value) for series, value in sorted(samples)}
        assert series, f"the page lacks {family}"
        return series

    return parse


def omitting(fragment):
    return lambda entries: {key: value for key, value in entries.items() if fragment not in key}


def metrics(parse, path="/metrics"):
    return get(path, port="metrics", parse=parse)


FAMILIES = [
    *(f"nv_inference_{name}" for name in ("request_success", "count", "exec_count", "pending_request_count")),
    *(
        f"nv_inference_{phase}_duration_us"
        for phase in ("request", "queue", "compute_input", "compute_infer", "compute_output")
    ),
    *(f"nv_cpu_{name}" for name in ("utilization", "memory_total_bytes", "memory_used_bytes")),
    *(f"nv_pinned_memory_pool_{name}_bytes" for name in ("total", "used")),
]
METRICS = {
    "types": Case(
        metrics(types_of), allowed=Allowed(Reason.NEWER_TRITON, view=omitting("nv_model_load_duration_secs"))
    ),
    **{family: Case(metrics(series_of(family))) for family in FAMILIES},
    # Triton keeps these series for models that failed to load.
    "failures": Case(
        metrics(series_of("nv_inference_request_failure")),
        allowed=Allowed(Reason.TRITON_QUIRK, view=omitting('model="broken_')),
    ),
    "trailing_slash": Case(metrics(series_of("nv_inference_count"), "/metrics/")),
    "other_path": Case(metrics(str, "/other")),
    "other_method": Case(replace(metrics(str), method="POST"), "Method Not Allowed"),
}


@each(METRICS)
def test_metrics(used_pair, case):
    used_pair.check(case)
