"""Holds an exported file to PyTorch's answers."""

from dataclasses import dataclass
from pathlib import Path

import onnxruntime
import torch

from . import PullError
from .tasks import Inputs

# Of the largest expected value. Rounding stays ten times below this; a wrong graph is far above.
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Case:
    inputs: Inputs
    expected: torch.Tensor

    def __str__(self) -> str:
        return f"input of shape {list(next(iter(self.inputs.values())).shape)}"


def record_cases(model: torch.nn.Module, samples: list[Inputs]) -> list[Case]:
    with torch.no_grad():
        cases = [Case(inputs, model(inputs)) for inputs in samples]
    if not all(case.expected.isfinite().all() for case in cases):
        raise PullError("the model's output is not finite: its checkpoint lacks weights or holds broken ones")
    return cases


def largest_difference(path: Path, cases: list[Case]) -> float:
    """Raises PullError if it is above TOLERANCE."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return max(_difference(session, case) for case in cases)


def _difference(session: onnxruntime.InferenceSession, case: Case) -> float:
    (output,) = session.run(None, {name: tensor.numpy() for name, tensor in case.inputs.items()})
    if output.shape != case.expected.shape:
        raise PullError(f"for an {case} the export gives {output.shape}, but PyTorch {case.expected.shape}")
    scale = case.expected.abs().max().clamp(min=torch.finfo().tiny)
    difference = float((torch.from_numpy(output) - case.expected).abs().max() / scale)
    if not difference <= TOLERANCE:  # Written so that NaN fails.
        raise PullError(
            f"for an {case} the export differs from PyTorch by {difference:.1e} of the largest value, "
            f"and the limit is {TOLERANCE:.0e}"
        )
    return difference
