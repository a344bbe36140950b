"""Runs the built program where it is expected to end by itself."""

import os
import subprocess

from support.server import PROGRAM


def run(*arguments, environment=None):
    """Should it get as far as listening, the system picks the ports."""
    ports = {f"DESPINA_{service}_PORT": "0" for service in ("HTTP", "GRPC", "METRICS")}
    variables = {**os.environ, **ports, **(environment or {})}
    return subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, timeout=60, env=variables)
