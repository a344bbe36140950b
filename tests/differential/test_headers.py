"""Parameters, forwarded headers and restricted groups."""

import pytest
from support.scripted import journal, scripted

from .grpc_calls import as_raw, as_stream, rpc
from .http_calls import Http, as_json, get
from .pair import Case, each, serve_both
from .tensors import Infer, Tensor
from .twins import twins

FLAGS = [
    "--http-header-forward-pattern=tenant|(?-i)Exact",
    "--grpc-header-forward-pattern=TENANT|^te$|^grpc-|^content|^timeout",
    "--http-restricted-api=metadata,model-config:Team-Key=v",
    "--grpc-restricted-protocol=metadata,model-config:team=v",
]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    models = {"noted": twins(scripted(journal="parameters"))}
    with serve_both(tmp_path_factory.mktemp("headers"), models, *FLAGS) as both:
        yield both


PARAMETERS = {"flag": True, "number": -3, "real": 0.5, "text": "żółw", "priority": 1, "timeout": 60_000_000}
REQUEST = Infer("noted", [Tensor("IN0", "INT32", [1], [1])], parameters=PARAMETERS)
HEADERS = {"X-Tenant": "a", "Exact": "b", "x-exact": "c"}
METADATA = (("x-tenant", "a"), ("other", "b"))
GENERATE = b'{"IN0": 1, "id": "7", "priority": "high", "parameters": {"timeout": 0.5, "flag": false}}'


@pytest.mark.parametrize(
    "call",
    [
        as_json(REQUEST, headers=HEADERS),
        as_raw(REQUEST, metadata=METADATA),
        as_stream(REQUEST, metadata=(*METADATA, ("timeout-of-mine", "c"))),
        Http("POST", "/v2/models/noted/generate", GENERATE, HEADERS),
    ],
    ids=["http", "unary", "stream", "generate"],
)
def test_what_reaches_the_model(pair, call):
    def script(server):
        yield call(server)
        yield journal(server, "noted")[-1]["requests"][0]["parameters"]

    assert pair.converse(script)[1]


def with_key(value):
    return {"metadata": [("triton-grpc-protocol-team", value)]}


@each(
    {
        "missing": Case(get("/v2/models/noted"), "This API is restricted, expecting header 'Team-Key'"),
        "wrong": Case(get("/v2/models/noted/config", headers={"Team-Key": "V"}), "This API is restricted"),
        "other-group": Case(get("/v2/models/noted/ready")),
        "right": Case(get("/v2/models/absent", headers={"team-key": "v"}), "unknown model"),
        "missing-grpc": Case(rpc("ServerMetadata"), "This protocol is restricted, expecting header"),
        "wrong-grpc": Case(rpc("ModelConfig", options=with_key("V")), "This protocol is restricted"),
        "other-group-grpc": Case(rpc("ModelReady", name="noted")),
        "right-grpc": Case(rpc("ModelMetadata", options=with_key("v"), name="absent"), "unknown model"),
    }
)
def test_restricted_groups(pair, case):
    pair.check(case)
