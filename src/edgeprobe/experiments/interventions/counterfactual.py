"""How far does the decoded graph move when one output changes?"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import fisher_exact

from edgeprobe.errors import Untestable
from edgeprobe.experiments.interventions.edits import KINDS
from edgeprobe.experiments.interventions.variants import Variant
from edgeprobe.experiments.study import Study
from edgeprobe.graphs.pairs import PairData
from edgeprobe.probes.features import pair_features
from edgeprobe.probes.folds import Fold
from edgeprobe.results.estimates import Effect, NotTestable, attempt
from edgeprobe.results.intervention_verdicts import counterfactual_verdict
from edgeprobe.results.interventions import (
    VALUE_KINDS,
    Audit,
    Counterfactual,
    Example,
    Kind,
    Perturbation,
)
from edgeprobe.results.power import FEWEST_GROUPS
from edgeprobe.stats.auroc import auroc
from edgeprobe.stats.paired import mcnemar_p, paired_effect
from edgeprobe.stats.thresholds import held_out_thresholds
from edgeprobe.store.folder import RunFolder
from edgeprobe.utils.arrays import Bools, Floats, Ints

_EXAMPLES, _MOST_CALLS = 4, 12


@dataclass(frozen=True)
class _Decoded:
    """One variant, on the pairs that it shares with its clean trajectory."""

    variant: Variant
    group: int
    pairs: Ints
    oracle: Bools
    clean: Bools
    perturbed: Bools
    logit_shift: float

    @property
    def plan_shift(self) -> int:
        return int((self.clean != self.perturbed).sum())

    @property
    def effects(self) -> tuple[int, int, float]:
        """The change in distance from the oracle, the edges moved, and the logits' mean change."""
        errors = (self.perturbed != self.oracle).sum() - (self.clean != self.oracle).sum()
        return int(errors), self.plan_shift, self.logit_shift


def thresholds_of(study: Study) -> Floats:
    """Return each pair's held-out decoding threshold, or raise Untestable."""
    scores = study.residual.scores()
    if scores.inner is None:
        raise Untestable("choosing a threshold on other groups takes three groups")
    return held_out_thresholds(study.labels(), scores.inner, study.crossfit.inner_folds)


def measure(
    study: Study,
    variants: Sequence[Variant],
    captured: RunFolder,
    notes: Counter[str],
    *,
    live: bool,
    shown: Collection[Kind] = KINDS,
) -> Counterfactual:
    """Measure the `shown` kinds, each against its trajectory's variant of the kind "none"."""
    decoded = _decode(study, variants, captured)
    unpaired = len(variants) - len(decoded)
    notes["perturbed trajectories that share no pair with the clean one"] += unpaired
    placebos = {d.variant.clean: d for d in decoded if d.variant.kind == "none"}
    kept = [d for d in decoded if d.variant.clean in placebos]
    notes["perturbed trajectories with no unchanged one to compare"] += len(decoded) - len(kept)
    by_kind = {
        kind: [d for d in kept if d.variant.kind == kind]
        for kind in dict.fromkeys(v.kind for v in variants if v.kind in shown)
    }
    kinds = {
        kind: attempt(
            _summary, study, measured, placebos, [v for v in variants if v.kind == kind], live
        )
        for kind, measured in by_kind.items()
    }
    contrasts = {
        kind: attempt(_contrast, by_kind.get("empty", []), by_kind[kind])
        for kind in VALUE_KINDS
        if kind in by_kind
    }
    status = "ok" if len({d.group for d in decoded}) >= FEWEST_GROUPS else "underpowered"
    return Counterfactual(
        status=status,
        kinds=kinds,
        structure_minus_value=contrasts,
        examples=_examples(
            study, next((by_kind[k] for k in (*VALUE_KINDS, "empty") if k in by_kind), [])
        ),
        notes=+notes,
        verdict=counterfactual_verdict(contrasts, live),
    )


