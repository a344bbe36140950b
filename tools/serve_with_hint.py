"""Becomes the server command given, and prints a command to try once the server is ready."""

import os
import re
import signal
import sys
from collections.abc import Iterable


def relay(log: Iterable[str]) -> None:
    client = f"{os.path.relpath(sys.executable)} examples/transcribe.py"
    for line in log:
        sys.stderr.write(line)
        started = re.search(r'Started GRPCInferenceService at ([^\s"]+)', line)
        if started and not started[1].endswith(":8001"):
            client += f" --url {started[1]}"
        if "Started Metrics Service" in line:
            print(
                "\ndespina is ready. In another terminal, transcribe the sample clip or a file of your own:\n"
                f"\n    {client}\n    {client} talk.wav\n",
                flush=True,
            )


def main() -> None:
    reading, writing = os.pipe()
    if os.fork() > 0:
        os.dup2(writing, sys.stderr.fileno())
        os.execv(sys.argv[1], sys.argv[1:])
    # The server keeps this process's id and takes the signals; the relay ends when its log does.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    os.close(writing)
    with open(reading, errors="replace") as log:
        relay(log)


if __name__ == "__main__":
    main()
