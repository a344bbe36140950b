"""What only HTTP has: JSON's spelling, binary framing, raw bodies and compression."""

import gzip
import struct
import zlib
from dataclasses import replace

from .allowed import BAD_REQUEST, OUT_OF_RANGE, OVERLOOKED, Allowed, Reason, served_like
from .http_calls import JSON_LENGTH, as_binary, as_json, document_of, post
from .pair import Case, each
from .tensors import arithmetic, echo

INPUT = {"name": "x", "datatype": "INT32", "shape": [2], "data": [1, 2]}
GOOD = post("echo_INT32", {"inputs": [INPUT]})
BAD_SYNTAX = "failed to parse the request JSON buffer"


def with_members(**members):
    return post("echo_INT32", {"inputs": [INPUT]} | members)


def with_input(without=None, **members):
    return with_members(inputs=[{key: value for key, value in (INPUT | members).items() if key != without}])


def with_data(datatype, count, text, **options):
    body = f'{{"inputs":[{{"name":"x","datatype":"{datatype}","shape":[{count}],"data":{text}}}]}}'
    return post(f"echo_{datatype}", body.encode(errors="surrogateescape"), **options)


def malformed(call, says=""):
    return Case(call, says, BAD_REQUEST)


def truncated(datatype, text):
    return Case(with_data(datatype, 1, text), datatype, OUT_OF_RANGE)


