"""The same calls and the same changes to the repository take both servers through the same states."""

import json
import shutil

import pytest
from support.client import PROTOCOLS
from support.control import ALL_VERSIONS, EXPLICIT, Admin, adder, chain, onnx_config, put
from support.scripted import instances
from support.server import wait_until

from .allowed import BAD_REQUEST, Allowed, Reason
from .grpc_calls import rpc
from .http_calls import Http
from .pair import Case, each, serve_both

ONNX_JSON = json.dumps({"backend": "onnxruntime"})
HURRY = ["--exit-timeout-secs=0"]  # Or Triton waits half a minute for two of the models here to unload.


def adding(*amounts, config=None):
    versions = {f"{version}/model.onnx": adder(amount) for version, amount in enumerate(amounts, 1)}
    return versions | {"config.pbtxt": config or onnx_config()}


def ensemble(*steps, **options):
    return {"config.pbtxt": chain(*steps, **options), "1/.keep": ""}


def view(admin, *names):
    """What a client can tell of these models, and of the server."""
    admin.settle()
    answers = [(admin.infer(name, [0]), admin.infer(name, [0], model_version="1")) for name in names]
    return [admin.states(name) for name in names], answers, admin.is_ready()


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    models = {"idle": adding(1), "unparsable": {"config.pbtxt": "name: [", "1/.keep": ""}}
    folder = tmp_path_factory.mktemp("control")
    with serve_both(
        folder, models, EXPLICIT, triton=HURRY, despina=["--allow-load-files=true"], ready=()
    ) as both:
        wait_until(Admin(both.despina).is_ready, "despina")
        yield both


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


def load(name, body=None):
    return Http("POST", f"/v2/repository/models/{name}/load", body and json.dumps(body).encode())


NO_FOLDER = Allowed(Reason.CLIENT_MISTAKE, despina=404, triton=500)
CANNOT_READ = "failed to poll from model repository"


@each(
    {
        "index": Case(Http("POST", "/v2/repository/index")),
        "index-ready": Case(Http("POST", "/v2/repository/index", b'{"ready": true}')),
        "index-grpc": Case(rpc("RepositoryIndex")),
        "index-of-one-repository": Case(rpc("RepositoryIndex", repository_name="r"), "not supported"),
        "load-from-one-repository": Case(
            rpc("RepositoryModelLoad", repository_name="r", model_name="idle"), ""
        ),
        "unload-unknown": Case(Http("POST", "/v2/repository/models/absent/unload")),
        "unload-unknown-grpc": Case(rpc("RepositoryModelUnload", model_name="absent")),
        "load-unknown": Case(load("absent"), CANNOT_READ, NO_FOLDER),
        "load-unknown-grpc": Case(rpc("RepositoryModelLoad", model_name="absent"), CANNOT_READ, NO_FOLDER),
        "load-unparsable": Case(load("unparsable"), CANNOT_READ, BAD_REQUEST),
        "unknown-field": Case(load("idle", {"parameters": {"config": '{"x": 1}'}}), CANNOT_READ, BAD_REQUEST),
        "unknown-parameter": Case(load("idle", {"parameters": {"x": "y"}}), "", BAD_REQUEST),
        "unknown-parameter-grpc": Case(
            rpc("RepositoryModelLoad", model_name="idle", parameters={"x": {"string_param": "y"}}), ""
        ),
    }
)
def test_single_calls(pair, case):
    pair.check(case)


def test_versions_and_statistics_through_reloads(pair, protocol):
    name = f"versions_{protocol}"

    def script(server):
        admin, folder = Admin(server, protocol), server.repository / name
        for change in (
            adding(1),
            {},
            {"2/model.onnx": adder(2)},
            {"config.pbtxt": onnx_config(ALL_VERSIONS)},
            {"1/model.onnx": adder(10)},
            {"config.pbtxt": onnx_config(ALL_VERSIONS, instances(3))},
            {"labels.txt": "shared"},
            {"2/model.onnx": "junk"},
            {"2/model.onnx": adder(20)},
        ):
            put(folder, change)
            yield admin.try_load(name).status, admin.successes(name), view(admin, name)
        yield admin.try_unload(name), view(admin, name)

    pair.converse(script)


