"""Ensembles as Triton has them: graphs, errors, cancellation, sequences and streams."""

import json
import queue
from contextlib import contextmanager
from urllib.request import urlopen

import numpy as np
import pytest
import tritonclient.grpc as triton
from support.built_in import repeat, sequence, tensor
from support.client import Client
from support.ensembles import chain, ensemble, step
from support.metrics import metric, wait_until_queued
from support.onnx_models import add_model, graph, node, value
from support.program import run
from support.scripted import DECOUPLED, Gate, instances, journal, mirror, pair, scripted, serve, write_model
from support.server import wait_until
from support.wire_grpc import STREAM_INFER, Http2, failure, framed, output, request
from support.wire_http import ask
from tritonclient.grpc.service_pb2 import ModelStreamInferResponse

INT32 = 6
OPTIONAL = "optional: true"
BATCHED = "max_batch_size: 4"
ROW = {"inputs": [tensor("input", "IN0", dims="[2]")], "outputs": [tensor("output", "OUT0", dims="[2]")]}
ELEMENT = [tensor("output", "OUT0", dims="[1]")]
SUM = step("sum", {"INPUT": "checked"}, {"OUTPUT": "OUT0"})


def spell(target):
    return step("repeat", {"IN": "IN0"}, {"OUT": target})


