"""Does the source call's residual, taken from a minimal pair's other half, move what is read?"""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from edgeprobe.errors import EdgeprobeError, Untestable
from edgeprobe.experiments.interventions.pairs import MinimalPair, assign_roles, differing_edges
from edgeprobe.experiments.interventions.patch_data import PatchData
from edgeprobe.experiments.interventions.shifts import (
    FEWEST_PAIRS,
    controlled_mean,
    donated,
    feature_level,
    mean_of,
    shifts,
    tasks_of,
)
from edgeprobe.experiments.interventions.tracing import Tracer, locate, trace_donors
from edgeprobe.graphs.oracles import ORACLES, find_edges
from edgeprobe.logs.trajectory import Message, Trajectory
from edgeprobe.models.recorded import RecordedModel
from edgeprobe.models.templates.syntax import Syntax, stop_tokens
from edgeprobe.models.templates.template import Unrenderable
from edgeprobe.models.tokens import Tokens
from edgeprobe.results.estimates import attempt
from edgeprobe.results.intervention_verdicts import patching_verdict
from edgeprobe.results.interventions import Behaviour, Forward, Patching, Untested
from edgeprobe.results.power import FEWEST_GROUPS
from edgeprobe.store.layout import Tensors
from edgeprobe.utils.layers import layer_at
from edgeprobe.utils.progress import progress

# The paper's Table 6.
_FORWARD_DEPTHS = (0, 14, 41, 57)


def forward_layers(given: str | Iterable[int] | None, blocks: int) -> list[int]:
    """Return the layers to patch under the hook: those given, or those at the paper's depths."""
    # The last layer is left out: nothing after it can reach a later token.
    if given is None:
        return sorted({min(layer_at(depth, blocks), blocks - 1) for depth in _FORWARD_DEPTHS})
    text = given if isinstance(given, str) else ",".join(map(str, given))
    numbers = {number.strip() for number in text.split(",")}
    if not numbers <= set(map(str, range(blocks))):
        raise EdgeprobeError(
            f"--patch-layers cannot be {text!r}. Give layers from 0 to {blocks - 1}, with commas "
            f"between. Layer {blocks} is this model's last, and reaches no later token."
        )
    return sorted(map(int, numbers))


def run(
    data: PatchData, recorded: RecordedModel, limit: int, layers: Sequence[int]
) -> Patching | Untested:
    settings, candidates = data.settings, differing_edges(data.pairs.tools, data.pairs.graphs)
    rng = np.random.default_rng([settings.seed, *b"patching"])
    chosen = [candidates[k] for k in sorted(rng.permutation(len(candidates))[:limit])]
    stored = assign_roles(chosen, data.pairs.tools, data.table, rng)
    pairs = [pair for pair in stored if data.can_train_without(pair)]
    notes = Counter(
        {
            "minimal pairs past the limit": len(candidates) - len(chosen),
            "minimal pairs with a call beyond the context": len(chosen) - len(stored),
            "minimal pairs that leave one class to train on": len(stored) - len(pairs),
        }
    )
    if len(pairs) < FEWEST_PAIRS:
        reason = f"it takes {FEWEST_PAIRS} usable minimal pairs, and there are {len(pairs)}"
        return Untested(
            status="not testable", reason=reason, oracle=settings.oracle, pairs=len(candidates)
        )
    feature = feature_level(data, pairs)
    forward = attempt(_forward, data, recorded, pairs, layers, notes)
    tasks = len(np.unique(tasks_of(data, pairs)))
    return Patching(
        status="ok" if tasks >= FEWEST_GROUPS else "underpowered",
        oracle=settings.oracle,
        runs=len(data.runs),
        pairs=len(candidates),
        patched=len(pairs),
        tasks=tasks,
        with_control=sum(pair.control is not None for pair in pairs),
        feature=feature,
        forward=forward,
        notes=+notes,
        verdict=patching_verdict(forward),
    )


