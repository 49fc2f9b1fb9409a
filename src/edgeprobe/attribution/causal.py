"""The `causal` oracle: an edge wherever the model needs an output to predict a later call."""

from collections.abc import Sequence

import numpy as np

from edgeprobe.attribution.leave_one_out import drops_by_source
from edgeprobe.attribution.reader import Reader
from edgeprobe.graphs.oracles import find_edges
from edgeprobe.graphs.places import Text
from edgeprobe.logs.trajectory import COPIED, Edge, Trajectory
from edgeprobe.store.checkpoints import Checkpoints
from edgeprobe.store.layout import Tensors
from edgeprobe.utils.arrays import Bools, Floats
from edgeprobe.utils.progress import log, progress

# A drop must pass this many nats, and this share of the drops for outputs that nothing uses.
MARGIN, UNUSED_QUANTILE = 1.0, 0.95


def causal_graphs(
    trajectories: Sequence[Trajectory], reader: Reader, checkpoints: Checkpoints
) -> list[list[Edge]]:
    """Return each trajectory's edges. Their kind says whether a value was also copied."""

    def measure(trajectory: Trajectory) -> Tensors:
        return {"drops": deletion_drops(trajectory, reader)}

    drops = []
    with progress("Deleting each output", len(trajectories)) as advance:
        for trajectory in trajectories:
            key = checkpoints.key("causal", trajectory.model_dump_json())
            drops.append(checkpoints.recall(key, measure, trajectory)["drops"])
            advance(1)
    unused = np.concatenate([*map(_unused, trajectories, drops)])
    threshold = max(MARGIN, float(np.quantile(unused, UNUSED_QUANTILE)) if len(unused) else 0)
    log.info(
        "Causal edges cost a call more than %.2f nats (set against %s pairs with an unused output)",
        *(threshold, len(unused)),
    )
    return [_edges(t, own > threshold) for t, own in zip(trajectories, drops, strict=True)]


def deletion_drops(trajectory: Trajectory, reader: Reader) -> Floats:
    """Return [i, j]: how far call j's log-probability falls without output i. NaN if unseen."""
    count = sum(len(message.calls) for message in trajectory.messages)
    drops = np.full((count, count), np.nan)
    for (target, source), drop in drops_by_source(reader, trajectory, _is_output).items():
        drops[source.call, target] = drop
    return drops


def _is_output(text: Text) -> bool:
    return text.kind == "output" and text.call is not None


def _unused(trajectory: Trajectory, drops: Floats) -> Floats:
    """Return the drops for outputs that feed no call, by the log's own edges or else by `value`."""
    used = find_edges(trajectory, "value") if trajectory.edges is None else trajectory.edges
    unused = np.delete(drops, [edge.source for edge in used], axis=0)
    return unused[np.isfinite(unused)]


def _edges(trajectory: Trajectory, needed: Bools) -> list[Edge]:
    copies = {(edge.source, edge.target): edge.evidence for edge in find_edges(trajectory, "value")}
    return [
        Edge(
            source=i,
            target=j,
            kind=COPIED if (i, j) in copies else "not copied",
            evidence=copies.get((i, j), ()),
        )
        for i, j in np.argwhere(needed).tolist()
    ]
