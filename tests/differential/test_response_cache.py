"""The response cache: what it answers, what it forgets, and how that is counted."""

from itertools import count

import numpy as np
import pytest
from support.client import Client
from support.metrics import counting, metric
from support.scripted import Gate, instances, scripted
from support.wire_grpc import request

from .http_calls import Http
from .models import BATCHED_ARITHMETIC, LOADABLE, OPERANDS, RESULTS, add_offset, config, model, with_lines
from .sides import despina_only, each_side, prepare, server_fixture
from .twins import twins

CACHED = "response_cache { enable: true }"
SIZE = 1 << 20
fresh = count(1)  # Inputs that no earlier test has sent.


def cached(name):
    return with_lines(LOADABLE[name], CACHED)


MODELS = {
    **{name: cached(name) for name in ("matrix", "text", "lookup", "labelled", "all_versions", "optional")},
    "batched": model(BATCHED_ARITHMETIC, config(8, OPERANDS, RESULTS, "dynamic_batching {}", CACHED)),
    "uncached": LOADABLE["matrix"],
    "twin": cached("matrix"),
}
server = server_fixture(
    MODELS | {"gated": twins(scripted(instances(1), CACHED))}, f"--cache-config=local,size={SIZE}"
)


def matrix(*shape):
    return {"x": np.full(shape, next(fresh), np.float32)}


def operands():
    return {"zeta": np.int32([[next(fresh), 5]] * 3), "alpha": np.int32([[1, 2]] * 3)}


@pytest.mark.parametrize(
    ("name", "inputs", "rows"),
    [
        ("matrix", lambda: matrix(2, 3), 1),
        ("batched", operands, 3),
        ("text", lambda: {"x": np.array([[b""], [b"%d" % next(fresh)]], object)}, 2),
    ],
)
def test_a_repeated_request_is_answered_without_a_run(server, caller, name, inputs, rows):
    inputs = inputs()
    names = [f"nv_cache_num_{outcome}_per_model" for outcome in ("hits", "misses")]
    hits, misses = (metric(server, each, model=name) for each in names)
    growth = {"success": 3, "queue": 3, "cache_hit": 2, "cache_miss": 1, "compute_infer": 1, "executions": 1}
    with counting(server, name, rows=rows, **growth):
        first = caller.infer(name, inputs, id="first")
        assert first.outputs
        assert caller.infer(name, inputs, id="second") == first
        assert caller.infer(name, dict(reversed(inputs.items())), priority=1) == first
    assert [metric(server, each, model=name) for each in names] == [hits + 2, misses + 1]


def test_a_hit_carries_its_own_id(stub):
    inputs = matrix(1, 1)
    assert [stub.ModelInfer(request("matrix", id=id, **inputs)).id for id in ("a", "b", "")] == ["a", "b", ""]


def test_other_bytes_models_versions_and_input_names_miss(server, caller):
    inputs = matrix(2, 2)
    caller.infer("matrix", inputs)
    with counting(server, "matrix", cache_hit=0, executions=1), counting(server, "twin", executions=1):
        caller.infer("matrix", matrix(2, 2))
        caller.infer("twin", inputs)
    n = next(fresh)
    x = {"x": np.int32([n, n])}
    assert [caller.infer("all_versions", x, model_version=v)["y"][0] for v in "1212"] == [n + 1, n + 2] * 2
    assert [caller.infer("optional", each)["y"][0] for each in (x, x | {"offset": x["x"]})] == [
        n + 100,
        2 * n,
    ]


def test_a_model_that_does_not_ask_is_not_cached(server, caller):
    inputs = matrix(1, 1)
    with counting(server, "uncached", executions=2, cache_hit=0, cache_miss=0):
        assert caller.infer("uncached", inputs) == caller.infer("uncached", inputs)


@despina_only
def test_errors_are_not_stored(server, caller):
    """Triton 2.51 stores one as a success with no outputs."""
    with counting(server, "lookup", fail=2, cache_hit=0):
        for _ in range(2):
            assert "out of data bounds" in caller.infer("lookup", {"x": np.int64([[7]])}).error


