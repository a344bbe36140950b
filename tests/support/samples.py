"""An array of each datatype, with the values at its edges."""

import ml_dtypes
import numpy as np

from support.scripted import mirror, pair


def _integers(dtype):
    limits = np.iinfo(dtype)
    return np.array([[limits.min, limits.max, 0], [1, limits.max - 1, 42]], dtype)


def _floats(dtype):
    limits = ml_dtypes.finfo(dtype)
    return np.array([[limits.min, limits.max, -0.0], [limits.smallest_subnormal, 0.1, 42]], dtype)


SAMPLES = {
    "BOOL": np.array([[True, False, True], [False, False, True]]),
    **{
        f"{kind}{bits}": _integers(f"{kind.lower()}{bits}")
        for kind in ("INT", "UINT")
        for bits in (8, 16, 32, 64)
    },
    **{f"FP{bits}": _floats(f"float{bits}") for bits in (16, 32, 64)},
    "BF16": _floats(ml_dtypes.bfloat16),
    "BYTES": np.array([[b"", b"plain", "żółw 🐢".encode()], [b'"\\/', b"a\nb\x00c\x1f", b"x" * 300]], object),
}

# For each datatype, a model of that name that gives a matrix back.
MIRRORS = {
    name: mirror(tensors=pair(data_type="STRING" if name == "BYTES" else name, dims="[-1, -1]"))
    for name in SAMPLES
}


def assert_identical(actual, expected):
    """Bit for bit, so that the sign of a zero counts."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype == object:
        assert actual.tolist() == expected.tolist()
    else:
        assert actual.tobytes() == expected.tobytes()


def triton_input(client_module, array, name="IN0", datatype="INT32", **options):
    """An InferInput of `tritonclient.http` or `tritonclient.grpc`."""
    tensor = client_module.InferInput(name, list(array.shape), datatype)
    return tensor.set_data_from_numpy(array, **options)
