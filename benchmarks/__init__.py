"""Measures despina, Triton and the bare engine side by side. To add a job, see `jobs.py`."""

import os

# Before any module imports the runtime. Every contender inherits it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
