"""A stored run, ready to be probed."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from edgeprobe.errors import Untestable
from edgeprobe.experiments.gains import Gains
from edgeprobe.experiments.predictions import Predictions
from edgeprobe.experiments.probing import Probing
from edgeprobe.graphs.pairs import Target
from edgeprobe.probes import baselines, text_features
from edgeprobe.probes.bilinear import bilinear_features
from edgeprobe.probes.features import as_matrix
from edgeprobe.probes.linear import LinearProbe
from edgeprobe.results.finding import Contrast
from edgeprobe.settings import Settings
from edgeprobe.stats.bootstrap import Scores
from edgeprobe.stats.thresholds import held_out_thresholds
from edgeprobe.store.folder import RunFolder
from edgeprobe.store.layout import ARGUMENT_SITE, OUTPUT_SITE
from edgeprobe.utils.arrays import Floats, Ints


class Study(Probing):
    """A stored run with its labels, folds and baselines, as an `Experiment` gets it.

    `residuals` holds the chosen site's residual stream, of shape (calls, L+1, d). The paper's
    probe is `residual`, and the probe on attention `attention`. The baselines, which need no model,
    are `position`, `scaffold`, `flexible_scaffold`, `shape` and `surface`. Each is a `Predictions`.
    """

    def __init__(
        self,
        run: RunFolder,
        settings: Settings,
        probe: LinearProbe,
        device: str,
        scheduler: str | None = None,
    ) -> None:
        self.run, self.device, self.scheduler = run, device, scheduler
        self.data = run.pairs(settings)
        # Out-of-fold logits for the report's explorer, by "<target>/<layer or pooled>".
        self.kept_scores: dict[str, Floats] = {}
        self.kept_thresholds: dict[str, Floats] = {}
        self._gains: dict[Target, Gains] = {}
        self.pooled_layers = settings.pooled_layers(run.manifest.model.blocks)
        vectors = run.mean_of_layers(settings.site, self.pooled_layers)
        super().__init__(self.data.table, vectors, settings, probe)

    @cached_property
    def residuals(self) -> Floats:
        """Read only if asked for, since a large run's do not fit in memory."""
        return self.run.residuals(self.settings.site)

    def keep(self, key: str, scores: Scores) -> None:
        """Keep scores of direct edges for the explorer, with the tables' held-out thresholds."""
        self.kept_scores[key] = scores.values
        if scores.inner is not None:
            cuts = held_out_thresholds(self.labels(), scores.inner, self.crossfit.inner_folds)
            firsts = [rows[0] for rows in self.table.by_trajectory()]
            self.kept_thresholds[key] = np.nan_to_num(cuts[firsts], posinf=1e30)

    def layer(self, layer: int) -> Floats:
        return self.run.mean_of_layers(self.settings.site, [layer])

    @property
    def pairs(self) -> Ints:
        """The rows of `residuals` that are each pair's source and target, of shape (pairs, 2)."""
        return self.table.rows

    @cached_property
    def surface(self) -> Predictions:
        return self.fit(*baselines.surface(self.table, self.run.trajectories))

    @cached_property
    def lengths(self) -> Floats:
        return text_features.lengths(self.table, self.run.trajectories)

    @cached_property
    def user_overlap(self) -> Floats:
        return text_features.user_overlap(self.table, self.run.trajectories)

    @cached_property
    def shape(self) -> Predictions:
        """Position, tool names and lengths: the baseline that the finding builds on."""
        return self.fit(*baselines.shape(self.table, self.lengths))

    def gain(self, scorer: Predictions, *controls: Predictions) -> Contrast:
        """Return what a scorer adds to the shape and these controls, in held-out bits per pair."""
        return self.gains().contrast(scorer, controls)

    def gains(self, target: Target = "direct") -> Gains:
        if target not in self._gains:
            self._gains[target] = Gains(self, self.shape, target)
        return self._gains[target]

    @cached_property
    def text_comparisons(self) -> Predictions:
        """Every comparison of an output to the arguments and to the user's words."""
        overlaps = np.hstack([as_matrix(self.surface.features[-1:]), self.user_overlap])
        return self.fit(baselines.lightly_penalised(overlaps))

    @cached_property
    def text(self) -> Predictions:
        return self.joint(self.shape, self.text_comparisons)

    @cached_property
    def hashed(self) -> Predictions:
        """The paper's probe on a hash of each call, which can only learn calls by heart."""
        width, seed = self.vectors.shape[1], self.settings.seed
        return self.fit_pairs(text_features.hashed(self.data.call_texts, width, seed))

    @cached_property
    def attention_features(self) -> Floats:
        """The attention features, of shape (pairs, heads, 3). Raises Untestable without any."""
        self.labels()
        features = self.run.attention(self.table.rows[:, 1], self.table.i)
        if not features.size:
            raise Untestable("this model has no attention whose weights can be read")
        if (features == features[0]).all():
            raise Untestable("no call sees an earlier call's output")
        return features

    @cached_property
    def attention(self) -> Predictions:
        return self.fit(self.attention_features)

    @cached_property
    def bilinear(self) -> Predictions:
        """The low-rank bilinear probe between outputs' and arguments' residuals."""
        return self.fit_bilinear(self.run, self.pooled_layers)

    @cached_property
    def token_match(self) -> Predictions:
        """The bilinear probe on the embedding layer, which has seen no context."""
        return self.fit_bilinear(self.run, [0])

    def fit_bilinear(self, run: RunFolder, layers: Sequence[int]) -> Predictions:
        self.labels()
        owners = run.owners(ARGUMENT_SITE)
        ends = (
            (run.mean_of_layers(OUTPUT_SITE, [layer]), run.mean_of_layers(ARGUMENT_SITE, [layer]))
            for layer in layers
        )
        return self.fit(*bilinear_features(ends, owners, self.table.rows))

    @cached_property
    def call_rows(self) -> list[list[int | None]]:
        """Each call's row among the vectors, by trajectory. None if it was not captured."""
        rows = {int(call): row for row, call in enumerate(self.run.call_numbers)}
        lengths = [len(trajectory.steps()) for trajectory in self.run.trajectories]
        ends = np.cumsum(lengths)
        return [
            [rows.get(call) for call in range(end - length, end)]
            for length, end in zip(lengths, ends, strict=True)
        ]


class Experiment(Protocol):
    """A question about a run: a function from its `Study` to JSON values by name."""

    def __call__(self, study: Study, /) -> Mapping[str, object]: ...
