"""Brings a caller's tensors to the form that kernels address."""

import contextlib
from collections.abc import Iterator, Sequence

import torch
import triton

PARAMETERS: list[tuple[str, str, torch.dtype, tuple[int, ...]]] = []
FOUR_BITS: dict[int, str] = {}


Tensors = Sequence[torch.Tensor]


def _device(device: torch.device | str | None, tensors: Tensors) -> torch.device:
    """The device asked for, or else the GPU that holds the tensors. A GPU comes with its number."""
    if device is None:
        gpus = (x.device for x in tensors if isinstance(x, torch.Tensor) and x.is_cuda)
        device = next(gpus, "cpu" if triton.knobs.runtime.interpret else "cuda")
    return torch.empty(0, device=device).device


def _check_count(given: Sequence[object], wanted: Sequence[object], kind: str) -> None:
    if len(given) != len(wanted):
        raise TypeError(f"expected {len(wanted)} {kind}, not {len(given)}: see PARAMETERS")


@contextlib.contextmanager
def _own_settings(device: torch.device) -> Iterator[None]:
    """Makes the device current, and keeps the caller's autocast from changing the types of PyTorch's results."""
    kind = "cuda" if device.type == "cuda" else "cpu"
    with torch.cuda.device(device if kind == "cuda" else -1), torch.autocast(kind, enabled=False):
        yield


def _converted(x: torch.Tensor, dtype: torch.dtype, name: str) -> torch.Tensor:
    """A float is rounded, but must not overflow. Any other type must hold each value exactly."""
    if x.dtype != dtype and not x.is_meta:
        wide = x.double()
        if dtype.is_floating_point:
            # Up to half a step past the greatest value rounds to it.
            limits = torch.finfo(dtype)
            lost = wide.isfinite() & (wide.abs() - limits.max > limits.max * (limits.eps / 4))
        else:
            lost = x.to(dtype).double() != wide
        if lost.any():
            raise ValueError(f"{name!r} holds {wide[lost][0].item():.17g}, which does not fit in {dtype}")
    return x.to(dtype)


def _tensor(x: object, dtype: torch.dtype) -> torch.Tensor:
    """Neither PyTorch's default device nor its default type touches an argument."""
    if isinstance(x, torch.Tensor):
        return x.detach()
    has_python_floats = dtype.is_floating_point and not hasattr(x, "dtype")
    return torch.as_tensor(x, dtype=torch.float64 if has_python_floats else None, device="cpu")


def _aligned(x: torch.Tensor) -> torch.Tensor:
    """Row by row from a multiple of 16 bytes, as wide accesses and tensor descriptors need."""
    return x if x.is_contiguous() and x.data_ptr() % 16 == 0 else x.clone(memory_format=torch.contiguous_format)


def _check_four_bits(x: torch.Tensor, dtype: str, name: str) -> None:
    """A 4-bit type comes in a wider one, and must hold each value exactly."""
    if dtype == "f4":
        size = x.abs()
        fits = (size * 2 % 1 == 0) & (size <= 2) | (size == 3) | (size == 4) | (size == 6)
    else:
        fits = (x >= -8) & (x <= 7) if dtype == "i4" else x <= 15
    # A capture cannot wait for the answer.
    if not x.is_meta and not (x.is_cuda and torch.cuda.is_current_stream_capturing()) and not fits.all():
        raise ValueError(f"{name!r} holds {x[~fits][0].item():g}, which does not fit in {dtype}")


def _checked(tensors: Tensors, kind: str, device: torch.device) -> Tensors:
    """The weights or the inputs, as the kernels address them."""
    wanted = [(at, it) for at, it in enumerate(PARAMETERS) if (it[1] == "weight") == (kind == "weights")]
    _check_count(tensors, wanted, kind)
    checked = []
    for given, (at, (name, _, dtype, shape)) in zip(tensors, wanted, strict=True):
        x = _tensor(given, dtype)
        if x.shape != shape or x.is_complex() or x.is_floating_point() != dtype.is_floating_point:
            raise ValueError(f"{name!r} must be {dtype} {list(shape)}, not {x.dtype} {list(x.shape)}")
        if x.dtype != dtype or x.device != device:
            x = _converted(x, dtype, name).to(device)
        if at in FOUR_BITS:
            _check_four_bits(x, FOUR_BITS[at], name)
        checked.append(x.resolve_neg().contiguous())
    return checked


def _spans(tensors: Tensors, first: int = 0) -> list[tuple[int, int, int]]:
    """Each one's address, bytes and position, in order of address. Of one with gaps, only the first byte counts."""
    numbered = enumerate(tensors, first)
    return sorted((x.data_ptr(), x.nbytes if x.is_contiguous() else 1, at) for at, x in numbered if x.numel())


def _overlapping(spans: Sequence[tuple[int, int, int]]) -> set[int]:
    """The positions of those that share memory with another."""
    found, reach, farthest = set(), 0, 0
    for start, size, at in sorted(spans):
        if start < reach:
            found |= {farthest, at}
        if start + size > reach:
            reach, farthest = start + size, at
    return found
