"""Starting, being probed and stopping."""

import signal
import socket

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from support.control import wait_for_log
from support.metrics import wait_until_queued
from support.program import run
from support.scripted import ENGINES, Gate, mirror, scripted, serve, write_model
from support.server import Server, wait_until
from support.wire_grpc import INFER, Http2, failure, framed, open_channel, open_stub, request
from support.wire_http import JSON_SIZE, Http, ask, connect, infer_body, infer_message, infer_path, message
from tritonclient.grpc import service_pb2

HALF_BROKEN = {"echo": mirror(), "broken": mirror().replace("mirror", "absent")}


def readiness(server):
    """What HTTP, gRPC and gRPC's health service say, which must be the same."""
    with open_channel(server.grpc) as channel, open_stub(server.grpc) as stub:
        assert server.status("/v2/health/live") == 200
        assert stub.ServerLive(service_pb2.ServerLiveRequest()).live
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        (ready,) = {
            server.status("/v2/health/ready") == 200,
            stub.ServerReady(service_pb2.ServerReadyRequest()).ready,
            health.status == health.SERVING,
        }
    return ready


def wait_until_refusing(address):
    def is_refused():
        try:
            connect(address).close()
        except ConnectionError:
            return True
        return False

    wait_until(is_refused, f"{address} to close")


def test_the_server_is_live_and_serves_what_it_has_while_a_model_loads(tmp_path):
    gate = tmp_path / "gate"
    with serve(tmp_path, {"echo": mirror(), "heavy": scripted(load_gate=gate)}, wait_ready=False) as server:
        wait_for_log(server, "successfully loaded 'echo'")
        assert not readiness(server)
        assert server.status("/v2/models/heavy/ready") == 400
        assert ask(server.http, infer_path("echo"), infer_body([1])).data == [1]
        assert ask(server.http, infer_path("heavy"), infer_body([1])).status == 503
        with open_stub(server.grpc) as stub:
            assert failure(stub.ModelInfer, request("heavy", [1])) == (
                "UNAVAILABLE",
                "model 'heavy' is still loading",
            )
        assert ask(server.metrics, "/metrics").status == 200
        assert "Started HTTPService" not in server.log

        gate.touch()
        wait_for_log(server, "Started HTTPService")
        assert readiness(server)
        assert "| heavy | 1 | READY |" in server.log


def test_an_empty_repository_is_ready(tmp_path):
    with serve(tmp_path, {}) as server:
        assert readiness(server)


def test_a_model_that_fails_ends_the_server_by_default(tmp_path):
    for name, config in HALF_BROKEN.items():
        write_model(tmp_path, name, config)
    ended = run(f"--model-repository={tmp_path / 'models'}", ENGINES)
    assert ended.returncode == 1
    assert "failed to load 'broken'" in ended.stderr
    assert "failed to load all models" in ended.stderr


@pytest.mark.parametrize("strict", [True, False])
def test_without_exit_on_error_the_other_models_serve(tmp_path, strict):
    flags = ["--exit-on-error=false", f"--strict-readiness={strict}"]
    with serve(tmp_path, HALF_BROKEN | {"unreadable": "name: ["}, *flags, wait_ready=False) as server:
        wait_for_log(server, "Started HTTPService")
        assert readiness(server) == (not strict)
        assert ask(server.http, infer_path("echo"), infer_body([1])).data == [1]
        for model in ("broken", "unreadable"):
            assert server.status(f"/v2/models/{model}/ready") == 400
            reply = ask(server.http, infer_path(model), infer_body([1]))
            assert reply.status == 404
            assert str(tmp_path) not in reply.json["error"]


def test_a_config_that_does_not_parse_ends_the_server_but_does_not_count_against_readiness(tmp_path):
    with serve(tmp_path, {"unreadable": "name: ["}, "--exit-on-error=false") as server:
        assert readiness(server)
    assert "failed to load all models" in run(f"--model-repository={tmp_path / 'models'}").stderr


