"""Starts the Triton that DESPINA_TRITON names."""

import os
import shlex
import socket
import subprocess
from contextlib import ExitStack, suppress

from support.server import Server, wait_until

from .http_calls import get

COMMAND = shlex.split(os.environ.get("DESPINA_TRITON", ""))
SERVICES = ("http", "grpc", "metrics")


def free_ports(count):
    with ExitStack() as held:
        return [
            held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


class Triton:
    """`with Triton(folder, *arguments) as triton`: serving on entry. Tests use it as they do a `Server`."""

    def __init__(self, folder, *arguments):
        self.log_path = folder / "triton.log"
        self._command = [*COMMAND, *arguments]
        for service, port in zip(SERVICES, free_ports(len(SERVICES)), strict=True):
            setattr(self, service, f"127.0.0.1:{port}")
            self._command += [f"--{service}-address=127.0.0.1", f"--{service}-port={port}"]

    def __enter__(self):
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)
        try:
            wait_until(self._serves, "Triton")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.terminate()  # A wrapper such as `docker run` can pass this on, unlike SIGKILL.
        try:
            with suppress(subprocess.TimeoutExpired):  # Now and then Triton hangs on its way out.
                self.process.wait(timeout=15)
        finally:
            self.process.kill()

    log = Server.log
    status = Server.status

    def check_running(self):
        assert self.process.poll() is None, f"Triton ended:\n{self.log[-2000:]}"

    def _serves(self):
        """Triton opens its ports once the models have loaded, and this one last."""
        self.check_running()
        with suppress(ConnectionError):
            return get("/metrics", port="metrics", parse=str)(self)
