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
from edgeprobe.utils.arrays import Ints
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
        layout.check_site(site, self.manifest.sites)
        return self.vectors(site, self.manifest.model.blocks + 1)

    def mean_of_layers(self, site: str, layers: Sequence[int] | None = None) -> NDArray[np.float32]:
        """Return (calls, d), by default over the paper's pooled layers. It holds no whole site."""
        layout.check_site(site, self.manifest.sites)
        layers = pooled_layers(self.manifest.model.blocks) if layers is None else layers
        means = np.empty((len(self.call_numbers), self.manifest.model.width), np.float32)
        for calls, file in self._shards():
            chosen = np.stack([file.get_slice(site)[:, layer] for layer in layers], axis=1)
            means[np.searchsorted(self.call_numbers, calls)] = chosen.mean(axis=1)
        return means

    def vectors(self, name: str, *layers: int) -> NDArray[np.float32]:
        vectors = np.empty((len(self.call_numbers), *layers, self.manifest.model.width), np.float32)
        for calls, file in self._shards():
            vectors[np.searchsorted(self.call_numbers, calls)] = file.get_tensor(name)
        return vectors

    def call_vectors(self, call: int, site: str) -> NDArray[np.float32]:
        """Return (L+1, d) for a call's number, from its shard alone."""
        shard = next(shard for shard in self.manifest.shards if call in shard.calls)
        vectors: NDArray[np.float32] = self.load(shard.file, shard.sha256)[site]
        return vectors[shard.calls.index(call), :]

    def attention(self, targets: Ints, sources: Ints) -> NDArray[np.float32]:
        """Return (pairs, heads, 3), for targets' rows and sources' places in a trajectory."""
        if not self.manifest.layouts_sha256:
            raise Untestable(
                "this run was captured without attention. Capture its trajectories.jsonl into a "
                "new folder, with no --skip relational"
            )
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

    @cached_property
    def _tokens(self) -> layout.Tensors:
        return self.load(layout.TOKENS, self.manifest.tokens_sha256)

    def _shards(self) -> Iterator[tuple[list[int], Any]]:
        for shard in self.manifest.shards:
            with safetensors.safe_open(self._checked(shard.file, shard.sha256), "numpy") as file:
                yield list(shard.calls), file

    def _checked(self, name: str, checksum: str) -> Path:
        """Return a file's path. It is hashed again only if it has been written since."""
        path = self.folder / name
        state = (name, checksum, path.is_file() and path.stat().st_mtime_ns)
        if state not in self._intact and not is_intact(path, checksum):
            raise self._damaged(name)
        self._intact.add(state)
        return path

    def _damaged(self, name: str) -> EdgeprobeError:
        return EdgeprobeError(
            f"{self.folder / name} is missing or damaged. Start the same capture again to redo it."
        )
