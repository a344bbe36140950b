"""Requests that mean the same in every encoding: the good ones, and each rule that refuses one."""

import math

import numpy as np

from .allowed import BAD_REQUEST, OUT_OF_RANGE, Allowed, Reason, served_like
from .models import echo_model
from .pair import BYTE_FOR_BYTE, GRPC, HTTP, UNARY, each, encoded, merged, serve_both
from .tensors import INTEGERS, Infer, Tensor, arithmetic, echo, operand, operands, x


def extremes(datatype):
    limits = np.iinfo(datatype.lower())
    return [int(limits.min), 0, 1, int(limits.max)]


FLOATS = [0.0, -0.0, 1.0, 0.1, -2.5, 1e-7, 1e30, 16777216.0]
SAMPLES = {
    "BOOL": [True, False, True],
    **{datatype: extremes(datatype) for datatype in INTEGERS},
    "FP32": [*FLOATS, 1e-45, 3.4028234663852886e38],
    "FP64": [*FLOATS, 5e-324, 1.7976931348623157e308],
    "BYTES": [b"plain", b"", 'é 漢 😀 "\\/\n\t\x01\x7f'.encode()],
}

DATATYPES = merged(
    *(encoded(datatype, echo(datatype, values)) for datatype, values in SAMPLES.items()),
    *(encoded(f"empty_{datatype}", echo(datatype, [])) for datatype in SAMPLES),
    encoded("FP16", echo("FP16", [1.0, -0.5, math.inf]), only=BYTE_FOR_BYTE),
    *(
        encoded(f"not_finite_{name}", echo(name, [math.nan, math.inf, -math.inf]))
        for name in ("FP32", "FP64")
    ),
    encoded("not_utf8", echo("BYTES", [b"\xff\xfe"]), only=("binary", *GRPC)),
    # Triton's ONNX Runtime backend cuts a string at its first NUL.
    encoded(
        "nul", echo("BYTES", [b"a\0b"]), only=["json"], allowed=Allowed(Reason.TRITON_QUIRK, data=["a\0b"])
    ),
    encoded(
        "nul",
        echo("BYTES", [b"a\0b"]),
        only=("binary", *GRPC),
        allowed=Allowed(Reason.TRITON_QUIRK, data=b"\3\0\0\0a\0b"),
    ),
    encoded("large", echo("INT32", list(range(100_000)))),
)


@each(DATATYPES)
def test_datatypes(pair, case):
    pair.check(case)


def test_bf16_is_served_though_triton_cannot_load_it(tmp_path):
    request = echo("BF16", [1.0, -0.5])
    served = Allowed(Reason.SERVES_MORE, triton=404, data=b"\x80\x3f\x00\xbf")
    with serve_both(tmp_path, {request.model: echo_model("BF16")}, "--exit-on-error=false") as pair:
        for case in encoded("BF16", request, only=BYTE_FOR_BYTE, allowed=served).values():
            pair.check(case)


def floats(model, *shape):
    return Infer(model, x("FP32", [0.5 * i for i in range(math.prod(shape))], list(shape)))


def without_data(name, request, reason, triton=200):
    """The cases of a request that despina answers with an empty tensor."""
    yield encoded(name, request, only=["json"], allowed=Allowed(reason, triton=triton, data=[]))
    yield encoded(name, request, only=("binary", *GRPC), allowed=Allowed(reason, triton=triton, data=b""))


