"""Our attention function, registered under a name of its own so that no other is changed."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import causal_mask_function, sdpa_mask

from edgeprobe.errors import EdgeprobeError
from edgeprobe.models.architecture import text_model
from edgeprobe.models.kernels import attend

OUR_ATTENTION = "edgeprobe"
# Arguments of an attention function that we apply, or that add nothing to the mask.
_UNDERSTOOD = {"dropout", "position_bias", "position_ids", "cache_position", "sliding_window"}

# Takes the module, its queries, keys and values, and their scaling.
Attend = Callable[[torch.nn.Module, Tensor, Tensor, Tensor, float | None], Tensor]
delegate: ContextVar[Attend | None] = ContextVar("delegate", default=None)
# Takes the arguments of an attention function.
observer: ContextVar[Callable[..., None] | None] = ContextVar("observer", default=None)

# The masks that we gave the model in this pass of an engine.
given_masks: ContextVar[list[Tensor] | None] = ContextVar("given_masks", default=None)


class UnusualAttention(EdgeprobeError):
    """A model chooses for itself which keys a token reads, as sparse attention does.

    The choice may start only past some length, so no short comparison can clear such a model.
    """

    def __str__(self) -> str:
        return (
            "This model chooses which tokens to attend to, so it must read each context whole. "
            "Choose another model, or give --exact to `explain`."
        )


@contextmanager
def prepared(model: PreTrainedModel, attention: str | None) -> Iterator[None]:
    """Put a model in evaluation mode with this attention, and afterwards back as it was."""
    text = text_model(model)
    with ExitStack() as undo:
        for module in (module for module in model.modules() if module.training):
            undo.callback(setattr, module, "training", True)
            module.training = False
        if attention and attention != (own := text.config._attn_implementation):
            undo.callback(text.set_attn_implementation, str(own))
            text.set_attn_implementation(attention)
        yield


def _mask(**kwargs: Any) -> Tensor | None:
    """Return None for plain causal attention, and transformers' own mask for any other."""
    is_unpadded = delegate.get() or kwargs.get("attention_mask") is None
    may_skip = kwargs.get("allow_is_causal_skip", True)
    if kwargs["mask_function"] is causal_mask_function and is_unpadded and may_skip:
        return None
    mask = sdpa_mask(**{**kwargs, "allow_is_causal_skip": False})
    if mask is not None and (given := given_masks.get()) is not None:
        given.append(mask)
    return mask


def _check_usual(module: torch.nn.Module, mask: Tensor | None, arguments: dict[str, Any]) -> None:
    """Refuse whatever an attention function is handed that ours would ignore."""
    if (given := given_masks.get()) is None:
        return
    others = {name: value for name, value in arguments.items() if name not in _UNDERSTOOD}
    has_own_mask = mask is not None and not any(_is_part_of(mask, ours) for ours in given)
    has_choices = any(isinstance(value, Tensor) and value.ndim > 1 for value in others.values())
    is_causal = arguments.get("is_causal", getattr(module, "is_causal", True)) is not False
    if has_own_mask or has_choices or not (is_causal or mask is not None):
        raise UnusualAttention
    if unknown := [name for name, value in others.items() if _is_numeric(value)]:
        raise NotImplementedError(f"our attention does not apply {unknown[0]}")


def _is_part_of(mask: Tensor, whole: Tensor) -> bool:
    """A block may take only a mask's last rows, and one on another device gets a copy."""
    if mask.device == whole.device:
        return mask.untyped_storage().data_ptr() == whole.untyped_storage().data_ptr()
    return whole[..., -mask.shape[-2] :, :].to(mask.device).equal(mask)


def _is_numeric(value: object) -> bool:
    return isinstance(value, Tensor | int | float) and not isinstance(value, bool)


def _attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    **kwargs: Any,
) -> tuple[Tensor, None]:
    _check_usual(module, attention_mask, kwargs)
    is_plain = attention_mask is None and kwargs.get("position_bias") is None
    if attend_instead := delegate.get():
        if not is_plain:
            raise NotImplementedError("only plain causal attention can run several branches")
        return attend_instead(module, query, key, value, scaling), None
    if observe := observer.get():
        observe(module, query, key, value, attention_mask, scaling=scaling, **kwargs)
    if is_plain:
        return attend(query, key, value, scaling).contiguous(), None
    if attention_mask is None:
        length, total = query.shape[2], key.shape[2]
        attention_mask = query.new_ones(1, 1, length, total, dtype=torch.bool).tril(total - length)
    return sdpa_attention_forward(
        module, query, key, value, attention_mask, scaling=scaling, **kwargs
    )


AttentionInterface.register(OUR_ATTENTION, _attention)
AttentionMaskInterface.register(OUR_ATTENTION, _mask)
