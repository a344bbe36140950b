"""The scripted engine and its stand-in for Triton agree, so that other tests can build on them."""

import pytest
from support.client import PROTOCOLS, Client
from support.scripted import DECOUPLED, Gate, journal, scripted

from .grpc_calls import as_stream
from .pair import Case, each, encoded, merged, serve_both
from .tensors import Infer, Tensor
from .twins import twins


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    models = {"plain": twins(scripted(journal="true")), "decoupled": twins(scripted(DECOUPLED))}
    with serve_both(tmp_path_factory.mktemp("twins"), models) as both:
        yield both


def told(model, value=1, **parameters):
    return Infer(model, [Tensor("IN0", "INT32", [1], [value])], parameters=parameters)


@each(
    merged(
        encoded("echo", told("plain")),
        encoded("fail", told("plain", fail="out of ink"), "out of ink"),
        encoded("poison", told("plain", -1), "holds -1"),
        {"once": Case(as_stream(told("decoupled"))), "thrice": Case(as_stream(told("decoupled", repeat=3)))},
    )
)
def test_they_answer_alike(pair, case):
    pair.check(case)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_they_wait_at_a_gate_and_keep_a_journal(pair, protocol):
    def script(server):
        with Client(server, protocol) as client, Gate(server) as gate:
            call = client.start("plain", [7], **gate.hold())
            gate.wait_for("started")
            yield call.done(), journal(server, "plain")[-1]["requests"][0]["inputs"]
        yield call.result()["OUT0"]

    assert pair.converse(script) == [(False, {"IN0": [7]}), [7]]
