"""NumPy arrays to the extension's bytes, and back. The compiler rounds each to its parameter's type."""

from collections.abc import Iterable
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._errors import ArgumentError

Array: TypeAlias = NDArray[Any]
Encoded: TypeAlias = tuple[str, tuple[int, ...], Array]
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
# The types that NumPy lacks reach native code as unsigned integers that hold their bits.
_BITS = {"bf16": "uint16", "f8": "uint8", "f8e5m2": "uint8"}
_PACKED = {"i4", "u4", "f4"}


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
    return _TYPES[held], array.shape, _bytes(array.astype(stored.newbyteorder("<"), order="C", copy=False))


def decode(outputs: Iterable[Output], given: Iterable[object]) -> list[Array]:
    """A type that NumPy lacks is widened, unless one of the given arrays has it."""
    known = _dtypes(given)
    return [
        np.frombuffer(content, np.dtype(_NAMES[held]).newbyteorder("<"))
        .reshape(shape)
        .astype(known.get(_NAMES[declared], _NAMES[held]))
        for declared, held, shape, content in outputs
    ]


def is_numpys(dtype: str) -> bool:
    return dtype not in _BITS and dtype not in _PACKED


def lend(value: Any, dtype: str, shape: tuple[int, ...]) -> Array | None:
    """An array as native code takes it, unless it must be converted. Only one that is not contiguous is copied."""
    if dtype in _PACKED or not hasattr(value, "__array__"):
        return None
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        return None
    if array.shape != shape or not array.dtype.isnative or _name(array.dtype) != _NAMES[dtype]:
        return None
    array = array if array.flags.c_contiguous and array.flags.aligned else array.copy(order="C")
    return array.view(_BITS[dtype]) if dtype in _BITS else array


def over(content: bytes, dtype: str, shape: tuple[int, ...]) -> Array:
    """The bytes of a tensor, as native code takes them."""
    if dtype in _PACKED:
        return np.frombuffer(content, np.uint8)
    return np.require(np.frombuffer(content, _BITS.get(dtype, _NAMES[dtype])).reshape(shape), requirements="A")


def receive(array: Array, dtype: str, shape: tuple[int, ...], given: Iterable[object]) -> Array:
    """A result of native code, in the type that `decode` would give it."""
    if is_numpys(dtype):
        return array
    if dtype in _BITS and (known := _dtypes(given).get(_NAMES[dtype])) is not None:
        return array.view(known)
    return decode([_core.widen((dtype, shape, _bytes(array)))], given)[0]


@cache
def _name(dtype: np.dtype[Any]) -> str:
    """NumPy takes microseconds to work one out."""
    return dtype.name


def _bytes(contiguous: Array) -> Array:
    return contiguous.reshape(-1).view(np.uint8)


def _dtypes(arrays: Iterable[object]) -> dict[str, np.dtype[Any]]:
    dtypes = {getattr(array, "dtype", None) for array in arrays}
    return {dtype.name: dtype for dtype in dtypes if isinstance(dtype, np.dtype) and dtype.isnative}