def test_ensembles_follow_their_steps(pair, protocol):
    names = a, b, inner, outer, lost = [f"{name}_{protocol}" for name in ("a", "b", "inner", "outer", "lost")]
    pair.write({a: adding(1), b: adding(10), inner: ensemble(a, b), outer: ensemble(inner, a)})
    pair.write({lost: ensemble("absent")})

    def script(server):
        admin = Admin(server, protocol)
        yield admin.try_load(lost), view(admin, *names)
        yield admin.try_load(outer), view(admin, *names)
        put(server.repository / b, {"2/model.onnx": adder(20)})
        yield admin.try_load(b), view(admin, *names)
        yield admin.try_unload(b), view(admin, *names)
        yield admin.try_load(b), view(admin, *names)
        yield admin.try_unload(outer, unload_dependents=True), view(admin, *names)

    pair.converse(script)


def test_a_request_brings_its_config_and_files(pair, protocol):
    name = f"brought_{protocol}"
    pair.write({name: adding(1, 2)})

    def script(server):
        admin = Admin(server, protocol)
        first = {"backend": "onnxruntime", "version_policy": {"specific": {"versions": [1]}}}
        yield admin.try_load(name, config=json.dumps(first)), view(admin, name)
        yield (
            admin.try_load(name, config=ONNX_JSON, files={"file:5/model.onnx": adder(50)}),
            view(admin, name),
        )
        yield admin.try_unload(name), view(admin, name)

    pair.converse(script)


def test_a_failed_first_load_counts_against_readiness_until_it_loads(pair, protocol):
    name = f"failing_{protocol}"
    pair.write({name: adding(1) | {"1/model.onnx": "junk"}})

    def script(server):
        admin = Admin(server, protocol)
        reply = admin.try_load(name)
        yield reply, f"load failed for model '{name}': version 1 is at UNAVAILABLE state: " in reply.error
        yield view(admin, name)
        yield admin.try_unload(name), view(admin, name)
        put(server.repository / name, adding(1))
        yield admin.try_load(name), view(admin, name)

    pair.converse(script)


def test_despina_keeps_serving_where_triton_drops_out(tmp_path):
    models = {"m": adding(1), "step": adding(1), "pinned": ensemble("step", version=1)}
    with serve_both(tmp_path, models, EXPLICIT, "--load-model=*", triton=HURRY) as pair:
        pair.write({"m": {"2/model.onnx": "junk"}, "step": {"2/model.onnx": adder(2)}})
        seen = [
            (
                a.try_load("step").status,
                a.added_by("pinned"),
                a.try_load("m").status,
                a.added_by("m"),
                a.is_ready(),
            )
            for a in map(Admin, pair)
        ]
    assert seen == [
        ("OK", None, "INVALID_ARGUMENT", 1, False),
        ("INVALID_ARGUMENT", 1, "INVALID_ARGUMENT", 1, True),
    ]


def test_polling(tmp_path):
    models = {"m": adding(1), "gone": adding(1), "above": ensemble("gone")}
    flags = ("--model-control-mode=poll", "--repository-poll-secs=1")
    with serve_both(tmp_path, models, *flags, triton=HURRY) as pair:
        for server in pair:
            put(server.folder / "next", {"model.onnx": adder(2)}).rename(server.repository / "m" / "2")
            put(server.folder / "next", adding(7)).rename(server.repository / "new")
            shutil.move(server.repository / "gone", server.folder)

        def script(server):
            admin = Admin(server)
            wait_until(
                lambda: [admin.added_by(name) for name in ("m", "new", "gone")] == [2, 7, None], "a poll"
            )
            yield view(admin, "m", "new", "gone", "above"), admin.index()
            reply = admin.try_load("m")
            yield reply, "explicit model load / unload is not allowed if polling is enabled" in reply.error

        pair.converse(script)


@pytest.mark.parametrize("namespacing", ["true", "false"])
def test_one_name_in_two_repositories(tmp_path, namespacing):
    for side in ("triton", "despina"):
        for name, files in {"twin": adding(2), "right": ensemble("twin")}.items():
            put(tmp_path / side / "more" / name, files)
    flags = (
        "--model-repository={folder}/more",
        f"--model-namespacing={namespacing}",
        "--exit-on-error=false",
    )
    with serve_both(
        tmp_path, {"twin": adding(1), "left": ensemble("twin")}, *flags, triton=HURRY, ready=()
    ) as pair:
        wait_until(lambda: "Started HTTPService" in pair.despina.log, "despina")

        def script(server):
            admin = Admin(server)
            yield view(admin, "left", "right", "twin")
            yield [row for row in admin.index() if row["name"] == "twin"]

        pair.converse(script)
