"""The ops that address a tensor's memory. They are lowered where that tensor fills all that they reach."""

import math

from .._core import Value
from ._call import Call
from ._tensors import Layout, Unsupported, fixed


def as_strided(call: Call) -> list[Value]:
    memory, view, start = _locate(call, *call.args[1:])
    if not view.is_dense:
        return call("aten_strided", memory, view.shape, view.strides, start)
    [span] = call("narrow", memory, 0, start, math.prod(view.shape))
    return _unpack(call, span, view)


def as_strided_scatter(call: Call) -> list[Value]:
    memory, view, start = _locate(call, *call.args[2:])
    if view.is_dense:
        block = _pack(call, call.args[1], view)
        [memory] = call("aten_slice_scatter", memory, block, 0, start, start + math.prod(view.shape), 1)
    else:
        [memory] = call("aten_strided_scatter", memory, call.args[1], view.strides, start)
    return _unpack(call, memory, Layout.of(call.examples[0]))


def _locate(call: Call, shape: list[int], strides: list[int], offset: int | None) -> tuple[Value, Layout, int]:
    """The first operand's elements in the order of memory, the view, and where among them it starts."""
    base = call.examples[0]
    layout, start = Layout.of(base), 0 if offset is None else offset - fixed(base.storage_offset())
    last = start + sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    if not layout.is_dense or start < 0 or last >= math.prod(layout.shape):
        raise Unsupported("it may reach memory outside its operand")
    return _pack(call, call.args[0], layout), Layout(shape, strides, base.dtype), start


def _pack(call: Call, tensor: Value, layout: Layout) -> Value:
    return call("flatten", *call("permute", tensor, layout.order))[0]


def _unpack(call: Call, memory: Value, layout: Layout) -> list[Value]:
    return call("permute", *call("reshape", memory, layout.packed_shape), layout.inverse)
