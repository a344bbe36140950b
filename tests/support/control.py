"""Loads and unloads models through Triton's client, and writes the models that such tests need."""

from contextlib import contextmanager

from tritonclient.utils import InferenceServerException

from support.client import PROTOCOLS, STATUSES, Client, Reply
from support.onnx_models import TensorProto, graph, helper, node, value
from support.scripted import pair
from support.server import wait_until

EXPLICIT = "--model-control-mode=explicit"
POLL = ("--model-control-mode=poll", "--repository-poll-secs=0.02")
ALL_VERSIONS = "version_policy { all {} }"


def adder(amount):
    """The bytes of an ONNX model whose OUT0 is IN0 + `amount`."""
    ends = ([value(name, [1], TensorProto.INT32)] for name in ("IN0", "OUT0"))
    body = graph([node("Add", ["IN0", "amount"], ["OUT0"])], *ends)
    body.initializer.append(helper.make_tensor("amount", TensorProto.INT32, [], [amount]))
    return helper.make_model(
        body, opset_imports=[helper.make_opsetid("", 18)], ir_version=9
    ).SerializeToString()


def onnx_config(*lines):
    return "\n".join(['backend: "onnxruntime"', pair(dims="[1]"), *lines])


def chain(*steps, version=-1):
    """The config of an ensemble that passes IN0 through each of `steps` to OUT0."""
    wires = ["IN0", *(f"wire{index}" for index in range(1, len(steps))), "OUT0"]
    blocks = [
        f'step {{ model_name: "{step}" model_version: {version} '
        f'input_map {{ key: "IN0" value: "{wires[index]}" }} '
        f'output_map {{ key: "OUT0" value: "{wires[index + 1]}" }} }}'
        for index, step in enumerate(steps)
    ]
    return f'platform: "ensemble"\n{pair(dims="[1]")}ensemble_scheduling {{ {" ".join(blocks)} }}'


def put(folder, files):
    """Writes text or bytes by relative path. None makes a folder."""
    for name, content in files.items():
        path = folder / name
        (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def wait_for_log(server, text, count=1):
    wait_until(lambda: server.log.count(text) >= count, f"{count} of {text!r} in the log")


class Admin(Client):
    """A `Client` that also controls models."""

    def __init__(self, server, protocol="grpc"):
        super().__init__(server, protocol)
        self.server = server

    @contextmanager
    def _connect(self):
        with PROTOCOLS[self.protocol].InferenceServerClient(getattr(self.server, self.protocol)) as client:
            yield client

    def _call(self, method, *arguments, **options):
        try:
            with self._connect() as client:
                getattr(client, method)(*arguments, **options)
        except InferenceServerException as failure:
            status = failure.status().removeprefix("StatusCode.")
            return Reply(
                (STATUSES | {"403": "PERMISSION_DENIED"}).get(status, status), error=failure.message()
            )
        return Reply()

    def try_load(self, name, **options):
        return self._call("load_model", name, **options)

    def try_unload(self, name, **options):
        return self._call("unload_model", name, **options)

    def load(self, name, **options):
        reply = self.try_load(name, **options)
        assert reply.status == "OK", reply.error
        self.settle()

    def unload(self, name, **options):
        reply = self.try_unload(name, **options)
        assert reply.status == "OK", reply.error
        self.settle()

    def settle(self):
        wait_until(lambda: all(row.get("state") != "UNLOADING" for row in self.index()), "unloads to end")

    def index(self):
        with self._connect() as client:
            if self.protocol == "http":
                return client.get_model_repository_index()
            return client.get_model_repository_index(as_json=True).get("models", [])

    def states(self, name):
        """By version: READY, LOADING, UNLOADING, "unloaded" or "failed"."""

        def state(row):
            if row["state"] != "UNAVAILABLE":
                return row["state"]
            return "unloaded" if row["reason"] == "unloaded" else "failed"

        rows = [row for row in self.index() if row["name"] == name and "version" in row]
        return {int(row["version"]): state(row) for row in rows}

    def serving(self, prefix=""):
        return {r["name"] for r in self.index() if r.get("state") == "READY" and r["name"].startswith(prefix)}

    def is_ready(self):
        with self._connect() as client:
            return client.is_server_ready()

    def added_by(self, name, **options):
        """What an `adder`, or a chain of them, adds. None if the request fails."""
        return self.infer(name, [0], **options).outputs.get("OUT0", [None])[0]

    def successes(self, name):
        with self._connect() as client:
            reply = client.get_inference_statistics(
                name, **({"as_json": True} if self.protocol == "grpc" else {})
            )
        return int(reply["model_stats"][-1]["inference_stats"]["success"].get("count", 0))
