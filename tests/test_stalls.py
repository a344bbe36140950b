"""No request waits for something that cannot come, or that nobody needs any more."""

import pytest
from support.client import Client
from support.control import EXPLICIT, Admin
from support.ensembles import chain, ensemble, step
from support.metrics import metric, wait_until_queued
from support.scripted import AN_HOUR, DECOUPLED, Gate, instances, scripted, serve
from support.sequences import END, START, sequence_batching
from support.server import wait_until
from support.wire_grpc import STREAM_INFER, Http2, failure, framed, output, request
from tritonclient.grpc.service_pb2 import ModelStreamInferResponse

NEEDS_MEMORY = 'instance_group { count: 1 rate_limiter { resources { name: "memory" count: 1 } } }'
ROWS = "max_batch_size: 2"
BEYOND_THE_PACE = 300  # More responses than a model may leave unread.

MODELS = {
    "busy": scripted(instances(1)),
    "quick": scripted(),
    "fork": ensemble(step("busy", "IN0", "OUT0"), step("quick", "IN0", "OUT1"), outputs=["OUT0", "OUT1"]),
    "one_slot": scripted(sequence_batching(), instances(1)),
    "patient": scripted(ROWS, f"dynamic_batching {{ max_queue_delay_microseconds: {AN_HOUR} }}"),
    "patient_steps": scripted(
        ROWS, sequence_batching(f"oldest {{ max_queue_delay_microseconds: {AN_HOUR} }}"), instances(1)
    ),
    "ordered": scripted(ROWS, DECOUPLED, "dynamic_batching { preserve_ordering: true }", instances(1)),
    "teller": scripted(DECOUPLED, instances(1)),
    "hungry_teller": scripted(DECOUPLED, NEEDS_MEMORY),
    "hungry_listener": scripted(DECOUPLED, NEEDS_MEMORY),
    "nested_teller": chain("teller"),
    "same_model": chain("teller", "teller", limit=2),
    "same_model_nested": chain("nested_teller", "teller", limit=2),
    "same_resource": chain("hungry_teller", "hungry_listener", limit=2),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    flags = (EXPLICIT, "--load-model=*", "--rate-limit=execution_count")
    with serve(tmp_path_factory.mktemp("stalls"), MODELS, *flags) as running:
        yield running


@pytest.fixture
def client(server):
    with Client(server) as opened:
        yield opened


def test_a_request_whose_caller_has_left_leaves_the_queue_of_a_busy_model(server, stub, client):
    before = metric(server, "nv_inference_request_failure", model="busy", reason="CANCELED")
    with Gate(server) as gate:
        client.start("busy", [1], **gate.hold())
        gate.wait_for("started")
        call = stub.ModelInfer.future(request("busy", [2]))
        wait_until_queued(server, "busy", 1)
        call.cancel()
        assert failure(stub.ModelInfer, request("busy", [3]), timeout=0.1)[0] == "DEADLINE_EXCEEDED"
        wait_until_queued(server, "busy", 0)
        wait_until(
            lambda: metric(server, "nv_inference_request_failure", model="busy", reason="CANCELED") > before,
            "the cancellation to be counted",
        )


def test_a_steps_error_does_not_wait_for_a_sibling_that_is_queued(server, client):
    with Gate(server) as gate:
        client.start("busy", [1], **gate.hold())
        gate.wait_for("started")
        assert client.infer("fork", [-1]).error == "in ensemble 'fork', the input holds -1"


def test_a_sequence_whose_caller_has_left_leaves_the_backlog(server, stub, client):
    assert client.infer("one_slot", [1], sequence_id=1, **START)["OUT0"] == [1]
    call = stub.ModelInfer.future(request("one_slot", [2], parameters={"sequence_id": 2, **START}))
    wait_until_queued(server, "one_slot", 1)
    behind = client.start("one_slot", [3], sequence_id=2)
    wait_until_queued(server, "one_slot", 2)
    call.cancel()
    assert behind.result().status == "CANCELLED"
    assert client.infer("one_slot", [4], sequence_id=1, **END)["OUT0"] == [4]


@pytest.mark.parametrize("model", ["patient", "patient_steps"])
def test_a_model_that_unloads_does_not_wait_for_a_batch_to_fill(server, model):
    with Admin(server) as admin:
        call = admin.start(model, [[1]], sequence_id=1, **START, **END)
        wait_until_queued(server, model, 1)
        admin.unload(model)
        assert call.result()["OUT0"] == [[1]]


def start_stream(connection, model, data, count):
    asked = request(model, data, parameters={"repeat": count, "paced": True})
    stream = connection.start(STREAM_INFER, framed(asked))
    connection.flush()
    return stream


def read_stream(connection, stream):
    messages = connection.finish(stream).messages(ModelStreamInferResponse)
    assert [message.error_message for message in messages if message.error_message] == []
    return [output(message.infer_response).tolist() for message in messages]


@pytest.mark.parametrize("width", [1, 10_000])
def test_a_stream_that_waits_for_its_turn_does_not_keep_the_instance_from_an_earlier_one(server, width):
    """The third shares a batch with the first, so it runs before the second but must answer after it."""
    rows = [[[1] * width], [[2, 2]], [[3] * width]]
    with Gate(server) as gate, Http2(server.grpc) as connection:
        connection.start(STREAM_INFER, framed(request("ordered", [[0]], **gate.hold())))
        connection.flush()
        gate.wait_for("started")
        streams = []
        for row in rows:
            streams.append(start_stream(connection, "ordered", row, BEYOND_THE_PACE))
            wait_until_queued(server, "ordered", len(streams))
        gate.open()
        for row, stream in zip(rows, streams, strict=True):
            assert read_stream(connection, stream) == [row] * BEYOND_THE_PACE


@pytest.mark.parametrize("model", ["same_model", "same_model_nested", "same_resource"])
def test_a_producer_is_not_paused_for_a_step_that_needs_what_it_holds(server, model):
    with Http2(server.grpc) as connection:
        assert read_stream(connection, start_stream(connection, model, [7], 5)) == [[7]] * 25


def test_a_producer_that_cannot_be_paused_is_stopped_at_a_limit(tmp_path):
    models = {name: MODELS[name] for name in ("teller", "same_model")}
    with serve(tmp_path, models, f"--memory-limit={4 << 20}") as small, Http2(small.grpc) as connection:
        stream = start_stream(connection, "same_model", range(10_000), 100)
        [message] = connection.finish(stream).messages(ModelStreamInferResponse)
        assert "more than 1048576 bytes of responses are unread" in message.error_message
        assert read_stream(connection, start_stream(connection, "same_model", [7], 2)) == [[7]] * 4
