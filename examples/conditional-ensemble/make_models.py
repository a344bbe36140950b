"""Writes two classifiers of points in the unit square, whose classes a wavy line divides."""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper, parser

HEADER = '<ir_version: 9, opset_import: ["" : 18]>'

# Takes the line for a straight one, and says when a point is too close to it to tell.
SMALL = """
small (float[rows, 2] POINT) => (int64[rows, 1] LABEL, bool[rows, 1] UNSURE)
    <float[2, 1] upward = {0, 1}, float middle = {0.5}, float margin = {0.1}> {
  height = MatMul(POINT, upward)
  above = Greater(height, middle)
  LABEL = Cast <to = 7> (above)
  offset = Sub(height, middle)
  distance = Abs(offset)
  UNSURE = Less(distance, margin)
}"""

# Gives the label of the nearest of many known points.
LARGE = """
large (float[rows, 2] POINT) => (int64[rows, 1] LABEL) {
  distance = Gemm <alpha = -2.0, transB = 1> (POINT, known, squared_lengths)
  nearest = ArgMin <axis = 1> (distance)
  LABEL = Gather(labels, nearest)
}"""


def sample(count: int, seed: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Random points, and their true labels."""
    points = np.random.default_rng(seed).random((count, 2), np.float32)
    return points, (points[:, 1] > 0.5 + 0.1 * np.sin(20 * points[:, 0])).astype(np.int64)


def save(text: str, **weights: NDArray[np.generic]) -> None:
    model = parser.parse_model(HEADER + text)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    folder = Path(__file__).parent / "models" / model.graph.name / "1"
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")


if __name__ == "__main__":
    known, labels = sample(20_000, seed=1)
    save(SMALL)
    save(LARGE, known=known, squared_lengths=(known**2).sum(axis=1), labels=labels)
