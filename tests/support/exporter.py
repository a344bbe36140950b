"""Reaches PyTorch, which lives in an environment of its own (`make exporter`)."""

import subprocess
from pathlib import Path

import numpy as np

from .server import ROOT

EXPORT_PYTHON = ROOT / ".toolchain" / "export" / "bin" / "python"


def run_with_pytorch(script, *arguments):
    """Runs a script of pytorch/."""
    subprocess.run([EXPORT_PYTHON, Path(__file__).with_name("pytorch") / script, *arguments], check=True)


def read_cases(path):
    """What a script saved with `save_cases`: a list of (inputs by name, PyTorch's output, its text)."""
    return np.load(path, allow_pickle=True).tolist()
