"""Writes version 1 of a model that multiplies by its own version number."""

from pathlib import Path

from onnx import TensorProto, helper

MODEL = Path(__file__).parent / "models" / "scale"


def model_file(version: int) -> bytes:
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    factor = helper.make_tensor("factor", TensorProto.FLOAT, [], [version])
    graph = helper.make_graph([helper.make_node("Mul", ["x", "factor"], ["y"])], "scale", [x], [y], [factor])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    return bytes(model.SerializeToString())


def release(version: int, content: bytes) -> None:
    folder = MODEL / str(version)
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(content)


if __name__ == "__main__":
    release(1, model_file(1))
