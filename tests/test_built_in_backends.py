"""The backends that need no model file."""

import queue
import random
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc
from support import program
from support.built_in import config, identity, repeat, sequence, tensor
from support.metrics import metric, wait_until_queued
from support.scripted import DECOUPLED, instances, serve, write_model
from support.server import wait_until
from support.wire_grpc import STREAM_INFER, Http2, framed, request
from tritonclient.grpc import service_pb2
from tritonclient.utils import np_to_triton_dtype, serialize_byte_tensor

FOREVER = 600_000  # Milliseconds; a test that waited for it would time out.
BATCHES = "max_batch_size: 4"


def warm_up(*names):
    sample = "value { data_type: TYPE_INT32 dims: [1] random_data: true }"
    inputs = " ".join(f'inputs {{ key: "{name}" {sample} }}' for name in names)
    return f'model_warmup {{ name: "sample" batch_size: 1 {inputs} }}'


STEP = warm_up("START", "READY", "INPUT")
MODELS = {
    "numbers": identity(BATCHES, warm_up("INPUT0")),
    "text": identity(data_type="STRING"),
    "crossed": config(
        "identity",
        tensor("input", "INPUT0"),
        tensor("input", "INPUT1", "FP32", more="optional: true"),
        tensor("output", "OUTPUT1", "FP32"),
        tensor("output", "OUTPUT0"),
    ),
    "crossed_rows": identity(
        "max_batch_size: 2",
        tensor("input", "INPUT1", "STRING", "[2]", "optional: true"),
        tensor("output", "OUTPUT1", "STRING", "[2]"),
    ),
    "renamed": config(
        "identity",
        tensor("input", "a", dims="[4]", more="reshape { shape: [2, 2] }"),
        tensor("output", "b", dims="[2, 2]"),
    ),
    "brief": identity(execute_delay_ms=20),
    "uneven": identity(instances(3), execute_delay_ms=50, instance_wise_delay_multiplier=1000),
    "stuck": identity(execute_delay_ms=FOREVER),
    "stuck_four": identity(instances(4), execute_delay_ms=FOREVER),
    "repeat": repeat(warm_up("IN")),
    "crowded": repeat(),
    "repeat_text": repeat(data_type="STRING"),
    "repeat_once": repeat(policy=""),
    "direct": sequence("direct {}", STEP, BATCHES, instances(2)),
    "oldest": sequence("oldest { max_candidate_sequences: 4 }", BATCHES, instances(2), execute_delay_ms=1),
    "dyna": sequence("oldest { max_candidate_sequences: 4 }", BATCHES, backend="dyna_sequence"),
    **{
        f"countdown_{name}": sequence(
            f"iterative_sequence: true {name} {{}}", STEP, BATCHES, DECOUPLED, backend="iterative_sequence"
        )
        for name in ("direct", "oldest")
    },
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("built_in"), MODELS) as running:
        yield running


class Stream:
    def __init__(self, client):
        self._client = client
        self._received = queue.Queue()
        client.start_stream(lambda result, error: self._received.put(error or result))

    def send(self, model, arrays, **options):
        inputs = [
            tritonclient.grpc.InferInput(name, a.shape, np_to_triton_dtype(a.dtype)).set_data_from_numpy(a)
            for name, a in arrays.items()
        ]
        self._client.async_stream_infer(model, inputs, enable_empty_final_response=True, **options)

    def take(self):
        return self._received.get(timeout=20)

    def take_all(self, *outputs):
        """The outputs of each response before the final one."""
        found = []
        while not (result := self.take()).get_response().parameters["triton_final_response"].bool_param:
            found.append(tuple(result.as_numpy(name).item() for name in outputs))
        return found


@contextmanager
def open_stream(server):
    with tritonclient.grpc.InferenceServerClient(server.grpc) as client:
        try:
            yield Stream(client)
        finally:
            client.stop_stream(cancel_requests=True)


