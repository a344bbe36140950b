"""Triton's package lacks its test backends, so there Python models do what the manual says of them.

That leaves to compare all that the servers add: how such configs are read and their answers framed.
"""

import pytest
from support.built_in import identity, repeat, sequence

from .grpc_calls import as_stream
from .pair import Case, each, encoded, merged, serve_both
from .tensors import Infer, Tensor
from .twins import twins

HEAD = """
import numpy as np
import triton_python_backend_utils as pb

def read(request, name):
    return pb.get_input_tensor_by_name(request, name).as_numpy()

def answer(**arrays):
    return pb.InferenceResponse([pb.Tensor(name, array) for name, array in arrays.items()])

class TritonPythonModel:
    def execute(self, requests):
"""
IDENTITY = """
        return [answer(OUTPUT0=read(request, "INPUT0")) for request in requests]
"""
REPEAT = """
        sender = requests[0].get_response_sender()
        for index, element in enumerate(read(requests[0], "IN")):
            sender.send(answer(OUT=np.array([element]), IDX=np.array([index], np.uint32)))
        sender.send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
"""
SEQUENCE = """
        values = read(requests[0], "INPUT")
        self.sum = values.sum() + (0 if read(requests[0], "START").item() else self.sum)
        return [answer(OUTPUT=np.full_like(values, self.sum))]
"""


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    models = {
        "identity": twins(identity("max_batch_size: 2", data_type="STRING"), HEAD + IDENTITY),
        "repeat": twins(repeat(), HEAD + REPEAT),
        "sequence": twins(sequence("direct {}"), HEAD + SEQUENCE),
    }
    with serve_both(tmp_path_factory.mktemp("built_in"), models) as both:
        yield both


def repeating(*elements):
    inputs = [Tensor("IN", "INT32", [len(elements)], list(elements))]
    return Infer("repeat", inputs, parameters={"triton_enable_empty_final_response": True})


def adding(*values, **flags):
    inputs = [Tensor("INPUT", "INT32", [len(values)], list(values))]
    return Infer("sequence", inputs, parameters={"sequence_id": 5, **flags})


@each(
    merged(
        encoded("identity", Infer("identity", [Tensor("INPUT0", "BYTES", [2, 1], [b"", b"word"])])),
        encoded("sum", adding(1, 2, sequence_start=True, sequence_end=True)),
        {
            "repeat": Case(as_stream(repeating(4, 2, 0))),
            "repeat-nothing": Case(as_stream(repeating())),
            "sums": Case(
                as_stream(adding(1, sequence_start=True), adding(2, 3), adding(4, sequence_end=True))
            ),
        },
    )
)
def test_they_answer_alike(pair, case):
    pair.check(case)
