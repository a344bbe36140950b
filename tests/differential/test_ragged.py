"""Ragged batches, batch inputs and batch outputs, on ONNX graphs that show what they were given."""

import numpy as np
import pytest
from onnx import TensorProto
from support.metrics import counting, counts, wait_until_queued
from support.scripted import AN_HOUR

from .models import ZEROS, config, given, graph, model, port, sample, value, with_lines
from .sides import despina_only, server_fixture, skip_triton

FOUR_ROWS = f"instance_group {{ count: 1 }} dynamic_batching {{ max_queue_delay_microseconds: {AN_HOUR} }}"
RAGGED = "allow_ragged_batch: true"
SHAPES = [(1, 2, 3), (2, 1, 2), (1, 5, 1)]
# For a batch of those: each batch input's shape and values.
KINDS = {
    "ELEMENT_COUNT": ([3], [6, 4, 5]),
    "ACCUMULATED_ELEMENT_COUNT": ([3], [6, 10, 15]),
    "ACCUMULATED_ELEMENT_COUNT_WITH_ZERO": ([4], [0, 6, 10, 15]),
    "MAX_ELEMENT_COUNT_AS_SHAPE": ([6], None),
    "ITEM_SHAPE": ([4, 2], [2, 3, 1, 2, 1, 2, 5, 1]),
    "ITEM_SHAPE_FLATTEN": ([8], [2, 3, 1, 2, 1, 2, 5, 1]),
}
TYPES = ["INT32", "FP32"]


def batch_input(name, kind, datatype="INT32"):
    return (
        f'batch_input {{ kind: BATCH_{kind} target_name: "{name}" data_type: TYPE_{datatype} '
        'source_input: "x" }'
    )


def showing(datatype):
    """Gives each row the shape and values of `x` and of every batch input. `one` has a 1 for each row."""
    ranks = {"x": 1} | {kind: len(shape) for kind, (shape, _) in KINDS.items()}
    nodes, outputs = [("rows", "Shape", "one"), ("ones", "Cast", "one", {"to": TensorProto.INT64})], {}
    for name in ranks:
        nodes += [(f"{name}.dims", "Shape", name), (f"{name}.flat", "Reshape", name, "one_row")]
        nodes += [(f"{name}_shape", "Mul", f"{name}.dims", "ones")]
        nodes += [(f"{name}_values", "Expand", f"{name}.flat", "rows")]
        outputs |= {f"{name}_shape": ("INT64", ranks[name]), f"{name}_values": (datatype, -1)}
    body = graph(
        nodes,
        [value("one", "INT32", ["n", 1]), *(value(n, datatype, [None] * rank) for n, rank in ranks.items())],
        [value(name, kind, ["n", None]) for name, (kind, _) in outputs.items()],
        one_row=np.int64([1, -1]),
    )
    lines = [port("input", "x", datatype, [-1, -1], RAGGED), port("input", "one", "INT32", [1])]
    lines += [port("output", name, kind, [width]) for name, (kind, width) in outputs.items()]
    return model(body, config(4, FOUR_ROWS, *lines, *(batch_input(kind, kind, datatype) for kind in KINDS)))


def scattering(datatype, *nodes, dims=(-1,), **constants):
    body = graph(nodes, [value("x", datatype, ["m"])], [value("y", datatype, ["m"])], **constants)
    ports = port("input", "x", datatype, list(dims), RAGGED) + port("output", "y", datatype, list(dims))
    scatter = 'batch_output { kind: BATCH_SCATTER_WITH_INPUT_SHAPE target_name: "y" source_input: "x" }'
    return model(body, config(4, FOUR_ROWS, ports, scatter))


server = server_fixture(
    {
        **{f"showing_{datatype}": showing(datatype) for datatype in TYPES},
        "warmed": with_lines(
            showing("INT32"), sample(given("x", ZEROS, dims=[2, 3]), given("one", ZEROS, dims=1), rows=2)
        ),
        "negation": scattering("INT32", ("y", "Neg", "x"), dims=[-1, -1]),
        "words": scattering("BYTES", ("y", "Identity", "x")),
        "lookup": scattering("INT32", ("y", "Gather", "table", "x"), table=np.int32([10, 11, 12])),
        "doubling": scattering("INT32", ("y", "Tile", "x", "twice"), twice=np.int64([2])),
    }
)


