"""Log and trace settings, trace files, spans and the optional metrics."""

import json
import re

import pytest
from support.client import PROTOCOLS, Client
from support.scripted import scripted
from support.server import wait_until
from support.settings import trace_settings
from support.traces import EVERY_REQUEST, Collector, attributes, chain, read_traces, traceparent

from .allowed import BAD_REQUEST, OVERLOOKED, Allowed, Reason
from .grpc_calls import rpc
from .http_calls import Http, get
from .pair import Case, each, serve_both
from .twins import twins

MODELS = {
    "model": twins(scripted()),
    "cached": twins(scripted("response_cache { enable: true }")),
    "ensemble": twins(chain("model")),
}
LOG = "/v2/logging"
TRACE = "/v2/trace/setting"
MODEL_TRACE = "/v2/models/model/trace/setting"
CLEARED = dict.fromkeys(["trace_level", "trace_rate", "trace_count", "log_frequency"])
each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    flags = [
        "--trace-config=triton,file={folder}/trace.json",
        "--trace-config=triton,log-frequency=1",
        "--trace-config=rate=1",
        "--cache-config=local,size=1000000",
        "--metrics-config=summary_latencies=true",
        "--metrics-config=summary_quantiles=0.5:0.05,0.75:0.01",
    ]
    with serve_both(
        tmp_path_factory.mktemp("files"), MODELS, *flags, despina=["--allow-log-settings=true"]
    ) as both:
        yield both


@pytest.fixture(autouse=True)
def restore(pair):
    yield
    for server in pair:
        for model in ("", "model"):
            trace_settings(server, model=model, **CLEARED)


def anywhere(call):
    """The servers' trace files lie in different folders, and gRPC's maps have no order."""

    def called(server):
        answer = call(server)
        text = json.dumps(answer.body, sort_keys=not isinstance(call, Http))
        answer.body = json.loads(text.replace(str(server.folder), ""))
        return answer

    return called


def post(path, body):
    return anywhere(Http("POST", path, json.dumps(body).encode()))


def trace_rpc(model="", **settings):
    values = {name: {"value": texts} for name, texts in settings.items()}
    return anywhere(rpc("TraceSetting", model_name=model, settings=values))


def log_rpc(**settings):
    return anywhere(rpc("LogSettings", settings=settings))


SETTINGS = {
    "log": Case(get(LOG)),
    "log_null_and_unknown": Case(post(LOG, {"log_info": None, "log_file": None, "colour": 1})),
    "log_change": Case(post(LOG, {"log_format": "ISO8601", "log_warning": False, "log_verbose_level": 0})),
    "log_file": Case(post(LOG, {"log_file": "x"}), "log file location can not be updated"),
    "log_type": Case(post(LOG, {"log_info": 1}), "", BAD_REQUEST),
    "log_format": Case(
        post(LOG, {"log_format": "iso8601"}), "iso8601", Allowed(Reason.TRITON_QUIRK, 400, 503)
    ),
    "log_rpc": Case(log_rpc()),
    "log_rpc_change": Case(log_rpc(log_format={"string_param": "default"}, log_warning={"bool_param": True})),
    "log_rpc_file": Case(log_rpc(log_file={"string_param": "x"}), "log file location can not be updated"),
    "log_rpc_type": Case(log_rpc(log_info={"uint32_param": 1}), "expect boolean for 'log_info'"),
    "log_rpc_format": Case(log_rpc(log_format={"string_param": "x"}), "invalid argument for log_format"),
    "trace": Case(anywhere(get(TRACE))),
    "trace_of_model": Case(anywhere(get(MODEL_TRACE))),
    "trace_of_absent": Case(get("/v2/models/absent/trace/setting"), "unknown model"),
    "trace_of_version": Case(get("/v2/models/model/versions/1/trace/setting"), "Not Found"),
    "trace_change": Case(post(TRACE, {"trace_level": ["TENSORS", "TIMESTAMPS"], "trace_count": "3"})),
    "trace_ignored": Case(post(TRACE, {"trace_mode": "opentelemetry", "colour": "red"})),
    "trace_file": Case(post(TRACE, {"trace_file": None}), "trace file location can not be updated"),
    "trace_off_and_on": Case(post(TRACE, {"trace_level": ["OFF", "TENSORS"]}), "Expect only one trace level"),
    "trace_rate_0": Case(post(TRACE, {"trace_level": ["TENSORS"], "trace_rate": "0"}), "must be non-zero"),
    "trace_rate_0_when_off": Case(post(TRACE, {"trace_rate": "0"})),
    "trace_rate_word": Case(post(TRACE, {"trace_rate": "x"}), "Unable to parse 'trace_rate'"),
    "trace_rate_negative": Case(post(TRACE, {"trace_rate": "-1"}), "trace_rate", OVERLOOKED),
    "trace_count_negative": Case(post(TRACE, {"trace_count": "-2"}), "Unable to parse 'trace_count'"),
    "trace_level_unknown": Case(post(TRACE, {"trace_level": ["ALL"]}), "ALL", OVERLOOKED),
    "trace_rpc": Case(trace_rpc()),
    "trace_rpc_change": Case(
        trace_rpc("model", trace_level=["TIMESTAMPS"], log_frequency=["9"], trace_rate=[])
    ),
    "trace_rpc_of_absent": Case(trace_rpc("absent"), "unknown model"),
    "trace_rpc_two_values": Case(trace_rpc(trace_rate=["1", "2"]), "expect only 1 value"),
    "trace_rpc_file": Case(trace_rpc(trace_file=["x"]), "trace file location can not be updated"),
}


