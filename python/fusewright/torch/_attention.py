"""PyTorch's fused attentions, spelt in plain ops. Their gradients then follow, and the compiler fuses them again."""

import math

import torch
from torch import Tensor
from torch.nn.functional import gelu, layer_norm, linear, relu

# The `mask_type` of a mask over the batch and the keys.
_KEY_PADDING = 1


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`scaled_dot_product_attention` with products in the operands' type. PyTorch's own formula widens them."""
    if enable_gqa:
        key, value = (x.repeat_interleave(query.size(-3) // x.size(-3), -3) for x in (key, value))
    scores = (query @ key.mT).to(torch.promote_types(query.dtype, torch.float32))
    scores = scores * (1 / math.sqrt(query.size(-1)) if scale is None else scale)
    if is_causal:
        rows, columns = (torch.arange(extent, device=query.device) for extent in scores.shape[-2:])
        scores = torch.where(columns <= rows[:, None], scores, -math.inf)
    if attn_mask is None:
        shares = scores.softmax(-1)
    else:
        masked = torch.where(attn_mask, scores, -math.inf) if attn_mask.dtype == torch.bool else scores + attn_mask
        shares = torch.ops.aten._safe_softmax(masked, -1)
    return (torch.dropout(shares, dropout_p, True) if dropout_p else shares).to(value.dtype) @ value


def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` calls in inference. Its mask hides whatever is not zero."""
    projections = zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    q, k, v = (torch.unflatten(linear(*each), -1, (heads, -1)).transpose(1, 2) for each in projections)
    scores = q @ k.mT / math.sqrt(width // heads)
    if mask is not None:
        scores = scores.masked_fill((mask[:, None, None] if mask_type == _KEY_PADDING else mask).bool(), -math.inf)
    shares = scores.softmax(-1)
    mixed = linear((shares @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    return mixed, (shares.mean(1) if average_weights else shares) if need_weights else None


def encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    scale1: Tensor,
    shift1: Tensor,
    scale2: Tensor,
    shift2: Tensor,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    """What `nn.TransformerEncoderLayer` calls in inference."""

    def attend(y: Tensor) -> Tensor:
        projections = in_weight, in_bias, out_weight, out_bias
        return multi_head_attention(y, y, y, width, heads, *projections, mask, False, mask_type=mask_type)[0]

    def feed_forward(y: Tensor) -> Tensor:
        hidden = linear(y, up_weight, up_bias)
        return linear(gelu(hidden) if use_gelu else relu(hidden), down_weight, down_bias)

    for block, scale, shift in [(attend, scale1, shift1), (feed_forward, scale2, shift2)]:
        if norm_first:
            x = x + block(layer_norm(x, [width], scale, shift, eps))
        else:
            x = layer_norm(x + block(x), [width], scale, shift, eps)
    return x
