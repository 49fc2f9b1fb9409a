"""The stages in order. Whatever can be checked is checked before the long work starts."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from edgeprobe.errors import EdgeprobeError, OtherInput, OtherRun
from edgeprobe.graphs.groups import check_field
from edgeprobe.graphs.oracles import CAUSAL, ORACLES, NeedsModel, find_edges
from edgeprobe.graphs.pairs import Graphs
from edgeprobe.logs.checks import CALLS, MALFORMED
from edgeprobe.logs.corpus import Corpus, GivenEdges, GivenTools, Logs, read_logs, require_calls
from edgeprobe.logs.protocol import LogFormat
from edgeprobe.logs.task_choice import GivenTasks
from edgeprobe.logs.trajectory import (
    FORMAT,
    Trajectory,
    from_json_lines,
    to_json_lines,
    trajectories_sha256,
)
from edgeprobe.models.choice import ModelChoice
from edgeprobe.options import AnalysisOptions, chosen_experiments, settings_with
from edgeprobe.results.files import read_results
from edgeprobe.results.run import EXPERIMENTS, Results
from edgeprobe.settings import Settings
from edgeprobe.store.checkpoints import Checkpoints, resumable
from edgeprobe.store.folder import RunFolder
from edgeprobe.store.identity import identify
from edgeprobe.store.layout import GRAPHS, RESULTS, SITES, TRAJECTORIES, check_site
from edgeprobe.store.manifest import (
    Part,
    read_manifest,
    read_settings,
    stored_oracle,
    write_settings,
)
from edgeprobe.store.replacing import (
    check_results,
    check_run_folder,
    clear_run,
    is_grown,
    restrict_run,
)
from edgeprobe.store.writer import writing
from edgeprobe.utils.files import StrPath, write_atomically
from edgeprobe.utils.masking import masking
from edgeprobe.utils.memory import memory_advice
from edgeprobe.utils.output import check_no_input, check_replacing, is_forced, output
from edgeprobe.utils.progress import log
from edgeprobe.utils.text import choose


def show_notes(corpus: Corpus) -> None:
    for note, count in corpus.notes.items():
        log.warning("%s: %s", note, count)


@contextmanager
def reading(
    logs: Logs,
    tools: GivenTools = None,
    edges: GivenEdges = None,
    limit: int | None = None,
    format: str | LogFormat | None = None,
    skip_bad: bool = False,
    tasks: GivenTasks = None,
    *,
    out: StrPath | None = None,
    out_is_file: bool = False,
    most_calls: int = CALLS,
    force: bool = False,
    show_secrets: bool = False,
) -> Iterator[Corpus]:
    """Read logs. Within the block their secrets are masked, and `out` is as private as they are."""
    with masking(show_secrets) as masker, ExitStack() as blocks:
        corpus = read_logs(logs, tools, edges, limit, format, skip_bad, most_calls, tasks)
        masker.learn(corpus.trajectories)
        if out:
            # A file that was named is an input even if nothing was read from it.
            named = [*(logs if isinstance(logs, list | tuple) else [logs]), tools, edges]
            paths = [Path(path) for path in named if isinstance(path, str | PathLike)]
            inputs = [*filter(Path.is_file, paths), *filter(None, corpus.paths)]
            blocks.enter_context(output(Path(out), inputs, force=force, is_file=out_is_file))
        yield corpus


@contextmanager
def using_runs(
    folders: Sequence[Path], out: Path, force: bool = False, show_secrets: bool = False
) -> Iterator[None]:
    """Do as `reading` does, for a command that starts from run folders."""
    with masking(show_secrets) as masker:
        inputs = []
        for folder in folders:
            # Results can stand without their run, and then hold all that is left of its logs.
            stored = (folder / name for name in (TRAJECTORIES, GRAPHS, RESULTS))
            if path := next(filter(Path.is_file, stored), None):
                inputs.append(path)
                # A damaged file is reported by the code that needs it.
                with suppress(OSError), path.open(encoding="utf-8", errors="replace") as lines:
                    for line in lines:
                        masker.learn(line)
        # A folder that is no run is better refused for that than for being unwritable.
        with output(out, inputs, force=force) if inputs else nullcontext():
            yield


def convert(corpus: Corpus, out: Path) -> None:
    if out.is_file() and out.stat().st_size:
        earlier = _converted(out)
        if earlier is None:
            check_replacing(out, "was not written by `edgeprobe convert`")
        elif not identify(corpus.trajectories).covers(identify(earlier).marks):
            check_replacing(out, "holds trajectories that these logs do not")
    check_no_input(out)
    show_notes(corpus)
    data = to_json_lines(corpus.trajectories)
    write_atomically(out, gzip.compress(data, mtime=0) if out.suffix == ".gz" else data)


def _converted(path: Path) -> list[Trajectory] | None:
    """Return a file's trajectories if `convert` wrote it, which gives each one an origin."""
    with suppress(OSError, EOFError, zlib.error, *MALFORMED):
        data = path.read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        if data.startswith(f'{{"format": "{FORMAT}"'.encode()):
            trajectories = from_json_lines(data)
            return trajectories if all(t.origin for t in trajectories) else None
    return None


