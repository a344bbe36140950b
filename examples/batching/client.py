"""Sends the same burst of requests to a model that batches them and to one that does not."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tritonclient.grpc as triton

REQUESTS = 32


def count_runs(client: triton.InferenceServerClient, model: str) -> int:
    return int(client.get_inference_statistics(model).model_stats[0].execution_count)


def send_burst(client: triton.InferenceServerClient, model: str) -> int:
    """Returns how many runs it took."""
    rows = np.arange(REQUESTS * 4, dtype=np.int32).reshape(REQUESTS, 1, 4)
    runs_before, started = count_runs(client, model), time.monotonic()
    inputs = [triton.InferInput("INPUT0", row.shape, "INT32").set_data_from_numpy(row) for row in rows]
    with ThreadPoolExecutor(REQUESTS) as callers:
        results = list(callers.map(lambda tensor: client.infer(model, [tensor]), inputs))
    if not np.array_equal([result.as_numpy("OUTPUT0") for result in results], rows):
        sys.exit(f"{model} did not give each request its own row back")
    runs = count_runs(client, model) - runs_before
    print(f"{model}: {REQUESTS} requests in {runs} runs, {1000 * (time.monotonic() - started):.0f} ms")
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="localhost:8001", help="the server's gRPC address")
    with triton.InferenceServerClient(parser.parse_args().url) as client:
        if send_burst(client, "one_by_one") <= send_burst(client, "batched"):
            sys.exit("no requests shared a run")


if __name__ == "__main__":
    main()