FINITE_LIMIT = Allowed(Reason.SAFE_DEFAULT, despina=400)
HALF_IN_JSON = Allowed(Reason.SERVES_MORE, triton=400, data=[1.5])
JSON = {
    "exact_text": Case(as_json(arithmetic(id="7"), parse=str)),
    "exact_floats": Case(as_json(echo("FP32", [0.1, 1.0, -0.0, 16777216.0]), parse=str)),
    "around_exponent_form": Case(as_json(echo("FP32", [1e20, 1e21, 1e-5, 1e-6]))),
    "inexact_in_triton": Case(
        with_data("FP64", 1, "[1e-45]"), allowed=Allowed(Reason.TRITON_QUIRK, data=[1e-45])
    ),
    "chunked": Case(replace(GOOD, chunked=True)),
    "expect_continue": Case(replace(GOOD, headers={"Expect": "100-continue"})),
    "any_content_type": Case(replace(GOOD, headers={"Content-Type": "image/png"})),
    "whitespace": Case(replace(GOOD, body=b" \r\n\t" + GOOD.body.replace(b",", b" ,\n") + b"\n")),
    "data_first": Case(with_members(inputs=[dict(reversed(INPUT.items()))])),
    "escaped_key": Case(replace(GOOD, body=GOOD.body.replace(b"inputs", rb"\u0069nputs"))),
    "unknown_member": Case(with_members(other={"a": [1, None]})),
    "unknown_input_member": Case(with_input(other=1, parameters={"other": 1})),
    "unknown_output_member": Case(
        with_members(outputs=[{"name": "y", "other": 1, "parameters": {"other": 1}}])
    ),
    "empty_members": Case(with_members(id="", outputs=[], parameters={})),
    "nested": Case(with_data("INT32", 4, "[[1,2],[3,4]]")),
    "unevenly_nested": Case(with_data("INT32", 4, "[1,[2,[3]],[],4]")),
    "nested_90_deep": Case(with_data("INT32", 1, "[" * 90 + "1" + "]" * 90)),
    "nested_100_deep": Case(with_data("INT32", 1, "[" * 100 + "1" + "]" * 100), "100", FINITE_LIMIT),
    "nested_strings": Case(with_data("BYTES", 2, '[["a"],["b"]]')),
    "integers_for_floats": Case(with_data("FP32", 4, "[1,-2,16777217,18446744073709551615]")),
    "huge_integer_for_float": Case(with_data("FP64", 1, "[100000000000000000000]")),
    "exponents": Case(with_data("FP64", 3, "[1E2,1e+2,25e-1]")),
    "beyond_fp32": Case(with_data("FP32", 2, "[1e39,1e-50]")),
    "short_infinity": Case(with_data("FP32", 2, "[Inf,-Inf]")),
    "surrogate_pair": Case(with_data("BYTES", 1, r'["\ud83d\ude00"]')),
    "invalid_utf8": Case(with_data("BYTES", 1, '["\udcff"]'), "UTF-8", OVERLOOKED),
    "invalid_utf8_out": Case(
        post("echo_BYTES", {"inputs": document_of(echo("BYTES", [b"\xff"]), True)["inputs"]}, b"\1\0\0\0\xff")
    ),
    "data_of_empty_shape": Case(with_data("INT32", 0, "[1,2]"), "shape does not match", OVERLOOKED),
    "FP16_in": Case(with_data("FP16", 1, "[1.5]"), allowed=HALF_IN_JSON),
    "FP16_out": Case(
        post("echo_FP16", {"inputs": document_of(echo("FP16", [1.5]), True)["inputs"]}, b"\0\x3e"),
        allowed=HALF_IN_JSON,
    ),
    "above_INT8": truncated("INT8", "[128]"),
    "below_INT16": truncated("INT16", "[-32769]"),
    "above_INT32": truncated("INT32", "[2147483648]"),
    "above_UINT8": truncated("UINT8", "[256]"),
    "above_UINT32": truncated("UINT32", "[4294967296]"),
    "above_INT64": malformed(with_data("INT64", 1, "[9223372036854775808]")),
    "above_UINT64": malformed(with_data("UINT64", 1, "[18446744073709551616]")),
    "negative_unsigned": malformed(with_data("UINT8", 1, "[-1]")),
    "float_for_integer": malformed(with_data("INT32", 1, "[1.0]"), "Unable to parse 'data'"),
    "integer_for_bool": malformed(with_data("BOOL", 1, "[1]")),
    "bool_for_integer": malformed(with_data("INT32", 1, "[true]")),
    "string_for_float": malformed(with_data("FP32", 1, '["1"]')),
    "number_for_string": malformed(with_data("BYTES", 1, "[1]")),
    "null_element": malformed(with_data("FP32", 1, "[null]")),
    "object_element": malformed(with_data("FP32", 1, "[{}]")),
    "nan_for_integer": malformed(with_data("INT32", 1, "[NaN]")),
    "beyond_fp64": malformed(with_data("FP64", 1, "[1e999]")),
    "too_few_elements": malformed(with_data("INT32", 3, "[1,2]"), "hape does not match"),
    "too_many_elements": malformed(with_data("INT32", 1, "[1,2]"), "hape does not match"),
    "data_is_a_number": malformed(with_data("INT32", 1, "1")),
    **{
        f"syntax_{name}": malformed(replace(GOOD, body=body), BAD_SYNTAX)
        for name, body in {
            "cut_short": GOOD.body[:-1],
            "text": b"hello",
            "trailing_text": GOOD.body + b"x",
            "two_documents": GOOD.body * 2,
            "trailing_comma": GOOD.body.replace(b"2]}", b"2,]}"),
            "single_quotes": GOOD.body.replace(b'"', b"'"),
            "leading_zero": GOOD.body.replace(b"[1,", b"[01,"),
            "in_unknown_member": b'{"other":[tru,,],' + GOOD.body[1:],
        }.items()
    },
    "array_for_request": malformed(post("echo_INT32", [])),
    "no_inputs": malformed(post("echo_INT32", {}), "Unable to parse 'inputs'"),
    **{
        f"input_without_{key}": malformed(with_input(key), f"Unable to parse '{key}'")
        for key in ("name", "datatype", "shape")
    },
    "input_without_data": Case(with_input("data"), "Input must set only one of"),
    "output_without_name": malformed(with_members(outputs=[{}]), "Unable to parse 'name'"),
    **{
        f"number_for_{key}": malformed(with_members(**{key: 1}))
        for key in ("id", "inputs", "outputs", "parameters")
    },
    **{f"number_for_input_{key}": malformed(with_input(**{key: 1})) for key in ("name", "datatype", "shape")},
    "number_for_input_parameters": Case(with_input(parameters=1), "Unable to parse 'parameters'", OVERLOOKED),
    **{
        f"null_for_{key}": Case(with_members(**{key: None}), allowed=served_like(GOOD, triton=500))
        for key in ("id", "outputs", "parameters")
    },
    "float_in_shape": malformed(with_input(shape=[2.0])),
    "unknown_datatype": Case(with_input(datatype="INT33"), ""),
    "lower_case_datatype": Case(with_input(datatype="int32"), ""),
    "config_datatype": Case(with_input(datatype="TYPE_INT32"), ""),
    "empty_input_name": Case(with_input(name=""), ""),
    "empty_output_name": Case(with_members(outputs=[{"name": ""}]), ""),
}


