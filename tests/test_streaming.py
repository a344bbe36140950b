"""The generate routes, and how a slow reader holds a decoupled model back on either protocol."""

import gzip
import http.client
import json
import socket
from contextlib import closing, contextmanager

import numpy as np
import pytest
from support.built_in import identity, repeat, sequence
from support.samples import MIRRORS, SAMPLES
from support.scripted import DECOUPLED, Gate, mirror, pair, scripted, serve
from support.server import wait_until
from support.wire_grpc import STREAM_INFER, Http2, framed, output, request
from support.wire_http import Http, ask, message
from tritonclient.grpc.service_pb2 import ModelStreamInferResponse
from tritonclient.utils import serialize_byte_tensor

MODELS = {
    "text": identity(data_type="STRING"),
    "grid": mirror("max_batch_size: 4", tensors=pair(dims="[2]")),
    "plain": scripted(),
    "decoupled": scripted(DECOUPLED, quiet="true"),
    "numbers": repeat(),
    "one_slot": sequence("direct { }"),
    **{
        name: repeat(data_type="STRING")
        for name in ("held_http", "held_grpc", "left_http", "left_grpc", "free")
    },
    **{name: config for name, config in MIRRORS.items() if name != "BYTES"},
}
# Far more than the sockets' buffers hold.
PAGES = [f"{n:<12000}" for n in range(1000)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("streaming"), MODELS) as running:
        yield running


@contextmanager
def posted(server, model, body, route="generate_stream", headers=None):
    """The reply, of which only the head has been read."""
    with closing(http.client.HTTPConnection(server.http, timeout=20)) as connection:
        text = body if isinstance(body, bytes) else json.dumps(body)
        connection.request("POST", f"/v2/models/{model}/{route}", text, headers or {})
        with connection.getresponse() as reply:
            yield reply


def generate(server, model, body, **options):
    with posted(server, model, body, "generate", **options) as reply:
        return reply.status, json.load(reply)


def events(reply):
    *texts, rest = reply.read().decode().split("\n\n")
    assert rest == ""
    assert all(text.startswith("data: ") for text in texts)
    return [json.loads(text.removeprefix("data: ")) for text in texts]


def generate_stream(server, model, body):
    with posted(server, model, body) as reply:
        assert reply.headers["Content-Type"] == "text/event-stream; charset=utf-8"
        return reply.status, events(reply)


def ended(server, model):
    """How many of the model's requests have succeeded, and how many have failed."""
    stats = ask(server.http, f"/v2/models/{model}/stats").json["model_stats"][0]["inference_stats"]
    return stats["success"]["count"], stats["fail"]["count"]


def test_an_answer_is_one_flat_object_with_sorted_keys(server):
    with posted(server, "text", {"id": "7", "INPUT0": 'żółw\n\n"'}, "generate") as reply:
        assert reply.read().decode() == (
            '{"OUTPUT0":"żółw\\u000a\\u000a\\"","id":"7","model_name":"text","model_version":"1"}'
        )
    assert generate(server, "plain/versions/1", {"parameters": {"IN0": [1, 2]}})[1]["rows"] == 2


@pytest.mark.parametrize("datatype", [name for name in SAMPLES if name != "BYTES"])
def test_every_datatype(server, datatype):
    sent = SAMPLES[datatype].ravel()
    answer = generate(server, datatype, {"IN0": sent.tolist()})[1]["OUT0"]
    assert np.array(answer, sent.dtype).tobytes() == sent.tobytes()


def test_what_the_fixed_dimensions_leave_becomes_the_batch(server):
    assert generate(server, "grid", {"IN0": [1, 2, 3, 4]})[1]["OUT0"] == [1, 2, 3, 4]
    assert ask(server.http, "/v2/models/grid/stats").json["model_stats"][0]["inference_count"] == 2


