"""Configs for the built-in backends, as Triton's users write them."""

from support.onnx_models import parameters
from support.scripted import DECOUPLED

CONTROL = 'control_input {{ name: "{0}" control {{ kind: CONTROL_SEQUENCE_{0} int32_false_true: [0, 1] }} }}'


def tensor(kind, name, data_type="INT32", dims="[-1]", more=""):
    return f'{kind} {{ name: "{name}" data_type: TYPE_{data_type} dims: {dims} {more} }}'


def config(backend, *lines, **values):
    return "\n".join([f'backend: "{backend}"', *lines, parameters(values)])


def identity(*lines, data_type="INT32", **values):
    pair = [tensor("input", "INPUT0", data_type), tensor("output", "OUTPUT0", data_type)]
    return config("identity", *pair, *lines, **values)


def repeat(*lines, data_type="INT32", policy=DECOUPLED):
    inputs = [
        tensor("input", "IN", data_type),
        tensor("input", "DELAY", "UINT32", more="optional: true"),
        tensor("input", "WAIT", "UINT32", "[1]", "optional: true"),
    ]
    outputs = [tensor("output", "OUT", data_type, "[1]"), tensor("output", "IDX", "UINT32", "[1]")]
    return config("repeat", *inputs, *outputs, policy, *lines)


def sequence(strategy, *lines, backend="sequence", **values):
    controls = f"{CONTROL.format('START')} {CONTROL.format('READY')}"
    batcher = f"sequence_batching {{ max_sequence_idle_microseconds: 60000000 {strategy} {controls} }}"
    return config(backend, tensor("input", "INPUT"), tensor("output", "OUTPUT"), batcher, *lines, **values)
