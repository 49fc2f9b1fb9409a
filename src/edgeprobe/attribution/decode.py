"""The `decode` command's work."""

from edgeprobe.attribution.decoder import Decoder
from edgeprobe.logs.corpus import Corpus
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.report.decoded import write_decoded
from edgeprobe.results.decoded import Decoded, DecodedGraph
from edgeprobe.results.files import write_json
from edgeprobe.store.result_folder import ResultFolder
from edgeprobe.utils.memory import memory_advice
from edgeprobe.utils.progress import log, progress


@memory_advice()
def decode_corpus(corpus: Corpus, decoder: Decoder, out: ResultFolder | None) -> Decoded:
    decoded = _decode(corpus, decoder)
    if out:
        with out.saving():
            write_json(out.results, decoded)
            page = write_decoded(out.folder, decoded, corpus.trajectories, corpus.oracle)
        log.info("Report: %s", page)
    return decoded


def _decode(corpus: Corpus, decoder: Decoder) -> Decoded:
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
    steps = trajectory.steps()
    pairs = sorted(
        [i, len(chances), chance]
        for turn in sorted({step.turn for step in steps} if len(steps) > 1 else ())
        for chances in decoder.turn(trajectory, turn)
        if chances is not None
        for i, chance in enumerate(chances.tolist())
    )
    edges = [(i, j) for i, j, chance in pairs if chance >= decoder.probe.card.threshold]
    decoder.check_fit(trajectory, set(edges))
    return {
        "id": trajectory.id,
        "tools": [step.call.name for step in steps],
        "edges": [list(edge) for edge in edges],
        "probabilities": pairs,
    }
