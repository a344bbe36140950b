"""The only ways in which despina may differ from Triton."""

from dataclasses import dataclass
from enum import Enum


class Reason(Enum):
    CLIENT_MISTAKE = (
        "a client's mistake gets 4xx or its gRPC equivalent, even where Triton says 5xx or overlooks it"
    )
    NO_TRUNCATION = "an integer that does not fit its datatype is refused, where Triton truncates it"
    REFUSED_SOONER = "despina refuses in validation what Triton refuses only after the run"
    SERVES_MORE = "Triton refuses the request, and despina can serve it"
    SAFE_DEFAULT = "despina is safe by default"
    TRITON_CRASH = "the request ends Triton, so only despina gets it"
    TRITON_QUIRK = "Triton's behaviour is accidental"
    NEWER_TRITON = "despina follows later releases of Triton than 2.51"
    IDENTITY = "the value describes the program or its internals"


@dataclass(frozen=True)
class Allowed:
    """A declared difference: both statuses, and for a success what despina's answer holds.

    Statuses are HTTP's, and stand for their equivalents over gRPC.
    """

    reason: Reason
    despina: int = 200
    triton: int = 200
    like: object = None  # despina's answer is what Triton gives to this other call.
    view: object = None  # The bodies agree once they have gone through this function.
    data: list | bytes | None = None  # The data of despina's first output.


def served_like(call, triton=400):
    return Allowed(Reason.SERVES_MORE, triton=triton, like=call)


BAD_REQUEST = Allowed(Reason.CLIENT_MISTAKE, despina=400, triton=500)
OVERLOOKED = Allowed(Reason.CLIENT_MISTAKE, despina=400)
OUT_OF_RANGE = Allowed(Reason.NO_TRUNCATION, despina=400)
