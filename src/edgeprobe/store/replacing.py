"""Which of a folder's files are edgeprobe's own, and clearing a run out of it."""

import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from edgeprobe.errors import EdgeprobeError
from edgeprobe.graphs.oracles import CAUSAL, ORACLES
from edgeprobe.logs.collector import InputFile
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.store import layout
from edgeprobe.store.folder import RunFolder
from edgeprobe.store.identity import identify
from edgeprobe.store.manifest import read_manifest
from edgeprobe.utils.files import file_sha256
from edgeprobe.utils.output import check_no_input, check_replacing, is_forced, restrict
from edgeprobe.utils.progress import log

NOT_OURS = "was not written by edgeprobe"
# What stands near the start of each file that an analysis writes.
_SIGNS = {
    layout.RESULTS: rb'"format":\s*"edgeprobe-results"',
    layout.GRAPHS: rb'^\{\s*"(analysis":\s*"[0-9a-f]{12}"|scores":\s*\{\s*"\w+/)',
    layout.PROBE: rb'"format":\s*"edgeprobe-probe"',
    layout.PROBE_WEIGHTS: rb'"intercept":\{"dtype":"F64"',
    layout.REPORT: rb"<title>edgeprobe: ",
}
_EDGES_SIGN = rb'^\{"trajectories_sha256"'
_HASH = "[0-9a-f]" * 12
# What a capture and the interventions store besides CONTENTS. Some of these are folders.
_STORED = (
    f"{layout.SHARDS}/{'[0-9]' * 7}.safetensors",
    f"{layout.COUNTERFACTUALS}/{_HASH}",
    f"{layout.COUNTERFACTUALS}/{_HASH}.jsonl",
    layout.RANDOM_INIT.format(seed="[0-9]*"),
    layout.UNFINISHED,
)


def is_ours(path: Path) -> bool:
    """Say whether a file of results or a page is one that edgeprobe wrote."""
    return _has_sign(path, _SIGNS[path.name])


def _has_sign(path: Path, sign: bytes) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return bool(re.search(sign, file.read(1000)))
    return False


def exported(folder: Path) -> set[str]:
    """Return the names of the figures and tables that are still as a page wrote them."""
    listing = folder / layout.EXPORTS
    lines = listing.read_text("utf-8", "replace").splitlines() if listing.exists() else []
    files = (*folder.glob(f"{layout.FIGURES}/*"), *folder.glob(f"{layout.TABLES}/*"))
    names = {path.relative_to(folder).as_posix(): path for path in files if path.is_file()}
    # A line may give the name alone.
    return {n for n, path in names.items() if n in lines or f"{n} {file_sha256(path)}" in lines}


def taken_names(folder: Path, *more: str) -> list[str]:
    """Return those of a run's names, and of `more`, under which the folder holds something."""
    files = [name for name in (*more, *layout.CONTENTS) if (folder / name).exists()]
    return files + [name for name in layout.FILLED if _holds_anything(folder / name)]


def _holds_anything(path: Path) -> bool:
    return path.is_file() or any(path.glob("*"))


def check_run_folder(folder: Path) -> bool:
    """Say whether the folder holds a run. One that holds other files by its names is refused."""
    if (folder / layout.MANIFEST).exists():
        try:
            read_manifest(folder)
            return True
        except EdgeprobeError:
            if not is_forced(folder):
                raise
    for name in taken_names(folder):
        check_no_input(folder / name)
        check_replacing(folder, f"is no run folder, and a run would overwrite its {name}")
    return False


def check_results(folder: Path) -> None:
    """Refuse a run folder in which an analysis would replace a file of the user's."""
    for path in (folder / name for name in _SIGNS):
        if path.exists() and not is_ours(path):
            check_replacing(path, NOT_OURS, "Move it away")
    for path in (folder / layout.EDGES / f"{oracle}.json" for oracle in (*ORACLES, CAUSAL)):
        if path.exists() and not _has_sign(path, _EDGES_SIGN):
            check_replacing(path, NOT_OURS, "Move it away")


def is_grown(folder: Path, files: Iterable[InputFile], trajectories: Sequence[Trajectory]) -> bool:
    """Say whether these are the logs of the folder's run, with more in them."""
    stored = RunFolder(folder)
    # With the same files, the difference comes from an option such as --limit.
    if set(files) == set(stored.manifest.inputs):
        return False
    before, after = identify(stored.trajectories), identify(trajectories)
    return after.covers(before.marks) and after.marks != before.marks


def clear_run(folder: Path) -> None:
    """Delete a run, so that another can start. Its results and probe are kept under new names."""
    named = [path for path in map(folder.joinpath, layout.CONTENTS) if path.exists()]
    for path in named:
        check_no_input(path)
        if path.name in _SIGNS and not is_ours(path):
            check_replacing(path, NOT_OURS, "Move it away")
    for name, *beside in ([layout.RESULTS], [layout.PROBE, layout.PROBE_WEIGHTS]):
        if is_ours(folder / name):
            digits = file_sha256(folder / name)[:8]
            for path in filter(Path.exists, map(folder.joinpath, (*beside, name))):
                aside = path.rename(path.with_stem(f"{path.stem}-{digits}"))
            log.warning("The earlier %s is kept as %s", name, aside)
    # The manifest goes last, so that after a stop the folder is still known as a run's.
    for path in (*_stored(folder), *named, folder / layout.MANIFEST):
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)


def restrict_run(folder: Path) -> None:
    """Make what an earlier command stored as private as the logs are now."""
    own = [folder / name for name in (layout.LOCK, layout.MANIFEST, *layout.CONTENTS)]
    own = [path for path in own if path.name not in _SIGNS or is_ours(path)]
    own += chain(folder.glob("results-????????.json"), folder.glob("probe-????????.*"))
    for path in filter(Path.exists, (*own, *_stored(folder))):
        restrict(path)


def _stored(folder: Path) -> Iterator[Path]:
    yield from chain.from_iterable(map(folder.glob, _STORED))
    yield from (folder / name for name in exported(folder))
    edges = folder.glob(f"{layout.EDGES}/*.json")
    yield from (path for path in edges if _has_sign(path, _EDGES_SIGN))
