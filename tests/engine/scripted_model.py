"""scripted.cpp as a model.py for Triton's Python backend.

It knows gates, `journal`, `repeat`, `fail` and the poisonous -1. It always takes separate requests, and its
responses have no parameters.
"""

import json
import time
from pathlib import Path

import numpy as np
import triton_python_backend_utils as triton


def wait_for_file(path, give_up=bool):
    while path and not Path(path).exists() and not give_up():
        time.sleep(0.002)


def failure(message, code):
    return triton.InferenceResponse(error=triton.TritonError(message, code))


def journal_entry(request):
    inputs = {tensor.name(): tensor.as_numpy().ravel().tolist() for tensor in request.inputs()}
    return {"id": request.request_id(), "inputs": inputs}


class TritonPythonModel:
    def initialize(self, arguments):
        config = json.loads(arguments["model_config"])
        self.name = config["name"]
        self.settings = {key: value["string_value"] for key, value in config["parameters"].items()}
        self.outputs = {output["name"] for output in config["output"]}
        self.decoupled = triton.using_decoupled_model_transaction_policy(config)
        self.journal = Path(arguments["model_repository"]).parents[1] / f"{self.name}.journal"
        self.instance = int(arguments["model_instance_name"].rpartition("_")[2])
        wait_for_file(self.settings.get("load_gate"))

    def execute(self, requests):
        if "journal" in self.settings:
            run = {"instance": self.instance, "requests": list(map(journal_entry, requests))}
            if self.settings["journal"] == "parameters":
                for entry, request in zip(run["requests"], requests, strict=True):
                    entry["parameters"] = json.loads(request.parameters())
            with self.journal.open("a") as journal:
                journal.write(json.dumps(run, default=bytes.decode) + "\n")
        if not self.decoupled:
            return [next(self.play(request, requests)) for request in requests]
        for request in requests:
            sender = request.get_response_sender()
            for response in self.play(request, requests):
                sender.send(response, self.flags_of(response))
        return None

    def flags_of(self, response):
        last = response is None or response.has_error() or not self.repeating
        return triton.TRITONSERVER_RESPONSE_COMPLETE_FINAL if last else 0

    def play(self, request, batch):
        """Yields the request's responses; None is an empty last one."""
        told, id = json.loads(request.parameters()), request.request_id()
        self.repeating = "repeat" in told
        print(f"{self.name}: started {id}", flush=True)
        gate = id.partition("#")[0] if id.startswith("/") else self.settings.get("gate")
        wait_for_file(gate, lambda: all(each.is_cancelled() for each in batch))
        if request.is_cancelled():
            print(f"{self.name}: cancelled {id}", flush=True)
            yield failure("cancelled", triton.TritonError.CANCELLED)
            return
        for _ in range(told.get("repeat", 0)):
            yield self.echo(request)
        first = min(request.inputs(), key=lambda tensor: tensor.name()).as_numpy()
        if "fail" in told:
            yield failure(told["fail"], triton.TritonError.INTERNAL)
        elif first.dtype == np.int32 and -1 in first:
            yield failure("the input holds -1", triton.TritonError.INVALID_ARG)
        else:
            yield None if self.repeating else self.echo(request)

    def echo(self, request):
        arrays = {"OUT" + tensor.name()[2:]: tensor.as_numpy() for tensor in request.inputs()}
        names = sorted(arrays.keys() & self.outputs)
        return triton.InferenceResponse([triton.Tensor(name, arrays[name]) for name in names])
