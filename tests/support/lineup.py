"""Puts requests in a model's queue in a known order, and tells how they ran."""

from contextlib import contextmanager

from support.metrics import metric, wait_until_queued
from support.scripted import Gate, journal
from support.wire_grpc import INFER, Http2, framed, request


def rows_of(id, rows=1, width=1):
    """Data that no other request has."""
    return [[ord(id) * 100 + row] * width for row in range(rows)]


def letter(id):
    return "*" if id.startswith("/") else id or "-"


class Lineup:
    """`with Lineup(caller, model) as line`. Requests have one letter as their id.

    The model must keep a journal. On exit its instances are let go and all calls have ended.
    """

    def __init__(self, caller, model):
        self._caller, self._server, self._model = caller, caller.server, model
        self._skipped = len(journal(self._server, model))
        self._calls, self._sent, self._holders = {}, {}, []
        self.gate = Gate(self._server)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.gate.open()
        if not failure:
            for call in [*self._holders, *self._calls.values()]:
                call.result()

    def __getitem__(self, id):
        """Waits for the reply."""
        return self._calls[id].result()

    def hold(self, rows=1, parameters=None, **options):
        """Takes an instance until the gate opens."""
        self._holders.append(
            self._caller.start(self._model, [[0]] * rows, **self.gate.hold(**parameters or {}), **options)
        )
        self.gate.wait_for("started", len(self._holders))
        self._skipped = len(journal(self._server, self._model))

    def send(self, id, rows=1, width=1, inputs=None, **options):
        self._sent[id] = rows_of(id, rows, width)
        self._calls[id] = self._caller.start(self._model, inputs or self._sent[id], id=id, **options)
        return self._calls[id]

    def queue(self, id, *arguments, **options):
        """Sends a request that must wait."""
        with self._growing():
            return self.send(id, *arguments, **options)

    @contextmanager
    def cancelled(self, id, **parameters):
        """Queues a request for the length of the block. The server has then read its cancellation."""
        with Http2(self._server.grpc) as connection:
            with self._growing():
                stream = connection.start(INFER, framed(request(self._model, rows_of(id), id, parameters)))
                connection.flush()
            yield
            connection.h2.reset_stream(stream)
            connection.round_trip()

    def entries(self):
        """The journal since the last `hold`."""
        return journal(self._server, self._model)[self._skipped :]

    def runs(self):
        """Such as "ab c -d", where - is a filler and * a holder. Checks that each answer has its own rows."""
        for id, data in self._sent.items():
            assert self[id].status != "OK" or self[id]["OUT0"] == data
        return " ".join("".join(letter(each["id"]) for each in run["requests"]) for run in self.entries())

    @contextmanager
    def _growing(self):
        before = metric(self._server, "nv_inference_pending_request_count", model=self._model)
        yield
        wait_until_queued(self._server, self._model, before + 1)
