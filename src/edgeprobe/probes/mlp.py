"""The paper's MLP probe: two hidden layers, dropout, Adam and early stopping."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from edgeprobe.probes.design import Design
from edgeprobe.probes.features import Features, standardised
from edgeprobe.probes.folds import Fold, assign_folds
from edgeprobe.probes.solver import balanced_weights
from edgeprobe.store.checkpoints import Checkpoints
from edgeprobe.store.layout import Tensors
from edgeprobe.utils.arrays import Bools, Floats, Ints
from edgeprobe.utils.progress import Advance, silent

_HIDDEN, _DROPOUT, _LEARNING_RATE = (1024, 256), 0.2, 1e-4
_BATCH, _MOST_EPOCHS, _PATIENCE = 128, 60, 5
# A small set is gone through several times an epoch, or training would end before it began.
_LEAST_STEPS_AN_EPOCH = 12
# One part in this many of the training groups decides when to stop.
_STOPPING_PARTS = 5


def mlp_out_of_fold(
    features: Features,
    labels: Bools,
    groups: Ints,
    folds: Sequence[Fold],
    seed: int,
    device: torch.device,
    checkpoints: Checkpoints,
    advance: Advance = silent,
) -> Floats:
    def fit(train: Bools, test: Bools) -> Tensors:
        values = [standardised(part.values, part.index[train]) for part in features]
        parts = zip(values, features, strict=True)
        if not any(np.take(scaled.any(axis=1), part.index[train]).any() for scaled, part in parts):
            return {"logits": np.zeros(test.sum())}
        on_device = [torch.as_tensor(part, device=device) for part in values]
        known, unknown = (
            Design(on_device, [torch.tensor(part.index[mask], device=device) for part in features])
            for mask in (train, test)
        )
        targets = torch.tensor(labels[train], dtype=torch.float32, device=device)
        stopping = torch.tensor(assign_folds(groups[train], _STOPPING_PARTS) == 1, device=device)
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.manual_seed(seed)
            network = _train(known, targets, stopping)
        with torch.no_grad():
            return {"logits": network(unknown.rows(slice(None)))[:, 0].cpu().numpy()}

    parts = (array for part in features for array in (part.values, part.index))
    logits, problem = np.zeros(len(labels)), checkpoints.key("mlp", labels, groups, seed, *parts)
    for fold in folds:
        key = checkpoints.key(problem, *fold)
        logits[fold.test] = checkpoints.recall(key, fit, *fold)["logits"]
        advance(1)
    return logits


def _train(inputs: Design, labels: Tensor, stopping: Tensor) -> nn.Module:
    layers: list[nn.Module] = []
    width = sum(part.shape[1] for part in inputs.values)
    for before, after in zip((width, *_HIDDEN), _HIDDEN, strict=False):
        layers += [nn.Linear(before, after), nn.ReLU(), nn.Dropout(_DROPOUT)]
    network = nn.Sequential(*layers, nn.Linear(_HIDDEN[-1], 1)).to(labels.device)
    optimiser = torch.optim.Adam(network.parameters(), lr=_LEARNING_RATE, fused=True)
    weights = balanced_weights(labels, torch.ones_like(labels))

    def loss(rows: Tensor) -> Tensor:
        logits = network(inputs.rows(rows))[:, 0]
        return binary_cross_entropy_with_logits(logits, labels[rows], weights[rows])

    learning = (~stopping).nonzero()[:, 0]
    passes = max(1, _LEAST_STEPS_AN_EPOCH * _BATCH // len(learning))
    best, best_loss, best_epoch = network, torch.inf, 0
    for epoch in range(_MOST_EPOCHS):
        network.train()
        order = torch.cat([torch.randperm(len(learning)) for _ in range(passes)])
        for batch in learning[order].split(_BATCH):
            optimiser.zero_grad()
            loss(batch).backward()
            optimiser.step()
        network.eval()
        with torch.no_grad():
            held_out = float(loss(stopping))
        if held_out < best_loss:
            best, best_loss, best_epoch = deepcopy(network), held_out, epoch
        elif epoch - best_epoch >= _PATIENCE:
            break
    return best
