"""When the server pings a gRPC connection, and when it ends one."""

from support.scripted import Gate, mirror, scripted, serve
from support.wire_grpc import INFER, STREAM_INFER, Http2, framed, open_stub, output, request

MODELS = {"echo": mirror(), "slow": scripted()}
ECHO = framed(request("echo", [1]))
PING = b"\0\0\x08\x06\0\0\0\0\0" + bytes(8)


def read_to_end(connection):
    """Answers nothing."""
    connection.flush()
    return b"".join(iter(lambda: connection.socket.recv(1 << 16), b""))


def test_a_client_that_answers_no_ping_is_cut_off_once_it_has_a_call(tmp_path):
    flags = ["--grpc-keepalive-time=1", "--grpc-keepalive-timeout=20"]
    with serve(tmp_path, MODELS, *flags) as server, Http2(server.grpc) as idle, Http2(server.grpc) as busy:
        busy.open(STREAM_INFER)
        assert read_to_end(busy).count(PING) == 1
        idle.round_trip()


def test_without_calls_it_is_pinged_only_by_request_and_for_as_long_as_it_answers(tmp_path):
    flags = ["--grpc-keepalive-time=1", "--grpc-keepalive-permit-without-calls=true"]
    with serve(tmp_path, MODELS, *flags) as server, Http2(server.grpc) as connection:
        for _ in range(5):
            connection.flush()
            while PING not in connection.socket.recv(1 << 16):
                pass
            connection.h2.ping(b"anything")  # Any frame is a sign of life.


def test_an_old_connection_takes_no_new_calls_but_its_streams_go_on(tmp_path):
    with serve(tmp_path, MODELS, "--grpc-max-connection-age=300") as server, Http2(server.grpc) as connection:
        stream = connection.open(STREAM_INFER)
        connection.wait(lambda: len(connection.goaways) == 2)
        connection.send(stream, ECHO)
        connection.h2.end_stream(stream)
        ended = connection.finish(stream)
        assert (ended.status, len(ended.data) > 0) == ("OK", True)
        read_to_end(connection)


def test_after_the_grace_its_calls_are_cancelled(tmp_path):
    flags = ["--grpc-max-connection-age=500", "--grpc-max-connection-age-grace=1"]
    with serve(tmp_path, MODELS, *flags) as server, Http2(server.grpc) as connection, Gate(server) as gate:
        connection.start(INFER, framed(request("slow", [1], **gate.hold())))
        read_to_end(connection)
        gate.wait_for("cancelled")


def test_grpcio_loses_no_call_while_its_connections_retire(tmp_path):
    with serve(tmp_path, MODELS, "--grpc-max-connection-age=5") as server, open_stub(server.grpc) as stub:
        assert [output(stub.ModelInfer(request("echo", [n])))[0] for n in range(500)] == list(range(500))


def test_sigterm_ends_a_stream_on_a_retired_connection(tmp_path):
    with serve(tmp_path, MODELS, "--grpc-max-connection-age=300") as server, Http2(server.grpc) as connection:
        stream = connection.open(STREAM_INFER)
        connection.wait(lambda: len(connection.goaways) == 2)
        server.process.terminate()
        assert connection.finish(stream).status == "UNAVAILABLE"
