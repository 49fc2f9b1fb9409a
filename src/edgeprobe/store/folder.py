"""Reading a run folder."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from edgeprobe.errors import EdgeprobeError, Untestable
from edgeprobe.graphs.groups import check_field
from edgeprobe.graphs.oracles import find_edges
from edgeprobe.graphs.pairs import Graphs, PairData
from edgeprobe.logs.trajectory import Trajectory, from_json_lines
from edgeprobe.settings import Settings
from edgeprobe.store import layout
from edgeprobe.store.manifest import Manifest, read_manifest
from edgeprobe.utils.arrays import Bools, Ints
from edgeprobe.utils.files import is_intact, write_atomically
from edgeprobe.utils.layers import pooled_layers
from edgeprobe.utils.records import Record


class StoredEdges(Record):
    trajectories_sha256: str
    id_keys: tuple[str, ...]
    graphs: Graphs


class RunFolder:
    """A run folder, finished or not. Row k of every array is the k-th stored call in file order."""

    def __init__(self, folder: Path, manifest: Manifest | None = None) -> None:
        self.folder, self.manifest = folder, manifest or read_manifest(folder)
        self._new_edges: dict[Path, StoredEdges] = {}
        self._intact: set[tuple[str, str, int]] = set()

    @cached_property
    def trajectories(self) -> list[Trajectory]:
        try:
            return from_json_lines((self.folder / layout.TRAJECTORIES).read_bytes())
        except (OSError, ValueError, TypeError) as error:
            raise self._damaged(layout.TRAJECTORIES) from error

    @cached_property
    def call_numbers(self) -> NDArray[np.int64]:
        stored = [call for shard in self.manifest.shards for call in shard.calls]
        return np.array(sorted(stored), dtype=np.int64)

    @property
    def finished(self) -> bool:
        return len(self.call_numbers) + len(self.manifest.left_out) == self.manifest.calls

    def residuals(self, site: str) -> NDArray[np.float32]:
        self._check_site(site)
        return self.vectors(site, self.manifest.model.blocks + 1)

    def mean_of_layers(self, site: str, layers: Sequence[int] | None = None) -> NDArray[np.float32]:
        """Return (rows, d), by default over the paper's pooled layers. It holds no whole site."""
        layers = pooled_layers(self.manifest.model.blocks) if layers is None else layers
        means = np.empty((len(self.owners(site)), self.manifest.model.width), np.float32)
        for calls, file in self._shards():
            chosen = np.stack([file.get_slice(site)[:, layer] for layer in layers], axis=1)
            means[self._rows_of(calls, site)] = chosen.mean(axis=1)
        return means

    def vectors(self, name: str, *layers: int) -> NDArray[np.float32]:
        owners = self._owners(name)
        vectors = np.empty((len(owners), *layers, self.manifest.model.width), np.float32)
        for calls, file in self._shards():
            vectors[self._rows_of(calls, name)] = file.get_tensor(name)
        return vectors

    def owners(self, site: str) -> Ints:
        """Return the call, as a row, that each of a site's vectors belongs to."""
        self._check_site(site)
        return self._owners(site)

    def untrained(self, seed: int) -> "RunFolder | None":
        """Return the run's tokens through random weights, if they are stored whole."""
        folder = self.folder / layout.RANDOM_INIT.format(seed=seed)
        if not (folder / layout.MANIFEST).exists():
            return None
        control = RunFolder(folder)
        is_whole = (
            control.manifest.tokens_sha256 == self.manifest.tokens_sha256
            and len(control.call_numbers) == len(self.call_numbers)
            and all(control._is_intact(s.file, s.sha256) for s in control.manifest.shards)
        )
        return control if is_whole else None

    @cached_property
    def layouts(self) -> dict[int, tuple[Ints, Ints]]:
        """By call number, the token ranges of its argument values and of the earlier outputs."""
        if not self.manifest.layouts_sha256:
            raise _captured_without("attention")
        stored = self.load(layout.LAYOUTS, self.manifest.layouts_sha256)
        parts = iter(np.split(stored["ranges"], np.cumsum(stored["counts"])))
        numbers = np.setdiff1d(np.arange(self.manifest.calls), self.manifest.left_out)
        return {number: (next(parts), next(parts)) for number in numbers.tolist()}

    def has_output(self) -> Bools:
        """Return which calls' outputs a later call saw. For the others, the call stands in."""
        seen = np.zeros(self.manifest.calls, bool)
        for call, (_, outputs) in self.layouts.items():
            seen[call - len(outputs) : call] |= outputs[:, 1] > 0
        return seen[self.call_numbers]

    def argument_names(self) -> list[str | None]:
        """Return the path of each argument vector's value, or None for a call that has none."""
        self._check_site(layout.ARGUMENT_SITE)
        try:
            by_call = json.loads((self.folder / layout.ARGUMENT_NAMES).read_bytes())
            return [name for call in self.call_numbers for name in by_call[call] or [None]]
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise self._damaged(layout.ARGUMENT_NAMES) from error

    def call_vectors(self, call: int, site: str) -> NDArray[np.float32]:
        """Return (L+1, d) for a call's number, from its shard alone."""
        shard = next(shard for shard in self.manifest.shards if call in shard.calls)
        vectors: NDArray[np.float32] = self.load(shard.file, shard.sha256)[site]
        return vectors[shard.calls.index(call), :]

    def attention(self, targets: Ints, sources: Ints) -> NDArray[np.float32]:
        """Return (pairs, heads, 3), for targets' rows and sources' places in a trajectory."""
        if not self.manifest.layouts_sha256:
            raise _captured_without("attention")
        places = np.concatenate([np.arange(len(t.steps())) for t in self.trajectories])
        numbers = self.call_numbers[targets]
        features = np.empty(
            (len(targets), sum(self.manifest.heads), len(layout.ATTENTION_STATS)), np.float32
        )
        for calls, file in self._shards():
            starts = np.full(len(places), -1)
            starts[calls] = np.cumsum(places[calls]) - places[calls]
            here = starts[numbers] >= 0
            features[here] = file.get_tensor(layout.ATTENTION)[
                starts[numbers[here]] + sources[here]
            ]
        return features

    def span(self, call: int, site: str) -> tuple[NDArray[np.int32], int]:
        """Return a site's context and its start there. `call` is a number, not a row."""
        layout.check_site(site, self.manifest.sites)
        offset, start, stop = self._tokens["spans"][call, self.manifest.sites.index(site)]
        return self._tokens["ids"][offset : offset + stop], int(start)

    def pairs(self, settings: Settings) -> PairData:
        check_field(self.trajectories, settings.group_by)
        return PairData(
            self.trajectories, self.edges(settings), self.call_numbers, (settings.group_by,)
        )

    def edges(self, settings: Settings) -> Graphs:
        """Return the stored edges of an oracle. A built-in one's are found if they are missing."""
        path = self.folder / layout.EDGES / f"{settings.oracle}.json"
        with suppress(OSError, ValueError):
            stored = self._new_edges.get(path) or StoredEdges.model_validate(
                json.loads(path.read_bytes())
            )
            has_keys = settings.oracle != "typed" or stored.id_keys == settings.id_keys
            if has_keys and stored.trajectories_sha256 == self.manifest.trajectories_sha256:
                return stored.graphs
        graphs = [find_edges(t, settings.oracle, settings.id_keys) for t in self.trajectories]
        return self.set_edges(settings, graphs)

    def set_edges(self, settings: Settings, graphs: Graphs) -> Graphs:
        self._new_edges[self.folder / layout.EDGES / f"{settings.oracle}.json"] = StoredEdges(
            trajectories_sha256=self.manifest.trajectories_sha256,
            id_keys=settings.id_keys,
            graphs=graphs,
        )
        return graphs

    def save_edges(self) -> None:
        """Write the edges that were found or set. Only the folder's one writer may."""
        while self._new_edges:
            path, edges = self._new_edges.popitem()
            write_atomically(path, json.dumps(edges.model_dump(exclude_defaults=True)).encode())

    def load(self, name: str, checksum: str) -> layout.Tensors:
        return safetensors.numpy.load_file(self._checked(name, checksum))

    def _check_site(self, site: str) -> None:
        layout.check_site(site, (*self.manifest.sites, *layout.EDGE_SITES))
        if site in layout.EDGE_SITES and not self.manifest.has_edge_sites:
            raise _captured_without("the residuals of outputs and arguments")

    def _owners(self, name: str) -> Ints:
        return self._argument_owners if name == layout.ARGUMENT_SITE else self._call_rows

    @cached_property
    def _call_rows(self) -> Ints:
        return np.arange(len(self.call_numbers))

    @cached_property
    def _argument_owners(self) -> Ints:
        counts = [len(self.layouts[call][0]) for call in self.call_numbers.tolist()]
        return np.repeat(self._call_rows, counts)

    def _rows_of(self, calls: list[int], site: str) -> Ints:
        """Return where a shard's vectors go among all those of a site."""
        rows, owners = np.searchsorted(self.call_numbers, calls), self._owners(site)
        starts, stops = (np.searchsorted(owners, ends) for ends in (rows, rows + 1))
        return np.concatenate([*map(np.arange, starts, stops)])

    @cached_property
    def _tokens(self) -> layout.Tensors:
        return self.load(layout.TOKENS, self.manifest.tokens_sha256)

    def _shards(self) -> Iterator[tuple[list[int], Any]]:
        for shard in self.manifest.shards:
            with safetensors.safe_open(self._checked(shard.file, shard.sha256), "numpy") as file:
                yield list(shard.calls), file

    def _checked(self, name: str, checksum: str) -> Path:
        if not self._is_intact(name, checksum):
            raise self._damaged(name)
        return self.folder / name

    def _is_intact(self, name: str, checksum: str) -> bool:
        """Hash a file, unless it has passed before and has not been written since."""
        path = self.folder / name
        state = (name, checksum, path.is_file() and path.stat().st_mtime_ns)
        if state not in self._intact and is_intact(path, checksum):
            self._intact.add(state)
        return state in self._intact

    def _damaged(self, name: str) -> EdgeprobeError:
        return EdgeprobeError(
            f"{self.folder / name} is missing or damaged. Start the same capture again to redo it."
        )


def _captured_without(what: str) -> Untestable:
    return Untestable(
        f"this run was captured without {what}. Capture its trajectories.jsonl into a new folder, "
        "with no --skip relational"
    )
