"""Single ops against eager PyTorch. Each group is one graph, since tracing takes longer than all the rest."""

import pytest
import torch

from fusewright.torch import backend

pytestmark = pytest.mark.filterwarnings("error::fusewright.torch.FallbackWarning")

INF, NAN = float("inf"), float("nan")
F = torch.nn.functional


def operands():
    return {
        "x": torch.randn(3, 4),
        "y": torch.randn(3, 4),
        "s": torch.tensor(1.5),
        "odd": torch.tensor([NAN, INF, -INF, 0.0]),
        "h": torch.randn(3, 4).half(),
        "b": torch.randn(3, 4).bfloat16(),
        "n": torch.randint(-9, 9, (3, 4)),
        "k": torch.tensor([[2, 0, 1, 1], [0, 2, 0, 2]]),
        "m": torch.randn(3, 4) > 0,
        "e": torch.empty(0, 4),
        "t": torch.randn(2, 3, 4, 5),
        "im": torch.randn(2, 4, 7, 6),
        "w": torch.randn(4, 2, 3, 2),
    }


# Each is an expression over the operands, so that a failure can quote it.
OPS = {
    "elementwise": """
        torch.add(x, y, alpha=2); 2 - x; x ** 3; 2 ** x; x.abs() ** -0.5; x.abs() ** 1.7; x % y; x.fmod(0.7); x // y
        x.div(y, rounding_mode='trunc'); x.trunc(); x.round(); odd.sign(); odd.isinf(); odd.isnan(); odd.nan_to_num()
        x.clamp(min=0); x.clamp(y, y + 1); F.gelu(x); F.gelu(x, approximate='tanh'); F.silu(x); F.selu(x); F.hardtanh(x)
        F.leaky_relu(x); F.softplus(x); F.hardswish(x); x.atan2(y); x.asinh(); x.abs().log2(); x.lerp(y, 0.3); x.erf()
    """,
    "promotion": """
        n / 2; n + 0.5; n // -4; n % -4; n.div(4, rounding_mode='trunc'); n ** 2; n.sin(); n > 0.5; n.int() + n; n << 2
        n & 6; ~n; n.floor(); m + m; m * x; m + 1; m.sum(); m.cumsum(1); m == 1; ~m; m.logical_xor(n); n.isinf(); x.long()
        h / 100 * 1e5; h + s; h + x; b * 0.3; b + h; h.sum(); b.mean(0); s.double() + x; torch.where(m, n, 0.5)
        x.bool(); n.mean(dtype=torch.float64); x.masked_fill(m, -INF); torch.cat([n, x]); x.view(torch.int32)
    """,
    "reductions": """
        x.sum(-1, True); x.sum([]); t.mean((0, -1)); x.prod(1); x.amax(); x.max(); x.min(-1); n.max(0, True); x.argmax()
        n.argmin(1); m.any(0); m.all(); x.var(1); x.std(0, correction=0); torch.var_mean(t, (1, 2)); x.norm(); x.cumprod(0)
        x.norm(1, -1); x.softmax(0); b.log_softmax(-1); x.logsumexp(1); x.sort(descending=True); n.sort(dim=0, stable=True)
        x.topk(2, largest=False); F.layer_norm(t, (4, 5)); F.group_norm(im, 2); F.rms_norm(x, (4,)); F.normalize(x)
    """,
    "no axes or no elements": """
        s.sum(0); s.softmax(-1); s.max(0); s.cumsum(0); s.flip(0); s.squeeze(0); s[None]; s.argmax(); s.sort(); s.expand(2, 3)
        e + 1; e.sum(0); e.T @ e; torch.cat([e, x]); torch.cat([torch.tensor([]), x], -1); x[3:]; x[2:1].sum(); e.prod()
    """,
    "movement": """
        t.permute(3, 0, -2, 1) + 1; t[1, :, 1:-1, ::2] + 1; t[..., -1] + 1; x[-9:9] + 1; t.flatten(1).T.contiguous()
        x.flip(0, -1); x.repeat(2, 1, 2); x.roll(1, 1); [p + 1 for p in x.split([1, 3], -1)]; torch.stack([x, y], -1)
        F.pad(x, (1, -1, 0, 2), value=3); F.pad(t, (2, 1, 1, 0), 'reflect'); x.tril(-1); t.diagonal(1, 3, 1) + 1
        t.unfold(2, 2, 2) + 1; x.slice_scatter(y[:, :2], 1, 1, 3); x.slice_scatter(y[:, :2], 1, 1, None, 2)
        (x.T * 2).as_strided((2, 3), (1, 2), 5) + 1; x.as_strided((3, 3), (2, 1), 1) + 1
        x.as_strided_scatter(y[:2, :3], (2, 3), (1, 2), 5); x.as_strided_scatter(y[:2, :2], (2, 2), (5, 2))
        x.select_scatter(y[0], 0, -1); x + torch.arange(7, -1, -2); torch.arange(0.5, 2, 0.4); torch.eye(3); torch.ones_like(n)
    """,
    "positions": """
        x[k]; x[:, k - 3]; t[:, k, k]; t[k % 2, :, k]; F.embedding(k, x); x.index_select(-1, k[0]); x.gather(0, k)
        x.scatter(0, k[:1], y); x.scatter(1, k, 2); x.scatter_add(0, k, y); x.scatter_reduce(0, k, y, 'mean')
        x.scatter_reduce(0, k, y, 'amax', include_self=False); x.index_put((k[0],), s, True); x.index_put((m,), s)
        t.index_add(2, k[0], t); x.index_copy(1, k[0, :3], y[:, :3]); x.masked_scatter(m, y)
    """,
    "products and windows": """
        x @ y.T; t @ t.mT; x @ y[0]; torch.addmm(odd, x.T, y, beta=0, alpha=2); torch.einsum('abcd,bc->ad', t, x)
        F.conv2d(im, w, x[0], 2, 1, 2, 2); F.conv_transpose2d(im, w, None, 2, 1, 1, 2); F.conv1d(im[0, :, :2], w[..., 0])
        F.max_pool2d(im, 3, 2, 1, ceil_mode=True, return_indices=True); F.max_pool1d(x, 2); F.max_pool3d(im, 2)
        F.avg_pool2d(im, 3, 2, 1, True); F.avg_pool2d(im, 3, 1, 1, count_include_pad=False); F.adaptive_avg_pool2d(im, (3, 4))
        F.interpolate(im, scale_factor=2); F.interpolate(im, (5, 9), mode='bilinear')
        F.scaled_dot_product_attention(t, t, t, is_causal=True); F.scaled_dot_product_attention(t, t, t, m[0, :, None] & m[1])
    """,
}

