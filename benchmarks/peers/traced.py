"""nnsight: a trace that reads each block's output, and stops before the head."""

import nnsight
import torch

from peers.hooked import means


def load(name, dtype):
    return nnsight.TransformersModel(name, task="text-generation", dtype=dtype, dispatch=True)


@torch.no_grad()
def read(model, ids, reads):
    with model.trace(torch.tensor([ids]), use_cache=False) as tracer:
        layers = nnsight.save([])
        layers.append(means(model.model.layers[0].input, reads))
        for block in model.model.layers:
            layers.append(means(block.output, reads))
        tracer.stop()
    return torch.stack(layers, dim=1)
