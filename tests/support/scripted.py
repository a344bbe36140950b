"""Serves models of the test engines; the head of tests/engine/scripted.cpp says what they can be told."""

import json
import uuid

from support.onnx_models import parameters
from support.server import BUILD, Server, wait_until

ENGINES = f"--backend-directory={BUILD / 'tests' / 'engines'}"
AN_HOUR = 3_600_000_000  # In microseconds: a time that never runs out.
DECOUPLED = "model_transaction_policy { decoupled: true }"


def pair(suffix="0", data_type="INT32", dims="[-1]", on_input="", on_output=""):
    """The config of input INx and output OUTx."""
    tensor = f"data_type: TYPE_{data_type} dims: {dims}"
    return (
        f'input {{ name: "IN{suffix}" {tensor} {on_input} }}\n'
        f'output {{ name: "OUT{suffix}" {tensor} {on_output} }}\n'
    )


def instances(count):
    return f"instance_group {{ count: {count} }}"


def settings(**values):
    return "".join(
        f'\nparameters {{ key: "{k}" value {{ string_value: "{v}" }} }}' for k, v in values.items()
    )


def scripted(*lines, tensors=None, **settings):
    """A config for the scripted engine."""
    return "\n".join(['backend: "scripted"', tensors or pair(), *lines, parameters(settings)])


def mirror(*lines, tensors=None):
    return "\n".join(['backend: "mirror"', tensors or pair(), *lines])


def write_model(folder, name, config, versions=(1,)):
    """Adds an entry to the repository in `folder`, and returns the entry's folder."""
    entry = folder / "models" / name
    for version in versions:
        (entry / str(version)).mkdir(parents=True, exist_ok=True)
    (entry / "config.pbtxt").write_text(config)
    return entry


def serve(folder, models, *arguments, **options):
    """A `Server` for the repository in `folder`, to which `models` (name: config) are added."""
    (folder / "models").mkdir(exist_ok=True)
    for name, config in models.items():
        write_model(folder, name, config)
    repository = f"--model-repository={folder / 'models'}"
    return Server(folder, repository, ENGINES, "--threads=2", *arguments, **options)


def journal(server, model):
    """The runs that a model with the setting `journal` has started: their `instance` and `requests`."""
    path = server.log_path.with_name(f"{model}.journal")
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


class Gate:
    """`with Gate(server) as gate`: requests with `gate.hold()` among their arguments wait in the engine.

    The gate opens on exit at the latest, so that a failed test leaves no instance taken.
    """

    def __init__(self, server):
        self._server = server
        self._path = server.log_path.with_name(uuid.uuid4().hex)
        self._held = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.open()

    def hold(self, **parameters):
        """The id and parameters of one more request that waits here."""
        self._held += 1
        return {"id": f"{self._path}#{self._held}", "parameters": parameters}

    def open(self):
        self._path.touch()

    def count(self, event):
        """How many of the requests the engine has logged as "started", "paused" or "cancelled"."""
        return self._server.log.count(f"{event} {self._path}#")

    def wait_for(self, event, count=1):
        wait_until(lambda: self.count(event) >= count, f"{count} {event}")
