"""How far a patch moves the probe toward the donor's label."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from edgeprobe.experiments.interventions.pairs import MinimalPair
from edgeprobe.experiments.interventions.patch_data import PatchData
from edgeprobe.results.estimates import Mean
from edgeprobe.results.interventions import Shift
from edgeprobe.stats.dyadic import dyadic_mean
from edgeprobe.utils.arrays import Floats, Ints

FEWEST_PAIRS = 5


def feature_level(data: PatchData, pairs: Sequence[MinimalPair]) -> list[Shift]:
    """Patch stored vectors at each pooled layer. No other layer feeds the probe."""
    layers, inputs = data.pooled_layers, []
    for pair in pairs:
        source, target = data.residuals[data.table.rows[pair.recipient]]
        sources = np.repeat(source[None], 1 + 2 * len(layers), axis=0)
        for side, given in enumerate(donated(data, pair)):
            for place, layer in enumerate(layers):
                sources[1 + 2 * place + side, layer] = given[layer]
        halves = data.pool(sources), data.pool(target[None])
        inputs.append(np.stack(np.broadcast_arrays(*halves), axis=1))
    return shifts(data, pairs, layers, inputs)


def donated(data: PatchData, pair: MinimalPair) -> list[Floats]:
    """Return the residuals of the donor's source call, and of the control's if any."""
    rows = [row for row in (pair.donor, pair.control) if row is not None]
    return list(data.residuals[data.table.rows[rows, 0]])


def tasks_of(data: PatchData, pairs: Sequence[MinimalPair]) -> Ints:
    return data.table.group[[[pair.recipient, pair.donor] for pair in pairs]]


def mean_of(data: PatchData, pairs: Sequence[MinimalPair], values: Floats, layers: int) -> Mean:
    """Return the mean over pairs, at one of so many layers that are scanned."""
    return dyadic_mean(values, tasks_of(data, pairs), layers)


def controlled_mean(
    data: PatchData, pairs: Sequence[MinimalPair], values: Floats, layers: int
) -> Mean | None:
    kept = [k for k, pair in enumerate(pairs) if pair.control is not None]
    if len(kept) < FEWEST_PAIRS:
        return None
    return mean_of(data, [pairs[k] for k in kept], values[kept], layers)


def shifts(
    data: PatchData, pairs: Sequence[MinimalPair], layers: Sequence[int], inputs: Sequence[Floats]
) -> list[Shift]:
    """Measure each layer's shift. Inputs are the clean one, then donor and control by layer."""
    logits = np.array(data.score(pairs, inputs))
    toward = np.where(data.labels[[pair.donor for pair in pairs]], 1, -1)[:, None]
    in_logit, in_chance = (toward * (s[:, 1:] - s[:, :1]) + 0.0 for s in (logits, expit(logits)))
    return [
        Shift(
            layer=layer,
            donor=mean_of(data, pairs, donor, len(layers)),
            donor_logit=mean_of(data, pairs, logit, len(layers)),
            share_toward_donor=(logit > 0).mean(),
            control=controlled_mean(data, pairs, control, len(layers)),
            beyond_control=controlled_mean(data, pairs, donor - control, len(layers)),
        )
        for layer, donor, control, logit in zip(
            layers, in_chance.T[::2], in_chance.T[1::2], in_logit.T[::2], strict=True
        )
    ]
