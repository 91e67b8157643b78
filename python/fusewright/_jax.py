"""A JAX function becomes StableHLO text, with a parameter for each leaf of its arguments."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from . import _options
from ._arrays import Array
from ._errors import ArgumentError, OptionError
from ._model import Arrays, Convention, Model, Origin


def trace(function: Callable[..., Any], examples: Sequence[Any], weight_args: list[int], opaque: bool | None) -> Model:
    """Examples may be arrays or `ShapeDtypeStruct`s, in any pytrees. Weights that are arrays become the model's own."""
    for position in weight_args:
        if position not in range(len(examples)):
            raise OptionError(f"error: `weight_args` has {position}, but the example arguments number {len(examples)}")
    name = re.sub(r"\W+", "", getattr(function, "__name__", "")) or "function"
    leaves = jax.tree.leaves(tuple(examples))
    is_weight = [position in weight_args for position, tree in enumerate(examples) for _ in jax.tree.leaves(tree)]
    lowered = _lower(function, name, examples)
    if any(weight and it.donated for weight, it in zip(is_weight, jax.tree.leaves(lowered.args_info), strict=True)):
        raise OptionError("error: a donated argument changes with each run; leave it out of `weight_args`")

    input_args = [position for position, weight in enumerate(is_weight) if not weight]
    reading = _options.reading({"input_args": input_args, "opaque": opaque}, None)
    origin = Origin(f"{name}.mlir", reading, lowered.as_text(debug_info=True).encode())

    weights = {f"arg{position}": leaf for position, leaf in enumerate(leaves) if is_weight[position]}
    trees = [[tree for at, tree in enumerate(examples) if (at in weight_args) == kind] for kind in (False, True)]
    convention = Pytrees(
        jax.tree.structure(tuple(trees[0])),
        jax.tree.structure(trees[1][0] if len(trees[1]) == 1 else tuple(trees[1])),
        list(weights),
        lowered.out_info,
    )
    own = {key: _data(leaf) for key, leaf in weights.items() if not isinstance(leaf, jax.ShapeDtypeStruct)}
    return Model(origin.read(), weights=own, convention=convention, origin=origin)


@dataclass
class Pytrees(Convention):
    """Arguments, weights and results keep the structures that the function was traced with."""

    input_tree: Any
    weight_tree: Any
    weight_names: list[str]
    out_info: Any

    def inputs(self, arguments: Sequence[Any]) -> Sequence[ArrayLike]:
        return _leaves(tuple(arguments), self.input_tree, "the arguments that are not weights")

    def weights(self, weights: Any) -> Arrays:
        return dict(zip(self.weight_names, _leaves(weights, self.weight_tree, "the weights"), strict=True))

    def results(self, outputs: list[Array]) -> Any:
        types, tree = jax.tree.flatten(self.out_info)
        typed = (
            out.astype(ty.dtype, copy=False) if isinstance(ty.dtype, np.dtype) else out
            for out, ty in zip(outputs, types, strict=True)
        )
        return jax.tree.unflatten(tree, typed)


def _lower(function: Callable[..., Any], name: str, examples: Sequence[Any]) -> Any:
    leaves, tree = jax.tree.flatten(tuple(examples))
    donated = []
    if isinstance(function, jax.stages.Wrapped):
        traced = jax.tree.leaves(function.trace(*examples).args_info)
        if len(traced) != len(leaves):
            raise OptionError("error: the function has static arguments; bind them with `functools.partial`")
        donated = [position for position, argument in enumerate(traced) if argument.donated]

    def flat(*arguments: Any) -> Any:
        return function(*jax.tree.unflatten(tree, arguments))

    flat.__name__ = name
    # Dropping an unused argument would move the others. Lowering for a TPU needs none, gives the same text on any
    # machine, and avoids the loops and library calls that JAX uses on a CPU alone.
    kept = jax.jit(flat, keep_unused=True, donate_argnums=donated)
    return kept.trace(*leaves).lower(lowering_platforms=("tpu",))


def _leaves(given: Any, expected: Any, what: str) -> list[ArrayLike]:
    try:
        return [_data(leaf) for leaf in expected.flatten_up_to(given)]
    except ValueError as cause:
        raise ArgumentError(f"error: {what} must have the structure {expected}") from cause


def _data(leaf: Any) -> Any:
    """A random key is its integers."""
    is_key = isinstance(leaf, jax.Array) and jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return jax.random.key_data(leaf) if is_key else leaf
