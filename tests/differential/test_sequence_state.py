"""Control inputs and implicit state, on ONNX graphs."""

import random
import struct
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import numpy as np
import pytest
from support.client import Client
from support.metrics import counting, counts, wait_until_queued
from support.scripted import AN_HOUR, instances
from support.sequences import END, START, assert_not_active, control, sequence_batching

from .http_calls import Http
from .models import ZEROS, config, given, graph, model, port, sample, value, with_lines, write_repository
from .sides import SIDES, despina_only, prepare, server_fixture, skip_triton

STRATEGIES = {"direct": "direct {}", "oldest": "oldest { max_candidate_sequences: 4 }"}
IN_PAIRS = {
    "direct": f"direct {{ minimum_slot_utilization: 0.5 max_queue_delay_microseconds: {AN_HOUR} }}",
    "oldest": f"oldest {{ preferred_batch_size: 2 max_queue_delay_microseconds: {AN_HOUR} }}",
}
FLAGS = {"START": ("INT32", [5, -3]), "END": ("FP32", [0.5, 2.5]), "READY": ("BOOL", [False, True])}
# An id, and what a control of each type makes of it.
IDS = {
    "UINT64": (2**62 + 5, 2**62 + 5),
    "INT64": (2**40 + 5, 2**40 + 5),
    "UINT32": (2**40 + 2**31 + 5, 2**31 + 5),
    "INT32": (2**40 + 2**31 + 5, -(2**31) + 5),
    "BYTES": ("żółw", "żółw".encode()),
}
MIXES_SHAPES = "puts states of different shapes in one run, and garbles them"


def showing_controls(id_type, rows):
    types = {kind: datatype for kind, (datatype, _) in FLAGS.items()} | {"CORRID": id_type}
    shape = ["n", 1] if rows else [1]
    body = graph(
        [(kind, "Identity", f"IN{kind}") for kind in types],
        [value("IN0", "INT32", shape), *(value(f"IN{kind}", each, shape) for kind, each in types.items())],
        [value(kind, each, shape) for kind, each in types.items()],
    )
    controls = [control(kind, f"{t.lower()}_false_true: {pair}") for kind, (t, pair) in FLAGS.items()]
    controls.append(control("CORRID", f"data_type: TYPE_{id_type.replace('BYTES', 'STRING')}"))
    outputs = [port("output", kind, each, [1]) for kind, each in types.items()]
    return model(
        body, config(rows, port("input", "IN0", "INT32", [1]), *outputs, sequence_batching(*controls))
    )


def stateful(nodes, initial, *lines, datatype="INT32", dims=1, length=1, rows=4, count=1, **more):
    """`nodes` make `after` from IN0 and the state `before`. The client gets it as OUT0."""
    batch, width = ["n"] * bool(rows), 1 if dims == 1 else None
    inputs = [value("IN0", datatype, [*batch, 1]), value("before", datatype, [*batch, width])]
    inputs += [value("INSTART", "INT32", [*batch, 1])] * (control("START") in lines)
    outputs = [value(name, datatype, [*batch, width]) for name in ("OUT0", "after")]
    body = graph([*nodes, ("OUT0", "Identity", "after")], inputs, outputs, **more.get("constants", {}))
    kind = f"data_type: TYPE_{datatype.replace('BYTES', 'STRING')}"
    first = f'initial_state {{ name: "first" {kind} dims: {length} {initial} }}' if initial else ""
    state = f'state {{ input_name: "before" output_name: "after" {kind} dims: {dims} {first} }}'
    ports = [port("output", name, datatype, [dims]) for name in more.get("outputs", ["OUT0"])]
    batching = sequence_batching(state, *lines)
    return model(body, config(rows, port("input", "IN0", datatype, [1]), *ports, instances(count), batching))