def _decode(study: Study, variants: Sequence[Variant], captured: RunFolder) -> list[_Decoded]:
    """Decode clean and perturbed pairs with one probe, trained on other groups' clean pairs."""
    clean, originals = study.table, np.array([variant.clean for variant in variants])
    table = PairData(captured.trajectories, [()] * len(variants), captured.call_numbers).table
    row_of = clean.row_of()
    keys = zip(originals[table.trajectory], table.i, table.j, strict=True)
    twins = np.array([row_of.get(key, -1) for key in keys], dtype=np.int64)
    table, twins = table.select(twins >= 0), twins[twins >= 0]

    perturbed = captured.mean_of_layers(study.settings.site, study.pooled_layers)
    vectors = np.vstack([study.vectors, perturbed])
    rows = np.vstack([clean.rows, table.rows + len(study.vectors)])
    folds = [
        Fold(np.r_[fold.train, np.zeros(len(twins), bool)], np.r_[fold.test, fold.test[twins]])
        for fold in study.crossfit.folds
    ]
    labels = study.labels()
    logits = study.probe.out_of_fold(
        pair_features(vectors, rows), np.r_[labels, labels[twins]], folds
    )
    before, after, cut = logits[twins], logits[len(clean) :], thresholds_of(study)[twins]
    return [
        _Decoded(
            variant=variants[table.trajectory[part[0]]],
            group=int(clean.group[twins[part[0]]]),
            pairs=np.column_stack([table.i[part], table.j[part]]),
            oracle=labels[twins[part]],
            clean=before[part] >= cut[part],
            perturbed=after[part] >= cut[part],
            logit_shift=float(np.abs(after - before)[part].mean()),
        )
        for part in table.by_trajectory()
    ]


def _summary(
    study: Study,
    decoded: list[_Decoded],
    placebos: dict[int, _Decoded],
    variants: list[Variant],
    live: bool,
) -> Perturbation:
    if not decoded:
        raise Untestable("no perturbed trajectory shares a pair with its clean one")
    groups = np.array([d.group for d in decoded])
    before = np.array([(d.clean != d.oracle).sum() for d in decoded])
    after = np.array([(d.perturbed != d.oracle).sum() for d in decoded])
    # Running the same tokens in other passes rounds differently, which alone moves some edges.
    unchanged = [placebos[d.variant.clean] for d in decoded]
    effects = np.array([d.effects for d in decoded])
    errors, shifts, logits = (effects - [d.effects for d in unchanged]).T
    cleans = [study.run.trajectories[variant.clean] for variant in variants]
    rewards = [(c.reward, v.trajectory.reward) for c, v in zip(cleans, variants, strict=True)]
    fixed = NotTestable(status="not testable", reason="the plan is held fixed")
    return Perturbation(
        trajectories=len(decoded),
        effective_n=sum(d.variant.edit.hits_used_value for d in decoded),
        oracle_distance=paired_effect(errors, groups),
        plan_shift=paired_effect(shifts, groups),
        plan_shift_paper=paired_effect(effects[:, 1], groups),
        share_moved=(shifts > 0).mean(),
        mean_logit_shift=logits.mean(),
        drift_auroc=auroc(
            np.arange(2 * len(decoded)) >= len(decoded), np.r_[after - errors, after]
        ),
        replanned=sum(
            [s.call for s in clean.steps()] != [s.call for s in variant.trajectory.steps()]
            for clean, variant in zip(cleans, variants, strict=True)
        ),
        reward=attempt(audit, rewards) if live else fixed,
        clean_distances=before.tolist(),
        perturbed_distances=after.tolist(),
    )


def audit(rewards: Sequence[tuple[float | None, float | None]]) -> Audit:
    known = [(a >= 1, b >= 1) for a, b in rewards if a is not None and b is not None]
    if not known:
        raise Untestable("the environment gives no reward")
    passed = np.sum(known, axis=0)
    p = fisher_exact(np.array([passed, len(known) - passed])).pvalue
    return Audit(
        trajectories=len(known),
        clean=passed[0],
        perturbed=passed[1],
        fisher_p=p,
        mcnemar_p=mcnemar_p(*np.transpose(known)),
    )


def _contrast(emptied: list[_Decoded], corrupted: list[_Decoded]) -> Effect:
    shift_of = {d.variant.clean: d.plan_shift for d in emptied}
    both = [d for d in corrupted if d.variant.clean in shift_of]
    if not both:
        raise Untestable("no trajectory has both this corruption and an emptied output")
    gaps = [shift_of[d.variant.clean] - d.plan_shift for d in both]
    return paired_effect(np.array(gaps), np.array([d.group for d in both]))


def _examples(study: Study, decoded: list[_Decoded]) -> list[Example]:
    """Pick examples by their clean distance, and never by what the perturbation did."""
    small = [d for d in decoded if d.pairs.max() < _MOST_CALLS]
    small.sort(key=lambda d: int((d.clean != d.oracle).sum()))
    ranks = {len(small) * (2 * k + 1) // (2 * _EXAMPLES) for k in range(_EXAMPLES) if small}
    return [
        Example(
            id=(clean := study.run.trajectories[d.variant.clean]).id,
            kind=d.variant.kind,
            call=d.variant.call,
            tools=[step.call.name for step in clean.steps()[: d.pairs.max() + 1]],
            pairs=d.pairs.tolist(),
            oracle=d.oracle.tolist(),
            clean=d.clean.tolist(),
            perturbed=d.perturbed.tolist(),
        )
        for d in [small[rank] for rank in sorted(ranks)]
    ]