@pytest.fixture
def stream(server):
    with open_stream(server) as opened:
        yield opened


def int32(*values):
    return np.array(values, np.int32)


def uint32(*values):
    return np.array(values, np.uint32)


def cancellations(server, model):
    return metric(server, "nv_inference_request_failure", model=model, reason="CANCELED")


@pytest.mark.parametrize(
    ("model", "data"),
    [
        ("numbers", int32([1, 2], [3, 4])),
        ("numbers", np.zeros((1, 0), np.int32)),
        ("numbers", np.arange(22, dtype=np.int32).reshape(11, 2)),
        ("text", np.array([b"", b"a\0b"], object)),
        ("brief", int32(7)),
    ],
    ids=["batch", "empty", "split", "text", "delayed"],
)
def test_identity_returns_its_input(caller, model, data):
    assert caller.infer(model, {"INPUT0": data})["OUTPUT0"] == data.tolist()


def test_identity_pairs_tensors_by_name_and_leaves_out_what_was_not_sent(caller):
    both = caller.infer("crossed", {"INPUT0": int32(1), "INPUT1": np.array([2.5], np.float32)})
    assert both.outputs == {"OUTPUT0": [1], "OUTPUT1": [2.5]}
    assert caller.infer("crossed", {"INPUT0": int32(1)}).outputs == {"OUTPUT0": [1], "OUTPUT1": [0]}
    assert caller.infer("crossed_rows", {"INPUT0": np.int32([[1], [2]])})["OUTPUT1"] == [[b"", b""]] * 2


def test_identity_pairs_other_names_by_position(caller):
    assert caller.infer("renamed", {"a": int32(1, 2, 3, 4)})["b"] == [[1, 2], [3, 4]]


def test_a_delay_counts_as_compute_time(server, caller):
    caller.infer("brief", {"INPUT0": int32(1)})
    computed = metric(server, "nv_inference_compute_infer_duration_us", model="brief")
    assert computed >= 20_000 * metric(server, "nv_inference_request_success", model="brief")


def test_the_multiplier_slows_all_instances_but_the_first(server):
    with Http2(server.grpc) as connection:
        connection.start(STREAM_INFER, framed(request("uneven", INPUT0=int32(1))) * 8)
        connection.flush()
        wait_until(lambda: metric(server, "nv_inference_request_success", model="uneven") == 6, "six answers")
    wait_until(lambda: cancellations(server, "uneven") == 2, "the other two")


@pytest.mark.parametrize(("model", "running"), [("stuck", 1), ("stuck_four", 4)])
def test_a_delay_holds_an_instance_but_no_core_and_ends_when_cancelled(server, stream, model, running):
    with open_stream(server) as stuck:
        for _ in range(running + 2):
            stuck.send(model, {"INPUT0": int32(1)})
        wait_until_queued(server, model, 2)
        stream.send("brief", {"INPUT0": int32(5)})
        assert stream.take().as_numpy("OUTPUT0").item() == 5
    wait_until(lambda: cancellations(server, model) == running + 2, "the cancellations")


@pytest.mark.parametrize(
    ("model", "elements"),
    [
        ("repeat", int32()),
        ("repeat", int32(4, 2, 0)),
        ("repeat_text", np.array([b"to", b"", b"ken"], object)),
    ],
)
def test_repeat_answers_once_for_each_element(stream, model, elements):
    stream.send(model, {"IN": elements, "DELAY": uint32(*range(len(elements))), "WAIT": uint32(FOREVER)})
    assert stream.take_all("IDX", "OUT") == list(enumerate(elements))


def test_repeat_without_the_decoupled_policy_answers_once(caller):
    assert caller.infer("repeat_once", {"IN": int32(9)})["OUT"] == [9]
    assert "only a decoupled model" in caller.infer("repeat_once", {"IN": int32(9, 9)}).error


