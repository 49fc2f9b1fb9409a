"""Does the model's choice of source need the heads that best point at sources?"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from edgeprobe.errors import Untestable
from edgeprobe.experiments.interventions.trials import Trial
from edgeprobe.models.architecture import attention_output
from edgeprobe.models.engine import Engine
from edgeprobe.models.hooks import Patch
from edgeprobe.results.estimates import tested
from edgeprobe.results.interventions import Knockout
from edgeprobe.results.run import Results
from edgeprobe.stats.paired import mcnemar_p, t_mean
from edgeprobe.utils.arrays import Floats

SIZES = (1, 4, 16)
# Each as (block, head), both from 0.
Heads = Sequence[tuple[int, int]]


def ranked_heads(results: Results) -> Heads:
    """Return all heads, by how well each named the source in the run's own logs."""
    relational = tested(results.get("relational"))
    blocks = relational["heads"]["within_tool_pair"] if relational else []
    merits = {
        (b, h): m for b, heads in enumerate(blocks) for h, m in enumerate(heads) if m is not None
    }
    return sorted(merits, key=lambda head: -merits[head])


def head_sets(engine: Engine, ranked: Heads) -> list[Heads]:
    """Return the best heads for each size that leaves as many others. None if none can be cut."""
    with suppress(Untestable):
        for block in {block for block, _ in ranked}:
            attention_output(engine.blocks[block])
        return [ranked[:size] for size in SIZES if 2 * size <= len(ranked)]
    return []


def measure(
    engine: Engine, trial: Trial, sets: list[Heads], ranked: Heads, rng: np.random.Generator
) -> Floats:
    """Return (sets, best and random, 2): whether the choice is wrong, and the margin's change."""
    positions = trial.spans["decision"]

    def without(heads: Heads) -> tuple[bool, float]:
        patch = Patch(positions, [], np.empty((len(positions), 0, 0), np.float32), heads)
        choice, lead = trial.choice(engine.run(trial.contexts[0], patch=patch).logits)
        return choice != 0, -lead

    outcomes = []
    for best in sets:
        others = rng.choice(range(len(best), len(ranked)), len(best), replace=False)
        outcomes.append([without(best), without([ranked[k] for k in others])])
    # Knocking out no head runs the same passes, and so has the same rounding.
    effects: Floats = np.reshape(outcomes, (-1, 2, 2)) - [0, without(())[1]]
    return effects


def summarise(sets: list[Heads], effects: Floats) -> list[Knockout]:
    """Test each set against its random heads. `effects` stacks `measure` over the tasks."""
    if not sets:
        raise Untestable("it takes the heads that the relational experiment ranks")
    wrong, margins = effects[..., 0] > 0, effects[..., 1]
    return [
        Knockout(
            heads=[f"{block + 1}.{head}" for block, head in heads],
            tasks=len(effects),
            wrong=wrong[:, k, 0].sum(),
            wrong_with_random=wrong[:, k, 1].sum(),
            p=min(1.0, len(sets) * mcnemar_p(*wrong[:, k].T)),
            margin=t_mean(margins[:, k, 0]),
            margin_beyond_random=t_mean(margins[:, k, 0] - margins[:, k, 1]),
        )
        for k, heads in enumerate(sets)
    ]