SERVED = merged(
    *(
        encoded(model, Infer(model, operands(3, 2)))
        for model in ("arithmetic", "dynamic", "tuned", "subset", "bare_arithmetic")
    ),
    encoded("unbatched", Infer("unbatched", operands(2))),
    encoded("full_batch", Infer("arithmetic", operands(8, 2))),
    encoded("inputs_in_other_order", Infer("arithmetic", operands(1, 2)[::-1])),
    encoded("one_output", arithmetic(outputs=["product"])),
    encoded("two_outputs", arithmetic(outputs=["sum", "difference"])),
    encoded("all_outputs", arithmetic(outputs=["product", "sum", "difference"])),
    encoded("id", arithmetic(id='a "quoted" é\n')),
    encoded("matrix", floats("matrix", 2, 3)),
    encoded("no_rows", floats("matrix", 0, 3)),
    encoded("no_columns", floats("matrix", 3, 0)),
    encoded("empty_rows", floats("rows", 2, 0)),
    encoded("scalar", floats("scalar", 1)),
    encoded("bare_scalar", floats("bare_scalar", 1)),
    encoded("bare_vector", floats("bare_vector", 3, 1)),
    encoded("bare_fixed", floats("bare_fixed", 2, 3)),
    encoded("bare_rows", floats("bare_rows", 4, 5)),
    encoded("only_input", floats("only_input", 2, 2)),
    encoded("only_batch_size", floats("only_batch_size", 16, 2)),
    encoded("reshaped", floats("reshaped", 2, 6)),
    encoded("reshaped_variable", floats("reshaped_variable", 3, 2, 2)),
    *(encoded(model, Infer(model, x("BYTES", [b"a", b"bc"], [2, 1]))) for model in ("text", "bare_text")),
    *(
        encoded(model, Infer(model, x("INT32", [0, 5])))
        for model in ("latest", "latest_two", "all_versions", "specific", "optional")
    ),
    *(
        encoded(f"version_{n}", Infer("all_versions", x("INT32", [0, 5]), version=n))
        for n in ("1", "2", "10", "01")
    ),
    # The batch size that completion filled in, 4, binds nothing.
    encoded(
        "above_completed_batch",
        Infer("bare_arithmetic", operands(5, 2)),
        allowed=Allowed(
            Reason.SERVES_MORE,
            triton=400,
            like=Infer("arithmetic", operands(5, 2)),
            view=lambda body: str(body).replace("bare_", ""),
        ),
    ),
    encoded(
        "above_written_batch",
        Infer("arithmetic", operands(9, 2)),
        allowed=Allowed(
            Reason.SERVES_MORE,
            triton=400,
            like=Infer("arithmetic_wide", operands(9, 2)),
            view=lambda body: str(body).replace("_wide", ""),
        ),
    ),
    *without_data("empty_batch", Infer("arithmetic", operands(0, 2)), Reason.SERVES_MORE, triton=400),
    encoded("optional_given", Infer("optional", [operand("offset", 2), operand("x", 2)])),
    encoded("lookup", Infer("lookup", x("INT64", [2, -1, 0], [3, 1]))),
)


@each(SERVED)
def test_models(pair, case):
    pair.check(case)


def refused(name, inputs, says, model="arithmetic", **options):
    return encoded(name, Infer(model, inputs), says, **options)