def test_a_missing_repository_is_named(tmp_path):
    ended = run(f"--model-repository={tmp_path / 'nowhere'}")
    assert ended.returncode == 1
    assert str(tmp_path / "nowhere") in ended.stderr


def test_without_its_repository_the_server_is_not_even_live(tmp_path):
    flags = (f"--model-repository={tmp_path / 'nowhere'}", "--exit-on-error=false")
    with Server(tmp_path, *flags, wait_ready=False) as server, open_stub(server.grpc) as stub:
        wait_for_log(server, "Started HTTPService")
        assert server.status("/v2/health/live") == 400
        assert not stub.ServerLive(service_pb2.ServerLiveRequest()).live


@pytest.mark.parametrize("service", ["http", "grpc", "metrics"])
def test_a_busy_port_is_named(tmp_path, service):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        ended = run(f"--model-repository={tmp_path}", f"--{service}-port={port}")
    assert ended.returncode == 1
    assert f"127.0.0.1:{port}' already in use" in ended.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_a_signal_lets_running_and_queued_requests_finish(tmp_path, number):
    with serve(tmp_path, {"slow": scripted()}) as server, Gate(server) as gate:
        with Http(server.http) as running, Http(server.http) as queued, Http(server.http) as idle:
            assert idle.ask(message("/v2")).status == 200
            running.send(infer_message("slow", [1], **gate.hold()))
            gate.wait_for("started")
            queued.send(infer_message("slow", [2]))
            wait_until_queued(server, "slow", 1)

            server.process.send_signal(number)
            assert idle.is_closed()
            wait_until_refusing(server.http)
            wait_until_refusing(server.grpc)
            server.process.send_signal(number)  # A second one changes nothing.
            gate.open()
            replies = [running.read(), queued.read()]
        assert [reply.data for reply in replies] == [[1], [2]]
        assert server.process.wait(60) == 0
        assert "successfully unloaded 'slow'" in server.log


def test_an_upload_and_a_download_under_way_outlast_sigterm(tmp_path):
    large = bytes(range(256)) * (1 << 16)  # More than the sockets hold.
    with serve(tmp_path, {"echo": mirror()}) as server:
        with Http(server.http) as uploading, Http(server.http) as downloading:
            uploading.send(
                message(
                    infer_path("echo"), b"", {JSON_SIZE: 0, "Content-Length": 4, "Expect": "100-continue"}
                )
            )
            assert uploading.read_head().status == 100
            downloading.send(message(infer_path("echo"), large, {JSON_SIZE: 0}))
            downloading.socket.recv(1, socket.MSG_PEEK)

            server.process.terminate()
            wait_until_refusing(server.http)
            assert uploading.ask(b"abcd").body.endswith(b"abcd")
            assert downloading.read().body.endswith(large)
        assert server.process.wait(60) == 0


def test_silent_connections_do_not_hold_up_the_exit(tmp_path):
    with serve(tmp_path, {}) as server, connect(server.http), connect(server.grpc), connect(server.metrics):
        assert server.stop() == 0


def test_the_exit_timeout_ends_a_request_that_never_finishes(tmp_path):
    server = serve(tmp_path, {"slow": scripted()}, "--exit-timeout-secs=1").__enter__()
    try:
        with Gate(server) as gate, Http2(server.grpc) as connection:
            connection.start(INFER, framed(request("slow", [1], **gate.hold())))
            connection.flush()
            gate.wait_for("started")
            assert server.stop() == 1
    finally:
        server.process.kill()
    assert "Exit timeout expired" in server.log


def test_sigterm_during_loading_ends_cleanly_once_the_load_in_hand_has(tmp_path):
    gate = tmp_path / "gate"
    with serve(tmp_path, {"heavy": scripted(load_gate=gate)}, wait_ready=False) as server:
        wait_for_log(server, "loading: heavy")
        server.process.terminate()
        wait_for_log(server, "Signal (15) received")
        gate.touch()
        assert server.process.wait(60) == 0
        assert "successfully unloaded 'heavy'" in server.log