@pytest.mark.parametrize("route", ["generate", "generate_stream"])
@pytest.mark.parametrize(
    ("model", "body", "status", "cause"),
    [
        ("absent", {}, 404, "unknown model"),
        ("grid", {"IN0": [1, 2, 3]}, 400, "can not convert input 'IN0'"),
        ("grid", {"IN0": [1, "2"]}, 400, "not a INT32"),
        ("grid", {}, 400, "expected 1 inputs"),
        ("plain", {"IN0": 1, "parameters": {"IN0": 2}}, 400, "already exists"),
        ("plain", {"IN0": 1, "stop": ["a"]}, 400, "parameter 'stop'"),
        ("plain", [1], 400, "JSON object"),
        ("plain", b'{"IN0": [1,', 400, "failed to parse"),
        ("plain", b"", 400, "failed to parse"),
    ],
)
def test_a_request_that_is_never_scheduled_gets_an_ordinary_error(server, route, model, body, status, cause):
    with posted(server, model, body, route) as reply:
        assert (reply.status, reply.headers["Content-Type"]) == (status, "application/json")
        assert cause in json.load(reply)["error"]


def test_nothing_is_compressed(server):
    packed = gzip.compress(b'{"IN0": 1}')
    assert generate(server, "plain", packed, headers={"Content-Encoding": "gzip"})[0] == 400
    assert generate(server, "plain", {"IN0": 1}, headers={"Accept-Encoding": "gzip"})[1]["OUT0"] == 1


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_each_response_is_an_event_in_its_order(server, count):
    status, answers = generate_stream(server, "numbers", {"IN": list(range(count))})
    assert (status, [answer["OUT"] for answer in answers]) == (200, list(range(count)))


def test_the_status_follows_the_first_response(server):
    failure = {"error": "out of ink"}
    assert generate(server, "plain", {"IN0": 1, "fail": "out of ink"}) == (500, failure)
    assert generate_stream(server, "plain", {"IN0": 1, "fail": "out of ink"}) == (500, [failure])
    status, answers = generate_stream(server, "decoupled", {"IN0": 1, "repeat": 2, "fail": "out of ink"})
    assert (status, len(answers), answers[-1]) == (200, 3, failure)


def test_generate_takes_exactly_one_response(server):
    assert generate(server, "numbers", {"IN": [5]})[1]["OUT"] == 5
    # The ten minutes' delay shows that the model is stopped at its second response.
    for body in [{"IN": []}, {"IN": [1, 2, 3], "DELAY": [0, 0, 600_000]}]:
        assert "exactly 1 response" in generate(server, "numbers", body)[1]["error"]


def test_a_connection_goes_on_after_a_stream(server):
    with closing(http.client.HTTPConnection(server.http, timeout=20)) as connection:
        for route in ["generate_stream", "generate", "generate_stream"]:
            connection.request("POST", f"/v2/models/numbers/{route}", '{"IN": [1, 2, 3]}')
            reply = connection.getresponse()
            assert reply.read().count(b'"OUT"') == (0 if route == "generate" else 3)
            assert not reply.will_close


def test_http_1_0_gets_no_chunks(server):
    with Http(server.http) as connection:
        headers = {"Connection": "keep-alive"}
        connection.send(message("/v2/models/numbers/generate_stream", {"IN": [1, 2]}, headers, version="1.0"))
        with http.client.HTTPResponse(connection.socket) as reply:
            reply.begin()
            assert "Transfer-Encoding" not in reply.headers
            assert [answer["OUT"] for answer in events(reply)] == [1, 2]


def test_hanging_up_cancels_before_the_first_event_and_between_events(server):
    with Gate(server) as gate:
        with Http(server.http) as connection:
            connection.send(message("/v2/models/decoupled/generate_stream", {"IN0": 1, **gate.hold()}))
            gate.wait_for("started")
        gate.wait_for("cancelled")

    before = sum(ended(server, "left_http"))
    with posted(server, "left_http", {"IN": ["a", "b"], "DELAY": [0, 600_000]}) as reply:
        assert b'"OUT":"a"' in reply.read1()
    wait_until(lambda: sum(ended(server, "left_http")) > before, "the request to end")


def assert_held_back(server, model):
    """The same work, begun later, ends twice over for a reader that keeps up."""
    before = ended(server, model)
    for _ in range(2):
        assert len(generate_stream(server, "free", {"IN": PAGES})[1]) == len(PAGES)
    assert ended(server, model) == before == (0, 0)


@contextmanager
def stalled_over_http(server, model):
    with Http(server.http) as connection:
        connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 18)
        connection.send(message(f"/v2/models/{model}/generate_stream", {"IN": PAGES}))
        with http.client.HTTPResponse(connection.socket) as reply:
            reply.begin()
            yield lambda: [answer["OUT"] for answer in events(reply)]


