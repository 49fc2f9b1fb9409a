"""Probing for a user's own labels, of calls or of pairs, with any number of classes."""

from collections.abc import Hashable, Sequence
from typing import Literal

import numpy as np
from pandas import factorize

from edgeprobe.errors import BadArgument
from edgeprobe.experiments.study import Study
from edgeprobe.probes import baselines
from edgeprobe.probes.crossfit import CrossFit
from edgeprobe.probes.features import Features, columns_of
from edgeprobe.probes.folds import require_both_classes
from edgeprobe.results.estimates import Mean, NotTestable, attempt, powered
from edgeprobe.results.own_labels import ClassResult, LabelledResult
from edgeprobe.results.power import shortfall
from edgeprobe.stats.bootstrap import Scores
from edgeprobe.stats.stacking import contrast, stack
from edgeprobe.store.layout import OUTPUT_SITE
from edgeprobe.utils.arrays import Bools, Ints

_MOST_CLASSES = 200


def probe_labels(
    study: Study, labels: Sequence[Hashable], of: Literal["calls", "pairs"], site: str
) -> LabelledResult:
    """Fit the linear probe for each class against the rest, beside a baseline with no model."""
    groups, probed, baseline = _of_pairs(study, site) if of == "pairs" else _of_calls(study, site)
    has_vector = np.ones(len(groups), bool)
    if of == "calls" and site == OUTPUT_SITE:
        has_vector = study.run.has_output()
    codes, classes = _coded(labels, has_vector)
    kept = codes >= 0
    codes, groups = codes[kept], groups[kept]
    crossfit = CrossFit(groups, study.settings, study.probe)
    members = codes[:, None] == np.arange(len(classes))
    probed, baseline = ([part.take(kept) for part in parts] for parts in (probed, baseline))
    ours, theirs, both = (
        crossfit.scores(features, members) for features in (probed, baseline, [*probed, *baseline])
    )

    def describe(k: int) -> ClassResult:
        require_both_classes(members[:, k], groups, f"rows are of the class {classes[k]}")
        without, with_it = (
            stack(members[:, k], crossfit.inner_folds, [theirs[k]], added)
            for added in ([], [ours[k], both[k]])
        )
        return ClassResult(
            **crossfit.bootstrap.auroc(members[:, k], ours[k]).score(),
            count=int(members[:, k].sum()),
            over_baseline=contrast(members[:, k], without, with_it, crossfit.bootstrap),
        )

    def accuracy(by_class: list[Scores]) -> Mean:
        # The fits weigh the two sides equally, so each class's own odds are put back.
        shares = members.mean(0)
        logits = np.column_stack([s.values for s in by_class]) + np.log(shares / (1 - shares))
        hits = Scores((logits.argmax(1) == codes).astype(float))
        draws = crossfit.bootstrap.mean(lambda values: values, np.arange(len(codes)), hits)
        return Mean(mean=draws.point, ci=draws.simultaneous(1))

    by_class: dict[str, ClassResult | NotTestable] = {
        name: attempt(describe, k) for k, name in enumerate(classes)
    }
    return LabelledResult(
        **powered(shortfall(len(np.unique(groups)))),
        rows=len(codes),
        left_out=int((~kept).sum()),
        accuracy=accuracy(ours),
        baseline_accuracy=accuracy(theirs),
        classes=by_class,
    )


def _coded(labels: Sequence[Hashable], has_vector: Bools) -> tuple[Ints, list[str]]:
    """Return each row's class as a number, or -1 if it is left out, and the classes' names."""
    try:
        given = np.fromiter(labels, object)
        if len(given) != len(has_vector):
            raise BadArgument(f"There are {len(given)} labels for {len(has_vector)} rows.")
        codes, classes = factorize(np.where(has_vector, given, np.array(None)))
    except TypeError as error:
        raise BadArgument("Give one label for each row: a string, number or boolean.") from error
    if not 2 <= len(classes) <= _MOST_CLASSES:
        raise BadArgument(f"Labels need 2 to {_MOST_CLASSES} classes, and have {len(classes)}.")
    names = [str(name) for name in classes]
    if len(set(names)) < len(names):
        raise BadArgument("Two classes are written alike, such as 1 and '1'. Use one type.")
    return codes, names


def _of_pairs(study: Study, site: str) -> tuple[Ints, Features, Features]:
    if len(study.run.owners(site)) != len(study.vectors):
        raise BadArgument(f"Pairs need one vector for each call, which {site} does not give.")
    vectors = study.run.mean_of_layers(site, study.pooled_layers)
    return study.table.group, study.fit_pairs(vectors).features, study.shape.features


def _of_calls(study: Study, site: str) -> tuple[Ints, Features, Features]:
    """Return the groups, the residuals, and each call's place and tool, for the site's rows."""
    every = [
        (group, place, tool)
        for group, tools in zip(study.data.groups, study.data.tools, strict=True)
        for place, tool in enumerate(tools)
    ]
    vectors = study.run.mean_of_layers(site, study.pooled_layers)
    calls = (every[number] for number in study.run.call_numbers[study.run.owners(site)])
    groups, places, tools = map(np.array, zip(*calls, strict=True))
    return groups, [columns_of(vectors)], baselines.shape_of_calls(groups, places, tools)
