"""Health, metadata, config, and the lookup of routes, models and versions."""

from operator import itemgetter

from grpc_health.v1 import health_pb2

from .allowed import OVERLOOKED, Allowed, Reason, served_like
from .grpc_calls import SERVICE, Unary, rpc
from .http_calls import Http, as_json, get, model_path
from .models import LOADABLE, UNLOADABLE
from .pair import GRPC, Case, each, encoded, serve_both
from .tensors import Infer, arithmetic, x

UNKNOWN = "Request for unknown model: "
# The model, the version, and what a lookup says of them.
MISSING = {
    "name": ("absent", "", UNKNOWN + "'absent' is not found"),
    "name_with_version": ("absent", "1", UNKNOWN + "'absent'"),
    "version": ("all_versions", "3", UNKNOWN + "'all_versions' version 3 is not found"),
    "version_zero": ("all_versions", "0", UNKNOWN + "'all_versions' version 0 is not found"),
    "version_outside_policy": ("latest", "2", UNKNOWN + "'latest' version 2 is not found"),
    "version_without_folder": ("specific", "7", UNKNOWN + "'specific' version 7 is not found"),
    "broken_file": ("broken_file", "", UNKNOWN + "'broken_file' has no available versions"),
    "broken_file_version": ("broken_file", "1", UNKNOWN + "'broken_file' version 1 is not at ready state"),
    "broken_file_other_version": ("broken_file", "2", UNKNOWN + "'broken_file' version 2 is not found"),
    "broken_type": ("broken_type", "", UNKNOWN + "'broken_type' has no available versions"),
    "broken_type_version": ("broken_type", "1", UNKNOWN + "'broken_type' version 1 is not at ready state"),
    "broken_config": ("broken_config", "", UNKNOWN + "'broken_config' is not found"),
}
ROUTES = {"ModelReady": "/ready", "ModelMetadata": "", "ModelConfig": "/config", "ModelStatistics": "/stats"}


def over_both(name, method, model, version="", says=None, http=None, grpc=None):
    return {
        f"{name}-{method}-http": Case(get(model_path(model, version) + ROUTES[method]), says, http),
        f"{name}-{method}-grpc": Case(rpc(method, name=model, version=version), says, grpc),
    }


def grpc_health(service=""):
    request = health_pb2.HealthCheckRequest(service=service).SerializeToString()
    return Unary("/grpc.health.v1.Health/Check", request, health_pb2.HealthCheckResponse)


HEALTH = {
    "live-http": Case(get("/v2/health/live")),
    "ready-http": Case(get("/v2/health/ready")),
    "live-grpc": Case(rpc("ServerLive")),
    "ready-grpc": Case(rpc("ServerReady")),
    "standard-grpc": Case(grpc_health()),
    "standard_with_service-grpc": Case(grpc_health("anything")),
}


@each(HEALTH)
def test_health_beside_models_that_failed_to_load(pair, case):
    pair.check(case)


def test_health_when_every_model_loaded(tmp_path):
    with serve_both(tmp_path, {"scalar": LOADABLE["scalar"]}) as pair:
        assert pair.despina.status("/v2/health/ready") == 200
        for case in HEALTH.values():
            pair.check(case)


def test_health_without_strict_readiness(tmp_path):
    models = {"scalar": LOADABLE["scalar"]} | UNLOADABLE
    with serve_both(tmp_path, models, "--exit-on-error=false", "--strict-readiness=false") as pair:
        assert pair.despina.status("/v2/health/ready") == 200
        for case in HEALTH.values():
            pair.check(case)


def without_release(metadata):
    return metadata | {"version": type(metadata["version"]).__name__}


OWN_RELEASE = Allowed(Reason.IDENTITY, view=without_release)


@each(
    {"http": Case(get("/v2"), allowed=OWN_RELEASE), "grpc": Case(rpc("ServerMetadata"), allowed=OWN_RELEASE)}
)
def test_server_metadata(pair, case):
    pair.check(case)


def with_sorted_tensors(description):
    description = description.get("config", description)
    lists = description.keys() & {"input", "output", "inputs", "outputs"}
    return description | {key: sorted(description[key], key=itemgetter("name")) for key in lists}


# Where no config lists the tensors, despina keeps the graph's order and Triton has that of a hash table.
GRAPH_ORDER = Allowed(Reason.TRITON_QUIRK, view=with_sorted_tensors)


