"""System shared memory.

Triton 2.51 uses memory outside the region if a tensor reaches past its end, or if the region has an offset.
So those cases are only in tests/test_shared_memory.py.
"""

import json

import numpy as np
import pytest
from support.regions import new_memory, place
from support.scripted import pair as tensors
from support.scripted import scripted
from tritonclient.grpc.service_pb2 import ModelInferRequest

from .allowed import BAD_REQUEST
from .grpc_calls import Stream, parameters_of, rpc
from .http_calls import Http, get, post
from .pair import Case, each, serve_both
from .twins import twins

PAGE = 4096
NUMBERS = np.arange(4, dtype=np.int32).tobytes()
SYSTEM = "/v2/systemsharedmemory"


@pytest.fixture(scope="module")
def memory():
    with new_memory(2 * PAGE) as made:
        made.write(NUMBERS, 4)
        yield made


@pytest.fixture(scope="module")
def pair(tmp_path_factory, memory):
    models = {"two": twins(scripted(tensors=tensors("0") + tensors("1")))}
    with serve_both(tmp_path_factory.mktemp("shared"), models, despina=["--allow-client-shm=true"]) as both:
        both.check(Case(over_http("r", key=memory.key, byte_size=64)))
        yield both


def over_http(name, **members):
    return Http("POST", f"{SYSTEM}/region/{name}/register", json.dumps(members).encode())


def over_grpc(name, **members):
    return rpc("SystemSharedMemoryRegister", name=name, **members)


def infer(way, source, target):
    """IN0 and OUT1 are in shared memory, and IN1 and OUT0 in the message."""
    described = {"datatype": "INT32", "shape": [4]}
    if way == "http":
        inputs = [
            {"name": "IN0", **described, "parameters": source},
            {"name": "IN1", **described, "data": [0, 1, 2, 3]},
        ]
        return post(
            "two", {"inputs": inputs, "outputs": [{"name": "OUT0"}, {"name": "OUT1", "parameters": target}]}
        )
    request = ModelInferRequest(
        model_name="two",
        inputs=[
            {"name": "IN0", **described, "parameters": parameters_of(source)},
            {"name": "IN1", **described},
        ],
        outputs=[{"name": "OUT0"}, {"name": "OUT1", "parameters": parameters_of(target)}],
        raw_input_contents=[NUMBERS],
    )
    return rpc("ModelInfer", request) if way == "unary" else Stream([request])


SOURCE, TARGET = place("r", 16, 4), place("r", 20, 32)


@pytest.mark.parametrize("way", ["http", "unary", "stream"])
def test_inference(pair, memory, way):
    def script(server):
        memory.write(bytes(32), 32)
        yield infer(way, SOURCE, TARGET)(server)
        yield memory.read(32, 32)

    assert pair.converse(script)[1] == NUMBERS + bytes(16)


@pytest.mark.parametrize("way", ["http", "unary"])
@pytest.mark.parametrize(
    ("source", "target", "says", "allowed"),
    [
        (place("absent", 16), TARGET, "Unable to find shared memory region", None),
        (SOURCE, place("absent", 16), "Unable to find shared memory region", None),
        (place("r", 12), TARGET, "size mismatch", None),
        ({"shared_memory_region": "r"}, TARGET, "", None),
        (SOURCE, TARGET | {"classification": 1}, "", None),
        (SOURCE, place("r", 15, 32), "should be at least 16 bytes", BAD_REQUEST),
    ],
)
def test_bad_places(pair, way, source, target, says, allowed):
    pair.check(Case(infer(way, source, target), says, allowed))


@pytest.mark.parametrize("register", [over_http, over_grpc])
def test_registration(pair, register):
    with new_memory(2 * PAGE) as memory:  # Triton 2.51 refuses a key that is registered already.
        for case in [
            Case(register("b", key=f"{memory.key}-absent", byte_size=1), "Unable to open", BAD_REQUEST),
            Case(register("b", key=memory.key, byte_size=2 * PAGE + 1), "invalid args"),
            Case(register("a", key=memory.key, offset=PAGE, byte_size=PAGE)),
            Case(register("a", key=memory.key, byte_size=1), "already in manager"),
            Case(get(f"{SYSTEM}/status")),
            Case(rpc("SystemSharedMemoryStatus")),
            Case(Http("POST", f"{SYSTEM}/region/a/unregister")),
            Case(rpc("SystemSharedMemoryStatus", name="a"), "Unable to find system shared memory region"),
        ]:
            pair.check(case)


@each(
    {
        "one": Case(get(f"{SYSTEM}/region/r/status")),
        "one-grpc": Case(rpc("SystemSharedMemoryStatus", name="r")),
        "unknown": Case(get(f"{SYSTEM}/region/absent/status"), "Unable to find system"),
        "unregister-unknown": Case(rpc("SystemSharedMemoryUnregister", name="absent")),
        "no-key": Case(over_http("c", byte_size=1), "key"),
        "wrong-method": Case(get(f"{SYSTEM}/unregister"), "Method Not Allowed"),
        "cuda": Case(get("/v2/cudasharedmemory/status")),
        "cuda-grpc": Case(rpc("CudaSharedMemoryStatus")),
        "cuda-other-kind": Case(get("/v2/cudasharedmemory/region/r/status"), "shared memory"),
        "cuda-unregister": Case(Http("POST", "/v2/cudasharedmemory/unregister")),
    }
)
def test_routes(pair, case):
    pair.check(case)
