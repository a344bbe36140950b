"""Releases a good version and a broken one, and rolls back, while it calls the model without pause."""

import argparse
import shutil
import sys
import time
from collections import Counter

import numpy as np
import tritonclient.http as triton
from make_models import MODEL, model_file, release

ONE = triton.InferInput("x", [1], "FP32").set_data_from_numpy(np.ones(1, np.float32))


def call_until(client: triton.InferenceServerClient, title: str, version: int, state: str) -> None:
    """Calls the model until `version` is in `state`. A request that fails raises an exception."""
    answers: Counter[int] = Counter()
    deadline = time.monotonic() + 60
    arrived = False
    while not arrived:
        if time.monotonic() > deadline:
            sys.exit("the server did not notice; is it in poll mode?")
        index = client.get_model_repository_index()
        arrived = any((row.get("version"), row.get("state")) == (str(version), state) for row in index)
        answers[int(client.infer("scale", [ONE]).as_numpy("y").item())] += 1
    print(f"{title}: " + ", ".join(f"version {v} answered {count}" for v, count in answers.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="localhost:8000", help="the server's HTTP address")
    with triton.InferenceServerClient(parser.parse_args().url) as client:
        try:
            release(2, model_file(2))
            call_until(client, "release 2", 2, "READY")
            release(3, model_file(3)[:40])
            call_until(client, "release a broken 3", 3, "UNAVAILABLE")
        finally:
            for version in ("2", "3"):
                shutil.rmtree(MODEL / version, ignore_errors=True)
        call_until(client, "roll back", 1, "READY")


if __name__ == "__main__":
    main()
