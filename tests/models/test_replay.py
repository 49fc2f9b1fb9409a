"""Skipped blocks give what they gave in the clean run, and are then left as they were."""

from types import SimpleNamespace

import torch

from edgeprobe.models.replay import LowerBlocks


def test_skipped_blocks_replay_and_get_their_forward_back():
    blocks = [torch.nn.Linear(2, 2) for _ in range(3)]
    # As accelerate leaves a block that it has placed on a device.
    blocks[0].forward = own = blocks[0].forward
    model, inputs = torch.nn.Sequential(*blocks), torch.eye(2)
    lower = LowerBlocks(SimpleNamespace(blocks=blocks, mode="batched"), [2])
    with lower.recording():
        clean = model(inputs[0])
    with lower.skipped(2):
        assert torch.equal(model(inputs[1]), clean)
    assert not torch.equal(model(inputs[1]), clean)
    assert [vars(block).get("forward") for block in blocks] == [own, None, None]
