"""Who can reach the server: its addresses, and the Host and Origin checks that keep web pages out."""

import psutil
import pytest
from support.scripted import mirror, serve
from support.wire_grpc import INFER, Http2, framed, request
from support.wire_http import Http, ask, infer_body, infer_path, message

PORTS = ["http", "grpc", "metrics"]
FRIEND = "https://app.example"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    flags = ["--allow-host=models.example", "--allow-host=other.example", f"--allow-origin={FRIEND}"]
    flags.append("--http-restricted-api=model-config:key=secret")
    with serve(tmp_path_factory.mktemp("access"), {"echo": mirror()}, *flags) as running:
        yield running


def refusal(server, port, host="localhost", origin=None):
    """Why a visitor with those headers is turned away, or None if it is served."""
    if port == "grpc":
        headers = {":authority": host} | ({"origin": origin} if origin else {})
        with Http2(server.grpc) as connection:
            ended = connection.call(INFER, framed(request("echo", [1])), headers)
        assert ended.status in ("OK", "PERMISSION_DENIED")
        return ended.details or None
    sent = (infer_path("echo"), infer_body([1])) if port == "http" else ("/metrics", None)
    reply = ask(getattr(server, port), *sent, {"Host": host, "Origin": origin})
    if reply.status == 200:
        return None
    assert reply.status == 403
    assert "access-control-allow-origin" not in reply.headers
    return reply.json["error"]


def listening(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    return {f"{each.laddr.ip}:{each.laddr.port}" for each in sockets if each.status == psutil.CONN_LISTEN}


@pytest.mark.parametrize(
    ("flags", "last_bytes"),
    [
        ([], "111"),
        (["--host=127.0.0.2"], "222"),
        (["--http-address=127.0.0.2"], "212"),
        (["--host=127.0.0.2", "--grpc-address=127.0.0.3", "--metrics-address=127.0.0.4"], "234"),
    ],
)
def test_only_loopback_listens_by_default_and_each_flag_moves_its_ports(tmp_path, flags, last_bytes):
    with serve(tmp_path, {}, *flags) as server:
        addresses = [getattr(server, port) for port in PORTS]
        assert listening(server) == set(addresses)
    assert [address.partition(":")[0] for address in addresses] == [f"127.0.0.{n}" for n in last_bytes]


@pytest.mark.parametrize("port", PORTS)
def test_this_machines_names_and_allowed_ones_are_served(server, port):
    hosts = ["localhost", "LocalHost:8000", "api.localhost", "127.0.0.1:1", "[::1]:8000"]
    for host in [*hosts, "models.example", "OTHER.example:443"]:
        assert refusal(server, port, host) is None, host


@pytest.mark.parametrize("port", PORTS)
def test_a_name_that_others_control_is_refused(server, port):
    for host in [
        "stranger.example",
        "localhost.example",
        "notlocalhost",
        "127.0.0.1.example",
        "x.models.example",
    ]:
        assert f"'{host}'; see --allow-host" in refusal(server, port, f"{host}:8000")
        assert "--allow-host" in refusal(server, port, host, origin=f"http://{host}")


@pytest.mark.parametrize("port", PORTS)
def test_only_the_servers_own_origin_and_allowed_ones_may_call(server, port):
    for origin in ["http://localhost:8000", FRIEND]:
        assert refusal(server, port, "localhost:8000", origin) is None
    for origin in [
        "https://stranger.example",
        "null",
        "http://localhost:3000",
        "http://app.example",
        f"{FRIEND}.org",
    ]:
        assert f"'{origin}' may not call this server; see --allow-origin" in refusal(
            server, port, "localhost:8000", origin
        )


def test_every_request_of_a_connection_is_checked_on_any_route(server):
    for path in ["/v2", "/v2/health/live", "/v2/models/stats", "/nowhere"]:
        with Http(server.http) as connection:
            assert connection.ask(message("/v2")).status == 200
            assert connection.ask(message(path, headers={"Origin": "https://stranger.example"})).status == 403


def test_an_allowed_page_passes_its_preflight_and_may_read_the_answer(server):
    with Http(server.http) as connection:
        asking = {"Origin": FRIEND, "Access-Control-Request-Method": "POST"}
        preflight = connection.ask(message(infer_path("echo"), headers=asking, method="OPTIONS"))
        answer = connection.ask(message(infer_path("echo"), infer_body([1]), {"Origin": FRIEND}))
        for reply in (preflight, answer):
            assert (reply.status, reply.headers["access-control-allow-origin"]) == (200, FRIEND)
        assert "access-control-allow-origin" not in connection.ask(message("/v2")).headers


def test_an_allowed_page_may_read_which_key_it_lacks(server):
    reply = ask(server.http, "/v2/models/echo/config", headers={"Origin": FRIEND})
    assert (reply.status, reply.headers["access-control-allow-origin"]) == (403, FRIEND)


def test_each_star_lifts_its_own_check_only(tmp_path):
    for flag, open_to_hosts in [("--allow-host=*", True), ("--allow-origin=*", False)]:
        with serve(tmp_path, {"echo": mirror()}, flag) as server:
            for port in PORTS:
                assert (refusal(server, port, host="stranger.example") is None) == open_to_hosts
                assert (refusal(server, port, origin="https://stranger.example") is None) != open_to_hosts


def test_no_route_changes_the_server_by_default(server):
    for path, body in [
        ("repository/models/echo/unload", {}),
        ("systemsharedmemory/region/r/register", {}),
        ("logging", {"log_info": False}),
        ("trace/setting", {"trace_rate": "1"}),
    ]:
        assert ask(server.http, f"/v2/{path}", body).status >= 400, path
    assert server.status("/v2/models/echo/ready") == 200