ADD = [("after", "Add", "before", "IN0")]
APPEND = [("after", "Concat", "before", "IN0", {"axis": -1})]
ADD_UNLESS_START = [("keep", "Sub", "one", "INSTART"), ("kept", "Mul", "before", "keep")]
ADD_FROM_TABLE = [("looked_up", "Gather", "table", "IN0"), ("after", "Add", "before", "looked_up")]
FILE = 'data_file: "first"'


def with_file(files, content):
    return files | {"initial_state/first": content}


def models_of(name, strategy):
    return {
        f"{name}_zeros": stateful(ADD, ZEROS, strategy, count=2),
        f"{name}_unbatched": stateful(ADD, ZEROS, strategy, rows=0),
        f"{name}_file": with_file(stateful(ADD, FILE, strategy), np.int32(100).tobytes()),
        f"{name}_none": stateful(
            [*ADD_UNLESS_START, ("after", "Add", "kept", "IN0")],
            None,
            strategy,
            control("START"),
            constants={"one": np.int32(1)},
        ),
        f"{name}_growing": stateful(APPEND, ZEROS, strategy, dims=-1),
        f"{name}_long": stateful(APPEND, ZEROS, strategy, dims=-1, length=2),
        f"{name}_words": with_file(
            stateful(APPEND, FILE, strategy, datatype="BYTES", dims=-1), struct.pack("<I4s", 4, b"once")
        ),
        f"{name}_no_words": stateful(APPEND, None, strategy, datatype="BYTES", dims=-1),
        f"{name}_shown": stateful(ADD, ZEROS, strategy, outputs=["OUT0", "after"]),
        f"{name}_pairs": stateful(
            ADD_FROM_TABLE, ZEROS, IN_PAIRS[name], constants={"table": np.int32([0, 10])}
        ),
    }


server = server_fixture(
    {f"controls_{id_type}": showing_controls(id_type, 4) for id_type in IDS}
    | {"controls_unbatched": showing_controls("UINT64", 0)}
    | {name: files for each in STRATEGIES.items() for name, files in models_of(*each).items()}
)
each_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


@pytest.mark.parametrize("name", [*IDS, "unbatched"])
def test_controls_have_their_configured_values(server, caller, name):
    if name == "BYTES":
        skip_triton(server, "cannot hand a string id to ONNX Runtime")
    id, seen = IDS.get(name, IDS["UINT64"])
    row = (lambda x: [x]) if name == "unbatched" else (lambda x: [[x]])
    for start, end in [(True, False), (False, False), (False, True), (True, True)]:
        reply = caller.infer(
            f"controls_{name}", row(0), sequence_id=id, sequence_start=start, sequence_end=end
        )
        expected = {"START": [5, -3][start], "END": [0.5, 2.5][end], "READY": True, "CORRID": seen}
        assert reply.outputs == {kind: row(each) for kind, each in expected.items()}


@despina_only
@pytest.mark.parametrize(("name", "id"), [("UINT64", "seven"), ("BYTES", 7)])
def test_an_id_must_suit_its_control(caller, name, id):
    """Triton 2.51 does not check; later releases do."""
    assert (
        caller.infer(f"controls_{name}", [[0]], sequence_id=id, **START, **END).status == "INVALID_ARGUMENT"
    )


def test_a_client_cannot_send_controls_or_state(caller, sequences):
    for model_name, name in [("direct_none", "INSTART"), ("direct_zeros", "before")]:
        inputs = {"IN0": np.int32([[1]]), name: np.int32([[1]])}
        reply = caller.infer(model_name, inputs, **sequences.new(model_name), **START, **END)
        assert reply.status == "INVALID_ARGUMENT"


