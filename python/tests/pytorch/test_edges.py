"""Built-in functions and lowered ops against eager PyTorch, at the ends of each type's range.

An element is right if it is near eager mode's in the same type, or near eager mode's in `float64`.
"""

import math

import pytest
import torch

import fusewright as fw
from fusewright.torch import backend
from fusewright.torch._tensors import dtype_name, to_array

pytestmark = pytest.mark.filterwarnings("error::fusewright.torch.FallbackWarning")

INF, NAN = math.inf, math.nan
F = torch.nn.functional


def edges(dtype):
    if not dtype.is_floating_point:
        info = torch.iinfo(dtype)
        return torch.tensor([0, 1, 2, 3, 7, 100, info.max, -1, -3, info.min + 1, info.min]).to(dtype)
    info = torch.finfo(dtype)
    small = [0, info.tiny * info.eps, info.tiny, info.eps / 2, 0.1, 0.5, 1 - info.eps, 1, 1 + info.eps, 2.5, 8, 21, 300]
    large = [math.log(info.max) + 0.5, 1.5 * info.max**0.5, 0.6 * info.max, info.max, INF]
    values = torch.tensor(small + large, dtype=torch.float64)
    return torch.cat([values, -values, torch.tensor([NAN])]).to(dtype)


def operands(dtype):
    """`a` and `b` hold every pair of the edges `x`, and so do the rows of `p`."""
    x = edges(dtype)
    a, b = (each.contiguous() for each in torch.meshgrid(x, x, indexing="ij"))
    floats = {
        "nonzero": torch.where((b == 0) | (b == -1), 1, b),
        "p": torch.stack([a, b], -1).view(-1, 2),
        "big": torch.randint(192, 208, (2, 4, 6, 6)),
        "r": torch.randint(1, 40, (2, 4, 6, 6)) / 8,
        "long": torch.rand(3, 3000) * 50,
    }
    ids = torch.randint(2, (3000,))
    return {"x": x, "a": a, "b": b, **{name: each.to(dtype) for name, each in floats.items()}, "ids": ids}


def listed(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def wrong(expression, given, results):
    """Describes where some results differ from an expression's in eager mode."""
    wide = {name: x.double() if x.is_floating_point() else x for name, x in given.items()}
    expected, exact = (listed(eval(expression, globals() | each)) for each in (given, wide))
    for result, *answers in zip(listed(results), expected, exact, strict=True):
        dtype = answers[0].dtype
        result, answers = result.to(dtype), [answer.to(dtype) for answer in answers]
        is_right = (result == answers[0]) | (result == answers[1])
        if dtype.is_floating_point:
            info = torch.finfo(dtype)
            slack = {"rtol": max(2 * info.eps, 3e-5), "atol": 2 * info.tiny * info.eps, "equal_nan": True}
            for answer in answers:
                is_right |= torch.isclose(result.double(), answer.double(), **slack)
            # Either zero is the greater of the two, and a sum of zeros may start from either.
            if not any(word in expression for word in ("max", "clamp", "interpolate")):
                is_right &= (result != 0) | (answers[0] != 0) | (result.signbit() == answers[0].signbit())
        if not is_right.all():
            at = tuple((~is_right).nonzero()[0].tolist())
            yield f"{expression} at {at} is {result[at].item()}, not {answers[0][at].item()}"


def cases(table):
    return [case.strip() for line in table.strip().splitlines() for case in line.split(";")]


MATHEMATICAL = "sinh cosh asin acos atan asinh acosh atanh exp2 log2 log10 square reciprocal sigmoid isinf"
ACTIVATIONS = "leaky_relu elu celu selu softsign hardsigmoid hardswish silu softplus mish"

# Each is an expression of the language, then PyTorch's for the same.
BUILT_INS = [f"{name}(x) = torch.{name}(x)" for name in MATHEMATICAL.split()]
BUILT_INS += [f"{name}(x) = F.{name}(x)" for name in ACTIVATIONS.split()]
BUILT_INS += cases("""
    floor_divide(a, b) = a // b; floor_divide(x, 0.25) = x // 0.25; a % b = a % b; fmod(a, b) = a.fmod(b); x ** 1.7 = x ** 1.7
    pow(1.1, x) = 1.1 ** x; leaky_relu(x, 1e-6) = F.leaky_relu(x, 1e-6); glu(p) = F.glu(p); softmax(p) = p.softmax(1)
    log_softmax(p) - 1 = p.log_softmax(1) - 1; logsumexp(p, 1) = p.logsumexp(1); argmax(p, 1) = p.argmax(1); argmin(p, 1) = p.argmin(1)
    argsort(p, 1, true) = p.argsort(dim=1, descending=True, stable=True); mean(long) = long.mean(); var(long) = long.var(False)
    std(x[:, None] * [0.25, 0.5], 1) = (x[:, None] * torch.tensor([0.25, 0.5]).to(x)).std(1, False); norm(long) = long.norm()
    cumsum(long, 1) = long.cumsum(1); avg_pool2d(big * 99, 3) = F.avg_pool2d(big * 99, 3); rms_norm(big * 8) = F.rms_norm(big * 8, [6], eps=1e-6)
    linear(big[0, 0], big[0, 1] / 4, r[0, 0, 0] * 0 - 59904) = F.linear(big[0, 0], big[0, 1] / 4, r[0, 0, 0] * 0 - 59904)
    conv2d(big, big[..., :1, :1] / 2, r[0, 0, 0, :2] * 0 - 59904) = F.conv2d(big, big[..., :1, :1] / 2, r[0, 0, 0, :2] * 0 - 59904)
    index_add(long.T[:2], 0, ids, long.T / 8) = long.T[:2].index_add(0, ids, long.T / 8)
    resize(long[None], 7001, mode="linear") = F.interpolate(long[None].double(), 7001, mode="linear").to(long)
    resize(p[None], 4, mode="linear")[..., 1:3] = F.interpolate(p[None], 4, mode="linear")[..., 1:3]
    resize(abs(p)[None], 5, mode="linear")[..., 1:4] = F.interpolate(p[None].abs(), 5, mode="linear")[..., 1:4]
""")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.int8, torch.int64], ids=str)
def test_built_in_functions(dtype):
    integers = ["floor_divide(a, nonzero) = a // nonzero", "floor_divide(x, -3) = x // -3", "a % nonzero = a % nonzero"]
    ours, theirs = zip(
        *(case.split(" = ") for case in (BUILT_INS if dtype.is_floating_point else integers)), strict=True
    )
    given = operands(dtype)
    signature = ", ".join(f"{name}: {dtype_name(x.dtype)}{list(x.shape)}" for name, x in given.items())
    results = fw.Model.parse(f"fn main({signature}) {{ return {', '.join(ours)}; }}").run(
        *map(to_array, given.values())
    )
    pairs = zip(theirs, map(torch.from_numpy, results), strict=True)
    assert [line for case, result in pairs for line in wrong(case, given, result)] == []


