"""HTTP/1.1 itself, on bare sockets."""

import json
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from support.metrics import metric, wait_until_queued
from support.scripted import Gate, mirror, scripted, serve
from support.server import wait_until
from support.wire_http import JSON_SIZE, Http, ask, infer_body, infer_message, infer_path, message

LIVE = "/v2/health/live"
ECHO = infer_path("echo")
BODY = json.dumps(infer_body([1, 2, 3])).encode()
CHUNKED = {"Transfer-Encoding": "chunked"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    models = {"echo": mirror(), "slow": scripted(), "queued": scripted()}
    with serve(tmp_path_factory.mktemp("transport"), models) as running:
        yield running


@pytest.fixture
def connection(server):
    with Http(server.http) as opened:
        yield opened


def in_chunks(body, size):
    pieces = [body[at : at + size] for at in range(0, len(body), size)]
    return b"".join(b"%x;note=1\r\n%s\r\n" % (len(p), p) for p in pieces) + b"0\r\nChecksum: none\r\n\r\n"


def test_a_connection_outlives_answers_and_errors(connection):
    for n in range(3):
        assert connection.ask(infer_message("echo", [n])).data == [n]
        assert connection.ask(message(ECHO, b"{")).status == 400
        assert connection.ask(message("/nowhere", b"a body to skip")).status == 404


def test_connection_close_is_honoured(connection):
    assert connection.ask(message(LIVE, headers={"Connection": "close"})).headers["connection"] == "close"
    assert connection.is_closed()


def test_http_1_0_closes_unless_asked_not_to(connection):
    kept = connection.ask(message(ECHO, BODY, {"Connection": "keep-alive", "Host": None}, version="1.0"))
    assert (kept.data, kept.headers["connection"]) == ([1, 2, 3], "keep-alive")
    assert connection.ask(message(ECHO, BODY, {"Host": None}, version="1.0")).data == [1, 2, 3]
    assert connection.is_closed()


def test_pipelined_answers_keep_their_order_behind_a_slow_one(server, connection):
    with Gate(server) as gate:
        later = b"".join(infer_message("echo", [n]) + message(LIVE) for n in range(1, 50))
        connection.send(infer_message("slow", [0], **gate.hold()) + later)
        gate.wait_for("started")
    assert connection.read().data == [0]
    for n in range(1, 50):
        assert connection.read().data == [n]
        assert connection.read().body == b""


def test_a_pipeline_far_longer_than_the_buffers_is_answered_whole(connection):
    rows = [np.full(1 << 16, n, np.int32).tobytes() for n in range(64)]
    with ThreadPoolExecutor(1) as writer:
        writer.submit(connection.send, b"".join(message(ECHO, row, {JSON_SIZE: 0}) for row in rows))
        assert all(connection.read().body.endswith(row) for row in rows)


def test_thousands_of_pipelined_requests_that_need_no_model(connection):
    with ThreadPoolExecutor(1) as writer:
        writer.submit(connection.send, message(LIVE) * 5000)
        assert {connection.read().status for _ in range(5000)} == {200}


@pytest.mark.parametrize("size", [1, 7, 1 << 20])
def test_chunked_bodies(connection, size):
    connection.send((message(ECHO, headers=CHUNKED, method="POST") + in_chunks(BODY, size)) * 2)
    assert [connection.read().data, connection.read().data] == [[1, 2, 3]] * 2


def test_a_chunk_larger_than_the_read_buffer(connection):
    data = list(range(100_000))
    chunks = in_chunks(json.dumps(infer_body(data)).encode(), 300_000)
    assert connection.ask(message(ECHO, headers=CHUNKED, method="POST") + chunks).data == data


def test_expect_100_is_answered_before_the_body_is_sent(connection):
    connection.send(message(ECHO, b"", {"Expect": "100-continue", "Content-Length": len(BODY)}))
    assert connection.read_head().status == 100
    assert connection.ask(BODY).data == [1, 2, 3]


def test_expect_100_is_refused_if_the_body_would_be(connection):
    connection.send(message(ECHO, b"", {"Expect": "100-continue", "Content-Length": 1 << 40}))
    assert connection.read_head().status == 400


@pytest.mark.parametrize(
    "whole",
    [message(ECHO, BODY), message(ECHO, headers=CHUNKED, method="POST") + in_chunks(BODY, 16)],
    ids=["sized", "chunked"],
)
def test_a_request_that_arrives_a_byte_at_a_time(server, connection, whole):
    with Http(server.http) as other:
        for byte in whole:
            connection.send(bytes([byte]))
            assert other.ask(message(LIVE)).status == 200  # Also gives the byte time to be read alone.
    assert connection.read().data == [1, 2, 3]


def test_header_names_ignore_case_and_a_stray_line_break_is_skipped(connection):
    raw = message(ECHO, b"\x07\0\0\0", {JSON_SIZE.upper(): 0}).replace(b"Content-Length", b"content-length")
    connection.send(raw + b"\r\n" + raw)
    assert [connection.read().body[-4:] for _ in range(2)] == [b"\x07\0\0\0"] * 2


def test_a_reply_to_head_has_no_body(connection):
    connection.send(message("/nowhere", method="HEAD") + message(LIVE))
    assert connection.read_head().status == 404
    assert connection.read().status == 200


def test_a_wrong_method_is_told_the_right_one(connection):
    for sent, allowed in [(message(ECHO), "POST"), (message(LIVE, b""), "GET")]:
        reply = connection.ask(sent)
        assert (reply.status, reply.headers["allow"]) == (405, allowed)


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_a_client_that_has_only_finished_sending_gets_its_answer(server, connection, version):
    with Gate(server) as gate:
        connection.send(message(infer_path("slow"), infer_body([5], **gate.hold()), version=version))
        connection.socket.shutdown(socket.SHUT_WR)
        gate.wait_for("started")
    assert connection.read().data == [5]
    assert connection.is_closed()


def test_a_half_closed_pipeline_is_answered_to_its_end(connection):
    connection.send(b"".join(infer_message("slow", [n]) for n in range(5)))
    connection.socket.shutdown(socket.SHUT_WR)
    assert [connection.read().data for _ in range(5)] == [[n] for n in range(5)]
    assert connection.is_closed()


@pytest.mark.parametrize("resets", [False, True], ids=["closes", "resets"])
def test_a_client_that_leaves_cancels_its_run(server, resets):
    with Gate(server) as gate:
        with Http(server.http) as leaver:
            leaver.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))
            leaver.send(infer_message("slow", [1], **gate.hold()))
            gate.wait_for("started")
        gate.wait_for("cancelled")
        assert ask(server.http, infer_path("slow"), infer_body([2])).data == [2]


