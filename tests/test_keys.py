"""Restricted groups and the admin key, on every route and RPC."""

import pytest
from support.client import PROTOCOLS
from support.program import run
from support.scripted import mirror, serve
from support.wire_grpc import Http2, framed
from support.wire_http import Http, message
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException

MODEL = "/v2/models/echo"
KINDS = ("system", "cuda")
# By group. A star marks those that change the server.
ROUTES = {
    "health": ["GET /v2/health/live", "GET /v2/health/ready", f"GET {MODEL}/ready"],
    "metadata": ["GET /v2", f"GET {MODEL}", f"GET {MODEL}/versions/1"],
    "inference": [f"POST {MODEL}/{end}" for end in ("infer", "generate", "generate_stream")],
    "model-config": [f"GET {MODEL}/config"],
    "statistics": ["GET /v2/models/stats", f"GET {MODEL}/stats"],
    "model-repository": [
        "POST /v2/repository/index",
        *(f"*POST /v2/repository/models/absent/{end}" for end in ("load", "unload")),
    ],
    "shared-memory": [
        route.format(f"/v2/{kind}sharedmemory")
        for kind in KINDS
        for route in (
            "GET {}/status",
            "GET {}/region/r/status",
            "*POST {}/region/r/register",
            "*POST {}/unregister",
            "*POST {}/region/r/unregister",
        )
    ],
    "logging": ["GET /v2/logging", "*POST /v2/logging"],
    "trace": [f"{how} {start}/trace/setting" for how in ("GET", "*POST") for start in ("/v2", MODEL)],
}
RPCS = {
    "health": ["ServerLive", "ServerReady", "ModelReady", "/grpc.health.v1.Health/Check"],
    "metadata": [
        "ServerMetadata",
        "ModelMetadata",
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    ],
    "inference": ["ModelInfer", "ModelStreamInfer"],
    "model-config": ["ModelConfig"],
    "statistics": ["ModelStatistics"],
    "model-repository": ["RepositoryIndex", "*RepositoryModelLoad", "*RepositoryModelUnload"],
    "shared-memory": [
        rpc.format(f"{kind.title()}SharedMemory")
        for kind in KINDS
        for rpc in ("{}Status", "*{}Register", "*{}Unregister")
    ],
    "logging": ["LogSettings", "*LogSettings"],
    "trace": ["TraceSetting", "*TraceSetting"],
}
UPDATES = {
    "*LogSettings": service_pb2.LogSettingsRequest(settings={"log_info": {"bool_param": True}}),
    "*TraceSetting": service_pb2.TraceSettingRequest(settings={"trace_rate": {"value": ["9"]}}),
}
ADMIN = {"despina-admin-key": "open sesame"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    (folder / "key").write_bytes(b"\xef\xbb\xbfopen sesame\r\n")
    flags = [f"--admin-key-file={folder / 'key'}", "--allow-client-shm=true"]
    flags += [
        f"--{flag}={group}:Key-{group}=a:b={group}"
        for group in ROUTES
        for flag in ("http-restricted-api", "grpc-restricted-protocol")
    ]
    with serve(folder, {"echo": mirror()}, *flags, wait_ready=False) as running:
        yield running


def refusal_of_route(server, route, headers):
    method, path = route.lstrip("*").split()
    with Http(server.http) as connection:
        reply = connection.ask(message(path, b"{}", headers, method))
    assert reply.body not in (b'{"error":"Not Found"}', b'{"error":"Method Not Allowed"}'), route
    return reply.json["error"] if reply.status == 403 else ""


def refusal_of_rpc(server, rpc, headers):
    name = rpc.lstrip("*")
    path = name if name.startswith("/") else f"/inference.GRPCInferenceService/{name}"
    with Http2(server.grpc) as connection:
        ended = connection.call(path, framed(UPDATES.get(rpc, b"")), headers)
    assert "has no method" not in ended.details
    return ended.details if ended.status in ("UNAVAILABLE", "PERMISSION_DENIED") else ""


@pytest.mark.parametrize("group", ROUTES)
@pytest.mark.parametrize(
    ("calls", "refusal", "prefix"),
    [(ROUTES, refusal_of_route, ""), (RPCS, refusal_of_rpc, "triton-grpc-protocol-")],
    ids=PROTOCOLS,
)
def test_each_call_takes_its_groups_key_and_a_change_the_admin_key(server, calls, refusal, prefix, group):
    keys = {f"{prefix}key-{name}": f"a:b={name}" for name in ROUTES}
    header = f"{prefix}key-{group}"
    own = {header: keys.pop(header)}
    for call in calls[group]:
        for wrong in [
            {},
            {header: own[header][:-1]},
            {header: own[header] * 2},
            {header: own[header].upper()},
        ]:
            assert f"is restricted, expecting header '{prefix}Key-{group}'" in refusal(
                server, call, keys | ADMIN | wrong
            )
        for wrong in [{}, {"despina-admin-key": "open"}]:
            said = refusal(server, call, own | wrong)
            assert ("--admin-key" in said, "restricted" in said) == (call.startswith("*"), False), call
        said = refusal(server, call, own | ADMIN)
        assert ("--admin-key" in said, "restricted" in said) == (False, False), call


def test_the_list_above_holds_every_rpc():
    listed = {rpc.lstrip("*") for rpcs in RPCS.values() for rpc in rpcs}
    assert set(service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"].methods_by_name) <= listed


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_tritons_client_sends_a_key_that_came_from_the_environment(tmp_path, protocol):
    environment = {"DESPINA_ADMIN_KEY": ADMIN["despina-admin-key"]}
    other = "--grpc-restricted-protocol" if protocol == "http" else "--http-restricted-api"
    flags = ["--allow-client-shm=true", f"{other}=shared-memory,trace:k=v"]
    with (
        serve(tmp_path, {}, *flags, environment=environment) as server,
        PROTOCOLS[protocol].InferenceServerClient(getattr(server, protocol)) as client,
    ):
        with pytest.raises(InferenceServerException, match="despina-admin-key"):
            client.unregister_system_shared_memory()
        client.unregister_system_shared_memory(headers=ADMIN)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--http-restricted-api=health:secret"], "GROUPS:KEY=VALUE"),
        (["--http-restricted-api=health:secret="], "GROUPS:KEY=VALUE"),
        (["--http-restricted-api=secret:k=v"], "the groups are health, "),
        (
            ["--grpc-restricted-protocol=trace:a=secret", "--grpc-restricted-protocol=health,trace:b=secret"],
            "'trace'",
        ),
        (["--admin-key="], "printable"),
        (["--admin-key=secret\nline"], "printable"),
        (["--admin-key=secret", "--admin-key=secret2"], "another admin key"),
    ],
)
def test_a_bad_flag_is_a_usage_error_that_does_not_show_the_secret(flags, cause):
    ended = run("serve", *flags)
    assert (ended.returncode, cause in ended.stderr, "secret" in ended.stderr) == (1, True, False), (
        ended.stderr
    )


def start_up_error(*flags):
    """With no model named, a server that passes the check stops at the next one, before it opens any port."""
    return run("serve", *flags).stderr


@pytest.mark.parametrize(
    "power",
    [
        "--allow-client-shm=true",
        "--model-control-mode=explicit",
        "--allow-log-settings=true",
        "--trace-config=rate=1",
    ],
)
def test_a_server_that_strangers_could_change_does_not_start(power):
    for address in ["--host=0.0.0.0", "--http-address=::", "--grpc-address=0.0.0.0"]:
        assert "set --admin-key, or --waive-admin-key" in start_up_error(power, address)
    for flags in [
        ["--host=0.0.0.0"],
        [power, "--host=localhost"],
        [power, "--metrics-address=0.0.0.0"],
        [power, "--grpc-address=0.0.0.0", "--allow-grpc=false"],
        [power, "--host=0.0.0.0", "--admin-key=k"],
        [power, "--host=0.0.0.0", "--waive-admin-key"],
    ]:
        assert "--model-repository must be specified" in start_up_error(*flags), flags
