import os

# Before any test imports the runtime.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
