"""What reaches a model of a request's parameters and headers."""

import urllib.request

import pytest
from support.client import Client
from support.program import run
from support.scripted import journal, scripted, serve
from support.wire_grpc import STREAM_INFER, Http2, framed, request
from support.wire_http import ask, infer_body, infer_path
from tritonclient.grpc.service_pb2 import ModelStreamInferResponse

MODELS = {"noted": scripted(journal="parameters"), "plain": scripted()}
FLAGS = [
    "--http-header-forward-pattern=tenant|(?-i)Exact|key|^timeout$",
    "--grpc-header-forward-pattern=TENANT|key|^fail$",
    "--admin-key=secret-one",
    "--http-restricted-api=statistics:stats-key=secret-two",
    "--grpc-restricted-protocol=statistics:stats-key=secret-two",
    "--log-verbose=1",
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("parameters"), MODELS, *FLAGS) as running:
        yield running


def last_parameters(server):
    return journal(server, "noted")[-1]["requests"][0]["parameters"]


def seen(server, caller, **options):
    assert caller.infer("noted", [1], **options)["OUT0"] == [1]
    return last_parameters(server)


def test_custom_parameters_keep_their_types_and_reserved_ones_are_consumed(server, caller):
    sent = {"flag": True, "least": -(2**63), "most": 2**63 - 1, "real": 2.0, "text": "żółw", "empty": ""}
    got = seen(
        server, caller, parameters=sent, priority=1, timeout=60_000_000, sequence_id="s", sequence_start=True
    )
    assert {name: repr(value) for name, value in got.items()} == {
        name: repr(value) for name, value in sent.items()
    }


def test_matching_headers_become_strings_and_overrule_the_body(server, caller):
    headers = {"x-tenant-id": "7", "x-other": "no"}
    assert seen(server, caller, headers=headers, parameters={"x-tenant-id": 8, "p": 1}) == {
        "x-tenant-id": "7",
        "p": 1,
    }


def test_credentials_are_neither_forwarded_nor_logged(server, caller):
    headers = {
        "despina-admin-key": "secret-one",
        "stats-key": "secret-two",
        "triton-grpc-protocol-stats-key": "secret-two",
        "other-key": "public",
    }
    assert seen(server, caller, headers=headers) == {"other-key": "public"}
    assert "secret-" not in server.log


def test_http_matches_in_any_case_unless_told_otherwise(server):
    headers = {"X-Tenant": "a", "Exact": "b", "x-exact": "c", "Despina-Admin-key": "secret-one"}
    assert ask(server.http, infer_path("noted"), infer_body([1]), headers).status == 200
    assert last_parameters(server) == {"X-Tenant": "a", "Exact": "b"}


def test_a_header_with_a_reserved_name_fails_the_request(server):
    reply = ask(server.http, infer_path("noted"), infer_body([1]), {"timeout": "1"})
    assert (reply.status, "'timeout'" in reply.json["error"]) == (400, True)


def test_each_request_of_a_stream_gets_its_metadata(server, stub):
    list(stub.ModelStreamInfer(iter([request("noted", [1])] * 2), metadata=[("tenant", "t")]))
    requests = [each for run in journal(server, "noted") for each in run["requests"]]
    assert [each["parameters"] for each in requests[-2:]] == [{"tenant": "t"}] * 2


def test_an_error_that_is_not_utf8_does_not_break_a_stream(server):
    with Http2(server.grpc) as connection:
        ended = connection.call(
            STREAM_INFER, framed(request("plain", [1])), {"fail": b"caf\xe9 \xc3\xa9 \xc3"}
        )
    [answer] = ended.messages(ModelStreamInferResponse)
    assert answer.error_message == "caf\ufffd é \ufffd"


def test_generate_passes_every_name_on_and_forwards_no_header(server):
    body = b'{"IN0": 1, "id": "7", "priority": "high", "parameters": {"timeout": 0.5}}'
    url = f"http://{server.http}/v2/models/noted/generate"
    urllib.request.urlopen(urllib.request.Request(url, body, {"tenant": "t"})).read()
    assert last_parameters(server) == {"id": "7", "priority": "high", "timeout": 0.5}


def test_nothing_is_forwarded_by_default(tmp_path):
    with serve(tmp_path, MODELS) as server:
        for protocol in ("http", "grpc"):
            with Client(server, protocol) as caller:
                assert seen(server, caller, headers={"tenant": "t", "traceparent": "p"}) == {}


def test_a_bad_pattern_is_a_usage_error():
    ended = run("serve", "--http-header-forward-pattern=(")
    assert ended.returncode == 1
    assert "--http-header-forward-pattern: '(' is not a regular expression" in ended.stderr
