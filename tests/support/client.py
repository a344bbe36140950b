"""Triton's Python client, with one face for both protocols."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

PROTOCOLS = {"http": tritonclient.http, "grpc": tritonclient.grpc}
STATUSES = {
    "400": "INVALID_ARGUMENT",
    "404": "NOT_FOUND",
    "500": "INTERNAL",
    "501": "UNIMPLEMENTED",
    "503": "UNAVAILABLE",
}


@dataclass
class Reply:
    status: str = "OK"  # By gRPC's name, on either protocol.
    outputs: dict = field(default_factory=dict)  # Nested lists.
    error: str = field(default="", compare=False)

    def __getitem__(self, name):
        assert self.status == "OK", self.error
        return self.outputs[name]


class Client:
    """`with Client(server, "http") as client`. Each call has a connection of its own."""

    def __init__(self, server, protocol="grpc"):
        self.server = server
        self.protocol = protocol
        self._address = getattr(server, protocol)
        self._module = PROTOCOLS[protocol]
        self._threads = ThreadPoolExecutor(64)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._threads.shutdown(wait=False)

    def infer(self, model, inputs, outputs=(), classes=0, id="", **options):
        """`inputs` maps names to arrays, or is the INT32 data of IN0. `options` go to Triton's `infer`."""
        arrays = inputs if isinstance(inputs, dict) else {"IN0": np.asarray(inputs, np.int32)}
        tensors = [
            self._module.InferInput(name, a.shape, np_to_triton_dtype(a.dtype)).set_data_from_numpy(a)
            for name, a in arrays.items()
        ]
        wanted = [self._module.InferRequestedOutput(name, class_count=classes) for name in outputs]
        if self.protocol == "grpc":
            options.setdefault("client_timeout", 60)  # As over HTTP, so that no thread waits for ever.
        try:
            with self._module.InferenceServerClient(self._address) as client:
                result = client.infer(model, tensors, outputs=wanted or None, request_id=id, **options)
        except InferenceServerException as failure:
            status = failure.status().removeprefix("StatusCode.")
            return Reply(STATUSES.get(status, status), error=failure.message())
        response = result.get_response(**({"as_json": True} if self.protocol == "grpc" else {}))
        names = [output["name"] for output in response.get("outputs", ())]
        return Reply(outputs={name: result.as_numpy(name).tolist() for name in names})

    def start(self, *arguments, **options):
        """The future of an `infer`."""
        return self._threads.submit(self.infer, *arguments, **options)
