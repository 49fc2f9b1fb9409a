"""Writing to a run folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.numpy
from filelock import Timeout

from edgeprobe.errors import EdgeprobeError
from edgeprobe.store import layout
from edgeprobe.store.manifest import Manifest, Shard, write_manifest
from edgeprobe.utils.files import (
    copy_atomically,
    lock_at,
    remove_partial_files,
    sha256,
    write_atomically,
)
from edgeprobe.utils.output import as_private_as


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Hold the folder as its only writer. The lock dies with the process."""
    try:
        lock = lock_at(folder / layout.LOCK)
        lock.acquire()
        for place in (
            folder,
            *(place for name in layout.SUBFOLDERS for place in folder.glob(name)),
        ):
            remove_partial_files(place)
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


def add_shard(folder: Path, manifest: Manifest, finished: dict[int, layout.Tensors]) -> Manifest:
    """Store each call's rows. They count as stored once the manifest lists them."""
    calls = tuple(finished)
    joined = {key: np.vstack([finished[call][key] for call in calls]) for key in finished[calls[0]]}
    data = safetensors.numpy.save({key: np.ascontiguousarray(rows) for key, rows in joined.items()})
    # No call is in two shards, so its number makes a name that no listed shard has.
    shard = Shard(
        file=f"{layout.SHARDS}/{calls[0]:07}.safetensors", sha256=sha256(data), calls=calls
    )
    with as_private_as(folder / layout.MANIFEST):
        write_atomically(folder / shard.file, data)
    manifest = manifest.model_copy(update={"shards": (*manifest.shards, shard)})
    write_manifest(folder, manifest)
    return manifest


def copy_inputs(source: Path, target: Path) -> None:
    for name in layout.INPUTS:
        if name in (layout.TRAJECTORIES, layout.TOKENS) or (source / name).exists():
            copy_atomically(source / name, target / name)