def arrays(shapes, dtype=np.int32):
    return [100 * n + np.arange(np.prod(shape), dtype=dtype).reshape(shape) for n, shape in enumerate(shapes)]


def as_one_batch(caller, model, requests):
    """The models wait for four rows, which the last request completes."""
    calls = []
    for inputs in requests:
        wait_until_queued(caller.server, model, len(calls))
        calls.append(caller.start(model, inputs))
    return [call.result() for call in calls]


@pytest.mark.parametrize("datatype", TYPES)
def test_the_graph_gets_a_flat_input_and_every_kind_of_batch_input(server, caller, datatype):
    name, inputs = f"showing_{datatype}", arrays(SHAPES, {"INT32": np.int32, "FP32": np.float32}[datatype])
    with counting(server, name, executions=1, rows=4, success=3):
        replies = as_one_batch(
            caller, name, [{"x": x, "one": np.ones((len(x), 1), np.int32)} for x in inputs]
        )
    expected = KINDS | {"x": ([15], np.concatenate(inputs, axis=None).tolist())}
    for x, reply in zip(inputs, replies, strict=True):
        for kind, (shape, values) in expected.items():
            assert reply[f"{kind}_shape"] == [shape] * len(x), kind
            assert values is None or reply[f"{kind}_values"] == [values] * len(x), kind


@pytest.mark.parametrize(
    "shapes", [SHAPES, [(4, 2, 3)], [(1, 2, 2)] * 4, [(1, 2, 1), (2, 0, 3), (1, 1, 4)]], ids=str
)
def test_a_batch_output_is_cut_by_the_shapes_of_its_source(server, caller, shapes):
    if any(0 in shape for shape in shapes):
        skip_triton(server, "gives the request after an empty one unwritten memory")
    inputs = arrays(shapes)
    replies = as_one_batch(caller, "negation", [{"x": x} for x in inputs])
    assert [reply["y"] for reply in replies] == [(-x).tolist() for x in inputs]


def test_a_warm_up_sample_gets_its_batch_inputs(server):
    assert counts(server, "warmed")["batches"] == {2: 1}


def test_a_request_whose_extent_batch_inputs_describe_is_never_split(caller):
    inputs = {"x": np.ones((5, 1, 1), np.int32), "one": np.ones((5, 1), np.int32)}
    assert "batch-size must be <= 4" in caller.infer("showing_INT32", inputs).error


@despina_only
def test_any_other_ragged_request_may_be_split(caller):
    """Triton refuses it."""
    (x,) = arrays([(8, 2, 3)])
    assert caller.infer("negation", {"x": x})["y"] == (-x).tolist()


@despina_only
def test_strings_may_be_ragged(caller):
    """Triton cannot scatter them."""
    texts = [[[b"a", b"", b"three"]], [[b"two"], [b"rows"]], [[b"x" * 300, b"y"]]]
    replies = as_one_batch(caller, "words", [{"x": np.array(each, object)} for each in texts])
    assert [reply["y"] for reply in replies] == texts


@despina_only
def test_a_bad_request_fails_alone(caller):
    """Triton fails its whole batch."""
    inputs = [[[0, 1, 2]], [[7]], [[2, 2], [1, 0]]]
    first, bad, last = as_one_batch(caller, "lookup", [{"x": np.int32(x)} for x in inputs])
    assert (first["y"], bad.status, last["y"]) == ([[10, 11, 12]], "INVALID_ARGUMENT", [[12, 12], [11, 10]])


@despina_only
def test_a_batch_output_of_the_wrong_size_is_an_error(caller):
    """Triton hands out the start of it."""
    replies = as_one_batch(caller, "doubling", [{"x": x} for x in arrays([(2, 1), (2, 3)])])
    assert [(reply.status, "'y'" in reply.error) for reply in replies] == [("INTERNAL", True)] * 2
