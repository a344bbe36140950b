"""Sends the readings of two sensors in turn. The server remembers the last four of each."""

import argparse
import sys

import numpy as np
import tritonclient.grpc as triton

READINGS = {"kitchen": [20, 20, 20, 20, 24, 28], "cellar": [8, 8, 8, 8, 8, 4]}
STEPS = 6
WINDOW = 4


def send(client: triton.InferenceServerClient, sensor: str, step: int) -> float:
    reading = np.array([[READINGS[sensor][step]]], np.float32)
    result = client.infer(
        "moving_average",
        [triton.InferInput("reading", reading.shape, "FP32").set_data_from_numpy(reading)],
        sequence_id=sensor,
        sequence_start=step == 0,
        sequence_end=step == STEPS - 1,
    )
    return float(result.as_numpy("average").item())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="localhost:8001", help="the server's gRPC address")
    averages: dict[str, list[float]] = {sensor: [] for sensor in READINGS}
    with triton.InferenceServerClient(parser.parse_args().url) as client:
        for step in range(STEPS):
            for sensor in READINGS:
                averages[sensor].append(send(client, sensor, step))

    for sensor, readings in READINGS.items():
        print(f"{sensor}: {readings} -> {averages[sensor]}")
        if not np.allclose(averages[sensor], np.convolve(readings, np.ones(WINDOW) / WINDOW)[:STEPS]):
            sys.exit(f"those are not the moving averages of the {sensor}")


if __name__ == "__main__":
    main()
