"""A model on two devices, where the second is a stand-in that refuses tensors from the first."""

import numpy as np
import pytest
import torch
from support import tiny_model
from support_families import FAMILIES
from torch.nn.attention.bias import CausalBias
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only
from transformers import AutoModelForCausalLM

from edgeprobe.attribution.ablation import attention_to, knocked_out
from edgeprobe.models.cache_check import start_engine
from edgeprobe.models.hooks import Patch

SECOND = torch.device("cpu", 1)
TOKENS = np.random.default_rng(0).integers(500, size=60, dtype=np.int32)
# As on CUDA, these take a tensor from the host.
MAY_MIX = ("to", "copy_", "__getitem__", "__setitem__", "__set__")


def is_second(tensor):
    return getattr(tensor, "on_second", False)


class TwoDevices(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if function == torch.Tensor.device.__get__ and is_second(args[0]):
            return SECOND
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        # A causal bias is a recipe, which becomes a mask on the queries' device.
        tensors = [x for x in tensors if not isinstance(x, CausalBias)]
        if len({is_second(x) for x in tensors if x.ndim}) > 1 and name not in MAY_MIX:
            raise RuntimeError(f"{name} got tensors on two devices")
        if name == "numpy" and is_second(args[0]):
            raise RuntimeError("numpy needs a tensor on the host")
        named = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.device)]
        like = tensors[-1:] if name == "to" else tensors[:1] if name in MAY_MIX else tensors
        goes = name != "cpu" and (named == [SECOND] if named else any(map(is_second, like)))
        found = function(*args, **kwargs)
        if name in ("to", "cpu") and goes != is_second(args[0]):
            found = found.clone()
        for tensor in tree_leaves(found):
            if isinstance(tensor, torch.Tensor) and not any(tensor is x for x in tensors):
                tensor.on_second = goes
        return found


def spread(model):
    """Put all after the first block on the second device, and move inputs as accelerate does."""

    def move(_, args, kwargs):
        return tree_map_only(torch.Tensor, lambda x: x.to(SECOND), (args, kwargs))

    for module in (*model.model.layers[1:], model.model.norm, model.lm_head):
        module.register_forward_pre_hook(move, with_kwargs=True)
        for weights in module.parameters():
            weights.on_second = True


def measured(model):
    engine, ranges = start_engine(model), np.array([[3, 9], [20, 30]])
    patch = Patch(np.array([30]), [1, 2], np.ones((1, 2, 32)), [(2, 1)])
    return engine.mode, [
        *engine.run(TOKENS, read=[10, 59], patch=patch),
        engine.generate(TOKENS, 64, set(), patch),
        attention_to(engine, TOKENS, 50, ranges),
        knocked_out(engine, TOKENS, 50, [ranges[:1], ranges]),
    ]


@pytest.mark.parametrize("name", ["Qwen3", "Mistral"])
def test_capture_patching_and_explaining_keep_devices_apart(tmp_path, name):
    family, template, changes, mode = FAMILIES[name]
    model = AutoModelForCausalLM.from_pretrained(tiny_model(tmp_path, family, template, **changes))
    _, expected = measured(model)
    spread(model)
    with TwoDevices():
        with pytest.raises(RuntimeError, match="two devices"):
            torch.ones(2).to(SECOND) + torch.ones(2)
        found = measured(model)
    assert found[0] == mode
    for ours, theirs in zip(found[1], expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
