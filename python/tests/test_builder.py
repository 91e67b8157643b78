import numpy as np
import pytest

import fusewright as fw


def test_a_built_model_compiles_and_runs():
    builder = fw.Builder("layer")
    builder.define("fn twice(x) { return x + x; }")
    x, total = builder.input("x", "f32", [2, 4]), builder.state("total", "f16", [2])
    left, right = builder.at(7).call_all("split", x, [1, 3], axis=-1)
    y = builder.call("twice", builder.call("*", right, builder.constant(np.float32([1, 2, 3]))))
    builder.assign(total, builder.call("as", builder.call("sum", left, 1, keepdims=False), fw.DType("f16")))
    assert (y.dtype, y.shape) == ("f32", (2, 3))
    compiled = fw.compile(builder.finish(y))
    assert {source for kernel in compiled.report.kernels for source in kernel.sources} == {"7"}
    results = compiled.run(np.ones((2, 4)), np.zeros(2))
    assert [result.tolist() for result in results] == [[[2, 4, 6]] * 2, [1, 1]]


def test_misuse_is_an_exception_and_leaves_the_builder_usable():
    builder, endless = fw.Builder(), []
    endless.append(endless)
    x = builder.at("first").input("x", "f32", [2, 3])
    for arguments, error, message in [
        (("@", x, x), fw.ProgramError, "model, at first"),
        (("exp", fw.Builder().input("x", "f32", [])), fw.ProgramError, "another builder"),
        (("split", x, 2), fw.ProgramError, "call_all"),
        (("+", x, 1j), TypeError, "complex"),
        (("+", x, 2**70), OverflowError, "too (large|big)"),
        (("stack", endless), ValueError, "nest"),
    ]:
        with pytest.raises(error, match=message):
            builder.call(*arguments)
    assert builder.finish(builder.call("exp", x)).outputs[0].shape == (2, 3)
    with pytest.raises(fw.Error, match="finished"):
        builder.call("exp", x)
