"""Explaining many logs, here or on a Dask cluster. Each is fed to the `Monitor`'s explainer."""

import threading
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

from edgeprobe.attribution.explainer import Explainer, links_without_model
from edgeprobe.attribution.journal import Answer, Journal, call_keys
from edgeprobe.attribution.links import chained_calls
from edgeprobe.attribution.selection import Selection
from edgeprobe.errors import EdgeprobeError, Unreadable
from edgeprobe.graphs.history import replay
from edgeprobe.graphs.methods import Method
from edgeprobe.logs.corpus import Corpus
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.models.choice import ModelChoice
from edgeprobe.results.explained import VERSION, ChainLink, Chains, Explained
from edgeprobe.utils.cluster import dask_client
from edgeprobe.utils.memory import memory_advice
from edgeprobe.utils.progress import log, progress

# Takes a call's number and its answer, as soon as there is one.
Report = Callable[[int, Answer], None]


@dataclass(frozen=True)
class Methods:
    """What an explainer is made of. With no model, only texts are compared."""

    model: ModelChoice | None
    exact: bool = False
    method: Method | None = None

    def explainer(self) -> Explainer:
        return Explainer.of(self.model, exact=self.exact, method=self.method)


@dataclass
class _Log:
    """One trajectory's part of the work."""

    trajectory: Trajectory
    wanted: set[int]
    answers: dict[int, Answer]
    # Of every call, once the work is done.
    links: list[list[ChainLink]] = field(default_factory=list)
    error: str | None = None

    @cached_property
    def tools(self) -> list[str]:
        return [call.name for message in self.trajectory.messages for call in message.calls]

    def explain(self, explainer: Explainer, report: Report) -> None:
        explainer.start()
        scores = explainer.line_scores
        for history, call in replay(self.trajectory):
            if call.number not in self.wanted:
                self.links.append(links_without_model(history, call))
                continue
            if answer := self.answers.get(call.number):
                scores |= answer["line_scores"]
            else:
                known = len(scores)
                explainer.notes.clear()
                try:
                    explanation = explainer.explain(history, call)
                except Unreadable as error:
                    self.error = f"{self.trajectory.where()}, call {call.number}: {error}"
                    return
                new_scores = dict(islice(scores.items(), known, None))
                answer = Answer(
                    explanation=explanation, notes=dict(+explainer.notes), line_scores=new_scores
                )
                self.answers[call.number] = answer
                report(call.number, answer)
            self.links.append(answer["explanation"]["links"])


@memory_advice()
def explain_corpus(
    corpus: Corpus,
    methods: Methods,
    selection: Selection,
    journal_path: Path | None = None,
    scheduler: str | None = None,
) -> tuple[Explained, list[Trajectory]]:
    """Return the results, and the trajectory of each of their `chains`."""
    wanted = [selection.calls_of(trajectory) for trajectory in corpus.trajectories]
    if not any(wanted):
        raise EdgeprobeError(
            f"These logs have {selection.description} to explain. `edgeprobe graph` lists them."
        )
    if scheduler and methods.model and methods.model.loaded is not None:
        raise EdgeprobeError("A cluster's workers load the model themselves. Give its name.")
    explainer = methods.explainer()
    # A user's own method may have been edited since, and no hash would show it.
    journal = Journal(None if methods.method else journal_path)
    keys = [call_keys(trajectory, explainer.settings) for trajectory in corpus.trajectories]
    logs = [
        _Log(
            trajectory,
            calls,
            {k: journal.answers[own[k]] for k in calls if own[k] in journal.answers},
        )
        for trajectory, calls, own in zip(corpus.trajectories, wanted, keys, strict=True)
    ]
    if saved := sum(len(one.answers) for one in logs):
        log.info("Going on from %s saved calls", f"{saved:,}")
    with progress("Explaining", sum(map(len, wanted)) - saved) as advance:

        def save(place: int, call: int, answer: Answer) -> None:
            journal.add(keys[place][call], answer)
            advance(1)

        if scheduler:
            _on_cluster(scheduler, logs, methods, explainer.settings, save)
        for place, one in enumerate(logs) if not scheduler else ():
            if one.wanted:
                one.explain(explainer, partial(save, place))
    return _gathered(corpus, logs, explainer, selection)


def _gathered(
    corpus: Corpus, logs: Sequence[_Log], explainer: Explainer, selection: Selection
) -> tuple[Explained, list[Trajectory]]:
    errors = [one.error for one in logs if one.error]
    if len(errors) == sum(bool(one.wanted) for one in logs):
        raise EdgeprobeError(errors[0])
    for error in errors:
        log.warning("%s", error)
    notes = Counter({"trajectories that could not be explained (left out)": len(errors)})
    explanations, chains, trajectories = [], [], []
    for one, path in zip(logs, corpus.paths or [None] * len(logs), strict=True):
        notes[f"trajectories with {selection.description}"] += bool(one.tools and not one.wanted)
        if one.error or not one.wanted:
            continue
        name, file = one.trajectory.id, str(path) if path else None
        for _, answer in sorted(one.answers.items()):
            explanation = answer["explanation"].copy()
            explanation["trajectory"], explanation["file"] = name, file
            explanations.append(explanation)
            notes.update(answer["notes"])
        calls = chained_calls(one.tools, one.links, one.wanted)
        chains.append(Chains(trajectory=name, file=file, calls=calls))
        trajectories.append(one.trajectory)
    for note, count in (+notes).items():
        log.warning("%s: %s", note, count)
    explained = Explained(
        version=VERSION,
        model=explainer.reader.name if explainer.reader else None,
        method=explainer.method_name,
        notes=corpus.notes | +notes,
        unchecked=corpus.unread + len(errors),
        explanations=explanations,
        chains=chains,
    )
    return explained, trajectories


def _on_cluster(
    scheduler: str,
    logs: list[_Log],
    methods: Methods,
    settings: str,
    save: Callable[[int, int, Answer], None],
) -> None:
    """Give each log to a worker, and put the finished one in its place."""
    with dask_client(scheduler) as client:
        from distributed import as_completed

        if methods.model and Path(methods.model.name).is_dir():
            # A worker has a working directory of its own.
            folder = Path(methods.model.name).resolve()
            methods = replace(methods, model=replace(methods.model, model=folder))
        task = partial(_Worker.explain, uuid.uuid4().hex, methods, settings)
        places = {
            client.submit(task, one, pure=False, priority=len(one.wanted)): place
            for place, one in enumerate(logs)
            if one.wanted
        }
        for future in as_completed(places, loop=client.loop):
            place, finished = places.pop(future), future.result()
            for call in sorted(finished.answers.keys() - logs[place].answers.keys()):
                save(place, call, finished.answers[call])
            logs[place] = finished


class _Worker:
    """A worker's one model. Its threads take turns."""

    lock = threading.Lock()
    loaded: tuple[str, Explainer] | None = None

    @classmethod
    def explain(cls, job: str, methods: Methods, settings: str, one: _Log) -> _Log:
        with cls.lock:
            if not cls.loaded or cls.loaded[0] != job:
                cls.loaded = job, methods.explainer()
            if cls.loaded[1].settings != settings:
                raise EdgeprobeError(
                    "A worker has another model, dtype or template than this machine. Give every "
                    "worker the same files, and name the --dtype."
                )
            one = replace(one, answers=dict(one.answers), links=[])
            one.explain(cls.loaded[1], lambda call, answer: None)
            return one