@each(JSON)
def test_json(pair, case):
    pair.check(case)


PAYLOAD = struct.pack("<2i", 1, 2)


def framed(data, size=8, datatype="INT32", count=2, **options):
    tensor = {"name": "x", "datatype": datatype, "shape": [count], "parameters": {"binary_data_size": size}}
    return post(f"echo_{datatype}", {"inputs": [tensor]}, data, **options)


def framed_string(data):
    return framed(data, len(data), "BYTES", 1)


def with_outputs(default, **binary):
    outputs = [
        {"name": name} | ({} if on is None else {"parameters": {"binary_data": on}})
        for name, on in binary.items()
    ]
    return post(
        "arithmetic",
        document_of(arithmetic(parameters={"binary_data_output": default})) | {"outputs": outputs},
    )


def mixed_inputs():
    inputs = [document_of(arithmetic())["inputs"][0], document_of(arithmetic(), binary=True)["inputs"][1]]
    return post("arithmetic", {"inputs": inputs}, PAYLOAD)


BINARY = {
    "exact_text": Case(as_binary(arithmetic(), parse=str)),
    "binary_in_json_out": Case(framed(PAYLOAD)),
    "chunked": Case(framed(PAYLOAD, chunked=True)),
    "mixed_inputs": Case(mixed_inputs()),
    "mixed_outputs": Case(with_outputs(False, sum=True, difference=False, product=True)),
    "default_for_none_listed": Case(with_outputs(True)),
    "default_skips_listed": Case(with_outputs(True, sum=None)),
    "default_overridden": Case(with_outputs(True, sum=False, product=True)),
    "number_for_binary_data": malformed(with_outputs(False, sum=1)),
    "length_of_whole_body": Case(post("echo_INT32", GOOD.body, b"")),
    "lower_case_header": Case(replace(GOOD, headers={JSON_LENGTH.lower(): len(GOOD.body)})),
    "too_few_bytes": Case(framed(PAYLOAD[:5]), "unexpected size for input 'x', expecting 3 additional bytes"),
    "no_bytes": Case(framed(None), ""),
    "bytes_left_over": Case(framed(PAYLOAD + b"!"), "unexpected additional input data for model"),
    "bytes_after_json_data": Case(
        post("echo_INT32", GOOD.body, b"!"), "unexpected additional input data for model"
    ),
    "data_and_size": Case(with_input(parameters={"binary_data_size": 8}), "Input must set only one of"),
    "negative_size": malformed(framed(PAYLOAD, -8)),
    "string_for_size": malformed(framed(PAYLOAD, "8")),
    "negative_length": Case(framed(PAYLOAD, headers={JSON_LENGTH: -1}), ""),
    "length_past_body": Case(framed(PAYLOAD, headers={JSON_LENGTH: 9999}), ""),
    "length_not_a_number": Case(
        replace(GOOD, body=PAYLOAD, headers={JSON_LENGTH: "many"}),
        JSON_LENGTH,
        Allowed(Reason.NEWER_TRITON, despina=400),
    ),
    "length_inside_json": malformed(framed(PAYLOAD, headers={JSON_LENGTH: 10}), BAD_SYNTAX),
    "cut_string_length": Case(framed_string(b"\1\0"), "incomplete string length indicator"),
    "cut_string": Case(framed_string(b"\5\0\0\0ab"), ""),
    "overflowing_shape": malformed(framed(PAYLOAD, count=2**62 + 2), "too large"),
}


