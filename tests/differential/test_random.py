"""Seeded requests: valid ones, and valid ones with one mistake put in."""

import math
import random

import numpy as np
import pytest

from .pair import BYTE_FOR_BYTE, ENCODINGS, Case
from .tensors import DTYPES, HALVES, INTEGERS, Infer, Tensor

SPELLED = [name for name in DTYPES if name not in HALVES]  # Those that JSON and typed contents can carry.
SEEDS = range(250)


def random_value(rng, datatype):
    if datatype == "BOOL":
        return rng.random() < 0.5
    if datatype == "BYTES":
        return "".join(rng.choices('ab "\\/\n\x01é漢😀', k=rng.randrange(12))).encode()
    if datatype in INTEGERS:
        limits = np.iinfo(DTYPES[datatype])
        return rng.randint(limits.min, limits.max) >> rng.randrange(limits.bits)
    if datatype == "FP32":
        return float(np.float32(rng.uniform(-1, 1) * 10 ** rng.randint(-30, 30)))
    return rng.randint(-2000, 2000) / 16  # Short in decimal: Triton reads long JSON numbers inexactly.


def random_tensor(rng, name, datatype, shape):
    return Tensor(name, datatype, shape, [random_value(rng, datatype) for _ in range(math.prod(shape))])


def valid_request(rng, encoding):
    datatype = rng.choice([*SPELLED, "FP16"] if encoding in BYTE_FOR_BYTE else SPELLED)
    rows, length = rng.randint(1, 4), rng.randint(1, 20)
    results = ["sum", "difference", "product"]
    model, datatype, shape, inputs, outputs = rng.choice(
        [(f"echo_{datatype}", datatype, [length], ["x"], ["y"])] * 6
        + [
            (name, "INT32", [rows, 2], ["zeta", "alpha"], results)
            for name in ("arithmetic", "dynamic", "tuned")
        ]
        + [
            ("rows", "FP32", [rows, length], ["x"], ["y"]),
            ("labelled", "FP32", [rows, length], ["x"], ["y"]),
            ("reshaped", "FP32", [rows, 6], ["x"], ["y"]),
            ("text", "BYTES", [rows, 1], ["x"], ["y"]),
            ("all_versions", "INT32", [2], ["x"], ["y"]),
        ]
    )
    return Infer(
        model,
        [random_tensor(rng, name, datatype, shape) for name in rng.sample(inputs, len(inputs))],
        rng.sample(outputs, rng.randint(0, len(outputs))),
        classes=rng.choice([None, rng.randint(1, 6)]) if datatype == "FP32" else None,  # These never tie.
        version=rng.choice(["", "1"]),
        id=rng.choice(["", f"request {rng.random()}"]),
        parameters=dict(rng.sample([("priority", 1), ("timeout", 10**8), ("note", "é"), ("scale", 0.5)], 2)),
    )


def add_mistake(rng, request):
    """Returns what the refusal must say."""
    tensor = request.inputs[0]
    match rng.randrange(9):
        case 0:
            request.model += "_absent"
            return "is not found"
        case 1:
            request.version = str(rng.randint(11, 10**9))
            return f"version {request.version} is not found"
        case 2:
            request.outputs.append("absent")
            return "unexpected inference output 'absent'"
        case 3:
            tensor.name = "absent"
            return "unexpected inference input 'absent'"
        case 4:
            request.inputs.pop()
            return f"inputs but got {len(request.inputs)} inputs"
        case 5:
            request.inputs.append(tensor)
            return "already exists in request"
        case 6:
            datatype = rng.choice([name for name in SPELLED if name != tensor.datatype])
            request.inputs[0] = random_tensor(rng, tensor.name, datatype, tensor.shape)
            return f"data-type is '{datatype}'"
        case 7:
            tensor.shape = tensor.shape + [1] * rng.randint(1, 3)
            return f"unexpected shape for input '{tensor.name}'"
        case _:
            request.parameters["triton_absent"] = True
            return "reserved for Triton usage"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("valid", [True, False], ids=["valid", "invalid"])
def test_a_random_request(pair, valid, seed):
    rng = random.Random(f"{valid} {seed}")
    encoding = rng.choice(list(ENCODINGS))
    request = valid_request(rng, encoding)
    says = None if valid else add_mistake(rng, request)
    pair.check(Case(ENCODINGS[encoding](request), says))
