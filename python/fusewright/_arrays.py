"""NumPy arrays to the extension's bytes, and back. The compiler rounds each to its parameter's type."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import ArgumentError

Array: TypeAlias = NDArray[Any]
Encoded: TypeAlias = tuple[str, tuple[int, ...], bytes]
Output: TypeAlias = tuple[str, str, list[int], bytes]

# The element types, by their names in NumPy and ml_dtypes.
_TYPES = {
    "bool": "bool",
    **{f"int{bits}": f"i{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    "bfloat16": "bf16",
    "float8_e4m3fn": "f8",
    "float8_e5m2": "f8e5m2",
    "float4_e2m1fn": "f4",
}
_NAMES = {ours: theirs for theirs, ours in _TYPES.items()}
# ml_dtypes gives each of these a byte, where the compiler packs two in one.
_UNPACKED = {"int4": "int8", "uint4": "uint8", "float4_e2m1fn": "float32"}


def encode(name: str, value: ArrayLike) -> Encoded:
    """An array of any layout and byte order."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as cause:
        raise ArgumentError(f"error: `{name}` is not an array: {cause}") from cause
    held = _UNPACKED.get(array.dtype.name, array.dtype.name)
    if held not in _TYPES:
        if not held.startswith("float"):
            raise ArgumentError(f"error: the array `{name}` holds {array.dtype}, and not real numbers")
        held = "float64"
    stored = array.dtype if held == array.dtype.name else np.dtype(held)
    return _TYPES[held], array.shape, array.astype(stored.newbyteorder("<"), copy=False).tobytes()


def decode(outputs: Iterable[Output], given: Iterable[object]) -> list[Array]:
    """A type that NumPy lacks is widened, unless one of the given arrays has it."""
    dtypes = (getattr(array, "dtype", None) for array in given)
    known = {dtype.name: dtype for dtype in dtypes if isinstance(dtype, np.dtype) and dtype.isnative}
    return [
        np.frombuffer(content, np.dtype(_NAMES[held]).newbyteorder("<"))
        .reshape(shape)
        .astype(known.get(_NAMES[declared], _NAMES[held]))
        for declared, held, shape, content in outputs
    ]
