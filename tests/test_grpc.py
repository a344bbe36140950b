"""KServe v2 over gRPC: Triton's client, and grpcio for what that client cannot say."""

import asyncio
import queue
from contextlib import contextmanager

import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.grpc.aio as triton_aio
from support.samples import MIRRORS, SAMPLES, assert_identical, triton_input
from support.scripted import DECOUPLED, Gate, instances, mirror, pair, scripted, serve, write_model
from support.wire_grpc import facts, failure, open_channel, output, request
from support.wire_http import ask
from tritonclient.grpc import model_config_pb2
from tritonclient.utils import InferenceServerException

NUMBERS = np.arange(5, dtype=np.int32)
CONTENTS = {
    "bool_contents": ["BOOL"],
    "int_contents": ["INT8", "INT16", "INT32"],
    "int64_contents": ["INT64"],
    "uint_contents": ["UINT8", "UINT16", "UINT32"],
    "uint64_contents": ["UINT64"],
    "fp32_contents": ["FP32"],
    "fp64_contents": ["FP64"],
    "bytes_contents": ["BYTES"],
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grpc")
    write_model(folder, "versioned", mirror("version_policy { latest { num_versions: 2 } }"), (1, 2, 3))
    labelled = write_model(folder, "labelled", mirror(tensors=pair(on_output='label_filename: "labels.txt"')))
    (labelled / "labels.txt").write_text("cat\ndog\nfox\n")
    models = {
        **MIRRORS,
        "echo": mirror(),
        "counted": mirror("max_batch_size: 8"),
        "slow": scripted(instances(2)),
        "several": scripted(tensors=pair() + pair("1", "FP64", on_input="optional: true")),
        "decoupled": scripted(DECOUPLED, instances(2)),
    }
    with serve(folder, models, "--grpc-infer-response-compression-level=low") as running:
        yield running


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.grpc) as opened:
        yield opened


def tensor(array, *arguments, **options):
    return triton_input(triton, array, *arguments, **options)


def held(gate, **parameters):
    """`gate.hold()` in the words of Triton's client."""
    arguments = gate.hold(**parameters)
    return {"request_id": arguments["id"], "parameters": arguments["parameters"]}


@contextmanager
def stream_of(client, **options):
    """Starts the client's stream, and gives a function that waits for its next result or error."""
    events = queue.Queue()
    client.start_stream(lambda result, error: events.put(error or result), **options)
    try:
        yield lambda: events.get(timeout=60)
    finally:
        client.stop_stream(cancel_requests=True)


