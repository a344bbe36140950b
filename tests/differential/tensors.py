"""An inference request that belongs to no protocol yet. Nothing here checks it, so it can be wrong."""

import struct
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

INTEGERS = [f"{sign}INT{bits}" for sign in ("U", "") for bits in (8, 16, 32, 64)]
HALVES = ["FP16", "BF16"]
DTYPES = {
    "BOOL": np.dtype(bool),
    **{name: np.dtype(name.lower()) for name in INTEGERS},
    "FP16": np.dtype(np.float16),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "FP32": np.dtype(np.float32),
    "FP64": np.dtype(np.float64),
    "BYTES": np.dtype(object),
}


@dataclass
class Tensor:
    name: str
    datatype: str
    shape: list
    values: list

    @property
    def raw(self):
        if self.datatype == "BYTES":
            return b"".join(struct.pack("<I", len(text)) + text for text in self.values)
        return np.array(self.values, DTYPES[self.datatype]).tobytes()


@dataclass
class Infer:
    model: str
    inputs: list
    outputs: list = field(default_factory=list)  # Names.
    classes: object = None  # The `classification` parameter of each output.
    version: str = ""
    id: str = ""
    parameters: dict = field(default_factory=dict)

    @property
    def output_parameters(self):
        return {} if self.classes is None else {"classification": self.classes}


def x(datatype, values, shape=None):
    """The inputs of a model whose only one is `x`."""
    return [Tensor("x", datatype, [len(values)] if shape is None else shape, values)]


def echo(datatype, values, shape=None, **members):
    return Infer(f"echo_{datatype}", x(datatype, values, shape), **members)


def operand(name, *shape, datatype="INT32"):
    """Counts up from a start that depends on the name."""
    return Tensor(name, datatype, list(shape), [len(name) ** 2 + i for i in range(int(np.prod(shape)))])


def operands(*shape):
    return [operand("zeta", *shape), operand("alpha", *shape)]


def arithmetic(**members):
    return Infer("arithmetic", operands(1, 2), **members)
