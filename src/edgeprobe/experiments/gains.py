"""What a scorer adds to a baseline in held-out bits, and the least that a run could have seen."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from edgeprobe.experiments.predictions import Predictions
from edgeprobe.experiments.probing import Probing
from edgeprobe.graphs.pairs import Target
from edgeprobe.probes import baselines, planting
from edgeprobe.probes.features import Features
from edgeprobe.probes.linear import LinearProbe
from edgeprobe.results.finding import LARGEST_UNSEEN, Contrast, is_gain
from edgeprobe.stats.bootstrap import Scores
from edgeprobe.stats.stacking import contrast, loss, stack

# Other scorers, which are added to the shape to make a baseline.
Controls = Sequence[Predictions]
# The other sizes of planted signals, as shares of the baseline's log-loss.
_SMALLER, _LARGER = 0.05, (0.2, 0.4)
# A size counts as found if each of so many signals is. Whatever a run's power, the chance that it
# finds all four and then misses a fifth like them is under 9%.
_TRIALS = 4


class Gains:
    """Comparisons on one study's labels, in which both sides start from the `shape` baseline."""

    def __init__(self, study: Probing, shape: Predictions, target: Target = "direct") -> None:
        self._study, self._shape, self._target = study, shape, target
        self._labels, self._bootstrap = study.labels(target), study.crossfit.bootstrap
        # A scorer that only repeats the tool names can gain on one fit of the shape, just by
        # penalising them differently. So the baseline has fits that penalise them more, and less.
        loose = study.fit(*shape.features, baselines.loose_tool_names(study.table))
        self.fits_of_shape = shape, study.scaffold, loose
        self.forecast, self.with_shape = cache(self._forecast), cache(self._with_shape)
        self._least_found = cache(self._plant)

    def contrast(self, scorer: Predictions, controls: Controls = ()) -> Contrast:
        """Compare the shape and the controls with the same and the scorer."""
        theirs, ours = self.forecast(*controls), self.forecast(*controls, scorer)
        return contrast(self._labels, theirs, ours, self._bootstrap)

    def climb(self, scorer: Predictions, rungs: Sequence[Controls]) -> list[Contrast]:
        """Return a contrast for each baseline, and for the first miss what could have been seen."""
        contrasts = [self.contrast(scorer, controls) for controls in rungs]
        for controls, tried in zip(rungs, contrasts, strict=True):
            if not is_gain(tried["bits"]):
                tried["least_found"] = self._least_found(scorer, *controls)
                break
        return contrasts

    def _plant(self, scorer: Predictions, *controls: Predictions) -> float | None:
        """Return the size of the least planted signal that is found reliably, if any is."""
        # The signal is as prominent among the scorer's features as a typical direction of theirs.
        C = self._joint_C(scorer) * planting.typical_variance(scorer.features)

        def finds(share: float) -> bool:
            return self._finds(scorer, controls, share, C)

        if finds(LARGEST_UNSEEN):
            return _SMALLER if finds(_SMALLER) else LARGEST_UNSEEN
        return next(filter(finds, _LARGER), None)

    def _finds(self, scorer: Predictions, controls: Controls, share: float, C: float) -> bool:
        """Plant signals among the scorer's features, refit it, and test what each one adds."""
        study, labels, baseline = self._study, self._labels, self.forecast(*controls)
        without, before = (
            loss(labels, forecast, self._bootstrap)
            for forecast in (baseline, self.forecast(*controls, scorer))
        )
        # If the real gain may be as large as a planted one, such a signal is not ruled out.
        real_at_most, rng = without.minus(before)["ci"][1], study.rng(f"planted {share}")
        # A probe with one vector for each call can only read a signal that belongs to calls.
        is_by_call = all(len(part.values) <= len(study.vectors) for part in scorer.features)
        ends = study.table.rows if is_by_call else np.arange(len(study.table))[:, None]
        for _ in range(_TRIALS):
            signal = planting.planted_signal(labels, baseline.values, ends, share, rng)
            if signal is None:
                return False
            planted = self._with_shape(scorer, planting.as_features(signal, ends, C))
            forecast = self._stack([*self._fits(controls), scorer, planted])
            gain = before.minus(loss(labels, forecast, self._bootstrap))
            if not is_gain(gain) or gain["delta"] <= real_at_most:
                return False
            # About four standard errors. Further trials would only take time.
            if gain["ci"][0] > gain["delta"] / 2:
                break
        return True

    def _forecast(self, *scorers: Predictions) -> Scores:
        return self._stack(self._fits(scorers))

    def _fits(self, scorers: Sequence[Predictions]) -> list[Predictions]:
        """Return each scorer alone, and fitted with the shape, where it can learn just the rest."""
        return [fit for scorer in scorers for fit in (scorer, self.with_shape(scorer))]

    def _with_shape(self, scorer: Predictions, planted: Features = ()) -> Predictions:
        classifier = scorer.scorer
        if isinstance(classifier, LinearProbe):
            classifier = replace(classifier, C=self._joint_C(scorer))
        features = [*scorer.features, *self._shape.features, *planted]
        return Predictions(self._study, features, classifier)

    def _joint_C(self, scorer: Predictions) -> float:
        """Return a C at which the scorer's features weigh as one, however many they are."""
        width = sum(part.values.shape[1] for part in scorer.features)
        return min(self._study.settings.C, 1 / max(width, 1))

    def _stack(self, fits: Sequence[Predictions]) -> Scores:
        of_shape = [fitted.scores(self._target) for fitted in self.fits_of_shape]
        others = [fitted.scores(self._target) for fitted in fits]
        return stack(self._labels, self._study.crossfit.inner_folds, of_shape, others)
