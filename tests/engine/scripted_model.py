"""scripted.cpp as a model.py for Triton's Python backend.

It knows gates, `journal`, `repeat`, `steps`, `fail` and the poisonous -1. It always takes separate
requests, and its responses have no parameters.
"""

import json
import time
from collections import Counter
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
    flags = [triton.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START, triton.TRITONSERVER_REQUEST_FLAG_SEQUENCE_END]
    sequence = [request.correlation_id(), *(bool(request.flags() & flag) for flag in flags)]
    return {"id": request.request_id(), "inputs": inputs, "sequence": sequence}


class TritonPythonModel:
    def initialize(self, arguments):
        config = json.loads(arguments["model_config"])
        self.name = config["name"]
        self.settings = {key: value["string_value"] for key, value in config["parameters"].items()}
        self.outputs = {output["name"] for output in config["output"]}
        self.decoupled = triton.using_decoupled_model_transaction_policy(config)
        self.journal = Path(arguments["model_repository"]).parents[1] / f"{self.name}.journal"
        self.instance = int(arguments["model_instance_name"].rpartition("_")[2])
        self.steps_taken = Counter()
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
            return [next((r for r, last in self.play(each, requests) if last), None) for each in requests]
        for request in requests:
            sender = request.get_response_sender()
            for response, last in self.play(request, requests):
                sender.send(response, triton.TRITONSERVER_RESPONSE_COMPLETE_FINAL if last else 0)
        return None

    def play(self, request, batch):
        """Yields each response to the request, or None for an empty one, and whether it is the last."""
        told, id = json.loads(request.parameters()), request.request_id()
        print(f"{self.name}: started {id}", flush=True)
        gate = id.partition("#")[0] if id.startswith("/") else self.settings.get("gate")
        wait_for_file(gate, lambda: all(each.is_cancelled() for each in batch))
        if request.is_cancelled():
            print(f"{self.name}: cancelled {id}", flush=True)
            yield failure("cancelled", triton.TritonError.CANCELLED), True
        elif "steps" in told:
            yield self.take_step(request, told["steps"])
        else:
            for _ in range(told.get("repeat", 0)):
                yield self.echo(request), False
            yield self.last_response(request, told), True

    def take_step(self, request, steps):
        self.steps_taken[request.correlation_id()] += 1
        more = self.steps_taken[request.correlation_id()] < steps
        if more:
            request.set_release_flags(triton.TRITONSERVER_REQUEST_RELEASE_RESCHEDULE)
        else:
            del self.steps_taken[request.correlation_id()]
        return self.echo(request), not more

    def last_response(self, request, told):
        first = min(request.inputs(), key=lambda tensor: tensor.name()).as_numpy()
        if "fail" in told:
            return failure(told["fail"], triton.TritonError.INTERNAL)
        if first.dtype == np.int32 and -1 in first:
            return failure("the input holds -1", triton.TritonError.INVALID_ARG)
        return None if "repeat" in told else self.echo(request)

    def echo(self, request):
        arrays = {"OUT" + tensor.name()[2:]: tensor.as_numpy() for tensor in request.inputs()}
        names = sorted(arrays.keys() & self.outputs)
        return triton.InferenceResponse([triton.Tensor(name, arrays[name]) for name in names])