@contextmanager
def stalled_over_grpc(server, model):
    def read():
        connection.stalled.clear()
        connection.h2.increment_flow_control_window(1 << 30, stream)
        messages = connection.finish(stream).messages(ModelStreamInferResponse)
        outputs = [each.infer_response for each in messages]
        return [
            next(each for each in answer.raw_output_contents if len(each) > 4)[4:].decode()
            for answer in outputs
        ]

    sent = request(model)
    sent.inputs.add(name="IN", datatype="BYTES", shape=[len(PAGES)])
    sent.raw_input_contents.append(serialize_byte_tensor(np.array(PAGES, object)).item())
    with Http2(server.grpc) as connection:
        stream = connection.start(STREAM_INFER, framed(sent))
        connection.stalled.add(stream)
        connection.wait(lambda: connection.streams[stream].data)
        yield read


@pytest.mark.parametrize(
    ("stalled", "model"), [(stalled_over_http, "held_http"), (stalled_over_grpc, "held_grpc")]
)
def test_a_slow_reader_pauses_the_model_and_loses_nothing(server, stalled, model):
    with stalled(server, model) as read:
        assert_held_back(server, model)
        assert read() == PAGES


@pytest.mark.parametrize(
    ("stalled", "model"), [(stalled_over_http, "left_http"), (stalled_over_grpc, "left_grpc")]
)
def test_a_paused_request_ends_when_its_reader_leaves(server, stalled, model):
    before = sum(ended(server, model))
    with stalled(server, model):
        pass
    wait_until(lambda: sum(ended(server, model)) > before, "the request to end")


def test_the_requests_of_one_stream_share_their_lead_over_its_reader(server):
    numbers = np.arange(2000, dtype=np.int32)
    with Http2(server.grpc) as connection:
        stream = connection.open(STREAM_INFER, {"triton_grpc_error": "true"})
        connection.stalled.add(stream)
        connection.send(stream, framed(request("numbers", IN=numbers)) * 64)
        connection.round_trip()
        # The model serves its requests in turn, so by the end of this one the others have long been paused.
        generate_stream(server, "numbers", {"IN": numbers.tolist()})
        # This error ends the stream behind all that was waiting for the reader.
        before = ended(server, "numbers")
        connection.send(stream, framed(request("numbers", IN=numbers, DELAY=np.zeros(1, np.uint32))))
        connection.flush()
        wait_until(lambda: sum(ended(server, "numbers")) == sum(before) + 65, "the requests to end")
        connection.h2.increment_flow_control_window(1 << 30, stream)
        waited = connection.finish(stream).messages(ModelStreamInferResponse)
    # Two windows of 64 KiB hold about 1,200. With 256 for each request there would be 16,384 more.
    assert 64 < len(waited) < 4000


def test_steps_that_wait_for_a_slot_do_not_keep_out_the_step_that_frees_it(stub):
    steps = 3000

    def step(id, number):
        position = {"sequence_id": id, "sequence_start": number == 1, "sequence_end": number == steps}
        return request("one_slot", parameters=position, INPUT=np.array([id], np.int32))

    order = [(id, number) for number in range(1, steps + 1) for id in (1, 2)]
    answers = stub.ModelStreamInfer((step(*each) for each in order), timeout=15)
    assert [output(each.infer_response)[0] for each in answers] == [id * number for id, number in order]


@pytest.mark.parametrize("stalled", [stalled_over_http, stalled_over_grpc])
def test_a_shutdown_waits_for_a_reader_that_has_paused(tmp_path, stalled):
    with serve(tmp_path, {"pages": repeat(data_type="STRING")}) as server, stalled(server, "pages") as read:
        server.process.terminate()
        wait_until(lambda: "Waiting for in-flight requests" in server.log, "the shutdown")
        assert read() == PAGES


def test_the_exit_timeout_ends_the_wait_for_readers_that_never_read(tmp_path):
    server = serve(tmp_path, {"pages": repeat(data_type="STRING")}, "--exit-timeout-secs=1").__enter__()
    try:
        with stalled_over_http(server, "pages"), stalled_over_grpc(server, "pages"):
            assert server.stop() == 1
    finally:
        server.process.kill()
    assert "Exit timeout expired" in server.log
