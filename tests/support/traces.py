"""Reads traces as their consumers do: from files, and as an OpenTelemetry collector."""

import base64
import json
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.server import wait_until

EVERY_REQUEST = ("--trace-config=level=TIMESTAMPS", "--trace-config=rate=1")
RECEIVE = {"http": ["HTTP_RECV_START", "HTTP_RECV_END"], "grpc": ["GRPC_WAITREAD_START", "GRPC_WAITREAD_END"]}
SEND = {"http": ["HTTP_SEND_START", "HTTP_SEND_END"], "grpc": ["GRPC_SEND_START", "GRPC_SEND_END"]}
COMPUTE = ["COMPUTE_START", "COMPUTE_INPUT_END", "COMPUTE_OUTPUT_START", "COMPUTE_END"]


def chain(model):
    """The config of an ensemble whose one step is `model`, which takes IN0 and gives OUT0."""
    return f"""
        platform: "ensemble"
        input {{ name: "IN0" data_type: TYPE_INT32 dims: -1 }}
        output {{ name: "OUT0" data_type: TYPE_INT32 dims: -1 }}
        ensemble_scheduling {{ step {{
            model_name: "{model}" model_version: -1
            input_map {{ key: "IN0" value: "IN0" }} output_map {{ key: "OUT0" value: "OUT0" }}
        }} }}"""


@dataclass
class Trace:
    about: dict = field(default_factory=dict)
    times: dict = field(default_factory=dict)
    tensors: list = field(default_factory=list)


def read_traces(*paths):
    """In the order of their ids."""
    traces = defaultdict(Trace)
    for entry in (entry for path in paths for entry in json.loads(path.read_bytes())):
        trace = traces[entry["id"]]
        if "timestamps" in entry:
            trace.times |= {stamp["name"]: stamp["ns"] for stamp in entry["timestamps"]}
        elif "tensor" in entry:
            trace.tensors.append({"activity": entry["activity"], **entry["tensor"]})
        else:
            trace.about = entry
    return [traces[id] for id in sorted(traces)]


def attributes(owner):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in owner.attributes}


def traceparent(number, sampled=True):
    """The headers of a caller whose trace and span both have this number."""
    return {"traceparent": f"00-{number:032x}-{number:016x}-{int(sampled):02x}"}


def ids_as_protobuf_writes_them(node):
    """OTLP's JSON is protobuf's, except that ids are hexadecimal."""
    ids = node.keys() & {"traceId", "spanId", "parentSpanId"}
    return node | {name: base64.b64encode(bytes.fromhex(node[name])).decode() for name in ids}


@dataclass
class Export:
    path: str
    headers: object
    resource: dict
    scope: str
    spans: list


class Collector:
    """`with Collector() as collector`: receives OTLP on loopback, and holds it to its schema."""

    def __init__(self, tls=None):
        self.exports = []
        self.status = 200
        self.answering = threading.Event()
        self.answering.set()
        collector = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                collector._receive(self)
                collector.answering.wait()
                self.send_response(collector.status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.base = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        self.flags = (
            "--trace-config=mode=opentelemetry",
            f"--trace-config=opentelemetry,url={self.base}/v1/traces",
            "--trace-config=opentelemetry,bsp_schedule_delay=10",
        )

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def spans(self):
        return [span for export in self.exports for span in export.spans]

    def trace_of(self, request_id):
        """Waits for the spans of that request, and returns them by name."""

        def complete():
            spans = self.spans
            ids = {span.trace_id for span in spans if attributes(span).get("triton.request_id") == request_id}
            found = {span.name: span for span in spans if span.trace_id in ids}
            return "InferRequest" in found and found

        return wait_until(complete, f"the spans of {request_id}", seconds=20)

    def _receive(self, call):
        body = call.rfile.read(int(call.headers["Content-Length"]))
        request = ParseDict(
            json.loads(body, object_hook=ids_as_protobuf_writes_them), ExportTraceServiceRequest()
        )
        for group in request.resource_spans:
            for scoped in group.scope_spans:
                resource = attributes(group.resource)
                self.exports.append(
                    Export(call.path, call.headers, resource, scoped.scope.name, [*scoped.spans])
                )