@each_strategy
@pytest.mark.parametrize(
    ("kind", "inputs", "outputs"),
    [
        ("zeros", [3, 4, 5], [[3], [7], [12]]),
        ("file", [3, 4, 5], [[103], [107], [112]]),
        ("none", [3, 4, 5], [[3], [7], [12]]),
        ("growing", [3, 4, 5], [[0, 3], [0, 3, 4], [0, 3, 4, 5]]),
        ("long", [3, 4, 5], [[0, 0, 3], [0, 0, 3, 4], [0, 0, 3, 4, 5]]),
        ("words", [b"a", b"", b"ccc"], [[b"once", b"a"], [b"once", b"a", b""], [b"once", b"a", b"", b"ccc"]]),
        ("no_words", [b"a", b"bb", b"c"], [[b"", b"a"], [b"", b"a", b"bb"], [b"", b"a", b"bb", b"c"]]),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_state_passes_from_step_to_step_and_a_start_resets_it(
    caller, sequences, strategy, kind, inputs, outputs
):
    if kind == "long":
        skip_triton(caller.server, "starts a variable dimension at 1, whatever initial_state says")
    if kind == "words":
        skip_triton(caller.server, "fails every request whose state starts from a file of strings")
    if strategy == "direct" and len(outputs[0]) > 1:
        skip_triton(caller.server, MIXES_SHAPES)
    name = f"{strategy}_{kind}"
    steps = [{"IN0": np.array([[x]], object if isinstance(x, bytes) else np.int32)} for x in inputs]
    bystander, sequence = sequences.new(name, steps[0]), sequences.new(name, steps[0])
    caller.infer(name, steps[0], **bystander, **START)
    for last in ({}, END, END):  # It is restarted while open, and again after its end.
        replies = [
            caller.infer(name, x, **sequence, **f) for x, f in zip(steps, [START, {}, last], strict=True)
        ]
        assert [reply.outputs for reply in replies] == [{"OUT0": [each]} for each in outputs]
    assert caller.infer(name, steps[1], **bystander)["OUT0"] == [outputs[1]]


@each_strategy
def test_state_needs_no_batch_dimension(caller, sequences, strategy):
    sequence = sequences.new(f"{strategy}_unbatched", [0])
    totals = [caller.infer(f"{strategy}_unbatched", [4], **sequence, **f)["OUT0"] for f in (START, {}, END)]
    assert totals == [[4], [8], [12]]


@each_strategy
def test_a_client_sees_state_only_where_it_is_also_an_output(caller, sequences, strategy):
    shown, hidden = f"{strategy}_shown", f"{strategy}_zeros"
    sequence = sequences.new(shown)
    assert caller.infer(shown, [[1]], **sequence, **START).outputs == {"OUT0": [[1]], "after": [[1]]}
    assert caller.infer(shown, [[1]], ["OUT0"], **sequence).outputs == {"OUT0": [[2]]}
    assert caller.infer(shown, [[1]], ["after"], **sequence).outputs == {"after": [[3]]}
    reply = caller.infer(hidden, [[1]], ["after"], **sequences.new(hidden), **START)
    assert "unexpected inference output 'after'" in reply.error


@despina_only
def test_a_filler_is_not_counted(server, caller, sequences):
    """Triton counts it as a request that succeeded."""
    first, second = sequences.new("direct_file"), sequences.new("direct_file")
    with counting(server, "direct_file", executions=2, success=2, rows=2):
        for sequence in (first, second):
            assert caller.infer("direct_file", [[1]], **sequence, **START)["OUT0"] == [[101]]


def in_one_run(caller, name, sequences, values, **flags):
    first = caller.start(name, [[values[0]]], **sequences[0], **flags)
    wait_until_queued(caller.server, name, 1)
    second = caller.infer(name, [[values[1]]], **sequences[1], **flags)
    return first.result(), second


@each_strategy
def test_two_sequences_share_a_run_and_keep_their_own_state(server, caller, sequences, strategy):
    name = f"{strategy}_pairs"
    both = [sequences.new(name), sequences.new(name)]
    with counting(server, name, executions=2, success=4):
        assert [reply["OUT0"] for reply in in_one_run(caller, name, both, [1, 0], **START)] == [[[10]], [[0]]]
        assert [reply["OUT0"] for reply in in_one_run(caller, name, both, [1, 1], **END)] == [[[20]], [[10]]]


@despina_only
@each_strategy
def test_a_bad_request_spoils_neither_its_neighbour_nor_its_own_state(caller, sequences, strategy):
    """Triton fails the whole run."""
    name = f"{strategy}_pairs"
    both = [sequences.new(name), sequences.new(name)]
    in_one_run(caller, name, both, [1, 1], **START)
    bad, good = in_one_run(caller, name, both, [7, 1])
    assert (bad.status, good["OUT0"]) == ("INVALID_ARGUMENT", [[20]])
    assert [reply["OUT0"] for reply in in_one_run(caller, name, both, [1, 1], **END)] == [[[20]], [[30]]]


@each_strategy
@pytest.mark.parametrize("kind", ["zeros", "growing"])
def test_interleaved_sequences_beyond_the_slots_each_get_their_own_answers(caller, strategy, kind):
    if kind == "growing":
        skip_triton(caller.server, MIXES_SHAPES)

    def converse(seed):
        chance = random.Random(seed)
        values = [chance.randrange(1000) for _ in range(chance.randint(1, 8))]
        id = seed if seed % 2 else f"client {seed}"
        replies = [
            caller.infer(f"{strategy}_{kind}", [[x]], sequence_id=id, **flags)["OUT0"][0]
            for n, x in enumerate(values, 1)
            for flags in [{"sequence_start": n == 1, "sequence_end": n == len(values)}]
        ]
        totals = [[total] for total in accumulate(values)]
        histories = [[0, *values[: n + 1]] for n in range(len(values))]
        assert replies == (totals if kind == "zeros" else histories)

    with ThreadPoolExecutor(12) as clients:
        assert len(list(clients.map(converse, range(1, 25)))) == 24


@pytest.mark.parametrize("inputs", [["IN0"], ["IN0", "before"]], ids=str)
def test_a_warm_up_sample_may_give_the_state_or_leave_it_out(tmp_path, inputs):
    """Triton 2.51 cannot warm up a model with state."""
    warmed = with_lines(stateful(ADD, ZEROS), sample(*(given(name, ZEROS, dims=1) for name in inputs)))
    with prepare("despina", tmp_path, {"sum": warmed}) as server:
        assert counts(server, "sum")["executions"] == 1


SUBTRACTING = stateful([("after", "Sub", "before", "IN0")], ZEROS)["1/model.onnx"]
# The content and path of the file that changes, and what a new sequence then makes of a 1.
CHANGES = {
    "instances": (stateful(ADD, ZEROS, count=2)["config.pbtxt"], "config.pbtxt", 1),
    "file": (SUBTRACTING, "1/model.onnx", -1),
    "version": (SUBTRACTING, "2/model.onnx", -1),
}


@pytest.mark.parametrize(
    ("side", "change"),
    [*((side, "instances") for side in SIDES), ("despina", "file"), ("despina", "version")],
)
def test_an_open_sequence_ends_on_the_copy_that_it_began_on(tmp_path, side, change):
    """Triton forgets open sequences when it loads a model anew."""
    content, path, fresh = CHANGES[change]
    flags = ["--model-control-mode=explicit", "--load-model=sum"]
    with prepare(side, tmp_path, {"sum": stateful(ADD, ZEROS)}, *flags) as server, Client(server) as caller:

        def step(id, **flags):
            return caller.infer("sum", [[1]], sequence_id=id, **flags)

        assert [step(id, **START)["OUT0"] for id in (1, 2)] == [[[1]]] * 2
        write_repository(server.repository, {"sum": {path: content}}, side)
        assert Http("POST", "/v2/repository/models/sum/load")(server).status == 200
        assert step(3, **START, **END)["OUT0"] == [[fresh]]
        assert [step(1, **flags)["OUT0"] for flags in ({}, END)] == [[[2]], [[3]]]
        assert_not_active(step(1))
        assert [step(2, **flags)["OUT0"] for flags in (START, END)] == [[[fresh]], [[2 * fresh]]]
