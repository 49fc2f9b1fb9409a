"""How far a patch moves the probe toward the donor's label."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from edgeprobe.arrays import Floats, Ints
from edgeprobe.interventions.pairs import MinimalPair
from edgeprobe.interventions.stock import Stock
from edgeprobe.pooling import pool, pooled_layers
from edgeprobe.stats.dyadic import Mean, dyadic_mean
from edgeprobe.trajectory import Record

FEWEST_PAIRS = 5


class Shift(Record):
    """Positive is toward the donor's label, for the control donor too."""

    layer: int
    # In the probe's probability, and in its logit.
    donor: Mean
    donor_logit: Mean
    share_toward_donor: float
    # None with too few control donors.
    control: Mean | None
    beyond_control: Mean | None


def feature_level(stock: Stock, pairs: Sequence[MinimalPair]) -> list[Shift]:
    """Only the pooled layers feed the probe, so no other can move it."""
    layers, inputs = pooled_layers(stock.residuals.shape[1] - 1), []
    for pair in pairs:
        source, target = stock.residuals[stock.table.rows[pair.recipient]]
        sources = np.repeat(source[None], 1 + 2 * len(layers), axis=0)
        for side, given in enumerate(donated(stock, pair)):
            for place, layer in enumerate(layers):
                sources[1 + 2 * place + side, layer] = given[layer]
        inputs.append(np.stack(np.broadcast_arrays(pool(sources), pool(target[None])), axis=1))
    return shifts(stock, pairs, layers, inputs)


def donated(stock: Stock, pair: MinimalPair) -> list[Floats]:
    """The donor's source call, and the control donor's if there is one."""
    rows = [row for row in (pair.donor, pair.control) if row is not None]
    return list(stock.residuals[stock.table.rows[rows, 0]])


def tasks_of(stock: Stock, pairs: Sequence[MinimalPair]) -> Ints:
    return stock.table.group[[[pair.recipient, pair.donor] for pair in pairs]]


def mean_of(stock: Stock, pairs: Sequence[MinimalPair], values: Floats) -> Mean:
    return dyadic_mean(
        values, tasks_of(stock, pairs), stock.settings.resamples, stock.settings.seed
    )


def controlled_mean(stock: Stock, pairs: Sequence[MinimalPair], values: Floats) -> Mean | None:
    kept = [k for k, pair in enumerate(pairs) if pair.control is not None]
    return (
        mean_of(stock, [pairs[k] for k in kept], values[kept])
        if len(kept) >= FEWEST_PAIRS
        else None
    )


def shifts(
    stock: Stock, pairs: Sequence[MinimalPair], layers: Sequence[int], inputs: Sequence[Floats]
) -> list[Shift]:
    """A pair's inputs are the clean one, and then the donor's and the control's for each layer."""
    logits = np.array(stock.score(pairs, inputs))
    toward = np.where(stock.labels[[pair.donor for pair in pairs]], 1, -1)[:, None]
    in_logit, in_chance = (toward * (s[:, 1:] - s[:, :1]) + 0.0 for s in (logits, expit(logits)))
    return [
        Shift(
            layer=layer,
            donor=mean_of(stock, pairs, donor),
            donor_logit=mean_of(stock, pairs, logit),
            share_toward_donor=(logit > 0).mean(),
            control=controlled_mean(stock, pairs, control),
            beyond_control=controlled_mean(stock, pairs, donor - control),
        )
        for layer, donor, control, logit in zip(
            layers, in_chance.T[::2], in_chance.T[1::2], in_logit.T[::2], strict=True
        )
    ]