MODELS = {
    "echo": mirror(),
    "row": mirror(BATCHED, tensors=pair(dims="[2]")),
    "vector": mirror(tensors=pair(dims="[2]")),
    "matrix": mirror(tensors=pair(dims="[-1, 2]")),
    "ranked": mirror(tensors=pair(on_output='label_filename: "labels.txt"')),
    "told": scripted(instances(4), journal="true"),
    "other": scripted(instances(4)),
    "gated": scripted(gate="/a gate that never opens"),
    "either": scripted(tensors=pair() + pair("1", on_input=OPTIONAL)),
    "narrow": scripted(
        "max_batch_size: 1 dynamic_batching { default_queue_policy { max_queue_size: 1 "
        "default_timeout_microseconds: 60000000 allow_timeout_override: true } }",
        instances(1),
    ),
    "teller": scripted(DECOUPLED),
    "repeat": repeat(),
    "sum": sequence("oldest { max_candidate_sequences: 4 }"),
    "diamond": ensemble(
        step("add", {"a": "left", "b": "right"}, {"sum": "OUT0"}),
        step("add", {"a": "IN0", "b": "IN0"}, {"sum": "left"}),
        step("told", "IN0", "right"),
        outputs=["OUT0", "left"],
    ),
    "nested": chain("diamond", "diamond"),
    "optional": ensemble(
        step("either", {"IN0": "IN0", "IN1": "IN1"}, {"OUT0": "a", "OUT1": "b"}),
        step("either", {"IN0": "a", "IN1": "b"}, {"OUT0": "OUT0", "OUT1": "OUT1"}),
        inputs=["IN0", tensor("input", "IN1", more=OPTIONAL)],
        outputs=["OUT0", "OUT1"],
    ),
    "unbatching": chain("vector", "row", "vector", more=BATCHED, **ROW),
    "whole_batch": chain("row", "matrix", "row", more=BATCHED, **ROW),
    "labelled": chain("echo", "ranked"),
    "pinned": ensemble(step("versioned", "IN0", "OUT0", version=1)),
    "latest": chain("versioned"),
    "line": chain("echo", "told", "echo"),
    "fork": ensemble(step("told", "IN0", "OUT0"), step("other", "IN0", "OUT1"), outputs=["OUT0", "OUT1"]),
    "deep_fork": ensemble(step("fork", "IN0", {"OUT0": "OUT0", "OUT1": "OUT1"}), outputs=["OUT0", "OUT1"]),
    "fork_that_fails": ensemble(
        step("gated", "IN0", "OUT0"),
        step("told", "IN0", "OUT1"),
        outputs=["OUT0", "OUT1"],
    ),
    "bottleneck": chain("narrow", more="max_batch_size: 1"),
    "running_sum": ensemble(step("told", "IN0", "checked"), SUM),
    "deep_sum": chain("other", "running_sum"),
    "spelt": ensemble(
        spell("element"), step("add", {"a": "element", "b": "element"}, {"sum": "OUT0"}), outputs=ELEMENT
    ),
    "deep_spelt": chain("echo", "spelt", "echo"),
    "spelt_slowly": ensemble(spell("element"), step("told", "element", "OUT0"), outputs=ELEMENT, limit=2),
    "respelt": ensemble(
        spell("element"), step("repeat", {"IN": "element"}, {"OUT": "OUT0"}), outputs=ELEMENT
    ),
    "cached": chain("other", more="response_cache { enable: true }"),
    "spelt_twice": ensemble(spell("element"), step("teller", "element", "OUT0"), outputs=ELEMENT),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ensembles")
    vectors = [value(name, ["n"], INT32) for name in ("a", "b", "sum")]
    body = graph([node("Add", ["a", "b"], ["sum"])], vectors[:2], vectors[2:])
    config = tensor("input", "a") + tensor("input", "b") + tensor("output", "sum")
    add_model(folder / "models", "add", body, config)
    (write_model(folder, "ranked", "") / "labels.txt").write_text("ant\nbee\ncat\n")
    write_model(folder, "versioned", mirror("version_policy { all {} }"), versions=(1, 2))
    with serve(folder, MODELS, "--cache-config=local,size=100000") as running:
        yield running


@pytest.fixture
def client(server):
    with Client(server) as opened:
        yield opened


def statistics(server, model):
    return ask(server.http, f"/v2/models/{model}/stats").json["model_stats"]


def successes(server, model):
    return [version["inference_stats"]["success"]["count"] for version in statistics(server, model)]


def test_fans_out_joins_and_nests(caller):
    assert caller.infer("diamond", [1, 2]).outputs == {"OUT0": [3, 6], "left": [2, 4]}
    assert caller.infer("nested", [1, 2]).outputs == {"OUT0": [9, 18]}


def test_runs_only_the_steps_that_the_outputs_need(server, caller):
    before = successes(server, "told")
    assert caller.infer("diamond", [5], outputs=["left"]).outputs == {"left": [10]}
    assert successes(server, "told") == before


def test_counts_each_step_and_the_whole(server, client):
    before = [statistics(server, model)[0] for model in ("diamond", "add")]
    client.infer("diamond", [1])
    after = [statistics(server, model)[0] for model in ("diamond", "add")]
    for count in ("inference_count", "execution_count"):
        assert [new[count] - old[count] for old, new in zip(before, after, strict=True)] == [1, 2]
    assert (
        after[0]["inference_stats"]["compute_infer"]["ns"]
        > before[0]["inference_stats"]["compute_infer"]["ns"]
    )


def test_the_cache_can_answer_for_the_whole(server, client):
    [before] = successes(server, "other")
    assert [client.infer("cached", [4])["OUT0"] for _ in range(3)] == [[4]] * 3
    assert successes(server, "other") == [before + 1]


def test_an_absent_tensor_is_left_out_all_the_way(caller):
    assert caller.infer("optional", [1]).outputs == {"OUT0": [1]}
    both = {"IN0": np.int32([1]), "IN1": np.int32([2])}
    assert caller.infer("optional", both).outputs == {"OUT0": [1], "OUT1": [2]}


def test_batching_and_other_models_meet(caller):
    assert caller.infer("unbatching", [[1, 2]])["OUT0"] == [[1, 2]]
    assert caller.infer("whole_batch", [[1, 2], [3, 4]])["OUT0"] == [[1, 2], [3, 4]]
    assert caller.infer("unbatching", [[1, 2], [3, 4]]).status == "INVALID_ARGUMENT"


def test_classifies_with_the_labels_of_a_step(caller):
    [best] = caller.infer("labelled", [3, 9, 4], outputs=["OUT0"], classes=1)["OUT0"]
    assert best == b"9:1:bee"


def test_a_step_takes_the_version_that_it_names(server, client):
    client.infer("pinned", [1])
    assert successes(server, "versioned") == [1, 0]
    client.infer("latest", [1])
    assert successes(server, "versioned") == [1, 1]


def test_the_response_has_the_sequences_parameters_and_none_of_a_steps(server):
    expected = {"sequence_id": 0, "sequence_start": False, "sequence_end": False}
    body = {"inputs": [{"name": "IN0", "datatype": "INT32", "shape": [1], "data": [1]}]}
    assert ask(server.http, "/v2/models/line/infer", body).json["parameters"] == expected
    with urlopen(f"http://{server.http}/v2/models/line/generate", b'{"IN0": 1}') as generated:
        assert json.load(generated) == expected | {"OUT0": 1, "model_name": "line", "model_version": "1"}


def test_a_step_gets_the_parameters_and_its_error_comes_back(server, caller):
    before = metric(server, "nv_inference_request_failure", model="line", reason="OTHER")
    reply = caller.infer("line", [1], parameters={"fail": "out of ink"})
    assert (reply.status, reply.error) == ("INTERNAL", "in ensemble 'line', out of ink")
    assert metric(server, "nv_inference_request_failure", model="line", reason="OTHER") == before + 1
    reply = caller.infer("nested", [-1])
    assert reply.status == "INVALID_ARGUMENT"
    assert reply.error == "in ensemble 'nested', in ensemble 'diamond', the input holds -1"


def test_independent_steps_run_at_the_same_time(server, caller):
    with Gate(server) as gate:
        call = caller.start("fork", [7], **gate.hold())
        gate.wait_for("started", 2)
    assert call.result().outputs == {"OUT0": [7], "OUT1": [7]}


def test_a_failure_cancels_the_steps_beside_it(server, client):
    assert client.infer("fork_that_fails", [-1]).error == "in ensemble 'fork_that_fails', the input holds -1"
    assert metric(server, "nv_inference_request_failure", model="gated", reason="CANCELED") == 1


@pytest.mark.parametrize(("model", "steps"), [("line", 1), ("deep_fork", 2)])
def test_cancelling_reaches_every_step(server, stub, model, steps):
    with Gate(server) as gate:
        call = stub.ModelInfer.future(request(model, [1], **gate.hold()))
        gate.wait_for("started", steps)
        call.cancel()
        gate.wait_for("cancelled", steps)


def test_a_deadline_reaches_every_step(server, stub, client):
    with Gate(server) as gate:
        first = client.start("bottleneck", [[1]], **gate.hold())
        gate.wait_for("started")
        code, _ = failure(stub.ModelInfer, request("bottleneck", [[2]], **gate.hold()), timeout=0.2)
        assert code == "DEADLINE_EXCEEDED"
    assert first.result()["OUT0"] == [[1]]
    wait_until_queued(server, "narrow", 0)
    assert gate.count("started") == 1


def test_a_steps_time_out_and_overload_come_back_as_they_are(server, caller):
    with Gate(server) as gate:
        calls = [caller.start("bottleneck", [[1]], **gate.hold())]
        gate.wait_for("started")
        timed_out = caller.infer("bottleneck", [[2]], timeout=1000)
        calls.append(caller.start("bottleneck", [[1]]))
        wait_until_queued(server, "narrow", 1)
        refused = caller.infer("bottleneck", [[3]])
    assert (timed_out.status, refused.status) == ("UNAVAILABLE", "UNAVAILABLE")
    assert "timeout" in timed_out.error
    assert "queue size" in refused.error
    assert [call.result()["OUT0"] for call in calls] == [[[1]], [[1]]]


@pytest.mark.parametrize(("model", "id"), [("running_sum", 11), ("deep_sum", "eleven")])
def test_a_sequence_keeps_its_order_when_an_earlier_step_does_not(server, caller, model, id):
    before = "told" if model == "running_sum" else "other"
    [passed] = successes(server, before)
    with Gate(server) as gate:
        first = caller.start(model, [1], sequence_id=id, sequence_start=True, **gate.hold())
        gate.wait_for("started")
        second = caller.start(model, [10], sequence_id=id, sequence_end=True)
        wait_until(lambda: successes(server, before) == [passed + 1], "the second to overtake the first")
        assert caller.infer(model, [5], sequence_id=12, sequence_start=True, sequence_end=True)["OUT0"] == [5]
    assert (first.result()["OUT0"], second.result()["OUT0"]) == ([1], [11])


def test_a_request_that_fails_early_does_not_hold_up_its_sequence(caller):
    assert caller.infer("running_sum", [1], sequence_id=13, sequence_start=True)["OUT0"] == [1]
    assert caller.infer("running_sum", [-1], sequence_id=13).status == "INVALID_ARGUMENT"
    assert caller.infer("running_sum", [2], sequence_id=13, sequence_end=True)["OUT0"] == [3]


@contextmanager
def stream(server, model, data, id="", **options):
    """Gives a function that reads to the end: the data of each response, and then any error."""
    results = queue.Queue()

    def read():
        while True:
            result, error = results.get(timeout=20)
            if error:
                yield error.message()
                return
            if result.get_response().parameters["triton_final_response"].bool_param:
                return
            yield result.as_numpy("OUT0").item()

    given = triton.InferInput("IN0", [len(data)], "INT32").set_data_from_numpy(np.int32(data))
    with triton.InferenceServerClient(server.grpc) as streamer:
        streamer.start_stream(lambda result, error: results.put((result, error)))
        streamer.async_stream_infer(
            model, [given], request_id=id, enable_empty_final_response=True, **options
        )
        yield lambda: list(read())


@pytest.mark.parametrize("model", ["spelt", "deep_spelt", "respelt"])
@pytest.mark.parametrize("count", [0, 1, 1000])
def test_later_steps_run_for_each_response_in_order(server, model, count):
    with stream(server, model, range(count)) as read:
        assert read() == [number if model == "respelt" else 2 * number for number in range(count)]


def test_a_stream_can_feed_another(server):
    with stream(server, "spelt_twice", [1, 2, 3], parameters={"repeat": 2}) as read:
        assert read() == [1, 1, 2, 2, 3, 3]


def test_an_error_follows_the_responses_before_it(server):
    with stream(server, "spelt_slowly", [1, 2, -1, *range(500)]) as read:
        assert read() == [1, 2, "in ensemble 'spelt_slowly', the input holds -1"]


def test_max_inflight_requests_holds_back_the_producer(server):
    [spelt], runs = successes(server, "repeat"), len(journal(server, "told"))
    with Gate(server) as gate, stream(server, "spelt_slowly", range(50), **gate.hold()) as read:
        gate.wait_for("started", 2)
        assert (len(journal(server, "told")), successes(server, "repeat")) == (runs + 2, [spelt])
        gate.open()
        assert read() == list(range(50))


def test_a_slow_reader_holds_back_the_producer_of_a_nested_ensemble(server):
    numbers = range(20_000)
    [spelt] = successes(server, "repeat")
    with Http2(server.grpc) as connection:
        slow = connection.start(STREAM_INFER, framed(request("deep_spelt", numbers)))
        connection.stalled.add(slow)
        connection.wait(lambda: connection.streams[slow].data)
        with stream(server, "deep_spelt", numbers) as read:  # The same work, begun later.
            expected = read()
        assert successes(server, "repeat") == [spelt + 1]

        connection.stalled.clear()
        connection.h2.increment_flow_control_window(1 << 30, slow)
        messages = connection.finish(slow).messages(ModelStreamInferResponse)
    assert [output(message.infer_response).item() for message in messages] == expected


def test_cancelling_a_stream_frees_its_paused_producer(server, stub):
    def cancelled():
        return metric(server, "nv_inference_request_failure", model="spelt_slowly", reason="CANCELED")

    with Gate(server) as gate:
        call = stub.ModelStreamInfer(iter([request("spelt_slowly", range(1000), **gate.hold())]))
        gate.wait_for("started", 2)
        call.cancel()
        wait_until(lambda: cancelled() == 1, "the ensemble to end")
        assert gate.count("started") == 2


def test_a_decoupled_step_makes_the_ensemble_decoupled(server, caller):
    config = ask(server.http, "/v2/models/deep_spelt/config").json
    assert config["model_transaction_policy"] == {"decoupled": True}
    assert "decoupled" in caller.infer("deep_spelt", [1]).error


def test_check_names_the_line_the_step_and_the_tensor(tmp_path):
    write_model(tmp_path, "floats", 'backend: "identity"\n' + pair(data_type="FP32"))
    write_model(tmp_path, "pipeline", chain("floats", outputs=[tensor("output", "OUT0", "FP32")]))
    result = run("check", tmp_path / "models")
    assert result.returncode == 1
    assert (
        "config.pbtxt:5: inconsistent data type: ensemble tensor 'IN0' is TYPE_INT32 [-1] "
        "as the ensemble's input, but TYPE_FP32 [-1] as input 'IN0' of step 'floats'"
    ) in result.stderr
