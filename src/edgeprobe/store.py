"""The run folder: a manifest, the trajectories, their tokens, and shards of residuals."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import safetensors.numpy
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from pydantic import Field

from edgeprobe.arrays import Ints
from edgeprobe.errors import EdgeprobeError
from edgeprobe.files import (
    LOCK,
    copy_atomically,
    file_sha256,
    remove_partial_files,
    sha256,
    write_atomically,
)
from edgeprobe.readers import InputFile, StrPath
from edgeprobe.trajectory import Record, Trajectory, from_json_lines

Site = Literal["call-end", "decision", "call-mean"]
SITES: tuple[Site, ...] = get_args(Site)
# What the relational readers need besides: two more spans of a call, pooled over layers, and three
# statistics of each head's attention to each earlier output (docs/capture.md).
POOLED_SPANS = ("output", "arguments")
ATTENTION, GAZES = "attention", ("mean", "max", "value")
Tensors = dict[str, NDArray[Any]]

FORMAT = "edgeprobe-run"
VERSION = 1
MANIFEST = "manifest.json"
TRAJECTORIES = "trajectories.jsonl"
TOKENS = "tokens.safetensors"
LAYOUTS = "layouts.safetensors"
SHARDS = "shards"
MODEL_CONFIG = "model/config.json"
SETTINGS = "settings.json"
GRAPHS = "graphs.json"
RESULTS = "results.json"
PROBE = "probe.json"
REPORT = "report.html"
FIGURES = "figures"
TABLES = "tables"
COUNTERFACTUALS = "counterfactuals"
RANDOM_INIT = "random-init-{seed}"
PARTS = "parts"
UNFINISHED = ".unfinished"
# All that a run would overwrite in a folder that is not yet a run's.
CONTENTS = (
    TRAJECTORIES, TOKENS, LAYOUTS, SHARDS, MODEL_CONFIG, SETTINGS, RESULTS, GRAPHS, REPORT, FIGURES,
    TABLES, PROBE, "probe.safetensors",
)  # fmt: skip


class ModelInfo(Record):
    name: str
    # The hub's commit, or a hash of a folder's weights and configuration.
    revision: str
    dtype: str
    blocks: int
    width: int
    context_length: int | None


class TemplateInfo(Record):
    sha256: str
    call_format: Literal["native", "text"]
    # Each way in which the rendering departs from handing the log to the template as it is.
    adaptations: tuple[str, ...]
    # The name of the user's own template file, and the arguments that the template was given.
    file: str | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)


class Shard(Record):
    file: str
    sha256: str
    calls: tuple[int, ...]


class Part(Record):
    """One of several captures that share out a corpus."""

    number: int
    of: int
    # How many calls it is to hold.
    calls: int = 0

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    def folder(self, run: Path) -> Path:
        return run / PARTS / f"{self.number}-of-{self.of}"


class Manifest(Record):
    format: str = FORMAT
    version: int = VERSION
    software: dict[str, str]
    model: ModelInfo
    template: TemplateInfo
    inputs: tuple[InputFile, ...]
    trajectories_sha256: str
    tokens_sha256: str
    calls: int
    # Calls beyond the model's context length.
    left_out: tuple[int, ...]
    notes: dict[str, int]
    on_policy: bool = False
    # None in a run without the relational readers' inputs.
    layouts_sha256: str | None = None
    # In each block, of those whose attention is stored.
    heads: tuple[int, ...] = ()
    part: Part | None = None
    shards: tuple[Shard, ...] = ()


class Run:
    """A run folder, finished or not. Row k of every array is the k-th stored call in file order."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder = folder
        self._manifest = manifest

    @cached_property
    def trajectories(self) -> list[Trajectory]:
        path = self.folder / TRAJECTORIES
        try:
            return from_json_lines(path.read_bytes())
        except (OSError, ValueError, TypeError) as error:
            raise EdgeprobeError(
                f"{path} is missing or damaged. Start the same capture again to restore it."
            ) from error

    @cached_property
    def call_numbers(self) -> NDArray[np.int64]:
        """Each row's number among all calls: 0, 1, 2, … unless some are not stored."""
        stored = [call for shard in self._manifest.shards for call in shard.calls]
        return np.array(sorted(stored), dtype=np.int64)

    @property
    def finished(self) -> bool:
        return len(self.call_numbers) + len(self._manifest.left_out) == self._manifest.calls

    def residuals(self, site: Site = "call-end") -> NDArray[np.float32]:
        """The residual stream at one site of each call: (calls, L+1, d)."""
        check_site(site)
        return self._vectors(site, self._manifest.model.blocks + 1)

    def token_ids(self, k: int, site: Site = "call-end") -> list[int]:
        """The ids that the model saw for row k, up to and including the site's last token."""
        check_site(site)
        ids: list[int] = self._span(k, site)[0].tolist()
        return ids

    def _vectors(self, name: str, *layers: int) -> NDArray[np.float32]:
        shape = len(self.call_numbers), *layers, self._manifest.model.width
        vectors = np.empty(shape, np.float32)
        for shard in self._manifest.shards:
            rows = np.searchsorted(self.call_numbers, shard.calls)
            vectors[rows] = self._load(shard.file, shard.sha256)[name]
        return vectors

    def _attention(self, targets: Ints, sources: Ints) -> NDArray[np.float32]:
        """(pairs, heads, GAZES), for targets' rows and their sources' places in the trajectory."""
        places = np.concatenate([np.arange(len(t.steps())) for t in self.trajectories])
        numbers = self.call_numbers[targets]
        found = np.empty((len(targets), sum(self._manifest.heads), len(GAZES)), np.float32)
        for shard in self._manifest.shards:
            calls, starts = list(shard.calls), np.full(len(places), -1)
            starts[calls] = np.cumsum(places[calls]) - places[calls]
            here = starts[numbers] >= 0
            stored = self._load(shard.file, shard.sha256)[ATTENTION]
            found[here] = stored[starts[numbers[here]] + sources[here]]
        return found

    def _span(self, k: int, site: Site) -> tuple[NDArray[np.int32], int]:
        return self._span_of_call(self.call_numbers[k], site)

    def _span_of_call(self, call: int, site: Site) -> tuple[NDArray[np.int32], int]:
        offset, start, stop = self._tokens["spans"][call, SITES.index(site)]
        return self._tokens["ids"][offset : offset + stop], int(start)

    @cached_property
    def _tokens(self) -> Tensors:
        return self._load(TOKENS, self._manifest.tokens_sha256)

    def _load(self, name: str, checksum: str) -> Tensors:
        if not is_intact(self.folder / name, checksum):
            raise EdgeprobeError(
                f"{self.folder / name} is missing or damaged. "
                "Start the same capture again to redo it."
            )
        return safetensors.numpy.load_file(self.folder / name)


