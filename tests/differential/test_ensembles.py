"""Ensembles: their answers, their descriptions, and what is refused at load."""

import pytest
from support.built_in import tensor
from support.client import PROTOCOLS, Client
from support.ensembles import chain, ensemble, step
from support.scripted import DECOUPLED, scripted
from support.scripted import pair as in_and_out

from .allowed import Allowed, Reason
from .grpc_calls import as_stream, rpc
from .http_calls import Http, get
from .models import arithmetic
from .pair import Case, each, encoded, merged, serve_both
from .tensors import Infer, Tensor
from .twins import twins

BATCHED = "max_batch_size: 4"
ROW = {"inputs": [tensor("input", "IN0", dims="[2]")], "outputs": [tensor("output", "OUT0", dims="[2]")]}
BOTH = {"inputs": ["IN0", tensor("input", "IN1", more="optional: true")], "outputs": ["OUT1", "OUT0"]}

STEPS = {
    "arithmetic": {"1/model.onnx": arithmetic(["n", 2])},
    "echo": twins(scripted()),
    "row": twins(scripted(BATCHED, tensors=in_and_out(dims="[2]"))),
    "vector": twins(scripted(tensors=in_and_out(dims="[2]"))),
    "matrix": twins(scripted(tensors=in_and_out(dims="[-1, 2]"))),
    "either": twins(scripted(tensors=in_and_out() + in_and_out("1", on_input="optional: true"))),
    "ranked": twins(
        scripted(tensors=in_and_out(on_output='label_filename: "labels.txt"')),
        files={"labels.txt": "ant\nbee\n"},
    ),
    "teller": twins(scripted(DECOUPLED)),
}

LOADABLE = {
    "diamond": ensemble(
        step("arithmetic", {"zeta": "square", "alpha": "copy"}, {"sum": "OUT0", "difference": "less"}),
        step("arithmetic", {"zeta": "IN0", "alpha": "IN0"}, {"product": "square"}),
        step("row", "IN0", "copy"),
        step("row", "square", "spare"),
        inputs=ROW["inputs"],
        outputs=[tensor("output", name, dims="[2]") for name in ("spare", "OUT0", "less")],
        more=BATCHED,
    ),
    "tapped": chain("echo", "echo", outputs=["OUT0", "after_1"]),
    "nested": chain("diamond", "diamond", more=BATCHED, **ROW),
    "line": chain("echo", "ranked", more=DECOUPLED),
    "optional": ensemble(
        step("either", {"IN0": "IN0", "IN1": "IN1"}, {"OUT0": "OUT0", "OUT1": "OUT1"}), **BOTH
    ),
    "unbatching": chain("vector", "row", "vector", more=BATCHED, **ROW),
    "batching": chain("row", "vector", "row", **ROW),
    "whole_batch": chain("row", "matrix", "row", more=BATCHED, **ROW),
    "reshaped": chain(
        "vector",
        inputs=[tensor("input", "IN0", dims="[1, 2]", more="reshape { shape: [2] }")],
        outputs=[tensor("output", "OUT0", dims="[2, 1]", more="reshape { shape: [2] }")],
    ),
    "told": ensemble(
        step("teller", "IN0", "each"),
        step("arithmetic", {"zeta": "each", "alpha": "each"}, {"sum": "OUT0"}),
        **ROW,
    ),
    "told_twice": chain("teller", "teller"),
}

UNLOADABLE = {
    "no_such_step": chain("nobody"),
    "version_zero": chain("echo").replace("model_version: -1", ""),
    "wrong_type": chain("echo", inputs=[tensor("input", "IN0", "FP32")]),
    "wrong_shape": chain("vector", inputs=[tensor("input", "IN0", dims="[3]")]),
    "wrong_key": ensemble(step("echo", "IN0", {"OUT9": "OUT0"})),
    "input_not_mapped": ensemble(step("either", {"IN1": "IN0"}, "OUT0")),
    "larger_batch": chain("row", more="max_batch_size: 5", **ROW),
    "two_sources": ensemble(step("echo", "IN0", "OUT0"), step("echo", "IN0", "OUT0")),
    "unused_input": chain("echo", inputs=["IN0", "IN1"]),
    "unused_tensor": ensemble(step("echo", "IN0", "OUT0"), step("echo", "IN0", "spare")),
    "mixed_streams": ensemble(
        step("teller", "IN0", "many"), step("either", {"IN0": "many", "IN1": "IN0"}, "OUT0")
    ),
    "told_abreast": ensemble(
        step("teller", "IN0", "OUT0"), step("teller", "IN0", "OUT1"), outputs=BOTH["outputs"]
    ),
    "told_and_plain": ensemble(
        step("teller", "IN0", "OUT0"), step("echo", "IN0", "OUT1"), outputs=BOTH["outputs"]
    ),
    "with_instances": chain("echo", more="instance_group { count: 1 }"),
}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    ensembles = {
        name: {"config.pbtxt": text, "1/.keep": ""} for name, text in (LOADABLE | UNLOADABLE).items()
    }
    folder = tmp_path_factory.mktemp("ensembles")
    with serve_both(folder, STEPS | ensembles, "--exit-on-error=false", ready=LOADABLE) as both:
        yield both


