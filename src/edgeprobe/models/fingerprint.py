"""What shows a change to a model that a pass over a few tokens would miss."""

from itertools import chain

import torch
from torch import Tensor


def weight_sums(model: torch.nn.Module) -> list[int]:
    """Return a checksum of each tensor's bits, as an edit through `.data` leaves no other trace.

    It reads the weights once, as a pass over one token does.
    """
    tensors = (tensor.data for tensor in chain(model.parameters(), model.buffers()))
    # Offloaded weights, and some quantised ones, have no bits to read here.
    sums = [_bit_sum(tensor) for tensor in tensors if type(tensor) is Tensor and not tensor.is_meta]
    return [int(total) for total in sums]


def hook_ids(model: torch.nn.Module) -> list[int]:
    """Return the forward hooks' ids. A hook may act only on some tokens, or late in a context."""
    return [key for m in model.modules() for key in (*m._forward_pre_hooks, *m._forward_hooks)]


def _bit_sum(tensor: Tensor) -> Tensor:
    octets = tensor.reshape(-1).view(torch.uint8)
    # Eight at a time is many times faster.
    is_aligned = len(octets) and not (len(octets) % 8 or octets.storage_offset() % 8)
    return (octets.view(torch.int64) if is_aligned else octets).sum()