def test_a_queued_request_whose_client_leaves_ends_as_cancelled(server, connection):
    with Gate(server) as first, Gate(server) as second:
        connection.send(infer_message("queued", [1], **first.hold()))
        first.wait_for("started")
        with Http(server.http) as leaver:
            leaver.send(infer_message("queued", [2], **second.hold()))
            wait_until_queued(server, "queued", 1)
        first.open()
        assert connection.read().data == [1]
        labels = {"model": "queued", "reason": "CANCELED"}
        wait_until(lambda: metric(server, "nv_inference_request_failure", **labels) == 1, "the cancellation")


def test_clients_that_leave_at_any_point_harm_nobody(server, connection):
    whole = message(ECHO, BODY)
    for length in range(0, len(whole) + 1, 3):
        with Http(server.http) as leaver:
            leaver.send(whole[:length])
    with Http(server.http) as leaver:
        leaver.send(message(ECHO, bytes(16 << 20), {JSON_SIZE: 0}))
        assert leaver.read_head().status == 200
    assert connection.ask(whole).data == [1, 2, 3]


def test_hundreds_of_connections_at_once(server):
    with ExitStack() as stack:
        connections = [stack.enter_context(Http(server.http)) for _ in range(200)]
        for n, each in enumerate(connections):
            each.send(infer_message("echo", [n]))
        assert [each.read().data for each in connections] == [[n] for n in range(200)]


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03\r\n\r\n", "not valid HTTP"),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "not valid HTTP"),
        (message(LIVE, headers={"Bad Name": "1"}), "not valid HTTP"),
        (message(ECHO, b"", {"Content-Length": -1}), "Content-Length"),
        (message(ECHO, b"", {"Content-Length": "9" * 30}), "Content-Length"),
        (message(ECHO, BODY, {"content-length": 1}), "Content-Length"),
        (message(ECHO, BODY, CHUNKED), "not valid HTTP"),
        (message(ECHO, headers=CHUNKED, method="POST") + b"xyz\r\n", "chunk"),
        (message(LIVE, headers={"Filler": "x" * 70_000}), "headers exceed"),
        (message("/" + "x" * 70_000), "headers exceed"),
    ],
    ids=lambda value: repr(value[-30:]) if isinstance(value, bytes) else "",
)
def test_what_is_not_http_is_refused_and_the_connection_closed(server, connection, sent, cause):
    reply = connection.ask(sent)
    assert reply.status == 400
    assert cause in reply.json["error"]
    assert connection.is_closed()
    assert server.status(LIVE) == 200


def test_a_body_in_an_unknown_transfer_encoding_is_not_taken_for_the_next_request(connection):
    connection.send(message(LIVE, headers={"Transfer-Encoding": "gzip"}) + message("/v2"))
    assert connection.read().status in (400, 501)
    assert connection.is_closed()