def test_repeat_frees_its_instance_while_it_waits(server):
    before = cancellations(server, "repeat")
    with open_stream(server) as stream:
        stream.send("repeat", {"IN": int32(1), "DELAY": uint32(FOREVER)})
        stream.send("repeat", {"IN": int32(2)})
        assert stream.take_all("OUT") == [(2,)]
    wait_until(lambda: cancellations(server, "repeat") == before + 1, "the cancellation")


def test_repeat_holds_its_instance_for_as_long_as_wait_says(server, stream):
    with open_stream(server) as holder:
        holder.send("repeat", {"IN": int32(1, 1), "DELAY": uint32(0, FOREVER), "WAIT": uint32(FOREVER)})
        holder.take()
        stream.send("repeat", {"IN": int32(2)})
        wait_until_queued(server, "repeat", 1)
    assert stream.take_all("OUT") == [(2,)]


def test_repeat_pauses_for_a_slow_reader_and_serves_others_meanwhile(server, stream):
    count = 1000
    elements = serialize_byte_tensor(np.array([b"%8192d" % number for number in range(count)], object)).item()
    long = request("repeat_text")
    long.inputs.add(name="IN", datatype="BYTES", shape=[count])
    long.raw_input_contents.append(elements)
    finished = metric(server, "nv_inference_request_success", model="repeat_text")
    with Http2(server.grpc) as slow:
        call = slow.start(STREAM_INFER, framed(long))
        slow.wait(lambda: slow.streams[call].data)
        # Requests take turns, so the first would be over before this one, were it not held back.
        stream.send("repeat_text", {"IN": np.array([b""] * count, object)})
        assert len(stream.take_all()) == count
        assert metric(server, "nv_inference_request_success", model="repeat_text") == finished + 1
        responses = slow.finish(call).messages(service_pb2.ModelStreamInferResponse)
    assert b"".join(each.infer_response.raw_output_contents[0] for each in responses) == elements


