"""Causal attention for the last tokens of a long context, by the fastest kernel that fits.

transformers applies a mask over the whole prefix, and copies keys and values for each query head.
Tensors are (1, heads, tokens, width), but for the result, which is (1, tokens, heads, width).
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.backends import cuda
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

# Without AMX, torch's flash kernel does not use the bfloat16 instructions; its matrix product does.
_CPU = torch.cpu.get_capabilities()
_PRODUCTS_BEAT_FLASH = bool(_CPU.get("avx512_bf16") and not _CPU.get("amx_bf16"))
# So many scores at a time stay in the processor's cache, and so many rows waste little on masking.
_SCORES, _MOST_ROWS = 1 << 22, 768
# In powers of two. bfloat16 holds a larger score too coarsely.
_LARGEST_SCORE = 48
# The flash kernel skips future keys only by 512, which wastes half its work on a short context.
_SHORT_PREFIX, _TILE_ROWS = 512, 256
# The public wrapper of this kernel does not return the log-normalisers that `_prefix_apart` needs.
_CPU_FLASH = getattr(torch.ops.aten, "_scaled_dot_product_flash_attention_for_cpu", None)


def attend(query: Tensor, key: Tensor, value: Tensor, scaling: float | None) -> Tensor:
    _, heads, length, width = query.shape
    scale, past = scaling or width**-0.5, key.shape[2] - length
    if _has_flash(query, key, value):
        return _public(query, key, value, scale)
    if length == 1:
        rows = query.reshape(1, key.shape[1], -1, width)
        return scaled_dot_product_attention(rows, key, value, scale=scale).reshape(1, 1, heads, -1)
    if query.is_cpu and query.dtype == torch.bfloat16 and _PRODUCTS_BEAT_FLASH:
        mixed = by_matrix_products(query[0], key[0], value[0], scale)
        if mixed is not None:
            return mixed[None]
    if query.is_cpu and past <= _SHORT_PREFIX:
        return _in_tiles(query, key, value, scale)
    if _CPU_FLASH and query.is_cpu and value.shape[-1] == width:
        return _prefix_apart(_CPU_FLASH, query, key, value, scale).transpose(1, 2)
    key, value = (states.repeat_interleave(heads // key.shape[1], 1) for states in (key, value))
    return _public(query, key, value, scale)


def _public(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    mask, grouped = causal_lower_right(query.shape[2], key.shape[2]), key.shape[1] < query.shape[1]
    mixed = scaled_dot_product_attention(query, key, value, mask, scale=scale, enable_gqa=grouped)
    return mixed.transpose(1, 2)


def _has_flash(query: Tensor, key: Tensor, value: Tensor) -> bool:
    if not query.is_cuda or query.shape[-1] % 8:
        return False
    return cuda.can_use_flash_attention(cuda.SDPAParams(query, key, value, None, 0.0, False, True))


def _in_tiles(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """Attend for a few tokens at a time, each time to no later keys than theirs."""
    _, heads, length, width = query.shape
    _, shared, total, _ = key.shape
    group, mixed = heads // shared, []
    step = min(max(_TILE_ROWS // group, 1), length)
    # A key head's rows go token by token.
    rows = query.reshape(1, shared, group, length, width).transpose(2, 3).flatten(2, 3)
    future = query.new_full((step, total + step), -torch.inf).triu_(total + 1)
    future = future.repeat_interleave(group, 0)
    for number, tile in enumerate(rows.split(step * group, dim=2)):
        before = total - length + number * step
        seen = min(before + step, total)
        mask = future[: tile.shape[2], total - before :][:, :seen]
        keys, values = key[:, :, :seen], value[:, :, :seen]
        attended = scaled_dot_product_attention(tile, keys, values, mask, scale=scale)
        mixed.append(attended.unflatten(2, (-1, group)).transpose(1, 2))
    return torch.cat(mixed, dim=1).flatten(2, 3)


def _prefix_apart(
    flash: Callable[..., tuple[Tensor, Tensor]],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float,
) -> Tensor:
    """Attend to the prefix, which needs no mask, apart from the new tokens, and merge exactly."""
    _, heads, length, _ = query.shape
    past, group = key.shape[2] - length, heads // key.shape[1]
    stacked = query.reshape(1, key.shape[1], group * length, -1)
    old, old_mass = flash(stacked, key[:, :, :past], value[:, :, :past], scale=scale)
    new, new_mass = flash(
        query,
        key[:, :, past:].repeat_interleave(group, 1),
        value[:, :, past:].repeat_interleave(group, 1),
        is_causal=True,
        scale=scale,
    )
    old_share = torch.sigmoid(old_mass.reshape(new_mass.shape) - new_mass).unsqueeze(-1)
    return torch.lerp(new.float(), old.reshape(new.shape).float(), old_share).to(query.dtype)


def by_matrix_products(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor | None:
    """Attend with no batch dimension, or return None if the scores are too large for that.

    Softmax would cost as much as both products. Small scores need no maximum taken off, and the
    division can wait until the values are mixed.
    """
    heads, length, width = query.shape
    shared, total, _ = key.shape
    group = heads // shared
    # A key head's rows go token by token, so that a tile of them needs no later keys.
    rows = (query * (scale * math.log2(math.e))).reshape(shared, group, length, width)
    rows = rows.transpose(1, 2).reshape(shared, -1, width)
    mixed, sums = (rows.new_empty(shared, group * length, n) for n in (value.shape[-1], 1))
    tiles = -(-group * length // min(max(_SCORES // total, 128), _MOST_ROWS))
    step = -(-length // tiles)
    future = query.new_full((step, step), -torch.inf).triu(1).repeat_interleave(group, 0)
    # Fresh memory for each tile of scores would cost as much as the arithmetic.
    scratch = query.new_empty(step * group * total)
    for head in range(shared):
        for start in range(0, length, step):
            tokens = min(step, length - start)
            seen = total - length + start + tokens
            own = slice(start * group, (start + step) * group)
            scores = scratch[: tokens * group * seen].view(-1, seen)
            torch.mm(rows[head, own], key[head, :seen].T, out=scores)
            scores[:, -tokens:].add_(future[: len(scores), :tokens])
            torch.sum(scores.exp2_(), -1, keepdim=True, out=sums[head, own])
            torch.mm(scores, value[head, :seen], out=mixed[head, own])
    if not sums.log2().abs().max() < _LARGEST_SCORE:
        return None
    return mixed.div_(sums).view(shared, length, -1).transpose(0, 1).reshape(length, heads, -1)
