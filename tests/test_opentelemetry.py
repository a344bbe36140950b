"""Traces as spans, sent to a collector."""

import ssl
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.client import Client
from support.metrics import metric
from support.program import run
from support.regions import new_memory, place
from support.scripted import scripted, serve
from support.server import wait_until
from support.settings import trace_settings
from support.traces import COMPUTE, EVERY_REQUEST, RECEIVE, SEND, Collector, attributes, chain, traceparent
from support.wire_http import ask, infer_body, infer_path

MODELS = {"model": scripted(), "ensemble": chain("model")}
OTLP = "--trace-config=opentelemetry,"


@pytest.fixture(scope="module")
def collector():
    with Collector() as running:
        yield running


@pytest.fixture(scope="module")
def server(tmp_path_factory, collector):
    """It traces nothing by its own choice."""
    flags = [*collector.flags, *EVERY_REQUEST, "--trace-config=count=0", OTLP + "resource=team=a=b"]
    with serve(tmp_path_factory.mktemp("spans"), MODELS, *flags, "--allow-client-shm=true") as running:
        yield running


def call(server, *ids):
    with Client(server, "http") as client:
        assert [client.infer("model", [1], id=id).status for id in ids] == ["OK"] * len(ids)


def request_ids(collector):
    return [attributes(span)["triton.request_id"] for span in collector.spans if span.name == "model"]


def test_spans_continue_the_callers_trace_down_to_an_ensembles_step(server, collector, caller):
    number = 1 + len(collector.spans)
    before = time.time_ns()
    caller.infer("ensemble", [1], id=caller.protocol, headers=traceparent(number) | {"tracestate": "a=1,b=2"})
    spans = collector.trace_of(caller.protocol)

    parent, start, end = number.to_bytes(8), before, time.time_ns()
    for span in (spans.pop(name) for name in ("InferRequest", "ensemble", "model", "compute")):
        assert (span.trace_id, span.trace_state) == (number.to_bytes(16), "a=1,b=2")
        assert span.parent_span_id == parent
        assert start <= span.start_time_unix_nano <= span.end_time_unix_nano <= end
        parent = span.span_id
    assert not spans


def test_spans_have_tritons_events_and_attributes(server, collector, caller):
    id = f"plain {caller.protocol}"
    caller.infer("model", [1], id=id, headers=traceparent(1 + len(collector.spans)))
    spans = collector.trace_of(id)
    assert {name: {event.name for event in span.events} for name, span in spans.items()} == {
        "InferRequest": {*RECEIVE[caller.protocol], "INFER_RESPONSE_COMPLETE", *SEND[caller.protocol]},
        "model": {"REQUEST_START", "QUEUE_START", "REQUEST_END"},
        "compute": set(COMPUTE),
    }
    found = attributes(spans["model"])
    assert found.pop("triton.trace_id") > 0
    assert found == {
        "triton.model_name": "model",
        "triton.model_version": 1,
        "triton.trace_parent_id": 0,
        "triton.request_id": id,
    }
    export = collector.exports[-1]
    assert export.path == "/v1/traces"
    assert export.resource == {"service.name": "triton-inference-server", "team": "a=b"}


def test_only_a_sampled_caller_overrides_the_count_and_a_failure_marks_its_spans(server, collector, caller):
    for headers in ({}, traceparent(7, sampled=False), traceparent(0), {"traceparent": "junk"}):
        assert caller.infer("model", [1], id="passed over", headers=headers).status == "OK"
    caller.infer("model", [-1], id=f"failed {caller.protocol}", headers=traceparent(1 + len(collector.spans)))
    spans = collector.trace_of(f"failed {caller.protocol}")
    for status in (spans["InferRequest"].status, spans["model"].status):
        assert status.code == status.STATUS_CODE_ERROR
        assert "holds -1" in status.message
    assert "passed over" not in request_ids(collector)


def status_of_trace(collector, number):
    """That of the protocol's span."""

    def found():
        spans = [span for span in collector.spans if span.trace_id == number.to_bytes(16)]
        return [span.status for span in spans if span.name == "InferRequest"]

    return wait_until(found, "the span")[0]


def test_an_unknown_model_marks_its_span_as_failed(collector, caller):
    number = 1 + len(collector.spans)
    caller.infer("absent", [1], headers=traceparent(number))
    status = status_of_trace(collector, number)
    assert (status.code, "unknown model" in status.message) == (status.STATUS_CODE_ERROR, True)