def checked(
    corpus: Corpus, options: AnalysisOptions, folder: Path | None = None
) -> tuple[Settings, Graphs | None]:
    """Return the settings and the oracle's graphs, if it needs no model, or refuse the options."""
    require_calls(corpus)
    kept = _kept_oracle(folder, corpus) if folder and not options.get("oracle") else None
    settings = settings_with(Settings(oracle=kept or corpus.oracle), options)
    chosen_experiments(options)
    check_field(corpus.trajectories, settings.group_by)
    if not callable(options.get("site")):
        check_site(settings.site, SITES)
    oracle = options.get("oracle") or settings.oracle
    graphs = (
        None
        if oracle == CAUSAL or (kept and kept not in ORACLES)
        else [find_edges(t, oracle, settings.id_keys) for t in corpus.trajectories]
    )
    show_notes(corpus)
    return settings, graphs


def _kept_oracle(folder: Path, corpus: Corpus) -> str | None:
    """Return the oracle of the folder's run, unless --force puts other logs in its place."""
    # A folder that holds no sound run has no oracle to keep.
    with suppress(EdgeprobeError):
        stored = read_manifest(folder).trajectories_sha256
        if not is_forced(folder) or stored == trajectories_sha256(corpus.trajectories):
            return stored_oracle(folder)
    return None


def capture(
    corpus: Corpus,
    model: ModelChoice,
    out: Path,
    part: Part | None = None,
    **options: Unpack[AnalysisOptions],
) -> Path:
    """Store the residuals and the edges, and return the folder that holds them."""
    folder, scheduler = part.folder(out) if part else out, options.get("scheduler")
    settings, graphs = checked(corpus, options, folder)
    is_run = check_run_folder(folder)

    from edgeprobe.capturing.corpus import capture_corpus
    from edgeprobe.capturing.untrained import capture_untrained
    from edgeprobe.models.loading import find_checkpoint

    if settings.layers:
        settings.pooled_layers(find_checkpoint(model).config.get_text_config().num_hidden_layers)
    relational = "relational" not in choose(options.get("skip"), EXPERIMENTS, "experiment")
    site = own if callable(own := options.get("site")) else None
    choices: dict[str, Any] = {"site": site, "part": part, "scheduler": scheduler}
    store = partial(capture_corpus, corpus, model, folder, relational=relational, **choices)
    if not is_run and is_forced(folder):
        # Nothing is deleted for a model that cannot be found.
        find_checkpoint(model)
        _clear(folder)
    try:
        store()
    except OtherRun as error:
        if not _may_start_afresh(folder, corpus, error):
            raise
        _clear(folder)
        store()
    with writing(folder):
        restrict_run(folder)
        stored = RunFolder(folder)
        if graphs is not None:
            stored.set_edges(settings, graphs)
            stored.save_edges()
        # The control is half of the model's work, and must not be left to one machine.
        if part and "random_init" in chosen_experiments(options):
            capture_untrained(stored, settings.seed, model.device, scheduler)
        # It goes last, so that it also marks a part as finished.
        write_settings(folder, settings)
    return folder


def _may_start_afresh(folder: Path, corpus: Corpus, error: OtherRun) -> bool:
    """Say whether the other run in the folder may be replaced."""
    if isinstance(error, OtherInput) and is_grown(folder, corpus.files, corpus.trajectories):
        log.info("The logs have grown since %s was made, so the run starts afresh", folder)
        return True
    if not is_forced(folder):
        error.args = (f"{error} --force starts the run afresh.",)
    return is_forced(folder)


def _clear(folder: Path) -> None:
    with writing(folder):
        clear_run(folder)


def analyze(folder: Path, model: ModelChoice, **options: Unpack[AnalysisOptions]) -> Results:
    stored = RunFolder(folder)
    settings, names = settings_with(read_settings(folder), options), chosen_experiments(options)
    if callable(oracle := options.get("oracle")):
        stored.set_edges(settings, [find_edges(t, oracle) for t in stored.trajectories])

    from edgeprobe.experiments.analysis import analyze_study, check_whole, open_study

    with adding_results(folder, "analyze") as checkpoints:
        check_whole(stored)
        try:
            stored.edges(settings)
        except NeedsModel:
            _find_causal_edges(stored, settings, model, checkpoints)
        study = open_study(stored, settings, model.device, checkpoints, options.get("scheduler"))
        return analyze_study(study, names, options.get("experiments", ()))


def _find_causal_edges(
    stored: RunFolder, settings: Settings, model: ModelChoice, checkpoints: Checkpoints
) -> None:
    from edgeprobe.attribution.causal import causal_graphs
    from edgeprobe.attribution.reader import Reader
    from edgeprobe.capturing.repeating import check_repeats
    from edgeprobe.models.recorded import RecordedModel

    recorded = RecordedModel.of_run(stored.manifest, model)
    check_repeats(stored, recorded.checkpoint, model.device)
    reader = Reader.of_recorded(recorded)
    stored.set_edges(settings, causal_graphs(stored.trajectories, reader, checkpoints))
    stored.save_edges()


@contextmanager
def adding_results(folder: Path, command: str) -> Iterator[Checkpoints]:
    """Hold a run folder as its only writer, and then redraw its report."""
    from edgeprobe.report.run_page import write_report

    check_results(folder)
    with resumable(folder, command) as checkpoints, memory_advice():
        yield checkpoints
        write_report(folder)


def report(folder: Path) -> Results:
    from edgeprobe.report.run_page import write_report

    results = read_results(folder)
    check_results(folder)
    with writing(folder):
        write_report(folder)
    return results


def run(
    corpus: Corpus, model: ModelChoice, out: Path, **options: Unpack[AnalysisOptions]
) -> Results:
    check_results(out)
    capture(corpus, model, out, **options)
    # The capture has stored the edges, and the oracle's name among the settings.
    return analyze(out, model, **options | {"oracle": None})
