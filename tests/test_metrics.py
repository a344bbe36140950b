"""What the server says about its work: /metrics and the log."""

import json
import math
import re

import pytest
from support.metrics import buckets, families, metric, wait_until_queued
from support.scripted import Gate, mirror, scripted, serve, write_model
from support.server import wait_until
from support.wire_grpc import failure, open_stub, request
from support.wire_http import ask, infer_body, infer_path

ODD_NAME = 'a "quoted\\" żółw'
PHASES = ["request", "queue", "compute_input", "compute_infer", "compute_output"]
ROWS = [1, 3, 3, 8]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its model "busy" has answered one request for each of ROWS."""
    folder = tmp_path_factory.mktemp("metrics")
    write_model(folder, "versioned", mirror("version_policy { all {} }"), versions=(1, 2))
    models = {
        "busy": scripted("max_batch_size: 8"),
        "idle": mirror(),
        "failing": scripted(),
        "slow": scripted(),
        ODD_NAME: mirror('metric_tags { key: "team_name" value: "a\\nb" }'),
    }
    with serve(folder, models) as running, open_stub(running.grpc) as stub:
        for rows in ROWS:
            stub.ModelInfer(request("busy", [[0]] * rows))
        yield running


def test_tritons_metrics_are_there_before_any_request(server):
    counters = [
        "request_success",
        "request_failure",
        "count",
        "exec_count",
        *(f"{p}_duration_us" for p in PHASES),
    ]
    page = families(server)
    for name in counters:
        assert page[f"nv_inference_{name}"].type == "counter"
        assert metric(server, f"nv_inference_{name}", model="idle", version="1") == 0
    assert all(family.documentation for family in page.values())
    assert metric(server, "nv_model_load_duration_secs", model="idle") > 0
    assert 0 <= metric(server, "nv_cpu_utilization") <= 1
    assert 0 < metric(server, "nv_cpu_memory_used_bytes") <= metric(server, "nv_cpu_memory_total_bytes")


def test_counters_agree_with_what_was_sent_and_with_the_statistics(server):
    counts = [
        metric(server, f"nv_inference_{name}", model="busy")
        for name in ("request_success", "count", "exec_count")
    ]
    assert counts == [len(ROWS), sum(ROWS), len(ROWS)]
    assert metric(server, "despina_runs_total", model="busy") == len(ROWS)
    (stats,) = ask(server.http, "/v2/models/busy/stats").json["model_stats"]
    assert (
        metric(server, "nv_inference_request_duration_us", model="busy")
        == stats["inference_stats"]["success"]["ns"] // 1000
    )


@pytest.mark.parametrize("phase", PHASES)
def test_each_phase_has_a_histogram_that_agrees_with_its_counter(server, phase):
    counts = buckets(server, "despina_phase_seconds", model="busy", phase=phase)
    assert list(counts) == sorted(counts)
    assert list(counts.values()) == sorted(counts.values())
    assert (
        counts[math.inf]
        == metric(server, "despina_phase_seconds_count", model="busy", phase=phase)
        == len(ROWS)
    )
    seconds = metric(server, "despina_phase_seconds_sum", model="busy", phase=phase)
    assert seconds * 1e6 == pytest.approx(
        metric(server, f"nv_inference_{phase}_duration_us", model="busy"), abs=1
    )


def test_the_phases_add_up_to_the_request(server):
    whole, *parts = (
        metric(server, "despina_phase_seconds_sum", model="busy", phase=phase) for phase in PHASES
    )
    assert sum(parts) == pytest.approx(whole)


def test_the_histogram_of_batch_sizes(server):
    counts = buckets(server, "despina_batch_size", model="busy")
    assert [counts[bound] for bound in (1, 2, 4, 8, math.inf)] == [1, 1, 3, 4, 4]
    assert metric(server, "despina_batch_size_sum", model="busy") == sum(ROWS)


def test_each_version_counts_for_itself(server):
    assert ask(server.http, infer_path("versioned/versions/1"), infer_body([1])).status == 200
    assert [metric(server, "nv_inference_count", model="versioned", version=version) for version in "12"] == [
        1,
        0,
    ]


def test_an_engines_failure_counts_as_one_and_not_as_work(server):
    assert ask(server.http, infer_path("failing"), infer_body([-1])).status == 400
    assert metric(server, "nv_inference_request_failure", model="failing", reason="BACKEND") == 1
    assert metric(server, "nv_inference_request_failure", model="failing") == 1
    assert metric(server, "nv_inference_request_success", model="failing") == 0


def test_the_pending_gauge_follows_the_queue_and_a_cancelled_request_is_counted(server):
    with open_stub(server.grpc) as stub, Gate(server) as gate:
        calls = [stub.ModelInfer.future(request("slow", [n], **gate.hold())) for n in range(4)]
        wait_until_queued(server, "slow", 3)
        for call in calls:
            call.cancel()
        wait_until(
            lambda: metric(server, "nv_inference_request_failure", model="slow", reason="CANCELED") == 4, "4"
        )
    assert metric(server, "nv_inference_pending_request_count", model="slow") == 0


def test_odd_names_and_tags_survive_as_labels(server):
    assert metric(server, "nv_inference_count", model=ODD_NAME, _team_name="a\nb") == 0


def test_cpu_metrics_can_be_switched_off(tmp_path):
    with serve(tmp_path, {"idle": mirror()}, "--allow-cpu-metrics=false") as server:
        names = families(server).keys()
    assert "nv_inference_count" in names
    assert [name for name in names if name.startswith("nv_cpu")] == []


FORGERY = 'x"\nE0101 00:00:00.000000 1 fake.cpp:1] "forged\r\x1b[31m'
LINES = {
    "default": r"[IWE]\d{4} \d\d:\d\d:\d\d\.\d{6} \d+ \w+\.\w+:\d+\] (\".*\")",
    "ISO8601": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ [IWE] \d+ \w+\.\w+:\d+\] (\".*\")",
}


def log_of_a_forger(tmp_path, *flags, **options):
    """The lines of a server whose client put FORGERY wherever it could."""
    with (
        serve(tmp_path, {"model": scripted()}, "--log-verbose=1", *flags, **options) as server,
        open_stub(server.grpc) as stub,
    ):
        stub.ModelInfer(request("model", [1], id=FORGERY))
        failure(stub.ModelInfer, request("model", [1], id="second", parameters={"fail": FORGERY}))
        ask(server.http, infer_path("model"), infer_body([1], id="third", outputs=[{"name": FORGERY}]))
        running = server.log.splitlines()
    return running, server.log.splitlines()


@pytest.mark.parametrize("name", LINES)
def test_text_logs_carry_request_ids_and_keep_a_clients_text_on_its_line(tmp_path, name):
    lines, _ = log_of_a_forger(tmp_path, f"--log-format={name}")
    matches = [re.fullmatch(LINES[name], line) for line in lines]
    assert all(matches), lines
    messages = [json.loads(match[1]) for match in matches]
    assert any(text.startswith(f"[request id: {FORGERY}] 'model' version 1 answered") for text in messages)
    assert f"[request id: second] 'model' version 1 failed: {FORGERY}" in messages
    assert any(text.startswith("[request id: third] unexpected inference output") for text in messages)


def test_without_quotes_a_clients_text_still_keeps_to_its_line(tmp_path):
    lines, _ = log_of_a_forger(tmp_path, environment={"TRITON_SERVER_ESCAPE_LOG_MESSAGES": "0"})
    assert any(line.endswith("] successfully loaded 'model'") for line in lines)
    assert any(
        line.endswith(r'failed: x"\x0aE0101 00:00:00.000000 1 fake.cpp:1] "forged\x0d\x1b[31m')
        for line in lines
    )
    assert not any(line.startswith("E0101 00:00:00.000000") for line in lines)


def test_a_json_log_is_json_to_its_last_line_and_has_request_ids(tmp_path):
    _, lines = log_of_a_forger(tmp_path, "--log-format=json")
    assert [line for line in lines if not line.startswith("{")] == []
    records = [json.loads(line) for line in lines]
    assert all({"time", "level", "message"} <= record.keys() for record in records)
    levels = {record["request_id"]: record["level"] for record in records if "request_id" in record}
    assert levels == {FORGERY: "verbose", "second": "error", "third": "verbose"}


def test_the_log_begins_with_the_options_in_force(tmp_path):
    flags = ["--model-control-mode=explicit", "--load-model=m", "--id=ours", "--admin-key=secret"]
    with serve(tmp_path, {"m": mirror()}, *flags) as server:
        rows = dict(re.findall(r'"\| (\S+) \| ([^|]*) \|"', server.log))
    assert (
        rows.items()
        >= {
            "server_id": "ours",
            "model_repository_path[0]": str(tmp_path / "models"),
            "model_control_mode": "MODE_EXPLICIT",
            "startup_models_0": "m",
            "strict_readiness": "1",
            "cache_enabled": "0",
        }.items()
    )
    assert "secret" not in server.log


def test_by_default_neither_requests_nor_clients_mistakes_are_logged(server):
    for model, datatype in [(ODD_NAME.replace(" ", "%20"), "FP32"), ("absent", "INT32")]:
        assert ask(server.http, infer_path(model), infer_body([1], datatype, id="quiet")).status in (400, 404)
    assert "quiet" not in server.log
    assert "answered in" not in server.log
