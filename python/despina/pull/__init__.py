"""`despina pull`: from a Hugging Face model to an entry of a model repository.

`__main__`, `source`, `provenance` and `repository` use the standard library alone, so that finding an entry
already in place costs no import of PyTorch. The other modules are reached through `build`.
"""


class PullError(Exception):
    """A failure whose message tells the user all that is needed."""