def described_models():
    cases = {}
    for method in ("ModelReady", "ModelMetadata", "ModelConfig"):
        for model in LOADABLE:
            allowed = GRAPH_ORDER if model == "bare_arithmetic" and method != "ModelReady" else None
            cases |= over_both(model, method, model, http=allowed, grpc=allowed)
        for version in ("1", "10", "02"):
            cases |= over_both(f"version_{version}", method, "all_versions", version)
    return cases


@each(described_models())
def test_a_model_is_described(pair, case):
    pair.check(case)


def test_a_model_without_config_lists_its_tensors_as_the_graph_does(pair):
    metadata = get("/v2/models/bare_arithmetic")(pair.despina).body
    names = [tensor["name"] for tensor in metadata["inputs"] + metadata["outputs"]]
    assert names == ["zeta", "alpha", "sum", "difference", "product"]


def missing_models():
    cases = {}
    for name, (model, version, says) in MISSING.items():
        cases |= over_both(name, "ModelMetadata", model, version, says)
        cases |= over_both(name, "ModelConfig", model, version, says)
        cases |= over_both(name, "ModelStatistics", model, version, "is not available")
        cases[f"{name}-ModelReady-http"] = Case(
            get(model_path(model, version) + "/ready"), "Model version not ready"
        )
        cases[f"{name}-ModelReady-grpc"] = Case(rpc("ModelReady", name=model, version=version))
        cases |= encoded(name, Infer(model, x("INT32", [1, 2]), version=version, id="7"), says)
    for version in ("-1", "-2", "one", "99999999999999999999", "1.5", "1x"):
        # Triton's gRPC side reads the digits that a version starts with. In a URL, these match no route.
        allowed = OVERLOOKED if version.startswith("1") else None
        request = Infer("all_versions", x("INT32", [1, 2]), version=version)
        cases |= encoded(f"version_{version}", request, "", allowed=allowed, over=GRPC)
        for method in ROUTES:
            cases |= over_both(f"version_{version}", method, request.model, version, "", grpc=allowed)
    cases["no_name-grpc"] = Case(rpc("ModelMetadata"), UNKNOWN)
    return cases


@each(missing_models())
def test_a_model_or_version_is_missing(pair, case):
    pair.check(case)


def wrong_method(method, path):
    return Case(Http(method, path), "Method Not Allowed")


FOREIGN = Allowed(Reason.SAFE_DEFAULT, despina=403)
PATHS = {
    **{
        f"unknown {path}": Case(get(path), "Not Found")
        for path in (
            "/",
            "/v1",
            "/v2/",
            "/v2/health",
            "/v2/health/live/",
            "/v2//health/live",
            "/V2/health/live",
            "/v2/models",
            "/v2/models/",
            "/v2/models/scalar/",
            "/v2/models/scalar/other",
            "/v2/models/scalar/versions",
            "/v2/models/scalar/versions/",
            "/v2/models/scalar/versions/1/",
            "/metrics",
        )
    },
    **{
        f"{method} {path}": wrong_method(method, path)
        for path in (
            "/v2",
            "/v2/health/live",
            "/v2/models/stats",
            *(f"/v2/models/scalar{end}" for end in ROUTES.values()),
        )
        for method in ("POST", "PUT", "DELETE")
    },
    "GET infer": wrong_method("GET", "/v2/models/scalar/infer"),
    "PUT infer": wrong_method("PUT", "/v2/models/scalar/infer"),
    "HEAD": Case(Http("HEAD", "/v2/health/live")),
    "query": Case(get("/v2/models/scalar?verbose=1")),
    "percent": Case(get("/v2/models/sc%61lar"), allowed=served_like(get("/v2/models/scalar"), triton=404)),
    "foreign_origin": Case(
        as_json(arithmetic(), headers={"Origin": "https://example.com"}), "--allow-origin", FOREIGN
    ),
    "foreign_host": Case(get("/v2", headers={"Host": "example.com"}), "--allow-host", FOREIGN),
    "unknown_rpc": Case(Unary(SERVICE + "Absent", b"", None), ""),
    "unknown_service": Case(Unary("/absent.Service/Call", b"", None), ""),
}


@each(PATHS)
def test_routing(pair, case):
    pair.check(case)