def given(model, shape=(2,), values=(3, 4), more=(), **members):
    return Infer(model, [Tensor("IN0", "INT32", list(shape), list(values)), *more], **members)


ROWS = {"shape": (2, 2), "values": (1, 2, 3, 4)}
IN_SEQUENCE = {"sequence_id": 7, "sequence_start": True}


@each(
    merged(
        encoded("subset", given("diamond", outputs=["less"], id="mine", **ROWS)),
        # Triton leaves out the step behind an output that is not wanted, though a later step reads it.
        encoded(
            "tapped",
            given("tapped", outputs=["OUT0"]),
            only=["json"],
            allowed=Allowed(Reason.SERVES_MORE, triton=400, data=[3, 4]),
        ),
        {"generate": Case(Http("POST", "/v2/models/line/generate", b'{"IN0": [3, 4]}'))},
        encoded("nested", given("nested", **ROWS)),
        encoded("labels", given("line", outputs=["OUT0"], classes=2)),
        encoded("absent", given("optional")),
        encoded("only_absent", given("optional", outputs=["OUT1"])),
        encoded("present", given("optional", outputs=["OUT1"], more=[Tensor("IN1", "INT32", [1], [5])])),
        encoded("unbatching", given("unbatching", (1, 2))),
        encoded("unbatching_two", given("unbatching", **ROWS), "unexpected shape for input"),
        encoded("batching", given("batching")),
        encoded("whole_batch", given("whole_batch", **ROWS)),
        encoded("reshaped", given("reshaped", (1, 2))),
        encoded("sequence", given("line", parameters=IN_SEQUENCE)),
        encoded("named_sequence", given("line", parameters={"sequence_id": "seven", "sequence_end": True})),
        encoded(
            "parameters", given("line", parameters={"fail": "out of ink"}), "in ensemble 'line', out of ink"
        ),
        encoded(
            "inner_error", given("nested", (1, 2), (-1, 1)), "in ensemble 'nested', in ensemble 'diamond', "
        ),
    )
)
def test_answers(pair, case):
    pair.check(case)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_several_outputs(pair, protocol):
    """By name, since Triton gives them in the order of a hash table."""

    def script(server):
        with Client(server, protocol) as client:
            yield client.infer("diamond", [[1, 2], [3, 4]])
            yield client.infer("diamond", [[1, 2]], outputs=["less", "spare"])

    assert [len(reply.outputs) for reply in pair.converse(script)] == [3, 2]


@pytest.mark.parametrize("model", ["told", "told_twice"])
@pytest.mark.parametrize("count", [0, 3])
def test_streams(pair, model, count):
    def script(server):
        answer = as_stream(given(model, parameters={"repeat": count}))(server)
        for response in (message["infer_response"] for message in answer.body):
            del response["parameters"]["triton_final_response"]  # In Triton that depends on timing.
        yield answer

    [answer] = pair.converse(script)
    assert len(answer.body) == count ** (2 if model == "told_twice" else 1)


@pytest.mark.parametrize("model", ["diamond", "line", "optional", "reshaped", "told"])
def test_descriptions(pair, model):
    for call in (
        get(f"/v2/models/{model}"),
        rpc("ModelMetadata", name=model),
        rpc("ModelConfig", name=model),
    ):
        pair.check(Case(call))


def test_statistics(pair):
    def counts(server, model):
        [entry] = get(f"/v2/models/{model}/stats")(server).body["model_stats"]
        counted = {name: stat["count"] for name, stat in entry["inference_stats"].items()}
        return counted | {name: entry[name] for name in ("inference_count", "execution_count")}

    def script(server):
        for model in ("nested", "diamond", "arithmetic"):
            before = counts(server, model)
            as_stream(given("nested", **ROWS))(server)
            yield {name: count - before[name] for name, count in counts(server, model).items()}

    assert [grown["inference_count"] for grown in pair.converse(script)] == [2, 4, 8]


@pytest.mark.parametrize("model", UNLOADABLE)
def test_refusals_at_load(pair, model):
    def script(server):
        yield server.status(f"/v2/models/{model}/ready") == 200

    assert pair.converse(script) == [False]
