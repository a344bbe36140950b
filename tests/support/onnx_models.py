"""Builds small ONNX models, and calls them."""

import numpy as np
import onnx
import tritonclient.grpc as triton
from onnx import TensorProto, helper, numpy_helper
from tritonclient.utils import np_to_triton_dtype

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64

node = helper.make_node


def value(name, shape, element=FLOAT):
    return helper.make_tensor_value_info(name, element, shape)


def graph(nodes, inputs, outputs, **initializers):
    tensors = [numpy_helper.from_array(np.asarray(array), name) for name, array in initializers.items()]
    return helper.make_graph(nodes, "graph", inputs, outputs, tensors)


def add_model(repository, name, body, config=None, file="model.onnx", ir_version=9, **saving):
    """Writes a repository entry, and returns the path of its ONNX file."""
    path = repository / name / "1" / file
    path.parent.mkdir(parents=True, exist_ok=True)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("despina.test", 1)]
    onnx.save(helper.make_model(body, opset_imports=opsets, ir_version=ir_version), path, **saving)
    if config is not None:
        (repository / name / "config.pbtxt").write_text(f'backend: "onnxruntime"\n{config}')
    return path


def parameters(values):
    return "\n".join(
        f'parameters {{ key: "{k}" value {{ string_value: "{v}" }} }}' for k, v in values.items()
    )


def infer(server, model, outputs=(), seconds=None, **arrays):
    inputs = [triton.InferInput(name, a.shape, np_to_triton_dtype(a.dtype)) for name, a in arrays.items()]
    for tensor, array in zip(inputs, arrays.values(), strict=True):
        tensor.set_data_from_numpy(array)
    wanted = [triton.InferRequestedOutput(name) for name in outputs]
    with triton.InferenceServerClient(server.grpc) as client:
        result = client.infer(model, inputs, outputs=wanted, client_timeout=seconds)
    return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}
