"""A client's mistake gets a status that blames the client and names the cause, and harms nobody."""

import gzip
import json
import random
import struct

import numpy as np
import pytest
from support.onnx_models import add_model, graph, node, value
from support.scripted import mirror, pair, scripted, serve
from support.wire_grpc import INFER, Http2, framed, output, request
from support.wire_http import JSON_SIZE, Http, infer_body, infer_message, infer_path, message
from tritonclient.grpc import service_pb2

LIMIT = 1 << 20
CLIENT_STATUSES = {"INVALID_ARGUMENT", "NOT_FOUND", "RESOURCE_EXHAUSTED"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad_input")
    relu = graph([node("Relu", ["IN0"], ["OUT0"])], [value("IN0", ["n", "m"])], [value("OUT0", ["n", "m"])])
    add_model(folder / "models", "relu", relu)
    models = {
        "echo": mirror(),
        "matrix": mirror(tensors=pair(dims="[-1, -1]")),
        "fixed": mirror("max_batch_size: 2", tensors=pair(dims="[2]")),
        "two": scripted("max_batch_size: 4", tensors=pair() + pair("1")),
        "bytes": mirror(tensors=pair(data_type="STRING")),
        "small": mirror(tensors=pair(data_type="UINT8")),
    }
    with serve(folder, models, f"--http-max-input-size={LIMIT}") as running:
        yield running


@pytest.fixture
def http(server):
    with Http(server.http) as connection:
        yield connection
    with Http(server.http) as connection:
        assert connection.ask(infer_message("echo", [1, 2])).data == [1, 2]


@pytest.fixture
def http2(server):
    with Http2(server.grpc) as connection:
        yield connection
        assert output(connection.burst([request("echo", [1, 2])])[0].messages()[0]).tolist() == [1, 2]


def given(shape=(2,), data=bytes(8), name="IN0", datatype="INT32"):
    return {"name": name, "datatype": datatype, "shape": list(shape)}, data


def over_http(model, inputs, outputs=(), parameters=None):
    head = {
        "inputs": [tensor | {"parameters": {"binary_data_size": len(data)}} for tensor, data in inputs],
        "outputs": [{"name": name, "parameters": settings} for name, settings in outputs],
        "parameters": parameters,
    }
    text = json.dumps(head).encode()
    return message(infer_path(model), text + b"".join(data for _, data in inputs), {JSON_SIZE: len(text)})


def over_grpc(model, inputs, outputs=(), parameters=None):
    built = request(model, parameters=parameters)
    for tensor, data in inputs:
        built.inputs.add(**tensor)
        built.raw_input_contents.append(data)
    for name, settings in outputs:
        built.outputs.add(name=name, parameters=request("", parameters=settings).parameters)
    return built


def strings(shape, data):
    return "bytes", [given(shape, data, datatype="BYTES")]


# What is wrong: the arguments of `over_http` and `over_grpc`, and the words that must be in the error.
MISTAKES = {
    "input name": (("echo", [given(name="IN9")]), ["'IN9'", "'IN0'"]),
    "no inputs": (("echo", []), ["got 0 inputs", "'IN0'"]),
    "missing input": (("two", [given([1, 2])]), ["got 1 inputs", "'IN1'"]),
    "repeated input": (("echo", [given(), given()]), ["'IN0' already exists"]),
    "output name": (("echo", [given()], [("OUT9", {})]), ["'OUT9'", "'OUT0'"]),
    "repeated output": (("echo", [given()], [("OUT0", {})] * 2), ["'OUT0' already exists"]),
    "other type": (("echo", [given(datatype="FP32")]), ["FP32", "INT32"]),
    "unknown type": (("echo", [given(datatype="int32")]), ["'int32'"]),
    "rank": (("echo", [given([1, 2])]), ["[-1]", "[1,2]"]),
    "size": (("fixed", [given([2, 1])]), ["[-1,2]", "[2,1]"]),
    "no batch dimension": (("fixed", [given([], bytes(4))]), ["batch dimension"]),
    "batch too large": (("fixed", [given([3, 2], bytes(24))]), ["<= 2", "3"]),
    "batches differ": (("two", [given([1, 2]), given([2, 1], name="IN1")]), ["'IN1' batch size"]),
    "too few bytes": (("echo", [given(data=bytes(7))]), ["'IN0'", "8", "7"]),
    "too many bytes": (("echo", [given(data=bytes(12))]), ["'IN0'", "8", "12"]),
    "negative size": (("echo", [given([-1])]), ["negative"]),
    "two negative sizes": (("matrix", [given([-1, -2])]), ["negative"]),
    "elements wrap to none": (("matrix", [given([1 << 32, 1 << 32], b"")]), ["'IN0'", "4294967296"]),
    "bytes wrap to eight": (("echo", [given([(1 << 62) + 2])]), ["'IN0'", str((1 << 62) + 2)]),
    "too many dimensions": (("echo", [given([1] * 65, bytes(4))]), ["more than 64 dimensions"]),
    "string overruns": (strings([1], struct.pack("<I", 2**32 - 1) + b"abc"), ["'IN0'"]),
    "string length cut short": (strings([1], b"\0\0"), ["'IN0'"]),
    "too few strings": (strings([1 << 40], bytes(8)), ["'IN0'", str(1 << 40)]),
    "too many strings": (strings([1], bytes(8)), ["'IN0'"]),
    "classes of text": ((*strings([2], bytes(8)), [("OUT0", {"classification": 1})]), ["classification"]),
    "negative classes": (("echo", [given()], [("OUT0", {"classification": -1})]), ["'classification'"]),
    "parameter type": (("echo", [given()], [], {"priority": "high"}), ["'priority'"]),
    "reserved parameter": (("echo", [given()], [], {"triton_x": 1}), ["'triton_x'", "reserved"]),
    "too many parameters": (("echo", [given()], [], {str(n): 1 for n in range(16385)}), ["16384"]),
}


def assert_refused(reply, *causes, status=400):
    assert reply.status == status, reply.body[:300]
    assert [cause for cause in causes if cause not in reply.json["error"]] == [], reply.json["error"]


def assert_failed(ended, *causes, statuses=CLIENT_STATUSES - {"NOT_FOUND"}):
    assert ended.status in statuses, ended.details
    assert [cause for cause in causes if cause not in ended.details] == [], ended.details


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_over_http(http, mistake):
    arguments, causes = MISTAKES[mistake]
    assert_refused(http.ask(over_http(*arguments)), *causes)
    assert http.ask(infer_message("echo", [3])).data == [3]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_over_grpc(http2, mistake):
    arguments, causes = MISTAKES[mistake]
    assert_failed(http2.call(INFER, framed(over_grpc(*arguments))), *causes)


def test_an_unknown_model_or_version(http, http2):
    assert_refused(http.ask(infer_message("absent", [1])), "'absent'", status=404)
    assert_refused(http.ask(message(infer_path("absent"), b"{")), "'absent'", status=404)
    assert_refused(http.ask(infer_message("echo/versions/7", [1])), "version 7", status=404)
    assert_refused(http.ask(infer_message("echo/versions/" + "9" * 30, [1])), "version")
    assert_refused(http.ask(infer_message("%ff%00%2e%2e%2f", [1])), "unknown model", status=404)
    wordy = request("echo", [1])
    wordy.model_version = "latest"
    absent, endless, unnumbered = http2.burst(
        [request("absent 100% ż", [1]), request("ż" * 50_000, [1]), wordy]
    )
    assert_failed(absent, "'absent 100% ż'", statuses={"NOT_FOUND"})
    assert_failed(endless, "unknown model", statuses={"NOT_FOUND"})
    assert_failed(unnumbered, "'latest'")


def with_input(**members):
    return {"inputs": [infer_body([1, 2])["inputs"][0] | members]}


GOOD = json.dumps(infer_body([1, 2])).encode()
BAD_JSON = {
    "cut short": (GOOD[:-3], "JSON"),
    "trailing text": (GOOD + b"{}", "JSON"),
    "not JSON": (b"inputs=1", "JSON"),
    "not UTF-8": (GOOD.replace(b"IN0", b"\xff"), "UTF-8"),
    "missing comma": (GOOD.replace(b"1, 2", b"1 2"), "JSON"),
    "broken in a member that is skipped": (b'{"note": [1 2 oops,,], ' + GOOD[1:], "JSON"),
    "not an object": (b"[]", "object"),
    "no inputs": ({}, "'inputs'"),
    "inputs is no list": ({"inputs": {}}, "'inputs'"),
    "input is no object": ({"inputs": [1]}, "'inputs'"),
    "id is no string": (infer_body([1], id=5), "'id'"),
    "nested parameter": (infer_body([1], parameters={"deep": [1]}), "'deep'"),
    "no name": (with_input(name=None), "'name'"),
    "no datatype": (with_input(datatype=None), "'datatype'"),
    "no shape": (with_input(shape=None), "'shape'"),
    "no data": (with_input(data=None), "'data'"),
    "data twice": (with_input(parameters={"binary_data_size": 8}), "only one of"),
    "fractional size": (with_input(shape=[1.5]), "'shape'"),
    "size beyond 64 bits": (with_input(shape=[1 << 64]), "'shape'"),
    "data is no list": (with_input(data=1), "'data'"),
    "too few elements": (with_input(shape=[3]), "3 elements, but there are 2"),
    "too many elements": (with_input(shape=[1]), "1 elements, but there are 2"),
    "elements for an empty shape": (with_input(shape=[0]), "shape does not match"),
    "far too few elements": (with_input(shape=[1 << 40]), str(1 << 40)),
    "text for a number": (with_input(data=[1, "2"]), "element 1"),
    "null for a number": (with_input(data=[1, None]), "element 1"),
    "fraction for an integer": (with_input(data=[1, 2.5]), "2.5"),
    "NaN for an integer": (with_input(data=[1, float("nan")]), "NaN"),
    "out of range": (with_input(data=[1, 1 << 31]), str(1 << 31)),
    "over-nested data": (GOOD.replace(b"[1, 2]", b"[" * 100_000 + b"1, 2" + b"]" * 100_000), "nests"),
    "over-nested and open": (b'{"note":' + b"[" * 500_000, "JSON"),
}


@pytest.mark.parametrize("mistake", BAD_JSON)
def test_bad_json(http, mistake):
    body, cause = BAD_JSON[mistake]
    assert_refused(http.ask(message(infer_path("echo"), body)), cause)


def test_a_raw_body_that_cannot_be_the_models_input(http):
    for model, cause in [("two", "only have 1 input"), ("matrix", "cannot settle the shape")]:
        assert_refused(http.ask(message(infer_path(model), bytes(8), {JSON_SIZE: 0})), cause)


BINARY = json.dumps(with_input(data=None, parameters={"binary_data_size": 8})).encode()
BOMB = gzip.compress(b" " * (8 * LIMIT))
BAD_BODIES = {
    "binary part too short": (BINARY + bytes(5), {JSON_SIZE: len(BINARY)}, "3 additional bytes"),
    "binary part too long": (BINARY + bytes(9), {JSON_SIZE: len(BINARY)}, "1 bytes are left over"),
    "JSON size beyond the body": (GOOD, {JSON_SIZE: 1000}, JSON_SIZE),
    "JSON size is negative": (GOOD, {JSON_SIZE: -1}, JSON_SIZE),
    "raw body of half an element": (bytes(6), {JSON_SIZE: 0}, "byte size"),
    "oversized": (GOOD.ljust(LIMIT + 1), {}, "--http-max-input-size"),
    "oversized by its own account": (b"", {"Content-Length": 1 << 50}, "--http-max-input-size"),
    "oversized JSON part": (GOOD, {JSON_SIZE: LIMIT + 1}, "--http-max-input-size"),
    "oversized binary part": (BINARY, {JSON_SIZE: len(BINARY), "Content-Length": 1 << 31}, "maximum allowed"),
    "oversized chunks": (
        b"%x\r\n" % (1 << 40) + bytes(2 * LIMIT),
        {"Content-Length": None, "Transfer-Encoding": "chunked"},
        "--http-max-input-size",
    ),
    "oversized once unpacked": (BOMB, {"Content-Encoding": "gzip"}, "--http-max-input-size"),
    "not gzip": (GOOD, {"Content-Encoding": "gzip"}, "decompress"),
    "gzip cut short": (gzip.compress(GOOD)[:-9], {"Content-Encoding": "gzip"}, "cut short"),
}


@pytest.mark.parametrize("mistake", BAD_BODIES)
def test_a_bad_body(http, mistake):
    body, headers, cause = BAD_BODIES[mistake]
    assert_refused(http.ask(message(infer_path("echo"), body, headers)), cause)


def test_json_that_is_left_open_does_not_run_on_into_the_bytes_behind_it(http):
    for text in [b'{"note": [{}', b'{"note": {"a": {}', b'{"inputs": [{"a": [{"b": 1}]}', GOOD[:-2]]:
        for behind in b',]}[{":1 ':
            sent = message(infer_path("echo"), text + bytes([behind]) * 64, {JSON_SIZE: len(text)})
            assert_refused(http.ask(sent), "JSON")


def test_a_body_of_exactly_the_limit_is_served(http):
    assert http.ask(message(infer_path("echo"), GOOD.ljust(LIMIT))).data == [1, 2]


def test_an_unknown_content_encoding_is_the_clients_mistake(http):
    reply = http.ask(message(infer_path("echo"), GOOD, {"Content-Encoding": "br"}))
    assert_refused(reply, "'br'", status=415)
    assert "gzip" in reply.headers["accept-encoding"]


def typed(model, datatype, raw=(), **contents):
    tensor = {"name": "IN0", "datatype": datatype, "shape": [2], "contents": contents}
    return service_pb2.ModelInferRequest(model_name=model, inputs=[tensor], raw_input_contents=raw)


BAD_MESSAGES = {
    "not protobuf": (b"\xff" * 20, "message"),
    "cut short": (request("echo", [1, 2]).SerializeToString()[:-1], "message"),
    "over-nested": (b"\x7b" * 100_000, "message"),
    "wrong field": (typed("echo", "INT32", fp32_contents=[1, 2]), "field for INT32"),
    "too few values": (typed("echo", "INT32", int_contents=[1]), "byte size"),
    "out of range": (typed("small", "UINT8", uint_contents=[1, 256]), "256"),
    "typed and raw": (typed("echo", "INT32", [bytes(8)], int_contents=[1, 2]), "raw_input_contents"),
    "empty parameter": (service_pb2.ModelInferRequest(model_name="echo", parameters={"p": {}}), "'p'"),
}


@pytest.mark.parametrize("mistake", BAD_MESSAGES)
def test_a_bad_message(http2, mistake):
    sent, cause = BAD_MESSAGES[mistake]
    assert_failed(http2.call(INFER, framed(sent)), cause)


def test_a_message_that_is_oversized_once_unpacked(http2):
    assert_failed(http2.call(INFER, framed(BOMB, compressed=True), {"grpc-encoding": "gzip"}), "decompressed")


def test_empty_tensors_with_enormous_sizes_are_served_or_refused_under_load(http2):
    """They cost a client nothing to send, and their rows add up to more than an integer holds."""
    shapes = [[1 << 62, 0], [0, 1 << 62], [(1 << 63) - 1, 0], [1, 0]]
    for shape in shapes * 3:
        for ended in http2.burst([over_grpc("relu", [given(shape, b"", datatype="FP32")])] * 16):
            assert ended.status in {"OK", *CLIENT_STATUSES}, ended.details
            assert [list(each.outputs[0].shape) for each in ended.messages()] in ([], [shape])


def mutations(originals, fragments, count):
    generator = random.Random(1)
    for _ in range(count):
        which = generator.randrange(len(originals))
        data = bytearray(originals[which])
        for _ in range(generator.randint(1, 3)):
            at = generator.randrange(len(data) + 1)
            patch = generator.choice(
                [b"", generator.randbytes(1), generator.choice(fragments), data[at // 2 : at]]
            )
            data[at : at + generator.choice([0, 1, 1, 2, 8])] = patch
        yield which, bytes(data)


def test_mutated_json_is_served_or_blamed_on_the_client(http):
    outputs = [{"name": "OUT0", "parameters": {"classification": 2, "binary_data": False}}]
    bodies = {
        "echo": infer_body([1, -2, 3], id="x", outputs=outputs, parameters={"priority": 1, "p": 0.5}),
        "bytes": infer_body(["a", "\u017c\n"], "BYTES"),
        "relu": with_input(datatype="FP32", shape=[2, 2], data=[[1.5, -2e3], [float("nan"), 0]]),
    }
    originals = [
        json.dumps(body, sort_keys=order).encode() for order in (False, True) for body in bodies.values()
    ]
    fragments = (
        rb'{ } [ ] " , : \ \ud800 null true - 0 1e999 -1 NaN 9223372036854775807 "data":[] "shape":[0],'
    )
    statuses = set()
    for which, body in mutations(originals, fragments.split(), 5000):
        reply = http.ask(message(infer_path(list(bodies)[which % len(bodies)]), body))
        assert reply.status in (200, 400), body
        assert ("outputs" if reply.status == 200 else "error") in reply.json, body
        statuses.add(reply.status)
    assert statuses == {200, 400}


def test_mutated_protobuf_is_served_or_blamed_on_the_client(http2):
    messages = [
        over_grpc("echo", [given()], [("OUT0", {"classification": 1})], {"priority": 1, "p": "text"}),
        over_grpc(*strings([2], b"\1\0\0\0a\2\0\0\0bc")),
        request("relu", IN0=np.ones((2, 3), np.float32), id="x"),
        typed("small", "UINT8", uint_contents=[1, 2]),
    ]
    originals = [each.SerializeToString(deterministic=True) for each in messages]
    fragments = [
        b"\0",
        b"\x3a\x00",
        b"\x3a\x7f",
        b"\x2a\x00",
        b"\xff" * 9 + b"\x01",
        b"\x80" * 11,
        b"\x3b",
        b"\x3c",
    ]
    statuses = set()
    for _, data in mutations(originals, fragments, 3000):
        ended = http2.call(INFER, framed(data))
        assert ended.status in {"OK", *CLIENT_STATUSES}, (data, ended.details)
        assert len(ended.messages()) == (ended.status == "OK")
        statuses.add(ended.status)
    assert {"OK", "INVALID_ARGUMENT", "NOT_FOUND"} <= statuses
