"""Traces in files."""

import json
from contextlib import suppress

import numpy as np
import pytest
from support.client import PROTOCOLS, Client
from support.metrics import metric
from support.scripted import DECOUPLED, mirror, pair, scripted, serve
from support.server import wait_until
from support.settings import trace_settings
from support.traces import COMPUTE, EVERY_REQUEST, RECEIVE, SEND, chain, read_traces
from support.wire_grpc import request

MODELS = {
    "a": scripted(),
    "b": mirror(),
    "stream": scripted(DECOUPLED),
    "text": mirror(tensors=pair(data_type="STRING")),
    "floats": mirror(tensors=pair(data_type="FP32", dims="[-1, -1]")),
    "inner": chain("a"),
    "outer": chain("inner"),
}


def tracing(folder, *flags):
    return serve(folder, MODELS, f"--trace-config=triton,file={folder}/trace.json", *flags)


def call(server, *calls):
    """Each call is like "a1", which names the model by its first letter."""
    with Client(server, "http") as client:
        assert [client.infer(name[0], [1], id=name).status for name in calls] == ["OK"] * len(calls)


def files_in(folder):
    paths = sorted(folder.glob("trace.json*"))
    return {path.name: [trace.about["request_id"] for trace in read_traces(path)] for path in paths}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with tracing(
        tmp_path_factory.mktemp("traces"), *EVERY_REQUEST, "--trace-config=level=TENSORS"
    ) as running:
        yield running


def traces_of(server, id):
    def written():
        with suppress(FileNotFoundError, json.JSONDecodeError):  # In the middle of a write.
            traces = read_traces(server.log_path.with_name("trace.json"))
            return [trace for trace in traces if trace.about.get("request_id") == id]

    return wait_until(written, f"the trace of {id}", seconds=20)


def test_a_trace_follows_its_request_from_the_socket_and_back(server, caller):
    caller.infer("a", [1, -2], id=caller.protocol)
    (trace,) = traces_of(server, caller.protocol)
    assert trace.about == {
        "id": trace.about["id"],
        "model_name": "a",
        "model_version": 1,
        "request_id": caller.protocol,
    }
    path = [*RECEIVE[caller.protocol], "REQUEST_START", "QUEUE_START", *COMPUTE, *SEND[caller.protocol]]
    assert trace.times.keys() == {*path, "REQUEST_END", "INFER_RESPONSE_COMPLETE"}
    times = [trace.times[name] for name in path]
    assert times == sorted(times)
    assert trace.tensors == [
        {"activity": activity, "name": name, "data": "1,-2", "shape": "2", "dtype": "INT32"}
        for activity, name in [("TENSOR_QUEUE_INPUT", "IN0"), ("TENSOR_BACKEND_OUTPUT", "OUT0")]
    ]


def test_each_step_of_an_ensemble_names_its_parent(server, caller):
    caller.infer("outer", [1], id=f"nested {caller.protocol}")
    outer, inner, step = (trace.about for trace in traces_of(server, f"nested {caller.protocol}"))
    assert [about["model_name"] for about in (outer, inner, step)] == ["outer", "inner", "a"]
    assert [about.get("parent_id") for about in (outer, inner, step)] == [None, outer["id"], inner["id"]]


def test_a_stream_is_one_trace_with_the_tensors_of_each_response(server, stub):
    list(stub.ModelStreamInfer(iter([request("stream", [5], id="stream", parameters={"repeat": 3})])))
    (trace,) = traces_of(server, "stream")
    assert [tensor["name"] for tensor in trace.tensors] == ["IN0", "OUT0", "OUT0", "OUT0"]
    assert trace.times.keys() >= {*RECEIVE["grpc"], *COMPUTE, *SEND["grpc"], "REQUEST_END"}


