"""What a run would be, found without loading any weights."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from edgeprobe.capturing.cost import Cost, estimate_cost
from edgeprobe.capturing.marking import marked_contexts
from edgeprobe.capturing.sites import site_spans
from edgeprobe.errors import EdgeprobeError, Untestable
from edgeprobe.experiments.probing import Probing
from edgeprobe.experiments.questions import direct
from edgeprobe.graphs.pairs import TARGETS, Graphs, PairData, PairTable, Target
from edgeprobe.logs.corpus import Corpus
from edgeprobe.models.choice import ModelChoice
from edgeprobe.models.loading import find_checkpoint
from edgeprobe.models.templates.render import render_calls
from edgeprobe.probes.linear import LinearProbe
from edgeprobe.settings import Settings
from edgeprobe.store.manifest import ModelInfo, TemplateInfo


@dataclass(frozen=True)
class Preview:
    model: ModelInfo
    template: TemplateInfo
    oracle: str
    trajectories: int
    calls: int
    left_out: int
    table: PairTable
    guards: dict[Target, list[str]]
    cost: Cost
    # Whether the tokens also go through a model with random weights.
    has_random_init: bool
    notes: dict[str, int]
    # The chosen trajectory's contexts, with the sites marked.
    shown: list[str]


def preview(
    corpus: Corpus,
    choice: ModelChoice,
    settings: Settings,
    graphs: Graphs,
    show: str | None,
    experiments: Collection[str],
) -> Preview:
    trajectories = corpus.trajectories
    ids = [trajectory.id for trajectory in trajectories]
    if show is not None and show not in ids:
        raise EdgeprobeError(f"No trajectory has the id {show!r}. The first has {ids[0]!r}.")
    checkpoint = find_checkpoint(choice)
    model = checkpoint.describe(checkpoint.dtype(choice))
    # Naming a folder's revision reads all its weights, and only a rollout needs it.
    revision = checkpoint.revision if any(t.rollout for t in trajectories) else ""
    rendering = render_calls(checkpoint.tokenizer, trajectories, choice.template, revision)
    calls = site_spans(rendering.calls, model.context_length)
    table = PairData(trajectories, graphs, np.array(list(calls), int), (settings.group_by,)).table
    # The guards look at labels and positions alone, so no vectors are needed.
    probing = Probing(table, np.empty((0, 0), np.float32), settings, LinearProbe(settings.C))
    ends = np.cumsum([0, *(len(trajectory.steps()) for trajectory in trajectories)])
    chosen = slice(*ends[ids.index(show) :][:2]) if show is not None else slice(0)
    return Preview(
        model=model,
        template=rendering.template,
        oracle=settings.oracle,
        trajectories=len(trajectories),
        calls=len(rendering.calls),
        left_out=len(rendering.calls) - len(calls),
        table=table,
        guards={target: _guards(probing, target) for target in TARGETS},
        cost=estimate_cost(checkpoint.config, model, calls),
        has_random_init="random_init" in experiments,
        notes=dict(+rendering.notes),
        shown=marked_contexts(checkpoint.tokenizer, rendering.calls[chosen]),
    )


def _guards(probing: Probing, target: Target) -> list[str]:
    try:
        reason = direct.why_underpowered(probing, target)
    except Untestable as untestable:
        return [f"not testable ({untestable})"]
    guards = [f"underpowered ({reason})"] if reason else []
    if direct.is_position_trivial(probing, target):
        guards.append(f"position-trivial (AUROC {probing.position.draws(target).point:.3f})")
    return guards
