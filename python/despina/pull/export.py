"""From PyTorch weights to an ONNX file."""

from pathlib import Path
from typing import Any

import onnx_ir as ir
import torch

from .streamline import streamline_graph, streamline_model
from .tasks import Inputs, Task

OPSET = 20  # The first with Gelu as one operator.
PROTOBUF_LIMIT = 2_000_000_000  # Under 2 GiB by enough to hold the graph.


class OneOutput(torch.nn.Module):
    """A transformers model as a function from named tensors to one tensor."""

    def __init__(self, model: Any, output: str) -> None:
        super().__init__()
        self.model = model
        self.output = output
        self.eval()

    def forward(self, inputs: Inputs) -> Any:
        return self.model(**inputs, return_dict=True)[self.output]


def load_model(task: Task) -> OneOutput:
    model, report = task.loader.from_pretrained(
        task.folder,
        dtype=torch.float32,
        attn_implementation="eager",  # The default exports with guards against NaN in every layer.
        trust_remote_code=False,
        weights_only=True,
        output_loading_info=True,
    )
    model.requires_grad_(False)
    # transformers invents the weights that a checkpoint lacks. As NaN, those that matter show in the output.
    for name, parameter in model.named_parameters():
        if name in report["missing_keys"]:
            parameter.fill_(torch.nan)
    return OneOutput(model, task.output)


def export_model(model: OneOutput, task: Task, sample: Inputs, path: Path) -> ir.Graph:
    """Changes `model`, so take reference outputs first."""
    streamline_model(model)
    varying = dict.fromkeys(task.input_axes, torch.export.Dim.DYNAMIC)
    program = torch.onnx.export(
        model,
        kwargs={"inputs": sample},
        input_names=list(sample),
        output_names=[task.output],
        dynamic_shapes={"inputs": dict.fromkeys(sample, varying)},
        opset_version=OPSET,
        verbose=False,
    )
    assert program is not None
    graph = program.model.graph
    streamline_graph(graph)
    for value in graph.inputs:
        _name_axes(value, task.input_axes)
    _name_axes(graph.outputs[0], task.output_axes)
    _save(program.model, path)
    return graph


def _name_axes(value: ir.Value, axes: dict[int, str]) -> None:
    assert value.shape is not None
    value.shape = ir.Shape([axes.get(axis, size) for axis, size in enumerate(value.shape)])


def _save(model: ir.Model, path: Path) -> None:
    for node in model.graph.all_nodes():
        node.metadata_props.clear()  # Python stack traces, with this machine's paths.
    weights = sum(
        value.const_value.nbytes for value in model.graph.initializers.values() if value.const_value
    )
    path.parent.mkdir()
    ir.save(model, path, external_data=f"{path.name}.data" if weights > PROTOBUF_LIMIT else None)
