"""The `explain` command's work."""

from collections import Counter
from collections.abc import Iterator

from edgeprobe.attribution.explainer import BeyondContext, Explainer
from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.corpus import Corpus
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.report.explained import page
from edgeprobe.results.explained import Explained
from edgeprobe.results.files import write_json
from edgeprobe.store.layout import REPORT
from edgeprobe.store.result_folder import ResultFolder
from edgeprobe.utils.files import write_atomically
from edgeprobe.utils.memory import memory_advice
from edgeprobe.utils.progress import log, progress


@memory_advice()
def explain_corpus(
    corpus: Corpus, explainer: Explainer, call: int | None, out: ResultFolder | None, skip_bad: bool
) -> tuple[Explained, list[Trajectory]]:
    """Return the explanations, and each one's trajectory."""
    wanted = list(_wanted(corpus, explainer, call, skip_bad))
    if not wanted:
        what = "no call" if call is None else f"no call {call} (calls count from 0)"
        raise EdgeprobeError(f"These logs have {what} to explain. `edgeprobe graph` lists them.")
    explanations = []
    with progress("Explaining", len(wanted)) as advance:
        for trajectory, number in wanted:
            explanations.append(explainer.explain(trajectory, number))
            advance(1)
    for note, count in (+explainer.notes).items():
        log.warning("%s: %s", note, count)
    found = Explained(
        model=explainer.name,
        method="exact" if explainer.is_exact else "knock-out",
        notes=corpus.notes | +explainer.notes,
        explanations=explanations,
    )
    trajectories = [trajectory for trajectory, _ in wanted]
    if out:
        with out.saving():
            write_json(out.results, found)
            write_atomically(out.folder / REPORT, page(found, trajectories).encode())
        log.info("Report: %s", out.folder / REPORT)
    return found, trajectories


def _wanted(
    corpus: Corpus, explainer: Explainer, call: int | None, skip_bad: bool
) -> Iterator[tuple[Trajectory, int]]:
    """Yield the calls to explain. One that is too long is refused before the model is loaded."""
    for trajectory in corpus.trajectories:
        numbers = [k for k in range(len(trajectory.steps())) if call in (None, k)]
        explainer.notes[f"trajectories with no call {call}"] += call is not None and not numbers
        try:
            if numbers:
                explainer.context(trajectory, numbers[-1], Counter())
        except BeyondContext:
            if not skip_bad:
                raise
            explainer.notes["trajectories beyond the model's context length (left out)"] += 1
            continue
        yield from ((trajectory, number) for number in numbers)
