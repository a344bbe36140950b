"""Rewrites that keep a model's answers and run faster in ONNX Runtime. All stay within standard ONNX."""

from typing import Any

import onnx_ir as ir
import torch
from torch.nn.utils import parametrize
from transformers import AttentionMaskInterface, masking_utils


def streamline_model(model: torch.nn.Module) -> None:
    AttentionMaskInterface.register("eager", _attention_bias)
    for module in list(model.modules()):
        # Weight normalisation becomes the weight that it computes.
        for name in list(getattr(module, "parametrizations", ())):
            parametrize.remove_parametrizations(module, name)
        for name, child in module.named_children():
            if type(child) is torch.nn.GroupNorm and child.affine and child.num_groups == child.num_channels:
                setattr(module, name, _ChannelNorm(child))


def streamline_graph(graph: ir.Graph) -> None:
    """Spells the Add before a LayerNormalization as Sum.

    ONNX Runtime would fuse the pair into SkipLayerNormalization, whose CPU kernel takes several times as
    long as the two apart.
    """
    for node in graph:
        readers = node.outputs[0].consumers()
        if node.op_type == "Add" and any(reader.op_type == "LayerNormalization" for reader in readers):
            node.op_type = "Sum"


def _attention_bias(**request: Any) -> Any:
    """For plain encoders: one row per text, or nothing without padding, instead of a square per text."""
    is_plain = request["mask_function"] is masking_utils.bidirectional_mask_function
    if not (is_plain and request.get("allow_is_bidirectional_skip")):
        return masking_utils.eager_mask(**request)
    if (is_token := request["attention_mask"]) is None:
        return None
    return torch.where(is_token[:, None, None, :], 0.0, torch.finfo(torch.float32).min)


class _ChannelNorm(torch.nn.Module):
    """A GroupNorm with a group per channel, as one operator. In wav2vec2 it sees the largest tensor."""

    def __init__(self, norm: torch.nn.GroupNorm) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        norm = self.norm
        return torch.nn.functional.instance_norm(values, weight=norm.weight, bias=norm.bias, eps=norm.eps)
