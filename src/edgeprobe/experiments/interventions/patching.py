"""Does the source call's residual, taken from a minimal pair's other half, move what is read?"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import cast

import numpy as np

from edgeprobe.errors import Untestable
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
from edgeprobe.experiments.questions.direct import FEWEST_GROUPS
from edgeprobe.graphs.oracles import ORACLES, find_edges
from edgeprobe.logs.trajectory import Message, Trajectory
from edgeprobe.models.recorded import RecordedModel
from edgeprobe.models.templates.syntax import Syntax, stop_tokens
from edgeprobe.models.templates.template import Unrenderable
from edgeprobe.models.tokens import Tokens
from edgeprobe.results.estimates import Mean, NotTestable, Verdict, attempt
from edgeprobe.results.interventions import Behaviour, Forward, Patching, Untested
from edgeprobe.store.layout import Tensors
from edgeprobe.utils.layers import layer_at, pool
from edgeprobe.utils.numbers import estimate_text
from edgeprobe.utils.progress import progress

# The paper's Table 6. Its claim rests on the last, and so does the verdict.
_FORWARD_DEPTHS = (0, 14, 41, 57)


def run(data: PatchData, recorded: RecordedModel, limit: int) -> Patching | Untested:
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
    forward = attempt(_forward, data, recorded, pairs, notes)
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
        verdict=_verdict(forward),
    )


def _forward(
    data: PatchData, recorded: RecordedModel, given: Sequence[MinimalPair], notes: Counter[str]
) -> Forward:
    blocks, rows = data.residuals.shape[1] - 1, data.table.rows
    # The last layer is left out: nothing after it can reach a later token.
    layers = sorted({min(layer_at(depth, blocks), blocks - 1) for depth in _FORWARD_DEPTHS})
    places = {}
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
            checkpoints.key("trace", *given, *donors, own_layer),
            lambda: trace_donors(
                Tracer(recorded.engine, stops, *given, layers), layers, donors, own_layer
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
        halves = pool(data.residuals[rows[pair.recipient, :1]]), traced["targets"]
        inputs.append(np.stack(np.broadcast_arrays(*halves), axis=1))
    return Forward(
        pairs=len(pairs),
        tasks=len(np.unique(tasks_of(data, pairs))),
        layers=shifts(data, pairs, layers, inputs),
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


def _verdict(forward: Forward | NotTestable) -> Verdict:
    def shown(mean: Mean) -> str:
        return estimate_text(mean["mean"], mean["ci"], "+.2g")

    question = "Does a patch at the source call carry the donor's edge on to the target call?"
    if "reason" in forward:
        sentence = f"{cast(NotTestable, forward)['reason'].capitalize()}."
        return Verdict(question=question, answer="not testable", sentence=sentence)
    shift, behaviour = forward["layers"][-1], forward["behaviour"][-1]
    sentence = f"At layer {shift['layer']}, the probe's probability moves by "
    sentence += f"{shown(shift['donor'])} toward the donor"
    if beyond := shift["beyond_control"]:
        sentence += f", and by {shown(beyond)} beyond a donor with the recipient's own label"
    sentence += (
        f". The model's call changes in {behaviour['moved']} of {forward['pairs']} pairs, and in "
        f"{behaviour['moved_by_control']} with the control donor."
    )
    answer = "incomplete" if beyond is None else "yes" if beyond["ci"][0] > 0 else "no"
    answer = "no" if shift["donor"]["ci"][0] <= 0 else answer
    if answer == "no" and (most := shift["donor"]["ci"][1]) > 0:
        sentence += f" No shift is shown, but one of up to {most:+.2g} is not ruled out."
    answer = "underpowered" if forward["tasks"] < FEWEST_GROUPS else answer
    return Verdict(question=question, answer=answer, sentence=sentence)
