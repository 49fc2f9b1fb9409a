"""Each trajectory's graph, as a saved probe reads it."""

from collections.abc import Sequence

from edgeprobe.attribution.decoder import BeyondContext, Decoder
from edgeprobe.graphs.history import replay
from edgeprobe.logs.corpus import Corpus
from edgeprobe.logs.trajectory import Trajectory, trajectories_sha256
from edgeprobe.probes.saved import SavedProbe, call_marks
from edgeprobe.results.decoded import Decoded, DecodedGraph, training_note
from edgeprobe.utils.memory import memory_advice
from edgeprobe.utils.progress import log, progress


@memory_advice()
def decode_corpus(corpus: Corpus, decoder: Decoder) -> Decoded:
    card, graphs = decoder.probe.card, []
    trained_on = _trained_on(decoder.probe, corpus.trajectories)
    with progress("Decoding", len(corpus.trajectories)) as advance:
        for trajectory, is_known in zip(corpus.trajectories, trained_on, strict=True):
            graphs.append(_graph(trajectory, decoder, is_known))
            advance(1)
    for note, count in (+decoder.notes).items():
        log.warning("%s: %s", note, count)
    decoded: Decoded = {
        "model": card.model.name,
        "threshold": card.threshold,
        "trajectories": len(graphs),
        "trained_on": None if None in trained_on else trained_on.count(True),
        "notes": corpus.notes | +decoder.notes,
        "graphs": graphs,
    }
    if decoded["trained_on"] != 0:
        log.warning("%s", training_note(decoded))
    return decoded


def _trained_on(probe: SavedProbe, trajectories: Sequence[Trajectory]) -> list[bool | None]:
    if (known := probe.trained_calls) is not None:
        return [not known.isdisjoint(call_marks(trajectory)) for trajectory in trajectories]
    # Without the calls, the card still has one hash of the whole corpus.
    is_same = trajectories_sha256(trajectories) == probe.card.trained.trajectories_sha256
    return [len(trajectory.steps()) > 1 if is_same else None for trajectory in trajectories]


def _graph(trajectory: Trajectory, decoder: Decoder, trained_on: bool | None) -> DecodedGraph:
    pairs = []
    for history, call in replay(trajectory):
        try:
            chances = decoder.probabilities(history, call) if call.number else []
        except BeyondContext:
            decoder.notes["calls beyond the model's context length (left out)"] += 1
            continue
        pairs += [[source, call.number, chance] for source, chance in enumerate(chances)]
    pairs.sort()
    return {
        "id": trajectory.id,
        "trained_on": trained_on,
        "tools": [step.call.name for step in trajectory.steps()],
        "edges": [[int(i), int(j)] for i, j, chance in pairs if chance >= decoder.threshold],
        "probabilities": pairs,
    }
