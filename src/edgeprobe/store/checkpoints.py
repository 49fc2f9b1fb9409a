"""Results of a command's steps, kept until it ends, so that a stopped one can go on from them."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from edgeprobe.errors import EdgeprobeError
from edgeprobe.store.layout import UNFINISHED, Tensors
from edgeprobe.store.manifest import read_manifest
from edgeprobe.store.writer import writing
from edgeprobe.utils.files import is_intact, sha256, write_atomically
from edgeprobe.utils.progress import log

# A kill loses at most this much finished work.
SECONDS: float = 10


class Checkpoints:
    """Each step is named by a hash of all that it depends on. With no folder, nothing is kept."""

    def __init__(self, folder: Path | None = None, model: str = "") -> None:
        self._folder, self._last_write = folder, time.monotonic()
        self._unwritten: dict[str, Tensors] = {}
        self._files: dict[str, Path] = {}
        self._salt = (version("edgeprobe") + model).encode() if folder else b""
        for path in folder.glob("*.safetensors") if folder else ():
            if is_intact(path, path.stem):
                with safetensors.safe_open(path, "numpy") as file:
                    self._files |= dict.fromkeys(file.metadata(), path)
            else:
                log.warning("%s is damaged; its steps are redone", path)
        if self._files:
            log.info("Going on from %s stored steps", len(self._files))

    def key(self, *inputs: Any) -> str:
        """Hash arrays and JSON values into the name of a step."""
        digest = hashlib.sha256(self._salt)
        for given in inputs if self._folder else ():
            if isinstance(given, np.ndarray):
                digest.update(f"{given.dtype}{given.shape}".encode())
                digest.update(np.ascontiguousarray(given).reshape(-1).view(np.uint8).data)
            else:
                digest.update(json.dumps([given]).encode())
        return digest.hexdigest()[:32]

    def __contains__(self, key: str) -> bool:
        return key in self._files or key in self._unwritten

    def recall(self, key: str, compute: Callable[..., Tensors], *arguments: Any) -> Tensors:
        if key in self._unwritten:
            return self._unwritten[key]
        if key in self._files:
            with safetensors.safe_open(self._files[key], "numpy") as file:
                names = json.loads(file.metadata()[key])
                return {name: file.get_tensor(f"{key}/{name}") for name in names}
        tensors = {name: np.array(a, order="C") for name, a in compute(*arguments).items()}
        if self._folder:
            self._unwritten[key] = tensors
            if time.monotonic() - self._last_write >= SECONDS:
                self.write()
        return tensors

    def mark(self, key: str) -> None:
        """Record as done a step that stores its result elsewhere."""
        self.recall(key, lambda: {"done": np.ones(1)})
        self.write()

    def write(self) -> None:
        if self._folder and (steps := self._unwritten):
            data = safetensors.numpy.save(
                {
                    f"{key}/{name}": a
                    for key, tensors in steps.items()
                    for name, a in tensors.items()
                },
                {key: json.dumps(list(tensors)) for key, tensors in steps.items()},
            )
            path = self._folder / f"{sha256(data)}.safetensors"
            write_atomically(path, data)
            self._files |= dict.fromkeys(steps, path)
            self._unwritten, self._last_write = {}, time.monotonic()


def left_by(run: Path, command: str) -> Checkpoints:
    """Open a command's checkpoints. Their keys name the model, as a folder may be reused."""
    model = read_manifest(run).model
    return Checkpoints(run / UNFINISHED / command, f"{model.revision} {model.dtype}")


@contextmanager
def resumable(run: Path, command: str) -> Iterator[Checkpoints]:
    """Hold a run folder as its only writer, with what the last such command left unfinished."""
    folder = run / UNFINISHED / command
    with writing(run):
        checkpoints = left_by(run, command)
        try:
            yield checkpoints
        except BaseException:
            # The disk may be full, and the first error says more than a second would.
            with suppress(EdgeprobeError):
                checkpoints.write()
            raise
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            folder.parent.rmdir()
