"""Both servers on one repository, and the comparison of their answers."""

from contextlib import contextmanager
from dataclasses import dataclass, replace

import pytest
from support.server import Server, wait_until

from .allowed import Allowed, Reason
from .grpc_calls import as_raw, as_stream, as_typed
from .http_calls import as_binary, as_json
from .models import UNLOADABLE, write_repository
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


@dataclass
class Pair:
    triton: Triton
    despina: Server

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
def serve_both(folder, models, *flags):
    if not COMMAND:
        pytest.skip("DESPINA_TRITON does not name a Triton to compare with")
    flags = (f"--model-repository={write_repository(folder / 'models', models)}", *flags)
    with Server(folder, *flags, wait_ready=False) as despina, Triton(folder, *flags) as triton:
        for name in models.keys() - UNLOADABLE.keys():
            wait_until(lambda name=name: despina.status(f"/v2/models/{name}/ready") == 200, name, seconds=20)
        yield Pair(triton, despina)
