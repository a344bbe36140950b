"""The repository that both servers serve. Every graph is exact, so answers compare bit for bit."""

import numpy as np
from onnx import helper, numpy_helper

from .tensors import DTYPES
from .twins import Twins

ZEROS = "zero_data: true"
LABELS = ["ant", "bee: the insect", "", "dögg"]


def value(name, datatype, shape):
    element = helper.np_dtype_to_tensor_dtype(DTYPES[datatype])
    return helper.make_tensor_value_info(name, element, shape)


def node(target, operator, *sources):
    """A dict after the sources holds the attributes."""
    *sources, attributes = sources if isinstance(sources[-1], dict) else (*sources, {})
    return helper.make_node(operator, sources, [target], **attributes)


def graph(nodes, inputs, outputs, **constants):
    nodes = [node(*each) for each in nodes]
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    body = helper.make_graph(nodes, "graph", inputs, outputs, weights)
    return helper.make_model(
        body, ir_version=9, opset_imports=[helper.make_opsetid("", 19)]
    ).SerializeToString()


def echo(datatype, shape):
    return graph([("y", "Identity", "x")], [value("x", datatype, shape)], [value("y", datatype, shape)])


def arithmetic(shape):
    """Neither its inputs nor its outputs are in alphabetical order."""
    return graph(
        [
            ("sum", "Add", "zeta", "alpha"),
            ("difference", "Sub", "zeta", "alpha"),
            ("product", "Mul", "zeta", "alpha"),
        ],
        [value(name, "INT32", shape) for name in ("zeta", "alpha")],
        [value(name, "INT32", shape) for name in ("sum", "difference", "product")],
    )


def add_offset(offset, overridable=False):
    inputs = [value(name, "INT32", [2]) for name in (["x", "offset"] if overridable else ["x"])]
    return graph(
        [("y", "Add", "x", "offset")], inputs, [value("y", "INT32", [2])], offset=np.full(2, offset, np.int32)
    )


def lookup():
    """Fails on an index outside its table of three."""
    return graph(
        [("y", "Gather", "table", "x")],
        [value("x", "INT64", ["n", 1])],
        [value("y", "FP32", ["n", 1])],
        table=np.float32([0.5, 1.5, 2.5]),
    )


def port(kind, name, datatype, dims, extra=""):
    data_type = "TYPE_STRING" if datatype == "BYTES" else f"TYPE_{datatype}"
    return f'{kind} {{ name: "{name}" data_type: {data_type} dims: {dims} {extra} }}\n'


def config(max_batch_size, *lines):
    return f'backend: "onnxruntime"\nmax_batch_size: {max_batch_size}\n' + "\n".join(lines)


def given(name, source, datatype="INT32", dims=2):
    """An input of a warm-up sample."""
    return f'inputs {{ key: "{name}" value {{ data_type: TYPE_{datatype} dims: {dims} {source} }} }}'


def sample(*inputs, rows=1, count=0):
    return f'\nmodel_warmup {{ name: "sample" batch_size: {rows} count: {count} {" ".join(inputs)} }}'


def x_to_y(datatype, dims, extra=""):
    return port("input", "x", datatype, dims) + port("output", "y", datatype, dims, extra)


def model(onnx, config=None):
    return {"1/model.onnx": onnx} | ({"config.pbtxt": config.encode()} if config else {})


def with_lines(files, *lines):
    """The model, with more in its config."""
    return files | {"config.pbtxt": "\n".join([files["config.pbtxt"].decode(), *lines]).encode()}


def echo_model(datatype):
    return model(echo(datatype, ["n"]), config(0, x_to_y(datatype, [-1])))


def versioned(policy):
    """Version n adds n. Version 10 is the latest, though not in string order."""
    versions = {f"{number}/model.onnx": add_offset(number) for number in (1, 2, 10)}
    return versions | {"config.pbtxt": config(0, x_to_y("INT32", [2]), policy).encode()}


def labelled(max_batch_size, shape):
    ports = x_to_y("FP32", [-1], 'label_filename: "labels.txt"')
    return model(echo("FP32", shape), config(max_batch_size, ports)) | {
        "labels.txt": "\n".join(LABELS).encode()
    }


