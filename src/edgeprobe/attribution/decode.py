"""Each trajectory's graph, as a saved probe reads it."""

from edgeprobe.attribution.decoder import BeyondContext, Decoder
from edgeprobe.graphs.history import replay
from edgeprobe.logs.corpus import Corpus
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.results.decoded import Decoded, DecodedGraph
from edgeprobe.utils.memory import memory_advice
from edgeprobe.utils.progress import log, progress


@memory_advice()
def decode_corpus(corpus: Corpus, decoder: Decoder) -> Decoded:
    card, graphs = decoder.probe.card, []
    with progress("Decoding", len(corpus.trajectories)) as advance:
        for trajectory in corpus.trajectories:
            graphs.append(_graph(trajectory, decoder))
            advance(1)
    for note, count in (+decoder.notes).items():
        log.warning("%s: %s", note, count)
    return {
        "model": card.model.name,
        "threshold": card.threshold,
        "trajectories": len(graphs),
        "notes": corpus.notes | +decoder.notes,
        "graphs": graphs,
    }


def _graph(trajectory: Trajectory, decoder: Decoder) -> DecodedGraph:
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
        "tools": [step.call.name for step in trajectory.steps()],
        "edges": [[int(i), int(j)] for i, j, chance in pairs if chance >= decoder.threshold],
        "probabilities": pairs,
    }
