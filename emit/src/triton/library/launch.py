"""What the launcher calls."""

from collections.abc import Callable, Sequence

import torch
import triton

PARAMETERS: list[tuple[str, str, torch.dtype, tuple[int, ...]]] = []


Tensors = Sequence[torch.Tensor]


def _device(device: torch.device | str | None, tensors: Tensors) -> torch.device:
    """The device asked for, or else the GPU that holds the tensors."""
    if device is not None:
        return torch.device(device)
    gpus = (x.device for x in tensors if isinstance(x, torch.Tensor) and x.is_cuda)
    return next(gpus, torch.device("cpu" if triton.knobs.runtime.interpret else "cuda"))


def _check_count(given: Sequence[object], wanted: Sequence[object], kind: str) -> None:
    if len(given) != len(wanted):
        raise TypeError(f"expected {len(wanted)} {kind}, not {len(given)}: see PARAMETERS")


def _checked(tensors: Tensors, kind: str, device: torch.device) -> Tensors:
    """The weights or the inputs, as the kernels address them."""
    wanted = [parameter for parameter in PARAMETERS if (parameter[1] == "weight") == (kind == "weights")]
    _check_count(tensors, wanted, kind)
    checked = []
    for x, (name, _, dtype, shape) in zip(map(torch.as_tensor, tensors), wanted, strict=True):
        if x.shape != shape or x.is_floating_point() != dtype.is_floating_point:
            raise ValueError(f"{name!r} must be {dtype} {list(shape)}, not {x.dtype} {list(x.shape)}")
        checked.append(x.detach().to(device, dtype).contiguous())
    return checked


def _laid(x: torch.Tensor, order: tuple[int, ...]) -> torch.Tensor:
    """A copy whose axes lie in memory in this order."""
    return torch.empty_permuted(x.shape, order, dtype=x.dtype, device=x.device).copy_(x)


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
