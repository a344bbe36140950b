"""Reads /metrics with Prometheus's own parser."""

from prometheus_client.parser import text_string_to_metric_families

from support.server import wait_until
from support.wire_http import ask


def families(server):
    reply = ask(server.metrics, "/metrics")
    assert reply.status == 200
    return {family.name: family for family in text_string_to_metric_families(reply.body.decode())}


def metric(server, name, **labels):
    """The sum of the series of that name that have those labels; there must be one."""
    values = [
        sample.value
        for family in families(server).values()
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


def wait_until_queued(server, model, count):
    wait_until(
        lambda: metric(server, "nv_inference_pending_request_count", model=model) == count,
        f"{count} requests in the queue of {model}",
    )