ZETA, ALPHA = operands(1, 2)
SHAPE = "unexpected shape for input "
SIZE = "input byte size mismatch for input 'x' for model 'echo_INT32'. "
REFUSED = merged(
    refused("repeated_input", [ZETA, ZETA], "already exists in request"),
    encoded(
        "repeated_output",
        arithmetic(outputs=["sum", "sum"]),
        "already exists in request",
        allowed=Allowed(Reason.NEWER_TRITON, despina=400),
    ),
    encoded(
        "unknown_output",
        arithmetic(outputs=["sum", "w"]),
        "unexpected inference output 'w' for model 'arithmetic'",
    ),
    encoded(
        "unconfigured_output", Infer("subset", operands(1, 2), ["sum"]), "unexpected inference output 'sum'"
    ),
    refused("no_inputs", [], "expected 2 inputs but got 0 inputs for model 'arithmetic'"),
    refused(
        "too_few_inputs",
        [ZETA],
        "[request id: <id_unknown>] expected 2 inputs but got 1 inputs for model 'arithmetic'",
    ),
    refused("too_many_inputs", [ZETA, ALPHA, operand("w", 1, 2)], "expected 2 inputs but got 3 inputs"),
    encoded("id_in_message", Infer("arithmetic", [ZETA], id="abc"), "[request id: abc] expected 2 inputs"),
    refused("too_few_with_optional", [], "expected number of inputs between 1 and 2 but got 0", "optional"),
    refused(
        "optional_for_required",
        [operand("offset", 2)],
        "'x' is missing",
        "optional",
        allowed=Allowed(Reason.TRITON_QUIRK, despina=400, triton=500),
    ),
    refused(
        "unknown_input", [ZETA, operand("w", 1, 2)], "unexpected inference input 'w' for model 'arithmetic'"
    ),
    refused("no_batch_dimension", operands(), "has no shape but model requires batch dimension"),
    refused("uneven_batch", [ZETA, operand("alpha", 2, 2)], "batch size does not match other inputs"),
    refused(
        "datatype",
        [ZETA, operand("alpha", 1, 2, datatype="INT64")],
        "inference input 'alpha' data-type is 'INT64', but model 'arithmetic' expects 'INT32'",
    ),
    refused(
        "string_datatype",
        x("INT32", [1]),
        "data-type is 'INT32', but model 'echo_BYTES' expects 'BYTES'",
        "echo_BYTES",
    ),
    refused(
        "dimension",
        [ZETA, operand("alpha", 1, 3)],
        SHAPE + "'alpha' for model 'arithmetic'. Expected [-1,2], got [1,3]",
    ),
    refused(
        "low_rank",
        [ZETA, operand("alpha", 1)],
        SHAPE + "'alpha' for model 'arithmetic'. Expected [-1,2], got [1]",
    ),
    refused(
        "high_rank",
        x("INT32", [1], [1, 1]),
        SHAPE + "'x' for model 'echo_INT32'. Expected [-1], got [1,1]",
        "echo_INT32",
    ),
    refused("zero_for_fixed", [ZETA, operand("alpha", 1, 0)], SHAPE),
    refused("rank_zero_for_scalar", x("FP32", [1.0], []), SHAPE, "scalar"),
    encoded("shape_after_reshape", floats("reshaped", 1, 2, 3), SHAPE),
    encoded("negative_dimension", echo("INT32", [1], [-1]), "", allowed=BAD_REQUEST, over=HTTP),
    encoded("very_negative_dimension", echo("INT32", [1], [-5]), "", allowed=BAD_REQUEST, over=HTTP),
    encoded("too_few_bytes", echo("INT32", [1], [2]), SIZE + "Expected 8, got 4", BYTE_FOR_BYTE),
    encoded("too_many_bytes", echo("INT32", [1, 2, 3], [2]), SIZE + "Expected 8, got 12", BYTE_FOR_BYTE),
    encoded("too_few_values", echo("INT32", [1], [2]), "", ("json", "typed"), allowed=BAD_REQUEST, over=HTTP),
    encoded(
        "too_many_values",
        echo("INT32", [1, 2, 3], [2]),
        "",
        ("json", "typed"),
        allowed=BAD_REQUEST,
        over=HTTP,
    ),
    encoded("too_few_strings", echo("BYTES", [b"a"], [2]), "expected 2 string elements"),
    encoded("too_many_strings", echo("BYTES", [b"a", b"b"], [1]), "unexpected number of string elements"),
    # Where two rules are broken, the earlier one speaks.
    encoded("output_before_count", Infer("arithmetic", [ZETA], ["w"]), "unexpected inference output"),
    refused("count_before_name", [operand("w", 1, 2)], "expected 2 inputs"),
    refused(
        "batch_before_datatype",
        [operand("zeta", 1, 2, datatype="INT8"), operand("alpha", 2, 2)],
        "batch size does not match",
    ),
    refused("datatype_before_shape", [ZETA, operand("alpha", 1, 3, datatype="INT8")], "data-type is"),
    refused("shape_before_size", [ZETA, Tensor("alpha", "INT32", [1, 3], [1])], SHAPE, only=BYTE_FOR_BYTE),
    refused(
        "model_rejects_value",
        x("INT64", [3], [1, 1]),
        "out of data bounds",
        "lookup",
        allowed=BAD_REQUEST,
        over=HTTP + UNARY,
    ),
)


@each(REFUSED)
def test_validation(pair, case):
    pair.check(case)


def top(classes, model, datatype, values, shape=None):
    return Infer(model, x(datatype, values, shape), ["y"], classes)


def top_of(datatype, values, classes=2):
    return top(classes, f"echo_{datatype}", datatype, values)