def test_repeat_bounds_the_requests_that_have_left_the_queue(server):
    limit = 4096
    waiting = framed(request("crowded", IN=int32(1), DELAY=uint32(FOREVER)))
    with Http2(server.grpc) as connection:
        for _ in range(8):
            connection.start(STREAM_INFER, waiting * (limit // 8 + 1))
        connection.round_trip()
        wait_until_queued(server, "crowded", 7)  # One more is running, and keeps the instance.
    wait_until(lambda: cancellations(server, "crowded") == limit + 8, "the cancellations")


def test_a_timer_with_nothing_to_do_sleeps(server):
    def states():
        timers = [
            task
            for task in Path(f"/proc/{server.process.pid}/task").iterdir()
            if (task / "comm").read_text() == "despina-timer\n"
        ]
        return [(task / "stat").read_text().split()[2] for task in timers]

    wait_until(lambda: set(states()) == {"S"}, "every timer to sleep")


@pytest.mark.parametrize(
    ("arrays", "why"),
    [
        ({"IN": int32(1, 2), "DELAY": uint32(0)}, "'DELAY' has 1 elements, but needs one for each of the 2"),
        ({"IN": int32(1, 2), "DELAY": uint32(2**32 - 1, 2)}, "'DELAY' comes to 4294967297 ms"),
        ({"IN": int32(1), "WAIT": uint32(FOREVER + 1)}, "'WAIT' comes to 600001 ms; the limit is 600000"),
        ({"IN": np.zeros(2**20 + 1, np.int32)}, "the limit is 1048576"),
    ],
)
def test_repeat_refuses_what_is_wrong_or_too_much(stream, arrays, why):
    stream.send("repeat", arrays)
    assert why in str(stream.take())


@pytest.mark.parametrize("model", ["direct", "oldest"])
def test_sequences_that_mingle_each_get_their_own_sums(stream, model):
    dice = random.Random(1)
    sums, right = {}, {}

    def step(key, end):
        value, start = dice.randrange(-100, 100), key not in sums
        sums[key] = sums.get(key, 0) + value
        name = str(len(right))
        right[name] = sums.pop(key) if end else sums[key]
        flags = {"sequence_id": key, "sequence_start": start, "sequence_end": end}
        stream.send(model, {"INPUT": int32([value])}, request_id=name, **flags)

    for _ in range(300):
        step(dice.choice([*range(1, 11), "1", "two"]), end=dice.random() < 0.1)
    for key in list(sums):
        step(key, end=True)
    results = [stream.take() for _ in right]
    assert {each.get_response().id: each.as_numpy("OUTPUT").item() for each in results} == right


@pytest.mark.parametrize(("model", "last"), [("direct", -(2**31) + 2), ("dyna", -(2**31) + 2 + 77)])
def test_a_sum_fills_the_shape_of_the_input_and_wraps_around(caller, model, last):
    first = caller.infer(model, {"INPUT": int32([1, 2])}, sequence_id=77, sequence_start=True)
    assert first["OUTPUT"] == [[3, 3]]
    second = caller.infer(model, {"INPUT": int32([2**31 - 1])}, sequence_id=77, sequence_end=True)
    assert second["OUTPUT"] == [[last]]


@pytest.mark.parametrize("model", ["countdown_direct", "countdown_oldest"])
def test_iterative_requests_each_count_down(stream, model):
    counts = [300, 1, 7, 40, 2, 9]
    for count in counts:
        stream.send(model, {"INPUT": int32([count])}, request_id=str(count))
    seen = {count: [] for count in counts}
    for _ in range(sum(counts)):
        result = stream.take()
        seen[int(result.get_response().id)].append(result.as_numpy("OUTPUT").item())
    assert seen == {count: list(reversed(range(count))) for count in counts}
    for wrong in ([0], [-1], [2**20 + 1], [1, 1]):
        stream.send(model, {"INPUT": int32(wrong)})
        assert "one number from 1 to 1048576" in str(stream.take())


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (identity(tensor("output", "OUTPUT1")), ":4: output 'OUTPUT1' has no input to return"),
        (identity().replace("INT32", "FP32", 1), ":3: output 'OUTPUT0' is TYPE_INT32 [-1], but it follows"),
        (identity().replace("-1", "2", 1).replace("-1", "3"), "which is TYPE_INT32 [2]; make them equal"),
        (identity(execute_delay_ms="soon"), ":4: parameter 'execute_delay_ms' is 'soon'"),
        (identity(creation_delay_sec=601), "give a whole number from 0 to 600"),
        (repeat(BATCHES), "backend 'repeat' takes no batches"),
        (repeat().replace("UINT32", "INT64", 1), "input 'DELAY' is TYPE_INT64, but backend 'repeat' needs"),
        (repeat().replace('"IDX"', '"INDEX"'), "has no output 'INDEX'; it knows OUT, IDX"),
        (config("repeat", tensor("input", "IN"), tensor("output", "OUT", dims="[2]")), "holds one element"),
        (config("repeat", DECOUPLED), "backend 'repeat' needs an input named 'IN'"),
        (sequence("").replace("[-1]", "[-1] optional: true", 1), "cannot do without input 'INPUT'"),
        (
            config("sequence", tensor("input", "INPUT"), tensor("output", "OUTPUT")),
            "needs 'sequence_batching",
        ),
        (sequence("", DECOUPLED, backend="iterative_sequence"), "iterative_sequence: true }'; add it"),
    ],
)
def test_a_config_that_does_not_suit_its_backend_is_refused(tmp_path, text, why):
    checked = program.run("check", write_model(tmp_path, "model", text))
    assert checked.returncode == 1
    assert why in checked.stdout + checked.stderr


def test_a_check_does_not_wait_for_the_creation_delay(tmp_path):
    entry = write_model(tmp_path, "model", identity(creation_delay_sec=600))
    assert program.run("check", entry).returncode == 0
