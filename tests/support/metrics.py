"""Reads /metrics with Prometheus's own parser."""

from contextlib import contextmanager, suppress

from prometheus_client.parser import text_string_to_metric_families

from support.server import wait_until
from support.wire_http import ask


def page(server):
    reply = ask(server.metrics, "/metrics")
    assert reply.status == 200
    return reply.body.decode()


def families(server):
    return {family.name: family for family in text_string_to_metric_families(page(server))}


def metric(server, name, **labels):
    """The sum of the series of that name that have those labels; there must be one."""
    lines = "\n".join(line for line in page(server).split("\n") if name in line)  # The parser is slow.
    values = [
        sample.value
        for family in text_string_to_metric_families(lines)
        for sample in family.samples
        # The parser gives every counter this suffix.
        if sample.name in (name, f"{name}_total") and labels.items() <= sample.labels.items()
    ]
    assert values, f"there is no {name}{labels}"
    return sum(values)


def buckets(server, name, **labels):
    samples = families(server)[name].samples
    return {
        float(s.labels["le"]): s.value
        for s in samples
        if "le" in s.labels and labels.items() <= s.labels.items()
    }


def counts(server, model):
    """The counts in the model's statistics. `batches` has the executions of each size."""
    (stats,) = ask(server.http, f"/v2/models/{model}/stats").json["model_stats"]
    return {name: duration["count"] for name, duration in stats["inference_stats"].items()} | {
        "rows": stats["inference_count"],
        "executions": stats["execution_count"],
        "batches": {size["batch_size"]: size["compute_infer"]["count"] for size in stats["batch_stats"]},
    }


@contextmanager
def counting(server, model, **growth):
    """The block makes those counts grow by just so much. Triton may count after it has answered."""

    def grown():
        return {name: count - before[name] for name, count in counts(server, model).items() if name in growth}

    before = counts(server, model)
    yield
    with suppress(AssertionError):
        wait_until(lambda: grown() == growth, "the counts", seconds=5)
    assert grown() == growth, f"the counts grew by {grown()}, not {growth}"


def wait_until_queued(server, model, count):
    wait_until(
        lambda: metric(server, "nv_inference_pending_request_count", model=model) == count,
        f"{count} requests in the queue of {model}",
    )