def test_health(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("echo")
    assert not client.is_model_ready("absent")


def test_metadata_is_that_of_http(server, client):
    assert client.get_server_metadata(as_json=True) == ask(server.http, "/v2").json
    metadata = client.get_model_metadata("counted")
    assert (metadata.name, metadata.platform, metadata.versions) == ("counted", "mirror", ["1"])
    described = [(t.name, t.datatype, t.shape) for t in (*metadata.inputs, *metadata.outputs)]
    assert described == [("IN0", "INT32", [-1, -1]), ("OUT0", "INT32", [-1, -1])]


def test_config_reads_with_tritons_schema(client):
    config = client.get_model_config("decoupled").config
    assert (config.name, config.backend) == ("decoupled", "scripted")
    assert config.model_transaction_policy.decoupled
    assert (config.input[0].data_type, config.input[0].dims) == (model_config_pb2.TYPE_INT32, [-1])
    group = config.instance_group[0]
    assert (group.count, group.kind) == (2, model_config_pb2.ModelInstanceGroup.KIND_CPU)


def test_statistics(client):
    for rows in (2, 5):
        client.infer("counted", [tensor(np.ones((rows, 1), np.int32))])
    (stats,) = client.get_inference_statistics("counted").model_stats
    assert (stats.inference_count, stats.execution_count, stats.inference_stats.success.count) == (7, 2, 2)
    assert [batch.batch_size for batch in stats.batch_stats] == [2, 5]
    assert stats in client.get_inference_statistics().model_stats


def test_versions(client):
    assert client.get_model_metadata("versioned").versions == ["2", "3"]
    assert [client.is_model_ready("versioned", version) for version in "123"] == [False, True, True]
    answered = [client.infer("versioned", [tensor(NUMBERS)], asked).get_response() for asked in ("", "2")]
    assert [response.model_version for response in answered] == ["3", "2"]
    with pytest.raises(InferenceServerException, match=r"NOT_FOUND.*version 1 is not found"):
        client.infer("versioned", [tensor(NUMBERS)], "1")


@pytest.mark.parametrize("datatype", SAMPLES)
def test_raw_tensors_come_back_exactly(client, datatype):
    for sample in (SAMPLES[datatype], SAMPLES[datatype][:0]):
        result = client.infer(datatype, [tensor(sample, datatype=datatype)], request_id="żółw")
        assert result.get_response().id == "żółw"
        assert_identical(result.as_numpy("OUT0"), sample)


@pytest.mark.parametrize(
    ("field", "datatype"), [(f, name) for f, names in CONTENTS.items() for name in names]
)
def test_typed_contents_come_back_exactly(stub, field, datatype):
    sample = SAMPLES[datatype]
    message = request(datatype)
    contents = {field: sample.ravel().tolist()}
    message.inputs.add(name="IN0", datatype=datatype, shape=sample.shape, contents=contents)
    assert_identical(output(stub.ModelInfer(message)), sample)


def test_nan_and_infinity(stub):
    sample = np.float32([[np.nan, np.inf, -np.inf]])
    assert_identical(output(stub.ModelInfer(request("FP32", IN0=sample))), sample)


def test_inputs_in_any_order_optional_inputs_and_chosen_outputs(client):
    both = [tensor(np.float64([0.5]), "IN1", "FP64"), tensor(NUMBERS)]
    assert_identical(client.infer("several", both).as_numpy("OUT0"), NUMBERS)
    assert client.infer("several", both[1:]).as_numpy("OUT1") is None
    chosen = client.infer("several", both, outputs=[triton.InferRequestedOutput("OUT1")])
    assert (chosen.as_numpy("OUT0"), chosen.as_numpy("OUT1").tolist()) == (None, [0.5])


def test_classification(client):
    wanted = [triton.InferRequestedOutput("OUT0", class_count=2)]
    result = client.infer("labelled", [tensor(np.int32([5, 1, 9]))], outputs=wanted)
    assert result.as_numpy("OUT0").tolist() == [b"9:2:fox", b"5:0:cat"]


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compression(client, algorithm):
    sample = np.arange(200_000, dtype=np.int32)
    assert_identical(
        client.infer("echo", [tensor(sample)], compression_algorithm=algorithm).as_numpy("OUT0"), sample
    )


def test_a_method_that_despina_lacks_is_named(server):
    with open_channel(server.grpc) as channel:
        status, details = failure(channel.unary_unary("/inference.GRPCInferenceService/ModelTrain"), b"")
    assert status == "UNIMPLEMENTED"
    assert "ModelTrain" in details


def test_a_deadline_ends_the_call(server, client):
    with Gate(server) as gate, pytest.raises(InferenceServerException, match="DEADLINE_EXCEEDED"):
        client.infer("slow", [tensor(NUMBERS)], client_timeout=0.1, **held(gate))
    assert_identical(client.infer("slow", [tensor(NUMBERS)], client_timeout=60).as_numpy("OUT0"), NUMBERS)


def test_cancelling_a_call_stops_its_run(server, client):
    errors = queue.Queue()
    with Gate(server) as gate:
        call = client.async_infer(
            "slow", [tensor(NUMBERS)], lambda result, error: errors.put(error), **held(gate)
        )
        gate.wait_for("started")
        call.cancel()
        gate.wait_for("cancelled")
    assert "CANCELLED" in errors.get(timeout=60).status()


def test_a_stream_answers_in_the_order_of_its_requests(server, client):
    with stream_of(client) as next_event:
        with Gate(server) as first, Gate(server) as last:
            last.open()
            client.async_stream_infer("slow", [tensor(NUMBERS)], **held(first))
            first.wait_for("started")
            for n in range(1, 20):
                client.async_stream_infer(["echo", "slow"][n % 2], [tensor(NUMBERS + n)], **held(last))
            last.wait_for("started", 10)
        for n in range(20):
            assert_identical(next_event().as_numpy("OUT0"), NUMBERS + n)


def test_errors_keep_their_places_and_the_stream_goes_on(stub):
    unreadable = request("echo", [1], id="c")
    unreadable.inputs[0].datatype = "INT33"
    requests = [
        request("absent", [1], id="a"),
        request("slow", [-1], id="b"),
        unreadable,
        request("echo", [4], id="d"),
    ]
    responses = list(stub.ModelStreamInfer(iter(requests)))
    assert [each.infer_response.id for each in responses] == list("abcd")
    for response, cause in zip(responses, ["'absent'", "holds -1", "INT33"], strict=False):
        assert cause in response.error_message
    assert (responses[3].error_message, output(responses[3].infer_response).tolist()) == ("", [4])


def test_triton_grpc_error_turns_a_models_error_into_the_streams_status(stub):
    requests = [request("slow", [n]) for n in (1, -1, 3)]
    responses = stub.ModelStreamInfer(iter(requests), metadata=[("triton_grpc_error", "true")])
    assert output(next(responses).infer_response).tolist() == [1]
    assert failure(next, responses) == ("INVALID_ARGUMENT", "the input holds -1")


def test_a_stream_with_no_request_ends_well(stub):
    assert list(stub.ModelStreamInfer(iter([]))) == []


@pytest.mark.parametrize("repeat", [0, 3])
def test_a_decoupled_model_sends_its_empty_final_response_only_on_request(stub, repeat):
    def finals(**parameters):
        message = request("decoupled", [1], parameters={"repeat": repeat, **parameters})
        responses = [each.infer_response for each in stub.ModelStreamInfer(iter([message]))]
        return [(len(each.outputs), facts(each)["triton_final_response"]) for each in responses]

    assert finals() == [(1, False)] * repeat
    assert finals(triton_enable_empty_final_response=True) == [(1, False)] * repeat + [(0, True)]


def test_decoupled_responses_do_not_wait_for_earlier_requests(server, client):
    with stream_of(client) as next_event:
        with Gate(server) as gate:
            client.async_stream_infer("decoupled", [tensor(NUMBERS)], **held(gate))
            gate.wait_for("started")
            client.async_stream_infer("decoupled", [tensor(NUMBERS + 1)])
            assert_identical(next_event().as_numpy("OUT0"), NUMBERS + 1)
        assert_identical(next_event().as_numpy("OUT0"), NUMBERS)


def test_a_decoupled_model_points_unary_callers_to_the_stream(stub):
    status, details = failure(stub.ModelInfer, request("decoupled", [1]))
    assert status == "UNIMPLEMENTED"
    assert "ModelStreamInfer" in details


def test_a_streams_deadline_ends_it(server, client):
    with Gate(server) as gate, stream_of(client, stream_timeout=0.2) as next_event:
        client.async_stream_infer("slow", [tensor(NUMBERS)], **held(gate))
        assert "DEADLINE_EXCEEDED" in next_event().status()


def test_the_asyncio_client(server):
    async def requests():
        yield {"model_name": "decoupled", "inputs": [tensor(NUMBERS)], "parameters": {"repeat": 3}}

    async def session():
        async with triton_aio.InferenceServerClient(server.grpc) as client:
            assert await client.is_server_ready()
            assert (await client.get_model_metadata("echo")).name == "echo"
            results = await asyncio.gather(*(client.infer("echo", [tensor(NUMBERS + n)]) for n in range(100)))
            for n, result in enumerate(results):
                assert_identical(result.as_numpy("OUT0"), NUMBERS + n)
            return [
                facts(result.get_response())["ordinal"] async for result, _ in client.stream_infer(requests())
            ]

    assert asyncio.run(session()) == [0, 1, 2]
