"""What the launcher calls."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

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


def _checked(tensors: Tensors, kind: str, device: torch.device) -> Tensors:
    """The weights or the inputs, as the kernels address them."""
    wanted = [parameter for parameter in PARAMETERS if (parameter[1] == "weight") == (kind == "weights")]
    _check_count(tensors, wanted, kind)
    checked = []
    for given, (name, _, dtype, shape) in zip(tensors, wanted, strict=True):
        x = _tensor(given, dtype)
        if x.shape != shape or x.is_complex() or x.is_floating_point() != dtype.is_floating_point:
            raise ValueError(f"{name!r} must be {dtype} {list(shape)}, not {x.dtype} {list(x.shape)}")
        checked.append(_converted(x, dtype, name).to(device).resolve_neg().contiguous())
    return checked


def _overlapping(tensors: Tensors) -> set[int]:
    """The positions of those that share memory with another. Of one with gaps, only the first byte counts."""
    spans = ((x.data_ptr(), x.nbytes if x.is_contiguous() else 1, at) for at, x in enumerate(tensors) if x.numel())
    found, reach, farthest = set(), 0, 0
    for start, size, at in sorted(spans):
        if start < reach:
            found |= {farthest, at}
        if start + size > reach:
            reach, farthest = start + size, at
    return found


def _runner(
    steps: Callable[..., Tensors], device: torch.device, held: Tensors, successors: dict[int, int]
) -> Callable[..., Tensors]:
    """`held` is all that the steps read but the inputs. By its input, `successors` has each state's result."""
    names = [name for name, role, _, _ in PARAMETERS if role != "weight"]
    shared = {x.untyped_storage().data_ptr() for x in held}

    def run(*inputs: torch.Tensor) -> Tensors:
        with _own_settings(device):
            checked = _checked(inputs, "inputs", device)
            if device.type == "meta":
                return steps(*checked)
            states = {at: _tensor(inputs[at], checked[at].dtype) for at in successors}
            if states:
                arguments = [states.get(at, x) for at, x in enumerate(checked)]
                for at in sorted(_overlapping([*arguments, *held]) & states.keys()):
                    raise ValueError(f"the state {names[at]!r} shares memory with another argument; pass a clone")
            results = list(steps(*checked))
            # Any result may become the next run's state, so each gets memory of its own.
            taken = shared | {x.untyped_storage().data_ptr() for x in checked}
            in_place = {result for at, result in successors.items() if results[result] is checked[at]}
            for at, x in enumerate(results):
                if at not in in_place and x.untyped_storage().data_ptr() in taken:
                    results[at] = x.clone()
                taken.add(x.untyped_storage().data_ptr())
            for at, state in states.items():
                result = results[successors[at]]
                if result.data_ptr() == state.data_ptr():
                    torch.autograd.graph.increment_version(state)
                else:
                    state.copy_(_converted(result, state.dtype, names[at]))
            return tuple(results)

    return run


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
