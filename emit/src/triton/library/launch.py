"""What a program's steps call."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

Tensors = Sequence[torch.Tensor]


def _launcher() -> Callable[..., None]:
    """Launches a kernel with the stages that were chosen, or with the most that fit the GPU at hand."""
    fitting: dict[tuple[int, int], int] = {}

    def launch(kernel: Any, blocks: int, *arguments: object, num_stages: int, **options: object) -> None:
        key = id(kernel), num_stages
        most = fitting.get(key, num_stages)
        for stages in range(most, 0, -1):
            try:
                # Triton refuses a kernel before any of it runs.
                kernel[(blocks,)](*arguments, num_stages=stages, **options)
                break
            except triton.OutOfResources as error:
                if stages == 1:
                    error.add_note(f"{kernel} does not fit with one stage: compile for this GPU, or pin a smaller tile")
                    raise
        if stages < most:
            fitting[key] = stages
            message = f"{kernel} does not fit this GPU with {num_stages} stages, so it runs with {stages}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    return launch


def _view(
    memory: torch.Tensor, offset: int, dtype: torch.dtype, shape: Sequence[int], order: Sequence[int] = ()
) -> torch.Tensor:
    """The tensor that starts so many bytes into some memory, where its axes lie in this order."""
    order = order or range(len(shape))
    data = memory.as_strided((memory.numel(),), (1,)).view(torch.uint8)
    laid = data[offset : offset + math.prod(shape) * dtype.itemsize].view(dtype).view([shape[axis] for axis in order])
    return laid.permute([order.index(axis) for axis in range(len(shape))])


def _described(x: torch.Tensor, offset: int, shape: Sequence[int], stride: int, tile: Sequence[int]) -> object:
    """The descriptor of a row-major matrix that starts so many elements into a tensor's memory."""
    matrix = x.as_strided(shape, (stride, 1), x.storage_offset() + offset)
    return TensorDescriptor(matrix, list(shape), [stride, 1], list(tile))


def _laid(x: torch.Tensor, order: tuple[int, ...]) -> torch.Tensor:
    """A copy whose axes lie in memory in this order."""
    return torch.empty_permuted(x.shape, order, dtype=x.dtype, device=x.device).copy_(x)


def _store(places: Tensors, values: Tensors) -> None:
    """A value may be a view of an operand whose memory one of the places takes over."""
    taken = {place.untyped_storage().data_ptr() for place in places}
    values = [x.clone() if x.untyped_storage().data_ptr() in taken else x for x in values]
    for place, x in zip(places, values, strict=True):
        place.copy_(x)


def _repeat(trips: int, body: Callable[..., Tensors], *carried: torch.Tensor) -> Tensors:
    for _ in range(trips):
        carried = tuple(body(*carried))
    return carried


def _while(condition: Callable[..., Tensors], body: Callable[..., Tensors], *carried: torch.Tensor) -> Tensors:
    while condition(*carried)[0].item():
        carried = tuple(body(*carried))
    return carried


def _branch(branches: Sequence[Callable[..., Tensors]], choice: torch.Tensor, *operands: torch.Tensor) -> Tensors:
    number = int(choice.item())
    return branches[number if 0 <= number < len(branches) else -1](*operands)