@each(BINARY)
def test_binary_tensors(pair, case):
    pair.check(case)


def raw(model, body):
    return post(model, b"", body)


RAW = {
    "variable": Case(raw("echo_INT32", PAYLOAD)),
    "fixed": Case(raw("latest", PAYLOAD)),
    "batching": Case(raw("rows", struct.pack("<3f", 1, 2, 3))),
    "reshaped": Case(raw("reshaped", struct.pack("<6f", *range(6)))),
    "variable_among_fixed": Case(raw("reshaped_variable", struct.pack("<8f", *range(8)))),
    "string": Case(raw("text", b"no length prefix")),
    "string_of_variable_shape": Case(
        raw("echo_BYTES", b"text"), allowed=Allowed(Reason.SERVES_MORE, triton=400, data=b"\4\0\0\0text")
    ),
    "empty_body": Case(post("echo_INT32", b"")),
    "empty_body_for_fixed": Case(post("latest", b""), ""),
    "two_inputs": Case(raw("arithmetic", PAYLOAD), "Raw request must only have 1 input"),
    "optional_input": Case(raw("optional", PAYLOAD), "Raw request must only have 1 input"),
    "two_variable_dimensions": Case(raw("matrix", PAYLOAD), ""),
    "wrong_size": Case(raw("latest", PAYLOAD * 2), "input byte size mismatch"),
    "part_of_an_element": Case(raw("echo_INT32", PAYLOAD[:7]), ""),
    "unknown_model": Case(raw("absent", PAYLOAD), "Request for unknown model"),
}


@each(RAW)
def test_raw_bodies(pair, case):
    pair.check(case)


def sent_as(encoding, compress, call=GOOD):
    return replace(call, body=compress(call.body), headers=call.headers | {"Content-Encoding": encoding})


def accepting(encodings, call=GOOD):
    return replace(call, headers=call.headers | {"Accept-Encoding": encodings})


COMPRESSION = {
    "gzip": Case(sent_as("gzip", gzip.compress)),
    "deflate": Case(sent_as("deflate", zlib.compress)),
    "identity": Case(sent_as("identity", bytes)),
    "gzip_called_deflate": Case(sent_as("deflate", gzip.compress)),
    "deflate_called_gzip": Case(sent_as("gzip", zlib.compress)),
    "binary_both_ways": Case(accepting("gzip", sent_as("gzip", gzip.compress, as_binary(arithmetic())))),
    "raw_body": Case(sent_as("gzip", gzip.compress, raw("echo_INT32", PAYLOAD))),
    "large": Case(
        accepting("deflate", sent_as("gzip", gzip.compress, as_json(echo("INT32", [7] * 100_000))))
    ),
    "above_64_mib": Case(
        sent_as("gzip", lambda body: gzip.compress(body + b" " * (64 << 20), 1)),
        "exceeds the maximum allowed",
        FINITE_LIMIT,
    ),
    "unknown_encoding": Case(
        sent_as("br", bytes), "'br'", Allowed(Reason.CLIENT_MISTAKE, despina=415, triton=501)
    ),
    "not_compressed": Case(sent_as("gzip", bytes), "decompress", OVERLOOKED),
    "cut_short": malformed(sent_as("gzip", lambda body: gzip.compress(body)[:-20])),
    **{
        f"accept {encodings}": Case(accepting(encodings))
        for encodings in (
            "gzip",
            "deflate",
            "gzip, deflate",
            "deflate,gzip",
            "identity, gzip",
            "br, gzip",
            "br",
            "*",
            "",
            "gzip;q=0.5, deflate;q=0.8",
            "gzip;q=0.5, identity",
            "gzip;q=0",
        )
    },
    "errors_stay_plain": Case(accepting("gzip", with_input(name="w")), "unexpected inference input"),
    "metadata_stays_plain": Case(
        accepting("gzip", replace(GOOD, method="GET", path="/v2/models/scalar", body=None))
    ),
}


@each(COMPRESSION)
def test_compression(pair, case):
    pair.check(case)
