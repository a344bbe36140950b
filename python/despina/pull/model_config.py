"""Writes an entry's config.pbtxt and labels."""

from pathlib import Path

import onnx_ir as ir
from google.protobuf.text_encoding import CEscape

from .provenance import CONFIG_FILE
from .tasks import Task

LABELS_FILE = "labels.txt"
DATA_TYPES = {ir.DataType.FLOAT: "TYPE_FP32", ir.DataType.INT64: "TYPE_INT64"}


def write_config(entry: Path, task: Task, graph: ir.Graph) -> None:
    """Leaves out the name, so that the folder can be renamed, and all that the server can tune."""
    output = _tensor_fields(graph.outputs[0])
    if labels := task.labels():
        _write_lines(entry / LABELS_FILE, [" ".join(label.splitlines()) for label in labels])
        output += f' label_filename: "{LABELS_FILE}"'
    lines = [
        f"# Written by `despina pull` ({task.name}). Only `--force` can replace your edits.",
        'backend: "onnxruntime"',
        f"max_batch_size: {task.max_batch_size}",
        f"output {{ {output} }}",
        "",
        "# The server reads the inputs from the model. Listing them here turns off that completion, and with",
        "# it the batching of requests, unless you also write `dynamic_batching {}`.",
        *(f"# input {{ {_tensor_fields(value)} }}" for value in graph.inputs),
    ]
    if parameters := task.parameters():
        lines += ["", "# For clients; each value is JSON."]
        for key, value in parameters.items():
            lines.append(f'parameters {{ key: "{key}" value {{ string_value: {_quoted(value)} }} }}')
    _write_lines(entry / CONFIG_FILE, lines)


def _tensor_fields(value: ir.Value) -> str:
    assert value.shape is not None
    assert value.dtype is not None
    dims = [size if isinstance(size, int) else -1 for size in value.shape[1:]]
    return f'name: "{value.name}" data_type: {DATA_TYPES[value.dtype]} dims: {dims}'


def _quoted(text: str) -> str:
    """In single quotes, where JSON's double quotes need no backslash."""
    return "'" + '"'.join(CEscape(part, as_utf8=True) for part in text.split('"')) + "'"


def _write_lines(path: Path, lines: list[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
