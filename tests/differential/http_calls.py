"""HTTP requests, byte for byte. A call is a function from a server to its `Answer`."""

import gzip
import http.client
import json
import zlib
from contextlib import closing
from dataclasses import dataclass, field

from .answer import Answer

JSON_LENGTH = "Inference-Header-Content-Length"
DECOMPRESS = {None: bytes, "gzip": gzip.decompress, "deflate": zlib.decompress}


@dataclass
class Http:
    method: str
    path: str
    body: bytes | None = None
    headers: dict = field(default_factory=dict)
    chunked: bool = False
    port: str = "http"
    parse: object = json.loads

    def __call__(self, server):
        body = iter([self.body[:7], self.body[7:]]) if self.chunked else self.body
        with closing(http.client.HTTPConnection(getattr(server, self.port), timeout=20)) as connection:
            connection.request(self.method, self.path, body, self.headers)
            reply = connection.getresponse()
            return self._read(reply, DECOMPRESS[reply.headers["Content-Encoding"]](reply.read()))

    def _read(self, reply, content):
        headers = {name: reply.headers[name] for name in ("Content-Encoding", "Accept-Encoding")}
        if not content:
            return Answer(reply.status, headers=headers)
        if reply.status != 200:  # Triton calls an error JSON or plain text, depending on where it arose.
            return Answer(reply.status, errors=[json.loads(content)["error"]], headers=headers)
        headers |= {"Content-Type": reply.headers["Content-Type"], JSON_LENGTH: JSON_LENGTH in reply.headers}
        length = int(reply.headers.get(JSON_LENGTH, len(content)))
        body = self.parse(content[:length].decode(errors="surrogateescape"))
        return Answer(200, body, headers=headers, binary=content[length:])


def model_path(model, version=""):
    return f"/v2/models/{model}" + (f"/versions/{version}" if version else "")


def get(path, **options):
    return Http("GET", path, **options)


def post(model, document, binary=None, headers=None, version="", **options):
    """An inference request. `document` is the JSON part, parsed or as bytes."""
    text = document if isinstance(document, bytes) else json.dumps(document).encode()
    framing = {} if binary is None else {JSON_LENGTH: len(text)}
    path = model_path(model, version) + "/infer"
    return Http("POST", path, text + (binary or b""), framing | (headers or {}), **options)


def without_empty(**members):
    return {name: value for name, value in members.items() if value}


def document_of(request, binary=False):
    def data(tensor):
        if binary:
            return {"parameters": {"binary_data_size": len(tensor.raw)}}
        return {"data": [value.decode() if isinstance(value, bytes) else value for value in tensor.values]}

    output_parameters = request.output_parameters | without_empty(binary_data=binary)
    return {
        "inputs": [
            {"name": t.name, "datatype": t.datatype, "shape": t.shape} | data(t) for t in request.inputs
        ]
    } | without_empty(
        id=request.id,
        parameters=request.parameters | without_empty(binary_data_output=binary),
        outputs=[{"name": name} | without_empty(parameters=output_parameters) for name in request.outputs],
    )


def as_json(request, **options):
    return post(request.model, document_of(request), version=request.version, **options)


def as_binary(request, **options):
    data = b"".join(tensor.raw for tensor in request.inputs)
    return post(request.model, document_of(request, binary=True), data, version=request.version, **options)
