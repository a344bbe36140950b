"""Models that behave alike on both servers, though the servers have no backend in common for them."""

import re
from dataclasses import dataclass

from support.onnx_models import parameters
from support.server import ROOT

SCRIPTED = (ROOT / "tests" / "engine" / "scripted_model.py").read_text()
# A Python model of Triton 2.51 cannot give response parameters.
QUIET = "\n" + parameters({"quiet": "true"})


@dataclass
class Twins:
    """Each server's files by path."""

    triton: dict
    despina: dict


def twins(config, python=SCRIPTED, versions=(1,), files=None):
    """despina gets `config` as it is. Triton gets it with the Python backend, and `python` as model.py.

    The default stands in for the scripted engine, the mirror and the identity backend.
    """
    shared = {f"{version}/model.py": python for version in versions} | (files or {})
    return Twins(
        shared | {"config.pbtxt": re.sub(r'backend: "\w+"', 'backend: "python"', config)},
        shared | {"config.pbtxt": config + (QUIET if '"scripted"' in config else "")},
    )
