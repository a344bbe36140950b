"""Sends the same requests to Triton and to despina, and compares the answers.

DESPINA_TRITON is the command that starts a Triton 2.51 and finds its ONNX Runtime and Python
backends and its `local` cache.

To add a case, add a line to a test's table, and a model to `models.py` if none fits. The two answers must
be the same, unless the case names a reason from `allowed.py` and says what despina answers instead.
A topic with models, flags or conversations of its own starts its servers with `pair.serve_both`.
Where the right outcome can be written down, `sides.py` runs one test against each server instead; despina's
half of those needs no Triton.
"""

import pytest

pytest.register_assert_rewrite(f"{__name__}.pair")