SCORES = [0.25, 3.0, -1.5, 2.0000005, 1e10, 1e-9]
CLASSIFICATION = merged(
    *(encoded(datatype, top_of(datatype, [*extremes(datatype)[::3], 7], 3)) for datatype in INTEGERS),
    *(encoded(datatype, top_of(datatype, SCORES, 6)) for datatype in ("FP32", "FP64")),
    encoded("infinite", top_of("FP32", [-math.inf, 0.0, math.inf], 3)),
    encoded("labels", top(5, "labelled", "FP32", SCORES, [1, 6])),
    encoded("labels_for_each_row", top(2, "labelled", "FP32", SCORES, [2, 3])),
    encoded("labels_unbatched", top(6, "labelled_unbatched", "FP32", SCORES)),
    encoded("more_than_there_are", top_of("FP32", SCORES, 100)),
    encoded("flattened", top(3, "matrix", "FP32", SCORES, [2, 3])),
    encoded("reshaped", top(3, "reshaped", "FP32", SCORES, [1, 6])),
    encoded("several_outputs", arithmetic(outputs=["sum", "product"], classes=1)),
    *without_data("empty", top_of("FP32", []), Reason.TRITON_CRASH),
    encoded("zero_is_off", top_of("FP32", SCORES, 0), only=HTTP),
    encoded(
        "zero_is_off", top_of("FP32", SCORES, 0), only=GRPC, allowed=served_like(top_of("FP32", SCORES, None))
    ),
    *(
        encoded(f"count_{count}", top_of("FP32", SCORES, count), "", allowed=BAD_REQUEST, over=HTTP)
        for count in (-1, "2", 1.5, True)
    ),
    encoded(
        "BOOL",
        top_of("BOOL", [True, False]),
        "BOOL",
        over=["stream"],
        allowed=Allowed(Reason.REFUSED_SOONER, despina=400, triton=400, like=arithmetic(outputs=["absent"])),
    ),
    encoded(
        "FP16",
        top_of("FP16", [1.0, 2.0], 1),
        only=BYTE_FOR_BYTE,
        allowed=Allowed(Reason.SERVES_MORE, triton=400, data=x("BYTES", [b"2.000000:1"])[0].raw),
    ),
    encoded("over_a_million", top_of("INT8", [0] * 1_000_000 + [1], 1), only=BYTE_FOR_BYTE),
    encoded(
        "BYTES",
        top_of("BYTES", [b"a", b"b"]),
        "BYTES",
        allowed=Allowed(Reason.TRITON_CRASH, despina=400),
    ),
)


@each(CLASSIFICATION)
def test_classification(pair, case):
    pair.check(case)


def given(name, value, says=None, only=("json", "raw", "stream"), **difference):
    request = Infer("tuned", operands(1, 2), parameters={name: value})
    return encoded(f"{name}={value!r:.24}", request, says, only, **difference)


def uint64(number):
    return {"uint64_param": number}


ACCEPTED = served_like(Infer("tuned", operands(1, 2)))
RESERVED = "reserved for Triton usage"
PARAMETERS = merged(
    *(given("custom", value) for value in ("text", "", 7, -7, True, 1.5)),
    *(given("custom", value, "", ["json"]) for value in (None, [1], {"a": 1})),
    given("custom", 2**63, only=["json"]),
    given("custom", uint64(1), only=["raw"], allowed=ACCEPTED),
    given("custom", {}, "", ["raw"]),
    *(given("priority", value) for value in (0, 1, 3, 2**63 - 1)),
    given("priority", uint64(2**64 - 1), only=["raw"]),
    given("priority", 2**64 - 1, only=["json"]),
    *(given("priority", value, "", allowed=BAD_REQUEST, over=HTTP) for value in (-1, "1", 1.5, True)),
    *(given("timeout", value) for value in (0, 60_000_000)),
    *(given("timeout", value, "", allowed=BAD_REQUEST, over=HTTP) for value in ("1", 1.5)),
    given("timeout", uint64(60_000_000), only=["raw"], allowed=ACCEPTED),
    *(given("sequence_id", value) for value in (0, 5, "", "five", "s" * 128)),
    given(
        "sequence_id",
        "l" * 129,
        "128",
        ("json", "raw"),
        allowed=Allowed(Reason.CLIENT_MISTAKE, despina=400, triton=501),
    ),
    *(given("sequence_id", value, "", allowed=BAD_REQUEST, over=HTTP) for value in (1.5, True)),
    *(given(name, -1, "", ["json"], allowed=BAD_REQUEST) for name in ("timeout", "sequence_id")),
    *(given(name, -1, name, GRPC, allowed=OUT_OF_RANGE) for name in ("timeout", "sequence_id")),
    given("sequence_id", uint64(5), only=["raw"], allowed=ACCEPTED),
    *(given(name, True) for name in ("sequence_start", "sequence_end", "binary_data_output")),
    *(given(name, 1, "", allowed=BAD_REQUEST, over=HTTP) for name in ("sequence_start", "sequence_end")),
    given("binary_data_output", 1, "", ["json"], allowed=BAD_REQUEST, over=HTTP),
    given("binary_data_output", 1, only=["raw"]),
    given("triton_other", 1, RESERVED),
    given("triton_enable_empty_final_response", True, RESERVED, ["json"]),
    given("triton_enable_empty_final_response", True, only=["raw", "stream"]),
    given("triton_enable_empty_final_response", 1, "", ["raw", "stream"]),
)


@each(PARAMETERS)
def test_parameters(pair, case):
    pair.check(case)