def test_the_file_is_json_whatever_ids_and_tensors_hold(server):
    id = '"}]\n\\ żółw'
    with Client(server) as client:
        client.infer("text", {"IN0": np.array([b'a,"b"\\', b"\0\xff", b""], object)}, id=id)
        client.infer("floats", {"IN0": np.array([[0.1, np.nan], [-np.inf, 1e-30]], np.float32)}, id="floats")
    assert json.loads(f"[{traces_of(server, id)[0].tensors[0]['data']}]") == ['a,"b"\\', "\0\ufffd", ""]
    tensor = traces_of(server, "floats")[0].tensors[0]
    assert (tensor["data"], tensor["shape"]) == ("0.1,nan,-inf,1e-30", "2,2")


def test_a_failure_is_traced_with_its_cause(server, caller):
    assert caller.infer("absent", [1]).status != "OK"
    assert caller.infer("a", [-1], id=f"failed {caller.protocol}").status != "OK"
    assert "holds -1" in traces_of(server, f"failed {caller.protocol}")[0].about["error"]


def test_every_nth_request_is_traced_and_a_model_may_have_a_rate_of_its_own(tmp_path):
    with tracing(tmp_path, "--trace-level=TIMESTAMPS", "--trace-rate=3") as server:
        call(server, "a1", "b2", "a3", "a4", "a5", "b6")
        trace_settings(server, model="b", trace_rate="1")
        call(server, "b7", "a8", "a9", "b10", "a11")
        trace_settings(server, trace_level=["OFF"])
        call(server, "b12", "a13", "a14", "a15")
    assert files_in(tmp_path) == {"trace.json": ["a3", "b6", "b7", "b10", "a11"]}
    assert all(trace.tensors == [] for trace in read_traces(tmp_path / "trace.json"))


def test_tensors_alone_come_with_their_model_and_no_timestamps(tmp_path):
    with tracing(tmp_path, "--trace-level=TENSORS", "--trace-rate=1") as server:
        call(server, "b1")
    (trace,) = read_traces(tmp_path / "trace.json")
    assert (trace.about["model_name"], trace.times, len(trace.tensors)) == ("b", {}, 2)


def test_log_frequency_numbers_the_files_and_the_exit_writes_the_rest(tmp_path):
    with tracing(tmp_path, *EVERY_REQUEST, "--trace-config=triton,log-frequency=2") as server:
        call(server, "b1", "b2")
        wait_until((tmp_path / "trace.json.0").exists, "the first file")
        call(server, "b3")
    assert files_in(tmp_path) == {"trace.json.0": ["b1", "b2"], "trace.json.1": ["b3"]}


def test_a_count_runs_down_and_its_traces_get_a_file(tmp_path):
    with tracing(tmp_path, *EVERY_REQUEST, "--trace-config=count=2") as server:
        call(server, "b1")
        assert trace_settings(server)["trace_count"] == "1"
        call(server, "b2", "b3")
        assert trace_settings(server)["trace_count"] == "0"
        wait_until((tmp_path / "trace.json.0").exists, "the file")
        trace_settings(server, trace_count="5")
        call(server, "b4")
    assert files_in(tmp_path) == {"trace.json": ["b4"], "trace.json.0": ["b1", "b2"]}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_trace_of_concurrent_requests_is_lost_at_exit(tmp_path, protocol):
    ids = {str(number) for number in range(100)}
    with tracing(tmp_path, *EVERY_REQUEST) as server, Client(server, protocol) as client:
        assert {future.result().status for future in [client.start("a", [1], id=id) for id in ids]} == {"OK"}
    assert sorted(files_in(tmp_path)["trace.json"]) == sorted(ids)


def test_a_file_that_cannot_be_written_costs_traces_but_no_requests(tmp_path):
    folder = tmp_path / "traces"
    folder.mkdir()
    with serve(tmp_path, MODELS, f"--trace-file={folder}/trace.json", *EVERY_REQUEST) as server:
        folder.rmdir()
        call(server, "b1", "b2")
        wait_until(lambda: metric(server, "despina_lost_traces_total") == 2, "the losses")
        folder.mkdir()
        call(server, "b3")
    assert files_in(folder) == {"trace.json": ["b3"]}
    assert server.log.count("traces are being lost") == 1