def open_run(folder: StrPath) -> Run:
    """Open a run folder for reading. Needs neither the model nor torch."""
    return Run(Path(folder), read_manifest(Path(folder)))


def check_site(site: str) -> None:
    if site not in SITES:
        raise EdgeprobeError(f"There is no site {site!r}. Choose one of {', '.join(SITES)}.")


def check_free(out: Path, own: str) -> None:
    """For a command that writes a page beside the file `own`, and must overwrite no other's."""
    taken = [name for name in (MANIFEST, *CONTENTS) if (out / name).exists()]
    if taken and not (out / own).exists():
        raise EdgeprobeError(f"{out} holds another command's {taken[0]}. Choose another --out.")


def is_intact(path: Path, checksum: str) -> bool:
    return path.is_file() and file_sha256(path) == checksum


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        raw = json.loads(path.read_bytes())
        if raw["format"] == FORMAT and raw["version"] > VERSION:
            raise EdgeprobeError(
                f"{folder} has format version {raw['version']}, and this edgeprobe reads up to "
                f"version {VERSION}. Upgrade edgeprobe."
            )
        return Manifest.model_validate(raw)
    except OSError as error:
        if (folder / PARTS).is_dir():
            raise EdgeprobeError(
                f"{folder} holds a run in parts. Join them with `edgeprobe merge`."
            ) from error
        raise EdgeprobeError(
            f"{folder} is no run folder ({MANIFEST}: {error.strerror}). "
            "Give the --out folder of `edgeprobe run` or `edgeprobe capture`."
        ) from error
    except (ValueError, KeyError, TypeError) as error:
        raise EdgeprobeError(
            f"{path} is damaged or is not edgeprobe's. Restore it, or use a new folder."
        ) from error


def manifest_or_none(folder: Path) -> Manifest | None:
    """None where a run can be started without overwriting anything."""
    if (folder / MANIFEST).exists():
        return read_manifest(folder)
    for name in CONTENTS:
        if (folder / name).exists():
            raise EdgeprobeError(
                f"{folder} is no run folder, and a run would overwrite its {name}. "
                "Choose another folder."
            )
    return None


def copy_inputs(source: Path, target: Path) -> None:
    for name in (TRAJECTORIES, TOKENS, LAYOUTS, MODEL_CONFIG):
        if name in (TRAJECTORIES, TOKENS) or (source / name).exists():
            copy_atomically(source / name, target / name)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_atomically(folder / MANIFEST, manifest.model_dump_json(indent=1).encode())


def add_shard(folder: Path, manifest: Manifest, finished: dict[int, Tensors]) -> Manifest:
    """Store each call's rows. They count as stored once the manifest lists them."""
    calls = tuple(finished)
    joined = {key: np.vstack([finished[call][key] for call in calls]) for key in finished[calls[0]]}
    data = safetensors.numpy.save({key: np.ascontiguousarray(rows) for key, rows in joined.items()})
    # No call is in two shards, so its number makes a name that no listed shard has.
    shard = Shard(file=f"{SHARDS}/{calls[0]:07}.safetensors", sha256=sha256(data), calls=calls)
    write_atomically(folder / shard.file, data)
    manifest = manifest.model_copy(update={"shards": (*manifest.shards, shard)})
    write_manifest(folder, manifest)
    return manifest


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Hold the folder as its only writer. The lock dies with the process."""
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
        remove_partial_files(folder)
    except Timeout as error:
        raise EdgeprobeError(
            f"Another edgeprobe is writing to {folder}. Wait for it, or choose another folder."
        ) from error
    except OSError as error:
        raise EdgeprobeError(
            f"Cannot write to the folder {folder}: {error.strerror}. Choose another folder."
        ) from error
    try:
        yield
    finally:
        lock.release()