def test_a_hit_does_not_queue(server, caller):
    data = [next(fresh)]
    caller.infer("gated", data)
    with Gate(server) as gate:
        running = caller.start("gated", [next(fresh)], **gate.hold())
        gate.wait_for("started")
        assert caller.infer("gated", data)["OUT0"] == data
    assert running.result().status == "OK"


def test_a_hit_can_be_classified(caller):
    inputs = {"x": np.float32([[0, next(fresh), -1]])}
    plain, classified = {"outputs": ["y"]}, {"outputs": ["y"], "classes": 1}
    replies = [caller.infer("labelled", inputs, **how)["y"] for how in (classified, plain, classified)]
    best = [[b"%f:1:bee: the insect" % inputs["x"].max()]]
    assert replies == [best, inputs["x"].tolist(), best]


def test_the_least_recently_used_entry_goes_first(server, caller):
    a, b, c, d = (matrix(1, SIZE * 3 // 10 // 4) for _ in range(4))  # Three fit.
    for inputs, hit in [(a, 0), (b, 0), (c, 0), (a, 1), (d, 0), (a, 1), (c, 1), (d, 1), (b, 0)]:
        with counting(server, "matrix", cache_hit=hit, executions=1 - hit):
            assert caller.infer("matrix", inputs)["y"] == inputs["x"].tolist()


def test_an_answer_larger_than_the_cache_is_served_and_evicts_nothing(server, caller):
    small, huge = matrix(1, 1), matrix(1, SIZE // 4 + 1)
    with counting(server, "matrix", cache_hit=1, executions=3):
        for inputs in (small, huge, huge, small):
            assert caller.infer("matrix", inputs)["y"] == inputs["x"].tolist()


@despina_only
def test_the_shape_is_part_of_the_key(caller):
    """Triton answers in the shape that it saw first."""
    x = matrix(2, 3)["x"]
    assert [np.shape(caller.infer("matrix", {"x": each})["y"]) for each in (x, x.T)] == [(2, 3), (3, 2)]


@despina_only
def test_each_request_gets_the_outputs_that_it_names(caller):
    """Triton gives those that the first one named."""
    inputs = operands()
    for wanted in (["sum"], ["product"], ["sum", "difference", "product"], ["sum"]):
        assert caller.infer("batched", inputs, wanted).outputs.keys() == set(wanted)


@despina_only
def test_parameters_are_part_of_the_key(caller):
    """Triton overlooks them."""
    data = [next(fresh)]
    assert caller.infer("gated", data)["OUT0"] == data
    assert caller.infer("gated", data, parameters={"fail": "it ran"}).error == "it ran"


def test_a_reloaded_model_does_not_give_the_answers_of_the_old_one(tmp_path):
    """Triton does."""
    flags = [f"--cache-config=local,size={SIZE}", "--model-control-mode=explicit", "--load-model=adder"]
    models = {"adder": MODELS["all_versions"]}
    with prepare("despina", tmp_path, models, *flags) as server, Client(server) as caller:
        assert caller.infer("adder", {"x": np.int32([0, 0])})["y"] == [10, 10]
        (server.repository / "adder" / "10" / "model.onnx").write_bytes(add_offset(77))
        assert Http("POST", "/v2/repository/models/adder/load")(server).status == 200
        assert caller.infer("adder", {"x": np.int32([0, 0])})["y"] == [77, 77]


@each_side
@pytest.mark.parametrize(("flags", "hits"), [([], 0), (["--response-cache-byte-size=65536"], 1)], ids=str)
def test_a_flag_turns_the_cache_on(tmp_path, side, flags, hits):
    inputs = matrix(1, 1)
    with (
        prepare(side, tmp_path, {"matrix": MODELS["matrix"]}, *flags) as server,
        Client(server) as caller,
        counting(server, "matrix", cache_hit=hits, executions=2 - hits),
    ):
        assert caller.infer("matrix", inputs) == caller.infer("matrix", inputs)
