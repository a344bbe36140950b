"""What only gRPC has: raw and typed contents, compressed messages and streams."""

from dataclasses import replace

import grpc

from .allowed import BAD_REQUEST, OUT_OF_RANGE, served_like
from .grpc_calls import Stream, as_raw, as_stream, as_typed, message_of, rpc
from .models import LOADABLE
from .pair import Case, each, serve_both
from .tensors import Infer, arithmetic, echo, operands, x


def with_contents(datatype, count=1, raw=(), **contents):
    tensor = {"name": "x", "datatype": datatype, "shape": [count]} | (
        {"contents": contents} if contents else {}
    )
    return rpc("ModelInfer", model_name=f"echo_{datatype}", inputs=[tensor], raw_input_contents=raw)


def with_raw_entries(count):
    message = message_of(arithmetic())
    message.raw_input_contents[:] = ([*message.raw_input_contents] * 2)[:count]
    return rpc("ModelInfer", message)


def with_datatype(datatype):
    message = message_of(arithmetic())
    message.inputs[0].datatype = datatype
    return rpc("ModelInfer", message)


def truncated(datatype, value):
    return Case(as_typed(echo(datatype, [value])), datatype, OUT_OF_RANGE)


WRONG_FIELD = "unexpected explicit tensor data"
CONTENTS = {
    "raw_and_typed": Case(
        with_contents("INT32", raw=[b"\1\0\0\0"], int_contents=[1]),
        "contents field must not be specified when using raw_input_contents",
    ),
    "too_few_entries": Case(with_raw_entries(1), "unable to find data for input tensor"),
    "surplus_entry": Case(with_raw_entries(3)),
    "no_data": Case(with_contents("INT32"), "unable to find data for input tensor"),
    "empty_tensor_without_entry": Case(
        with_contents("INT32", 0), allowed=served_like(as_raw(echo("INT32", [])))
    ),
    "wider_field": Case(with_contents("INT32", int64_contents=[1]), WRONG_FIELD),
    "unsigned_field": Case(with_contents("INT8", uint_contents=[1]), WRONG_FIELD),
    "two_fields": Case(with_contents("INT32", int_contents=[1], fp32_contents=[1]), WRONG_FIELD),
    "typed_FP16": Case(
        with_contents("FP16", fp32_contents=[1]), allowed=served_like(as_raw(echo("FP16", [1])))
    ),
    "bytes_field_for_numbers": Case(with_contents("UINT8", bytes_contents=[b"a"]), WRONG_FIELD),
    "above_INT8": truncated("INT8", 128),
    "below_INT16": truncated("INT16", -32769),
    "above_UINT8": truncated("UINT8", 256),
    "above_UINT16": truncated("UINT16", 65536),
    "cut_string_length": Case(with_contents("BYTES", raw=[b"\1\0"]), "incomplete string length indicator"),
    "cut_string": Case(with_contents("BYTES", raw=[b"\5\0\0\0ab"]), ""),
    "overflowing_shape": Case(with_contents("INT32", 2**62 + 1, raw=[b"\1\0\0\0"]), "too large", BAD_REQUEST),
    "unknown_datatype": Case(with_datatype("INT33"), ""),
    "no_datatype": Case(with_datatype(""), ""),
    "empty_message": Case(rpc("ModelInfer"), "Request for unknown model"),
    "not_protobuf": Case(replace(rpc("ModelInfer"), request=b"\xff\xff\xff"), "protobuf", BAD_REQUEST),
    "above_grpc_default_limit": Case(as_raw(echo("BYTES", [b"a" * (5 << 20)]))),
    "gzip": Case(as_raw(echo("INT32", [7] * 1000), compression=grpc.Compression.Gzip)),
    "deflate": Case(as_raw(echo("INT32", [7] * 1000), compression=grpc.Compression.Deflate)),
}


@each(CONTENTS)
def test_contents(pair, case):
    pair.check(case)


GOOD = arithmetic(id="good")
INVALID = Infer("arithmetic", operands(1, 3), id="invalid")
UNKNOWN = Infer("absent", [], id="unknown")
FAILING = Infer("lookup", x("INT64", [3], [1, 1]), id="failing")
END_ON_ERROR = (("triton_grpc_error", "true"),)

STREAMS = {
    "no_requests": Case(as_stream()),
    "order_across_models": Case(
        as_stream(
            *(
                replace(request, id=str(n))
                for n, request in enumerate([echo("INT32", [7] * 20_000), GOOD] * 10)
            )
        )
    ),
    "typed": Case(Stream([message_of(GOOD, typed=True)])),
    "goes_on_after_invalid": Case(as_stream(GOOD, INVALID, GOOD), "unexpected shape"),
    "goes_on_after_unknown": Case(as_stream(GOOD, UNKNOWN, GOOD), "Request for unknown model"),
    "goes_on_after_failure": Case(as_stream(GOOD, FAILING, GOOD), "out of data bounds"),
    "failure_of_named_version": Case(as_stream(replace(FAILING, version="1")), "out of data bounds"),
    "end_on_error_without_any": Case(as_stream(GOOD, GOOD, metadata=END_ON_ERROR)),
    "end_on_error_spares_invalid": Case(as_stream(INVALID, GOOD, metadata=END_ON_ERROR), "unexpected shape"),
    "end_on_error_spares_unknown": Case(
        as_stream(UNKNOWN, GOOD, metadata=END_ON_ERROR), "Request for unknown"
    ),
    "end_on_error_off": Case(
        as_stream(FAILING, metadata=(("triton_grpc_error", "false"),)), "out of data bounds"
    ),
}


@each(STREAMS)
def test_streams(pair, case):
    pair.check(case)


def test_a_stream_that_ends_on_error(tmp_path):
    """On servers of its own, because Triton 2.51 sometimes crashes just after it has answered."""
    with serve_both(tmp_path, {"lookup": LOADABLE["lookup"]}) as pair:
        pair.check(Case(as_stream(FAILING, metadata=END_ON_ERROR), "out of data bounds", BAD_REQUEST))
