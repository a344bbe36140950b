"""Writes the ONNX file of the model `moving_average`."""

from pathlib import Path

import onnx

MODEL = """
<ir_version: 10, opset_import: ["": 18]>
moving_average (float[N, 1] reading, float[N, 4] window) => (float[N, 1] average, float[N, 4] next_window)
<int64[1] one = {1}, int64[1] four = {4}>
{
    kept = Slice(window, one, four, one)
    next_window = Concat <axis = 1> (kept, reading)
    average = ReduceMean(next_window, one)
}
"""

if __name__ == "__main__":
    version = Path(__file__).parent / "models" / "moving_average" / "1"
    version.mkdir(exist_ok=True)
    onnx.save(onnx.parser.parse_model(MODEL), version / "model.onnx")
