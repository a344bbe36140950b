"""Both servers on the same models, and the comparison of their answers."""

from contextlib import contextmanager
from dataclasses import dataclass, replace

import pytest
from support.server import Server, wait_until

from .allowed import Allowed, Reason
from .answer import Answer
from .grpc_calls import as_raw, as_stream, as_typed
from .http_calls import as_binary, as_json
from .models import UNLOADABLE, write_repository
from .sides import prepare
from .triton import COMMAND, Triton

ENCODINGS = {"json": as_json, "binary": as_binary, "raw": as_raw, "typed": as_typed, "stream": as_stream}
HTTP = ("json", "binary")
UNARY = ("raw", "typed")
GRPC = (*UNARY, "stream")
BYTE_FOR_BYTE = ("binary", "raw", "stream")


@dataclass
class Case:
    """Succeeds on both servers, or fails on both with `says` in the message ("" for any wording)."""

    call: object
    says: str | None = None
    allowed: Allowed | None = None


def encoded(name, request, says=None, only=ENCODINGS, allowed=None, over=ENCODINGS):
    """A case for each encoding in `only`. Those in `over` differ as `allowed` says.

    Here the `like` of a difference is a request, and gets the same encoding.
    """

    def case(way):
        encode = ENCODINGS[way]
        difference = (
            replace(allowed, like=allowed.like and encode(allowed.like)) if allowed and way in over else None
        )
        return Case(encode(request), says, difference)

    return {f"{name}-{way}": case(way) for way in only}


def merged(*tables):
    cases = {name: case for table in tables for name, case in table.items()}
    assert len(cases) == sum(map(len, tables)), "two cases share a name"
    return cases


def each(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases.keys())


def comparable(observation):
    return observation.text() if isinstance(observation, Answer) else observation


@dataclass
class Pair:
    triton: Triton
    despina: Server

    def __iter__(self):
        return iter((self.triton, self.despina))

    def write(self, models):
        """Adds or replaces files in both repositories."""
        for server in self:
            write_repository(server.repository, models, server.side)

    def converse(self, script):
        """Runs `script(server)` against each server, and returns what it yields, which must be the same.

        It may yield an `Answer`, or any value that compares.
        """
        __tracebackhide__ = True
        self.triton.check_running()
        theirs, ours = (list(script(server)) for server in self)
        assert ours, "the script yields nothing"
        assert list(map(comparable, ours)) == list(map(comparable, theirs))
        return ours

    def check(self, case):
        __tracebackhide__ = True
        self.triton.check_running()
        allowed = case.allowed
        ours = case.call(self.despina)
        theirs = None if allowed and allowed.reason is Reason.TRITON_CRASH else case.call(self.triton)
        try:
            self._check_outcome(case, ours)
            if allowed:
                self._check_difference(allowed, ours, theirs)
            else:
                assert ours.text() == theirs.text()
                self._check_outcome(case, theirs)
        except AssertionError as failure:
            failure.add_note(
                f"call:    {case.call!r:.2000}\nTriton:  {theirs!r:.2000}\ndespina: {ours!r:.2000}"
            )
            raise

    @staticmethod
    def _check_outcome(case, answer):
        if case.says is None:
            assert not answer.errors
        else:
            assert any(case.says in error for error in answer.errors)

    def _check_difference(self, allowed, ours, theirs):
        assert ours.has_status(allowed.despina)
        if allowed.data is not None:
            assert ours.data == allowed.data
        elif allowed.like or allowed.despina == 200:
            reference = allowed.like(self.triton) if allowed.like else theirs
            assert ours.text(allowed.view) == reference.text(allowed.view)
        if theirs:
            assert theirs.has_status(allowed.triton)
            assert theirs.text() != ours.text(), "the declared difference is gone"


@contextmanager
def serve_both(folder, models, *flags, triton=(), despina=(), ready=None):
    """Starts both servers. Each has a folder of its own, and in it its copy of `models`: its `repository`.

    `triton` and `despina` are flags for that server alone. In any flag, `{folder}` is the server's folder.
    `ready` names the models to wait for, where that is not all of them.
    """
    if not COMMAND:
        pytest.skip("DESPINA_TRITON does not name a Triton to compare with")

    pair = Pair(
        prepare("triton", folder, models, *flags, *triton),
        prepare("despina", folder, models, *flags, *despina, wait_ready=False),
    )
    with pair.despina, pair.triton:
        for name in models.keys() - UNLOADABLE.keys() if ready is None else ready:
            path = f"/v2/models/{name}/ready"
            wait_until(lambda path=path: pair.despina.status(path) == 200, name, seconds=20)
        yield pair