GRADIENTS = """
    F.conv2d(im, w, x[0], 2, 1, (2, 1), 2); F.conv_transpose2d(im, w, None, 2, 1, 1, 2); F.max_pool2d(im, 3, 2, 1)
    F.avg_pool2d(im, 3, 2, 1, True, False); F.adaptive_avg_pool2d(im, (3, 4)); F.adaptive_avg_pool2d(im, (1, 2))
    F.embedding(k, x, 1); F.layer_norm(x, (4,), y[0], y[1]); F.group_norm(im, 2, y[0], y[1]); F.gelu(x); t[:, k, 1::2]
    F.batch_norm(im, None, None, y[0], y[1], True); F.cross_entropy(x, k[0, :3]); F.scaled_dot_product_attention(t, t, t)
    t.diagonal(1, 3, 1) * 2; t.diagonal(-1, 0, 2) * 2; F.adaptive_max_pool2d(im, (1, 3))
    F.max_pool2d(im, (2, 3), (3, 1), 1, (2, 1), True); F.max_pool3d(im, 2, 1); F.avg_pool2d(im, (2, 3), (3, 1), 1)
    F.max_pool2d(im[..., :5, :4].repeat(1, 1, 2, 1), (5, 4)); F.max_pool2d(im.repeat(1, 1, 4, 4), 17, 9)
"""


def expressions(table):
    return [expression.strip() for line in table.strip().splitlines() for expression in line.split(";")]


def function_of(cases):
    return eval(f"lambda {', '.join(operands())}: [{', '.join(cases)}]")


@pytest.mark.parametrize("group", OPS)
def test_ops_match_eager(group):
    cases, given = expressions(OPS[group]), operands()
    function = function_of(cases)
    results = torch.compile(function, backend=backend, fullgraph=True)(**given)
    for case, result, expected in zip(cases, results, function(**given), strict=True):
        torch.testing.assert_close(result, expected, equal_nan=True, msg=lambda text, case=case: f"{case}: {text}")


def test_gradients_match_eager():
    cases, given = expressions(GRADIENTS), operands()
    leaves = [given[name].requires_grad_() for name in ["x", "y", "t", "im", "w"]]
    function = function_of(cases)
    results, expected = torch.compile(function, backend=backend, fullgraph=True)(**given), function(**given)
    seeds = [torch.randn_like(each) for each in expected]
    gradients = [torch.autograd.grad(each, leaves, seeds) for each in (results, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
