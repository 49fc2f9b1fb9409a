"""Atomic writes, as private as the open `output` block asks, and checksums."""

import hashlib
import os
from pathlib import Path

from filelock import FileLock

from edgeprobe.errors import EdgeprobeError
from edgeprobe.utils.output import file_mode, make_folder, open_private

StrPath = str | os.PathLike[str]


def write_atomically(path: Path, data: bytes) -> None:
    """Write so that, after any stop, `path` holds all of `data` or what it held before."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        make_folder(path.parent)
        partial.unlink(missing_ok=True)
        try:
            with open_private(partial, "xb", file_mode(path)) as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise EdgeprobeError(
            f"Cannot write {path}: {error.strerror}. Free some space or choose another folder."
        ) from error


def copy_atomically(source: Path, target: Path) -> None:
    try:
        data = source.read_bytes()
    except OSError as error:
        raise EdgeprobeError(
            f"Cannot read {source}: {error.strerror}. Start its capture again to restore it."
        ) from error
    write_atomically(target, data)


def lock_at(path: Path) -> FileLock:
    """Return a lock that fails at once if it is held, and that dies with the process."""
    make_folder(path.parent)
    return FileLock(path, timeout=0, mode=file_mode(path) & 0o644)


def remove_partial_files(folder: Path) -> None:
    """Delete the temporary files that a killed writer left."""
    for path in folder.glob(".*.[0-9]*.partial"):
        path.unlink(missing_ok=True)


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_intact(path: Path, checksum: str) -> bool:
    return path.is_file() and file_sha256(path) == checksum