def _forward(
    data: PatchData,
    recorded: RecordedModel,
    given: Sequence[MinimalPair],
    layers: Sequence[int],
    notes: Counter[str],
) -> Forward:
    # A patch reaches the target only at deeper layers. If the probe pools none of those, its shift
    # is zero whatever the model does, and only the model's own call is measured.
    seen = [layer for layer in layers if layer < data.pooled_layers[-1]]
    if not seen:
        raise Untestable(f"the probe pools no layer deeper than the patch at {layers[0]}")
    notes["forward hook: patched layers with no pooled layer after them"] += len(layers) - len(seen)
    rows, places = data.table.rows, {}
    for pair in given:
        source, target = (data.span(call, "call-mean") for call in rows[pair.recipient])
        if (place := locate(source, target.tokens[: target.start])) is not None:
            places[pair] = place
    # In the order of their contexts, so that neighbours share the cache.
    pairs = sorted(places, key=lambda pair: pair.recipient)
    unseen = len(given) - len(pairs)
    notes["forward hook: pairs whose source call is not in the target's context"] += unseen
    if len(pairs) < FEWEST_PAIRS:
        raise Untestable(f"only {len(pairs)} source calls stand in their target's context")

    stops, checkpoints = stop_tokens(recorded.dialect), data.checkpoints

    def trace(pair: MinimalPair, own_layer: int) -> Tensors:
        target, theirs = (data.span(rows[r, 1], "call-mean") for r in (pair.recipient, pair.donor))
        context = data.span(rows[pair.recipient, 1], "call-end").tokens
        given = context, target.start, places[pair], theirs.tokens[theirs.start :]
        donors = donated(data, pair)
        return checkpoints.recall(
            checkpoints.key("trace", *given, *donors, own_layer, layers, data.pooled_layers),
            lambda: trace_donors(
                Tracer(recorded.engine, stops, *given, layers), layers, donors, own_layer, data.pool
            ),
        )

    traces: list[Tensors] = []
    with progress("Patching", len(pairs)) as advance:
        for number, pair in enumerate(pairs, 1):
            traces.append(trace(pair, layers[number % len(layers)]))
            advance(1)

    # The source's half of the probe's input stays clean: only what reached the target counts.
    inputs = []
    for pair, traced in zip(pairs, traces, strict=True):
        clean = data.pool(data.residuals[rows[pair.recipient, :1]])
        halves = clean, traced["targets"][: 1 + 2 * len(seen)]
        inputs.append(np.stack(np.broadcast_arrays(*halves), axis=1))
    return Forward(
        pairs=len(pairs),
        tasks=len(np.unique(tasks_of(data, pairs))),
        layers=shifts(data, pairs, seen, inputs),
        behaviour=_behaviour(data, recorded, pairs, layers, traces),
        self_patch=max(float(traced["self_patch"]) for traced in traces),
    )


def _behaviour(
    data: PatchData,
    recorded: RecordedModel,
    pairs: Sequence[MinimalPair],
    layers: Sequence[int],
    traces: list[Tensors],
) -> list[Behaviour]:
    syntax = None
    with suppress(Unrenderable):
        # A user's oracle is known only by its stored edges, so it cannot judge a new call.
        syntax = Syntax(recorded.dialect) if data.settings.oracle in ORACLES else None

    def has_donors_edge(pair: MinimalPair, call: Tokens, syntax: Syntax) -> bool:
        row, table = pair.recipient, data.table
        trajectory = data.pairs.trajectories[table.trajectory[row]]
        text = str(recorded.checkpoint.tokenizer.decode(call.tolist()))
        if not (calls := syntax.parse(text, trajectory.tools).message.calls):
            return False
        # All that came before the call stays, since `origin` asks where a value first stood.
        steps, source, target = trajectory.steps(), int(table.i[row]), int(table.j[row])
        turn = steps[target].turn
        parallel = (step.call for step in steps[:target] if step.turn == turn)
        written = Message(role="assistant", calls=(*parallel, calls[0]))
        rewritten = Trajectory(id="", messages=(*trajectory.messages[:turn], written))
        oracle = data.settings.oracle.replace("provided", "value")
        edges = find_edges(rewritten, oracle, data.settings.id_keys)
        has_edge = any((edge.source, edge.target) == (source, target) for edge in edges)
        return bool(has_edge == data.labels[pair.donor])

    nll = np.array([traced["donor_nll"] - traced["donor_nll"][0] for traced in traces])
    calls = [[traced[f"call {k}"] for k in range(nll.shape[1])] for traced in traces]
    moved = np.array([[not np.array_equal(call, own[0]) for call in own] for own in calls])
    return [
        Behaviour(
            layer=layer,
            moved=moved[:, column].sum(),
            moved_by_control=moved[:, column + 1].sum(),
            moved_toward_donor=None
            if syntax is None
            else sum(
                has_donors_edge(pair, own[column], syntax)
                and not has_donors_edge(pair, own[0], syntax)
                for pair, own in zip(pairs, calls, strict=True)
            ),
            delta_nll=mean_of(data, pairs, nll[:, column], len(layers)),
            delta_nll_control=controlled_mean(data, pairs, nll[:, column + 1], len(layers)),
        )
        for layer, column in zip(layers, range(1, 2 * len(layers), 2), strict=True)
    ]
