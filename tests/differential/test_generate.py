"""The generate routes."""

import gzip
import json

import pytest
from support.scripted import DECOUPLED, scripted
from support.scripted import pair as tensors

from .allowed import BAD_REQUEST, OUT_OF_RANGE, Allowed, Reason
from .http_calls import Http
from .pair import Case, each, serve_both
from .twins import twins

MODELS = {
    "plain": twins(scripted()),
    "decoupled": twins(scripted(DECOUPLED)),
    "text": twins(scripted(tensors=tensors(data_type="STRING"))),
    "real": twins(scripted(tensors=tensors(data_type="FP64"))),
    "grid": twins(scripted("max_batch_size: 4", tensors=tensors(dims="[2]"))),
    "fixed": twins(scripted(tensors=tensors(dims="[2]"))),
}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with serve_both(tmp_path_factory.mktemp("generate"), MODELS) as both:
        yield both


class Generate(Http):
    """The body is the list of the reply's objects, less its errors."""

    def _read(self, reply, content):
        is_stream = reply.headers["Content-Type"].startswith("text/event-stream")
        texts = (
            [event.removeprefix(b"data: ") for event in content.split(b"\n\n")[:-1]]
            if is_stream
            else [content]
        )
        objects = list(map(json.loads, texts))
        answer = super()._read(reply, b"")
        answer.body = [each for each in objects if "error" not in each]
        answer.errors = [each["error"] for each in objects if "error" in each]
        answer.headers |= {"events": is_stream, "Transfer-Encoding": reply.headers["Transfer-Encoding"]}
        return answer


def both(name, model, body, says=None, allowed=None, headers=None, routes=("generate", "generate_stream")):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return {
        f"{name}-{route}": Case(
            Generate("POST", f"/v2/models/{model}/{route}", data, headers or {}), says, allowed
        )
        for route in routes
    }


STREAM, ONE = ["generate_stream"], ["generate"]


@each(
    both("scalar", "plain", {"IN0": 1})
    | both("array", "plain/versions/1", {"IN0": [1, 2], "id": "7", "other": 0.5})
    | both("one in an array", "plain", {"IN0": [1]})
    | both("in parameters", "plain", {"parameters": {"IN0": [1, 2], "priority": "high"}})
    | both("text", "text", {"IN0": ['żółw\n"', ""]})
    | both("not finite", "real", b'{"IN0": [0.1, Infinity]}')
    | both("batch", "grid", {"IN0": [1, 2, 3, 4]})
    | both("remainder", "grid", {"IN0": [1, 2, 3]}, "can not convert input")
    | both("surplus", "fixed", {"IN0": [1, 2, 3, 4]}, "")
    | both("missing", "plain", {}, "expected 1 inputs")
    | both("twice", "plain", {"IN0": 1, "parameters": {"IN0": 1}}, "already exists")
    | both("list parameter", "plain", {"IN0": 1, "stop": ["a"]}, "")
    | both("null parameter", "plain", {"IN0": 1, "stop": None}, "")
    | both("unknown", "absent", {}, "unknown model")
    | both("syntax", "plain", b"{", "failed to parse", BAD_REQUEST)
    | both("type", "plain", {"IN0": "a"}, "", BAD_REQUEST)
    | both("range", "plain", {"IN0": 2**32}, "", OUT_OF_RANGE)
    | both("compressed", "plain", gzip.compress(b'{"IN0": 1}'), "", headers={"Content-Encoding": "gzip"})
    | both("poison", "plain", {"IN0": -1}, "holds -1")
    | both("failure", "plain", {"IN0": 1, "fail": "no"}, "no", Allowed(Reason.TRITON_QUIRK, 500, 400))
    | both("once", "decoupled", {"IN0": 1, "repeat": 1})
    | both("thrice", "decoupled", {"IN0": 1, "repeat": 3}, routes=STREAM)
    | both("thrice", "decoupled", {"IN0": 1, "repeat": 3}, "exactly 1 response", routes=ONE)
    | both("never", "decoupled", {"IN0": 1, "repeat": 0}, routes=STREAM)
    | both("never", "decoupled", {"IN0": 1, "repeat": 0}, "exactly 1 response", routes=ONE)
    | both("late failure", "decoupled", {"IN0": 1, "repeat": 1, "fail": "no"}, "")
)
def test_generate(pair, case):
    pair.check(case)
