"""Where can a patch move the model's choice of source? (docs/research/interventions.md)"""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgeprobe.agents.shop.choices import choice_trio
from edgeprobe.errors import Untestable
from edgeprobe.experiments.interventions import knockout
from edgeprobe.experiments.interventions.trials import SPANS, Trial, lay_out
from edgeprobe.models.engine import Engine
from edgeprobe.models.hooks import Patch
from edgeprobe.models.templates.dialect import Dialect
from edgeprobe.results.estimates import attempt
from edgeprobe.results.intervention_verdicts import steering_verdict
from edgeprobe.results.interventions import Confirmed, Steering, SteeringCell, SteeringOutcome
from edgeprobe.results.power import FEWEST_STEERING_TASKS
from edgeprobe.stats.paired import mcnemar_p
from edgeprobe.store.checkpoints import Checkpoints
from edgeprobe.store.layout import Tensors
from edgeprobe.utils.arrays import Bools, Floats
from edgeprobe.utils.progress import progress

_RANGES, _DRAWS_A_TASK = 4, 8
# Testing one cell costs far less than mapping all, so it gets more tasks.
_TESTS_A_MAPPED_TASK = 2
_OUTCOMES: tuple[SteeringOutcome, ...] = ("stayed", "moved", "copied", "copied", "other")
Cell = tuple[str, list[int]]


def run(
    engine: Engine,
    dialect: Dialect,
    tasks: int,
    seed: int,
    checkpoints: Checkpoints,
    heads: Sequence[tuple[int, int]] = (),
) -> Steering:
    """Map the cells on some tasks. On others, test the best, and knock out the ranked `heads`."""
    blocks = len(engine.blocks)
    ranges = [r.tolist() for r in np.array_split(np.arange(1, blocks + 1), _RANGES) if len(r)]
    cells = [(span, layers) for span in SPANS for layers in ranges]
    rng, notes = random.Random(f"steering/{seed}"), Counter[str]()

    def collect(label: str, count: int, measure: Callable[..., Tensors], *given: Any) -> Tensors:
        """Measure fresh tasks until `count` have a right clean choice, and stack the results."""
        results: list[Tensors] = []
        with progress(label, count) as advance:
            for _ in range(count * _DRAWS_A_TASK):
                if not (trial := lay_out(dialect, choice_trio(rng, wanted=len(results) % 2))):
                    notes["tasks whose three conversations differ in length"] += 1
                    continue
                key = checkpoints.key(label, *trial.contexts, *given)
                if measured := checkpoints.recall(key, measure, engine, trial, *given):
                    results.append(measured)
                    advance(1)
                notes["tasks in which a clean choice is wrong"] += not measured
                if len(results) == count:
                    break
        if len(results) < 2:
            causes = "; ".join(f"{note}: {n}" for note, n in (+notes).items())
            raise Untestable(f"the clean choice is right in {len(results)} tasks ({causes})")
        return {name: np.array([task[name] for task in results]) for name in results[0]}

    # Both are (tasks, cells, donor and control).
    mapped = collect("Steering", tasks, _mapped, cells)
    outcomes, margins = np.array(_OUTCOMES)[mapped["choices"]], mapped["margins"]
    best, sets = best_cell(outcomes == "moved", cells), knockout.head_sets(engine, heads)
    further = collect("Testing", tasks * _TESTS_A_MAPPED_TASK, _tested, best, sets, list(heads))
    confirmed = confirm(np.array(_OUTCOMES)[further["choices"]] == "moved", best)
    return Steering(
        status="ok" if confirmed["tasks"] >= FEWEST_STEERING_TASKS else "underpowered",
        tasks=len(outcomes),
        notes=+notes,
        cells=[
            SteeringCell(
                span=span,
                layers=(layers[0], layers[-1]),
                donor=Counter(outcomes[:, k, 0].tolist()),
                control=Counter(outcomes[:, k, 1].tolist()),
                margin=margins[:, k, 0].mean(),
                margin_control=margins[:, k, 1].mean(),
            )
            for k, (span, layers) in enumerate(cells)
        ],
        confirmed=confirmed,
        knockouts=attempt(knockout.summarise, sets, further["knockouts"]),
        verdict=steering_verdict(confirmed),
    )


def best_cell(moved: Bools, cells: list[Cell]) -> Cell:
    """Choose a cell, but not the request's: patching that is as good as rewriting the prompt."""
    gains = (moved[..., 0].astype(int) - moved[..., 1]).sum(0)
    return cells[max((k for k, c in enumerate(cells) if c[0] != "request"), key=gains.__getitem__)]


def confirm(moved: Bools, cell: Cell) -> Confirmed:
    """Test a cell. `moved` is (tasks, 3): under the donor, the control and a random direction."""
    (span, layers), (donor, control, noise) = cell, moved.T
    return Confirmed(
        span=span,
        layers=(layers[0], layers[-1]),
        tasks=len(moved),
        moved=donor.sum(),
        moved_by_control=control.sum(),
        p=mcnemar_p(donor, control),
        moved_by_random=noise.sum(),
        p_random=mcnemar_p(donor, noise),
    )


def random_like(own: Floats, donor: Floats, rng: np.random.Generator) -> Floats:
    """Move each of `own`'s vectors as far as the donor's lies from it, in a random direction."""
    directions = rng.standard_normal(own.shape, np.float32)
    lengths, wanted = (np.linalg.norm(v, axis=-1, keepdims=True) for v in (directions, donor - own))
    moved: Floats = own + directions * wanted / lengths
    return moved


def _clean(engine: Engine, trial: Trial) -> tuple[list[Floats], float] | None:
    """Return the three conversations' residuals and the recipient's margin, if all are right."""
    engine.open(trial.contexts[0])
    first, outputs = int(trial.spans["request"][0]), []
    for context, answer in zip(trial.contexts, (0, 2, 3), strict=True):
        outputs.append(engine.run(context, read=range(first, len(context))))
        if trial.choice(outputs[-1].logits)[0] != answer:
            return None
    return [output.residuals for output in outputs], trial.choice(outputs[0].logits)[1]


def _patched(engine: Engine, trial: Trial, cell: Cell, source: Floats) -> tuple[int, float]:
    positions, layers = trial.spans[cell[0]], cell[1]
    patch = Patch(positions, layers, source[positions - trial.spans["request"][0]][:, layers])
    return trial.choice(engine.run(trial.contexts[0], patch=patch).logits)


def _mapped(engine: Engine, trial: Trial, cells: list[Cell]) -> Tensors:
    if not (clean := _clean(engine, trial)):
        return {}
    # Late spans first: each then finds all that comes before it still clean in the cache.
    order = sorted(range(len(cells)), key=lambda k: -trial.spans[cells[k][0]][0])
    by_cell = {k: [_patched(engine, trial, cells[k], s) for s in clean[0][1:]] for k in order}
    effects = np.array([by_cell[k] for k in range(len(cells))])
    return {"choices": effects[..., 0].astype(np.int64), "margins": effects[..., 1] - clean[1]}


def _tested(
    engine: Engine, trial: Trial, cell: Cell, sets: list[knockout.Heads], every: knockout.Heads
) -> Tensors:
    if not (clean := _clean(engine, trial)):
        return {}
    own, donor, control = clean[0]
    rng = np.random.default_rng(trial.contexts[0])
    sources = donor, control, random_like(own, donor, rng)
    return {
        "choices": np.array([_patched(engine, trial, cell, source)[0] for source in sources]),
        "knockouts": knockout.measure(engine, trial, sets, every, rng),
    }