LOWERED = {
    torch.float16: """
        a // b; a % b; x % 0.1; x // 1e5; x * 1e5; x ** -2; x ** 3; a.add(b, alpha=2); a.sub(b, alpha=3); F.leaky_relu(x, 1e-6)
        x.to(torch.float8_e4m3fn).float(); x.to(torch.float8_e5m2).float(); x.clamp(-300, 300).nan_to_num().to(torch.uint8)
        torch.empty(x.shape, dtype=torch.float8_e4m3fn).copy_(x).float(); F.max_pool1d(p[None], 2, return_indices=True)
        p.max(1); p.sort(dim=1, descending=True, stable=True); a.clamp(min=b); long[0, :2].scatter_add(0, ids, long[0] / 9)
        long[0, :2].scatter_reduce(0, ids, long[0], 'mean'); torch.addmm(r[0, 0], big[0, 0], big[0, 1], alpha=0.125)
        torch.addmm(big[0, 0] * -300, big[0, 0], big[0, 1] / 2, beta=2); torch.addbmm(r[0, 0], big[0], big[1], alpha=0.01)
        torch.addmv(r[0, 0, 0], big[0, 0], big[0, 1, 0], alpha=0.01); F.conv2d(big, big[..., :1, :1] / 2, r[0, 0, 0, :2] - 6e4)
    """,
    torch.float32: """
        x.log2(); x.sinh(); (x[:, None] * torch.tensor([0.25, 0.5])).std(1); torch.addmm(r[0, 0], big[0, 0] * INF, big[0, 1], alpha=0)
        F.interpolate(r, scale_factor=(1.1, 2.1)); F.interpolate(r, (7, 74)); F.interpolate(r, (9, 37), mode='nearest-exact')
        F.interpolate(r, scale_factor=(1.1, 2.3), mode='bilinear')
        F.interpolate(p[None].abs(), scale_factor=2, mode='linear'); F.interpolate(r[None], 5, mode='trilinear', align_corners=True)
        F.multilabel_margin_loss(r[0, 0, :2, :3], torch.tensor([[1, -1, 2], [0, 2, -1]]), reduction='none')
    """,
    torch.int8: "a // nonzero; a % nonzero; a.div(nonzero, rounding_mode='trunc'); x.to(torch.float8_e4m3fn).float()",
}


@pytest.mark.parametrize("dtype", LOWERED, ids=str)
def test_lowered_ops(dtype):
    expressions, given = cases(LOWERED[dtype]), operands(dtype)
    function = eval(f"lambda {', '.join(given)}: [{', '.join(expressions)}]")
    pairs = zip(
        expressions, torch.compile(function, backend=backend, options={"runner": "executor"})(**given), strict=True
    )
    assert [line for case, result in pairs for line in wrong(case, given, result)] == []