def test_an_answer_that_does_not_fit_its_shared_memory_marks_its_span_as_failed(server, collector):
    number = 1 + len(collector.spans)
    with new_memory(1) as memory:
        ask(server.http, "/v2/systemsharedmemory/region/r/register", {"key": memory.key, "byte_size": 1})
        body = infer_body([1], outputs=[{"name": "OUT0", "parameters": place("r", 1)}])
        ask(server.http, infer_path("model"), body, traceparent(number))
    status = status_of_trace(collector, number)
    assert (status.code, "at least 4 bytes" in status.message) == (status.STATUS_CODE_ERROR, True)


def test_the_settings_show_the_collector(server, collector, caller):
    assert trace_settings(server, caller.protocol) == {
        "trace_level": ["TIMESTAMPS"],
        "trace_rate": "1",
        "trace_count": "0",
        "trace_mode": "opentelemetry",
        "url": f"{collector.base}/v1/traces",
        "resource": "team=a=b",
        "bsp_max_export_batch_size": "512",
        "bsp_schedule_delay": "10",
        "bsp_max_queue_size": "2048",
    }


def test_variables_set_it_up_and_a_full_batch_or_the_exit_ends_the_delay(tmp_path):
    with Collector() as collector:
        variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"{collector.base}/base",
            "OTEL_EXPORTER_OTLP_HEADERS": "x-tenant=one%20two, x-other=3",
            "OTEL_RESOURCE_ATTRIBUTES": "zone=a,team=a",
            "OTEL_SERVICE_NAME": "speech",
            "OTEL_BSP_SCHEDULE_DELAY": "3600000",
            "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "6",
        }
        flags = ["--trace-config=mode=opentelemetry", OTLP + "resource=team=b", *EVERY_REQUEST]
        with serve(tmp_path, MODELS, *flags, environment=variables) as server:
            call(server, "1", "2", "3")
            wait_until(lambda: collector.exports, "the full batch")
    assert [len(export.spans) for export in collector.exports] == [6, 3]
    assert len({span.trace_id for span in collector.spans}) == 3
    assert len({span.span_id for span in collector.spans}) == 9
    export = collector.exports[0]
    assert (export.path, export.headers["x-tenant"], export.headers["x-other"]) == (
        "/base/v1/traces",
        "one two",
        "3",
    )
    assert export.resource == {"service.name": "speech", "zone": "a", "team": "b"}


def test_a_collector_that_hangs_holds_up_neither_requests_nor_the_exit(tmp_path):
    with Collector() as collector:
        collector.answering.clear()
        flags = [*collector.flags, *EVERY_REQUEST, OTLP + "bsp_max_queue_size=6", "--exit-timeout-secs=8"]
        with serve(tmp_path, MODELS, *flags) as server:
            call(server, "stuck")
            collector.trace_of("stuck")
            call(server, *"12345")
            wait_until(lambda: metric(server, "despina_lost_traces_total") == 3, "the queue to overflow")
    assert "6 traces were lost" in server.log


def test_a_collector_that_refuses_is_logged_once_and_may_recover(tmp_path):
    with Collector() as collector, serve(tmp_path, MODELS, *collector.flags, *EVERY_REQUEST) as server:
        collector.status = 503
        for lost in (1, 2):
            call(server, "refused")
            wait_until(lambda lost=lost: metric(server, "despina_lost_traces_total") == lost, "the loss")
        collector.status = 200
        call(server, "taken")
    assert server.log.count("answered 503") == server.log.count("getting through again") == 1
    assert request_ids(collector)[-1] == "taken"


@pytest.mark.parametrize(
    ("name", "trusted", "arrives"),
    [("IP:127.0.0.1", True, True), ("IP:127.0.0.1", False, False), ("DNS:other.invalid", True, False)],
)
def test_https_needs_a_trusted_certificate_for_the_collectors_name(tmp_path, name, trusted, arrives):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = f"req -x509 -newkey ed25519 -noenc -subj /CN=collector -addext subjectAltName={name}".split()
    openssl = Path(sys.executable).with_name("openssl")
    subprocess.run([openssl, *request, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    variables = {"OTEL_EXPORTER_OTLP_CERTIFICATE": str(certificate)} if trusted else {}
    with (
        Collector(tls) as collector,
        serve(tmp_path, MODELS, *collector.flags, *EVERY_REQUEST, environment=variables) as server,
    ):
        call(server, "secret")
    assert request_ids(collector) == ["secret"] * arrives
    assert ("certificate verify failed" in server.log) != arrives


def test_a_missing_certificate_file_stops_the_start(tmp_path, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(tmp_path / "absent.pem"))
    ended = run("serve", *collector.flags, OTLP + "url=" + collector.base.replace("http", "https"))
    assert ended.returncode == 1
    assert "OTEL_EXPORTER_OTLP_CERTIFICATE: " in ended.stderr
    assert "absent.pem" in ended.stderr
