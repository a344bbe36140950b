"""The models, a seeded list of requests for each, and the right answers."""

import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from benchmarks.bench import Bench, MeasurementError

Tensors = dict[str, NDArray[Any]]

SAMPLE_RATE = 16_000
IMAGE = (3, 224, 224)


class Workload:
    """A model file and the requests that make one pass. Inputs that the model does not take are dropped."""

    def __init__(self, model: Path, requests: Iterable[Tensors]) -> None:
        session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        self.model = model
        self.inputs: list[onnxruntime.NodeArg] = session.get_inputs()
        self.outputs: list[onnxruntime.NodeArg] = session.get_outputs()
        self.requests = [{each.name: request[each.name] for each in self.inputs} for request in requests]
        names = [each.name for each in self.outputs]
        self.answers: list[Tensors] = [
            dict(zip(names, session.run(names, request), strict=True)) for request in self.requests
        ]

    @property
    def model_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.model.parent.iterdir())

    def check(self, request: int, answer: Tensors) -> None:
        """Allows for the rounding that batching and thread counts change, and no more."""
        for name, right in self.answers[request].items():
            if name not in answer or answer[name].shape != right.shape:
                raise MeasurementError(f"an answer has no output '{name}' of shape {list(right.shape)}")
            if not np.allclose(answer[name], right, rtol=0, atol=1e-3 * np.abs(right).max()):
                error = np.abs(answer[name] - right).max()
                raise MeasurementError(f"an answer's output '{name}' is wrong by {error:.3g}")


def tiny_mlp(bench: Bench) -> Workload:
    random = np.random.default_rng(0)
    graph = """(float[N, 16] x) => (float[N, 4] y) {
        hidden = Gemm(x, w1, b1)
        active = Relu(hidden)
        y = Gemm(active, w2, b2)
    }"""
    shapes = {"w1": (16, 64), "b1": (64,), "w2": (64, 4), "b2": (4,)}
    weights = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    requests = ({"x": random.standard_normal((1, 16), np.float32)} for _ in range(64))
    return Workload(_write_model(bench, graph, weights), requests)


def image_echo(bench: Bench) -> Workload:
    size = np.prod(IMAGE)
    graph = f"(float[N, {size}] x) => (float[N, {size}] y) {{ y = Identity(x) }}"
    return Workload(_write_model(bench, graph, {}), ({"x": image.reshape(1, -1)} for image in _images(4)))


def resnet50(bench: Bench) -> Workload:
    return Workload(_pull(bench, "microsoft/resnet-50"), ({"pixel_values": image} for image in _images(8)))


# Short clips come first and last, where fewer requests are in flight than there are cores to fill.
def wav2vec2(bench: Bench, clip_seconds: Iterable[int] = (2, 4, 6, 8, 10, 9, 7, 5, 3)) -> Workload:
    random = np.random.default_rng(0)
    clips = [random.standard_normal((1, seconds * SAMPLE_RATE), np.float32) for seconds in clip_seconds]
    requests = ({"input_values": clip} for clip in clips)
    return Workload(_pull(bench, "facebook/wav2vec2-base-960h"), requests)


def minilm(bench: Bench) -> Workload:
    random = np.random.default_rng(0)
    skewed = random.lognormal(sigma=0.6, size=128)
    lengths = np.rint(27 * skewed / skewed.mean()).astype(int)
    texts = [random.integers(1_000, 30_000, (1, length)) for length in lengths]
    requests = (
        {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        for ids in texts
    )
    return Workload(_pull(bench, "sentence-transformers/all-MiniLM-L6-v2"), requests)


def _images(count: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal((count, 1, *IMAGE), np.float32)


def _write_model(bench: Bench, graph: str, weights: Tensors) -> Path:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> model {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(weights[name], name) for name in weights)
    path = bench.new_folder() / "model.onnx"
    onnx.save(model, path)
    return path


def _pull(bench: Bench, hub_id: str) -> Path:
    command = [str(bench.despina), "pull", hub_id, "--model-repository", str(bench.build / "models")]
    pull = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if pull.returncode != 0:
        raise MeasurementError(f"cannot pull {hub_id}")
    return Path(pull.stdout.strip()).resolve() / "1" / "model.onnx"
