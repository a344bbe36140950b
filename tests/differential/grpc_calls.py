"""gRPC requests, message for message. A call is a function from a server to its `Answer`."""

import json
from dataclasses import dataclass, field

from google.protobuf.json_format import MessageToDict
from tritonclient.grpc import service_pb2

import grpc

from .answer import Answer

SERVICE = "/inference.GRPCInferenceService/"
TYPED_FIELDS = {
    "BOOL": "bool_contents",
    **dict.fromkeys(["UINT8", "UINT16", "UINT32"], "uint_contents"),
    **dict.fromkeys(["INT8", "INT16", "INT32"], "int_contents"),
    **{name: f"{name.lower()}_contents" for name in ("UINT64", "INT64", "FP32", "FP64", "BYTES")},
}
PARAMETER_FIELDS = {bool: "bool_param", int: "int64_param", float: "double_param", str: "string_param"}


def connect(server):
    return grpc.insecure_channel(
        server.grpc, [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
    )


def plain(message):
    """Sorted, because a protobuf map has no order."""
    return json.loads(json.dumps(MessageToDict(message, preserving_proto_field_name=True), sort_keys=True))


@dataclass
class Unary:
    path: str
    request: bytes
    response_type: type
    options: dict = field(default_factory=dict)

    def __call__(self, server):
        with connect(server) as channel:
            try:
                reply = channel.unary_unary(self.path)(self.request, timeout=20, **self.options)
            except grpc.RpcError as error:
                return Answer(error.code().name, errors=[error.details()])
        return Answer("OK", plain(self.response_type.FromString(reply)))


@dataclass
class Stream:
    """Sends every request, half-closes, and reads to the end."""

    requests: list
    metadata: tuple = ()

    def __call__(self, server):
        answer = Answer("OK", [])
        with connect(server) as channel:
            replies = channel.stream_stream(SERVICE + "ModelStreamInfer")(
                (request.SerializeToString() for request in self.requests), timeout=20, metadata=self.metadata
            )
            try:
                for reply in map(service_pb2.ModelStreamInferResponse.FromString, replies):
                    if reply.error_message:
                        answer.errors.append(reply.error_message)
                        reply.error_message = "an error"
                    answer.body.append(plain(reply))
            except grpc.RpcError as error:
                answer.status = error.code().name
                answer.errors.append(error.details())
        return answer


def rpc(method, request=None, options=None, **fields):
    request = request or getattr(service_pb2, f"{method}Request")(**fields)
    return Unary(
        SERVICE + method,
        request.SerializeToString(),
        getattr(service_pb2, f"{method}Response"),
        options or {},
    )


def parameters_of(values):
    """A dict stands for itself, which reaches the field that no Python type picks."""
    return {name: v if isinstance(v, dict) else {PARAMETER_FIELDS[type(v)]: v} for name, v in values.items()}


def message_of(request, typed=False):
    def contents(tensor):
        return {"contents": {TYPED_FIELDS[tensor.datatype]: tensor.values}} if typed else {}

    return service_pb2.ModelInferRequest(
        model_name=request.model,
        model_version=request.version,
        id=request.id,
        parameters=parameters_of(request.parameters),
        inputs=[
            {"name": t.name, "datatype": t.datatype, "shape": t.shape} | contents(t) for t in request.inputs
        ],
        outputs=[
            {"name": name, "parameters": parameters_of(request.output_parameters)} for name in request.outputs
        ],
        raw_input_contents=[] if typed else [tensor.raw for tensor in request.inputs],
    )


def as_raw(request, **options):
    return rpc("ModelInfer", message_of(request), options)


def as_typed(request):
    return rpc("ModelInfer", message_of(request, typed=True))


def as_stream(*requests, metadata=()):
    return Stream([message_of(request) for request in requests], metadata)