OPERANDS = port("input", "zeta", "INT32", [2]) + port("input", "alpha", "INT32", [2])
RESULTS = "".join(port("output", name, "INT32", [2]) for name in ("sum", "difference", "product"))
BATCHED_ARITHMETIC = arithmetic(["n", 2])
LOOKUP_CONFIG = config(8, port("input", "x", "INT64", [1]), port("output", "y", "FP32", [1]))
MANY_SETTINGS = """
name: "tuned"
platform: "onnxruntime_onnx"
default_model_filename: "model.onnx"
instance_group [{ count: 2 kind: KIND_CPU }, { name: "spare" count: 1 }]
optimization { graph { level: 1 } input_pinned_memory { enable: false } }
parameters { key: "intra_op_thread_count" value { string_value: "1" } }
metric_tags { key: "team" value: "speech" }
model_transaction_policy { decoupled: false }
response_cache { enable: false }
dynamic_batching {
  preferred_batch_size: [2, 4]
  max_queue_delay_microseconds: 100
  priority_levels: 2
  default_priority_level: 2
  default_queue_policy { max_queue_size: 64 }
  priority_queue_policy {
    key: 1
    value { default_timeout_microseconds: 60000000 allow_timeout_override: true }
  }
}
"""

# Each model is its files by path.
LOADABLE = {
    **{f"echo_{name}": echo_model(name) for name in DTYPES if name != "BF16"},  # Triton cannot load that one.
    "matrix": model(echo("FP32", ["n", "m"]), config(0, x_to_y("FP32", [-1, -1]))),
    "rows": model(echo("FP32", ["n", "m"]), config(8, x_to_y("FP32", [-1]))),
    "text": model(echo("BYTES", ["n", 1]), config(8, x_to_y("BYTES", [1]))),
    "arithmetic": model(BATCHED_ARITHMETIC, config(8, OPERANDS, RESULTS)),
    "arithmetic_wide": model(BATCHED_ARITHMETIC, config(16, OPERANDS, RESULTS)),
    "dynamic": model(BATCHED_ARITHMETIC, config(8, OPERANDS, RESULTS, "dynamic_batching {}")),
    "tuned": model(BATCHED_ARITHMETIC, config(8, OPERANDS, RESULTS, MANY_SETTINGS)),
    "unbatched": model(arithmetic([2]), config(0, OPERANDS, RESULTS)),
    "subset": model(BATCHED_ARITHMETIC, config(8, OPERANDS, port("output", "product", "INT32", [2]))),
    "bare_arithmetic": model(BATCHED_ARITHMETIC),
    "bare_rows": model(echo("FP32", ["n", "m"])),
    "bare_fixed": model(echo("FP32", [2, 3])),
    "bare_vector": model(echo("FP32", ["n"])),
    "bare_scalar": model(echo("FP32", [])),
    "bare_text": model(echo("BYTES", ["n", 1])),
    "only_batch_size": model(echo("FP32", ["n", 2]), "max_batch_size: 16"),
    "only_input": model(echo("FP32", ["n", 2]), config(8, port("input", "x", "FP32", [2]))),
    "scalar": model(echo("FP32", []), config(0, x_to_y("FP32", [1]))),
    "reshaped": model(
        echo("FP32", ["n", 2, 3]),
        config(
            8,
            port("input", "x", "FP32", [6], "reshape { shape: [2, 3] }"),
            port("output", "y", "FP32", [3, 2], "reshape { shape: [2, 3] }"),
        ),
    ),
    "reshaped_variable": model(
        echo("FP32", ["n", 4]),
        config(
            0,
            port("input", "x", "FP32", [-1, 2, 2], "reshape { shape: [-1, 4] }"),
            port("output", "y", "FP32", [-1, 4, 1], "reshape { shape: [-1, 4] }"),
        ),
    ),
    "labelled": labelled(8, ["n", "m"]),
    "labelled_unbatched": labelled(0, ["n"]),
    "latest": versioned(""),
    "latest_two": versioned("version_policy { latest { num_versions: 2 } }"),
    "all_versions": versioned("version_policy { all {} }"),
    "specific": versioned("version_policy { specific { versions: [1, 2, 7] } }"),
    "optional": model(
        add_offset(100, overridable=True),
        config(0, x_to_y("INT32", [2]), port("input", "offset", "INT32", [2], "optional: true")),
    ),
    "lookup": model(lookup(), LOOKUP_CONFIG),
    # Only the tests of counters call these.
    "counted": model(lookup(), LOOKUP_CONFIG + 'metric_tags { key: "team" value: "speech" }'),
    "counted_dynamic": model(lookup(), LOOKUP_CONFIG + "dynamic_batching {}"),
    "counted_versions": versioned("version_policy { all {} }"),
    "counted_idle": model(lookup(), LOOKUP_CONFIG),
}
UNLOADABLE = {
    "broken_file": model(b"This is not a graph.", config(0, x_to_y("FP32", [1]))),
    "broken_type": model(echo("FP32", [1]), config(0, x_to_y("INT32", [1]))),
    "broken_config": model(echo("FP32", [1]), "no_such_field: 1"),
}


def write_repository(folder, models, side):
    """Writes what that side gets of each model. A file is bytes or text."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, model in models.items():
        files = getattr(model, side) if isinstance(model, Twins) else model
        for path, content in files.items():
            (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / name / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder
