"""A request with more rows than `max_batch_size` is served in pieces, if its model is stateless."""

import numpy as np
import pytest
from support.metrics import counting, metric, wait_until_queued
from support.onnx_models import INT64, add_model, graph, node, value
from support.scripted import AN_HOUR, DECOUPLED, Gate, instances, journal, pair, scripted, serve
from support.sequences import END, START, sequence_batching
from support.server import wait_until
from support.wire_grpc import INFER, Http2, framed, request

TABLE = np.arange(30, dtype=np.float32).reshape(10, 3) % 7


def stateless(*lines, count=1, **options):
    return scripted(
        "max_batch_size: 2", instances(count), *lines, stateless="true", journal="true", **options
    )


MODELS = {
    "plain": stateless(),
    "parallel": stateless(count=2),
    "merged": stateless("dynamic_batching {}", merged="true", count=2),
    "ordered": stateless("dynamic_batching { preserve_ordering: true }", count=2),
    "limited": stateless("dynamic_batching { default_queue_policy { max_queue_size: 2 } }"),
    "timed": stateless(
        f"dynamic_batching {{ default_queue_policy {{ default_timeout_microseconds: {AN_HOUR} "
        "allow_timeout_override: true } }"
    ),
    "cached": stateless("response_cache { enable: true }"),
    "words": stateless(tensors=pair(data_type="STRING") + pair("1", "FP32")),
    "stateful": scripted("max_batch_size: 2"),
    "sequence": stateless(sequence_batching()),
    "decoupled": stateless(DECOUPLED),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("splitting")
    gather = node("Gather", ["table", "x"], ["y"])
    lookup = graph([gather], [value("x", ["n", 1], INT64)], [value("y", ["n", 1, 3])], table=TABLE)
    add_model(folder / "models", "lookup", lookup, "max_batch_size: 4")
    # Each value, repeated as often as the largest one in the run says.
    nodes = [node("ReduceMax", ["x", "axes"], ["width"], keepdims=0), node("Expand", ["x", "width"], ["y"])]
    padding = graph(nodes, [value("x", ["n", 1], INT64)], [value("y", ["n", "m"], INT64)], axes=[0])
    add_model(folder / "models", "padding", padding, "max_batch_size: 2")
    with serve(folder, MODELS, "--cache-config=local,size=65536") as running:
        yield running


def counted(rows, start=0):
    return [[start + row] for row in range(rows)]


def runs_of(server, model, skipped=0):
    return [
        [row for request in run["requests"] for row in request["inputs"]["IN0"]]
        for run in journal(server, model)[skipped:]
    ]


@pytest.mark.parametrize("rows", [3, 4, 101])
@pytest.mark.parametrize("model", ["plain", "parallel", "merged", "ordered", "limited"])
def test_rows_come_back_in_order_and_count_as_one_request(server, caller, model, rows):
    skipped = len(journal(server, model))
    with counting(server, model, success=1, fail=0, rows=rows, executions=(rows + 1) // 2):
        assert caller.infer(model, counted(rows))["OUT0"] == counted(rows)
    assert sorted(runs_of(server, model, skipped)) == [
        list(range(rows))[n : n + 2] for n in range(0, rows, 2)
    ]


def test_strings_and_several_inputs_are_cut_alike(caller):
    words = [[b"w" * row, b"%d" % row] for row in range(7)]
    inputs = {"IN0": np.array(words, object), "IN1": np.float32(counted(7))}
    assert caller.infer("words", inputs).outputs == {"OUT0": words, "OUT1": counted(7)}
    assert caller.infer("words", inputs, ["OUT1"]).outputs == {"OUT1": counted(7)}


def test_an_onnx_graph_is_split_and_its_whole_answer_classified(caller):
    x = np.arange(23).reshape(-1, 1) % 10
    assert caller.infer("lookup", {"x": x})["y"] == TABLE[x].tolist()
    best = [[b"%f:%d" % (row.max(), row.argmax())] for row in TABLE[x[:, 0]]]
    assert caller.infer("lookup", {"x": x}, ["y"], classes=1)["y"] == best


def test_pieces_of_different_shapes_cannot_be_joined(caller):
    assert caller.infer("padding", {"x": np.int64([[2], [1], [2]])})["y"] == [[2, 2], [1, 1], [2, 2]]
    reply = caller.infer("padding", {"x": np.int64([[2], [1], [3]])})
    assert (reply.status, "different shapes" in reply.error) == ("INVALID_ARGUMENT", True)


def test_a_failing_piece_fails_the_request_once_and_spares_the_rest_their_run(server, caller):
    skipped = len(journal(server, "plain"))
    with counting(server, "plain", success=0, fail=1):
        reply = caller.infer("plain", [[1], [2], [-1], *counted(200)])
    assert (reply.status, "the input holds -1" in reply.error) == ("INVALID_ARGUMENT", True)
    assert caller.infer("plain", [[5]])["OUT0"] == [[5]]
    assert len(runs_of(server, "plain", skipped)) < 10


@pytest.mark.parametrize("row", [[1000], [1000, 1000]], ids=["same shape", "other shape"])
def test_a_huge_request_takes_turns_with_later_callers(server, caller, row):
    skipped = len(journal(server, "plain"))
    with Gate(server) as gate:
        huge = caller.start("plain", counted(100), **gate.hold())
        gate.wait_for("started")
        queued = metric(server, "nv_inference_pending_request_count", model="plain")
        small = caller.start("plain", [row])
        wait_until_queued(server, "plain", queued + 1)
    assert (huge.result()["OUT0"], small.result()["OUT0"]) == (counted(100), [row])
    assert runs_of(server, "plain", skipped).index(row) <= 2


def test_two_huge_requests_take_turns(server, caller):
    skipped = len(journal(server, "plain"))
    with Gate(server) as gate:
        first = caller.start("plain", counted(40), **gate.hold())
        gate.wait_for("started")
        queued = metric(server, "nv_inference_pending_request_count", model="plain")
        second = caller.start("plain", counted(40, 1000))
        wait_until(lambda: metric(server, "nv_inference_pending_request_count", model="plain") > queued, "it")
    assert (first.result()["OUT0"], second.result()["OUT0"]) == (counted(40), counted(40, 1000))
    assert 8 <= sum(run[0] >= 1000 for run in runs_of(server, "plain", skipped)[:20]) <= 10


def test_pieces_run_on_all_instances_at_once(server, caller):
    with Gate(server) as gate:
        call = caller.start("parallel", counted(9), **gate.hold())
        gate.wait_for("started", 2)
    assert call.result()["OUT0"] == counted(9)


def test_cancellation_stops_the_pieces_that_have_not_run(server, caller):
    with Gate(server) as gate, Http2(server.grpc) as connection, counting(server, "plain", success=1, fail=1):
        stream = connection.start(INFER, framed(request("plain", counted(100), **gate.hold())))
        connection.flush()
        gate.wait_for("started")
        connection.h2.reset_stream(stream)
        connection.flush()
        gate.wait_for("cancelled")
        assert caller.infer("plain", [[5]])["OUT0"] == [[5]]
        assert gate.count("started") == 1
    wait_until_queued(server, "plain", 0)


def test_a_full_queue_refuses_a_huge_request_but_never_one_that_it_has_begun(server, caller):
    with Gate(server) as gate:
        begun = caller.start("limited", counted(50), **gate.hold())
        gate.wait_for("started")
        others = [caller.start("limited", [[n]]) for n in range(3)]
        wait_until(lambda: any(call.done() for call in others), "a refusal")
        assert "Exceeds maximum queue size" in caller.infer("limited", counted(50)).error
    assert begun.result()["OUT0"] == counted(50)
    assert {call.result().status for call in others} == {"OK", "UNAVAILABLE"}


def test_a_time_out_ends_a_huge_request_that_has_not_begun(server, caller):
    with Gate(server) as gate, counting(server, "timed", fail=1):
        holder = caller.start("timed", [[1]], **gate.hold())
        gate.wait_for("started")
        assert caller.infer("timed", counted(50), timeout=20000).error.startswith("Request timeout expired")
    assert holder.result().status == "OK"


def test_a_time_out_never_interrupts_a_huge_request_that_has_begun(server, caller):
    with Gate(server) as gate:
        begun = caller.start("timed", counted(50), timeout=300000, **gate.hold())
        gate.wait_for("started")
        assert caller.infer("timed", [[1]], timeout=300000).status == "UNAVAILABLE"
    assert begun.result()["OUT0"] == counted(50)


def test_a_huge_request_is_cached_whole(server, caller):
    data = counted(9, start=100 * len(journal(server, "cached")))
    with counting(server, "cached", success=2, cache_hit=1, cache_miss=1, executions=5):
        assert [caller.infer("cached", data)["OUT0"] for _ in range(2)] == [data] * 2


@pytest.mark.parametrize(
    ("model", "options"), [("stateful", {}), ("sequence", {"sequence_id": 1, **START, **END})]
)
def test_a_model_with_state_refuses_as_triton_does(caller, model, options):
    reply = caller.infer(model, counted(3), **options)
    assert (reply.status, f"batch-size must be <= 2 for '{model}'" in reply.error) == (
        "INVALID_ARGUMENT",
        True,
    )


def test_a_decoupled_model_refuses_too(stub):
    (answer,) = stub.ModelStreamInfer(iter([request("decoupled", counted(3))]))
    assert "batch-size must be <= 2" in answer.error_message
