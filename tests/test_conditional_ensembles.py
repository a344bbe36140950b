"""Steps that run only where a boolean tensor says so."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto
from support.built_in import tensor
from support.ensembles import ensemble, step
from support.onnx_models import add_model, graph, node, value
from support.scripted import journal, pair, scripted, serve

BATCHED = "max_batch_size: 8 "
FLAG = tensor("input", "FLAG", "BOOL", "[1]", "optional: true")


def despina(*entries):
    return f"despina {{ {' '.join(entries)} }}"


def when(model, flag, test="when"):
    return f'condition {{ step: "{model}" {test}: "{flag}" }}'


def fallback(name, use):
    return f'fallback {{ tensor: "{name}" use: "{use}" }}'


def text(kind, name):
    return tensor(kind, name, "STRING", "[1]")


def attempt(model, number):
    return step(model, "IN0", {"OUT0": f"guess{number}", "UNSURE": f"unsure{number}"})


MODELS = {
    "watched": scripted(BATCHED, journal="true"),
    "words": scripted(BATCHED, tensors=pair(data_type="STRING", dims="[1]")),
    "plain": scripted(journal="true"),
    "skip": ensemble(
        step("times10", "IN0", "scaled"),
        step("watched", "scaled", "OUT0"),
        inputs=["IN0", FLAG],
        more=BATCHED + despina(when("times10", "FLAG"), fallback("OUT0", "IN0")),
    ),
    "branch": ensemble(
        step("times10", "IN0", "OUT0"),
        step("times100", "IN0", "other"),
        inputs=["IN0", FLAG],
        more=BATCHED
        + despina(when("times10", "FLAG"), when("times100", "FLAG", "unless"), fallback("OUT0", "other")),
    ),
    "cascade": ensemble(
        attempt("times10", 1),
        attempt("times100", 2),
        step("times1000", "IN0", "OUT0"),
        more=BATCHED
        + despina(
            when("times100", "unsure1"),
            when("times1000", "unsure2"),
            fallback("OUT0", "guess2"),
            fallback("guess2", "guess1"),
        ),
    ),
    "censor": ensemble(
        step("words", "STARS", "OUT0"),
        inputs=[text("input", "IN0"), text("input", "STARS"), FLAG],
        outputs=[text("output", "OUT0")],
        more=BATCHED + despina(when("words", "FLAG"), fallback("OUT0", "IN0")),
    ),
    "unbatched": ensemble(
        step("plain", "IN0", "OUT0"),
        inputs=["IN0", "SPARE", FLAG],
        more=despina(when("plain", "FLAG"), fallback("OUT0", "SPARE")),
    ),
}


def multiplier(factor):
    """Unsure of a row whose largest number is not below the factor."""
    return graph(
        [
            node("Mul", ["IN0", "factor"], ["OUT0"]),
            node("ReduceMax", ["IN0", "axes"], ["largest"]),
            node("GreaterOrEqual", ["largest", "factor"], ["UNSURE"]),
        ],
        [value("IN0", ["rows", "n"], TensorProto.INT32)],
        [value("OUT0", ["rows", "n"], TensorProto.INT32), value("UNSURE", ["rows", 1], TensorProto.BOOL)],
        factor=np.int32(factor),
        axes=np.int64([1]),
    )


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conditions")
    for factor in (10, 100, 1000):
        add_model(folder / "models", f"times{factor}", multiplier(factor))
    with serve(folder, MODELS) as running:
        yield running


def flagged(rows, flags):
    return {"IN0": np.int32(rows), "FLAG": np.array(flags, bool).reshape(-1, 1)}


def test_a_stage_gets_only_its_own_rows_and_the_others_pass_by(server, caller):
    reply = caller.infer("skip", flagged([[1, 2], [3, 4], [5, 6]], [True, False, True]))
    assert reply["OUT0"] == [[10, 20], [3, 4], [50, 60]]
    assert journal(server, "watched")[-1]["requests"][0]["inputs"] == {"IN0": [10, 20, 50, 60]}


def test_a_stage_with_no_rows_is_not_called(server, caller):
    runs = journal(server, "watched")
    assert caller.infer("skip", flagged([[1], [2]], [False, False]))["OUT0"] == [[1], [2]]
    assert caller.infer("skip", [[1], [2]])["OUT0"] == [[1], [2]]
    assert journal(server, "watched") == runs


def test_two_branches_join_in_the_order_of_the_rows(caller):
    for flags in itertools.product([False, True], repeat=3):
        expected = [[number * (10 if flag else 100)] for number, flag in enumerate(flags, 1)]
        assert caller.infer("branch", flagged([[1], [2], [3]], flags))["OUT0"] == expected


def test_a_row_of_a_cascade_gets_what_it_gets_alone(caller):
    rows = [[200], [2], [20], [300], [3]] * 3  # More than max_batch_size, which no step insists on.
    expected = [[200_000], [20], [2000], [300_000], [30]] * 3
    assert caller.infer("cascade", rows)["OUT0"] == expected
    assert [caller.infer("cascade", [row])["OUT0"][0] for row in rows[:5]] == expected[:5]


def test_rows_of_text_are_put_back_in_place(caller):
    def column(*words):
        return np.array(words, object).reshape(-1, 1)

    inputs = flagged([], [True, False, True]) | {
        "IN0": column(b"a", b"", b"ccc"),
        "STARS": column(b"**", b"?", b"*"),
    }
    assert caller.infer("censor", inputs)["OUT0"] == [[b"**"], [b""], [b"*"]]


def test_without_batching_a_condition_is_about_the_whole_request(caller):
    inputs = {"IN0": np.int32([1, 2, 3]), "SPARE": np.int32([9])}
    assert caller.infer("unbatched", inputs | {"FLAG": np.array([True])})["OUT0"] == [1, 2, 3]
    assert caller.infer("unbatched", inputs | {"FLAG": np.array([False])})["OUT0"] == [9]