@each(SETTINGS)
def test_settings(pair, case):
    pair.check(case)


def test_settings_are_inherited_cleared_and_counted_down(pair):
    steps = [
        (TRACE, {"trace_level": ["TIMESTAMPS"], "trace_count": "20"}),
        (MODEL_TRACE, {"trace_rate": "2"}),
        (TRACE, {"trace_rate": "3"}),
        (MODEL_TRACE, {"trace_count": "9"}),
        (TRACE, {"trace_rate": None}),
        (MODEL_TRACE, {"trace_rate": None, "trace_count": None}),
    ]

    def script(server):
        with Client(server, "http") as client:
            for path, body in steps:
                yield post(path, body)(server)
                yield [client.infer("model", [1]).status for _ in range(3)]
                yield from (anywhere(get(each))(server) for each in (TRACE, MODEL_TRACE))

    pair.converse(script)


def traces_of(server, id):
    def written():
        files = [
            path for path in server.folder.glob("trace.json.*") if path.read_text().rstrip().endswith("]")
        ]
        return [trace for trace in read_traces(*files) if trace.about.get("request_id") == id]

    return wait_until(written, f"the trace of {id}", seconds=20)


@each_protocol
@pytest.mark.parametrize("levels", [["TIMESTAMPS"], ["TIMESTAMPS", "TENSORS"]], ids="+".join)
@pytest.mark.parametrize("model", ["model", "ensemble"])
def test_trace_files(pair, protocol, levels, model):
    def script(server):
        id = f"{protocol} {levels} {model}"
        trace_settings(server, trace_level=levels)
        with Client(server, protocol) as client:
            client.infer(model, [1, -2], id=id)
        traces = traces_of(server, id)
        names = {trace.about["id"]: trace.about["model_name"] for trace in traces}
        for trace in traces:
            yield {
                key: names[value] if key in ("id", "parent_id") else value
                for key, value in trace.about.items()
            }
            yield sorted(trace.times), trace.tensors

    pair.converse(script)


def test_summaries_and_cache_counts(pair):
    def script(server):
        with Client(server) as client:
            yield [client.infer("cached", [value]).status for value in (1, 1, 2, 1)]

        def tallies():
            entry = get("/v2/models/cached/stats")(server).body["model_stats"][0]
            counts = {name: tally["count"] for name, tally in entry["inference_stats"].items()}
            return counts["success"] == 4 and counts | {"rows": entry["inference_count"]}

        yield wait_until(tallies, "the counts", seconds=10)
        page = get("/metrics", port="metrics", parse=str)(server).body
        series = re.findall(r'^(nv_\w+)(\{model="cached".*\}) (\S+)$', page, re.MULTILINE)
        yield {
            name + labels: value if re.search("_count$|_num_|_success$", name) else "a time"
            for name, labels, value in series
            if name != "nv_model_load_duration_secs"
        }

    pair.converse(script)


@pytest.fixture(scope="module")
def exporting(tmp_path_factory):
    with (
        Collector() as theirs,
        Collector() as ours,
        serve_both(
            tmp_path_factory.mktemp("spans"),
            {name: MODELS[name] for name in ("model", "ensemble")},
            *EVERY_REQUEST,
            "--trace-config=opentelemetry,resource=team=speech",
            triton=theirs.flags,
            despina=ours.flags,
        ) as both,
    ):
        both.triton.collector, both.despina.collector = theirs, ours
        yield both


@each_protocol
def test_settings_of_a_collector(exporting, protocol):
    def script(server):
        settings = trace_settings(server, protocol)
        yield settings.pop("url") == f"{server.collector.base}/v1/traces", settings

    exporting.converse(script)


# Over gRPC, Triton 2.51 misses `tracestate` always and `traceparent` now and then.
@pytest.mark.parametrize(("protocol", "continues"), [("http", True), ("http", False), ("grpc", False)])
@pytest.mark.parametrize("model", ["model", "ensemble"])
def test_spans(exporting, protocol, continues, model):
    id = f"{protocol} {continues} {model}"
    number = len(model)
    headers = traceparent(number) | {"tracestate": "a=b"} if continues else None

    def script(server):
        trace_settings(server, trace_rate="1000" if continues else "1")
        with Client(server, protocol) as client:
            client.infer(model, [1], id=id, headers=headers)
        spans = server.collector.trace_of(id)
        names = {span.span_id: name for name, span in spans.items()}
        for name, span in sorted(spans.items()):
            yield name, span.kind, names.get(span.parent_span_id, span.parent_span_id)
            yield span.trace_id == number.to_bytes(16), span.trace_state
            yield sorted(event.name for event in span.events)
            yield {key: value > 0 if "trace" in key else value for key, value in attributes(span).items()}
        export = server.collector.exports[-1]
        yield export.path, export.scope, {k: v for k, v in export.resource.items() if ".sdk." not in k}

    exporting.converse(script)
