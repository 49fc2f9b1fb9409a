"""The rules for a command's --out: who may read what it writes, and what it may replace."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

from edgeprobe.errors import EdgeprobeError

_OWNER, _GROUP, _OTHERS = 0o600, 0o060, 0o006


class _Rules(NamedTuple):
    # The most that a new file's mode may allow. The umask may allow less.
    mode: int = _OWNER | _GROUP | _OTHERS
    inputs: tuple[Path, ...] = ()
    force: bool = False


_NO_RULES = _Rules()
_RULES = ContextVar("rules", default=_NO_RULES)


@contextmanager
def output(
    out: Path, inputs: Iterable[Path] = (), *, force: bool = False, is_file: bool = False
) -> Iterator[None]:
    """Check that `out` can be written, and set the rules for all that the block writes.

    New files and folders are no more readable than the most private of `inputs`.
    `check_replacing` passes only with `force`, and never for one of `inputs`.
    """
    group, mode, inputs = _check_writable(out, is_file), _NO_RULES.mode, tuple(set(inputs))
    for path in inputs:
        # An input that is missing is reported by the code that reads it.
        with suppress(OSError):
            for file in filter(Path.is_file, path.iterdir()) if path.is_dir() else [path]:
                mode &= _readers(file, out, group)
    with _following(_Rules(mode, inputs, force)):
        yield


def as_private_as(file: Path) -> AbstractContextManager[None]:
    """Write like a file of ours, where no open `output` reaches, as in a thread."""
    return _following(_RULES.get()._replace(mode=file_mode(file)))


@contextmanager
def _following(rules: _Rules) -> Iterator[None]:
    token = _RULES.set(rules)
    try:
        yield
    finally:
        _RULES.reset(token)


def _check_writable(out: Path, is_file: bool) -> int:
    """Try a nameless file where `out` would be made, and return the group that it got."""
    folder = out.parent if is_file else out
    try:
        if is_file and out.exists() and not out.is_file():
            raise EdgeprobeError(f"{out} is a folder or a device. Give --out the name of a file.")
        nearest = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
        with TemporaryFile(dir=nearest) as trial:
            return os.fstat(trial.fileno()).st_gid
    except OSError as error:
        raise EdgeprobeError(
            f"Cannot write to the folder {folder}: {error.strerror}. Choose another folder."
        ) from error


def _readers(file: Path, out: Path, group: int) -> int:
    """Return the mode that lets no one read a file in `out` who cannot read `file`."""
    status = file.stat()
    mode = _OWNER | status.st_mode & (_GROUP | _OTHERS)
    if status.st_gid != group and not status.st_mode & 0o004:
        mode &= ~_GROUP
    # A closed folder guards a log too, unless `out` lies behind the same door.
    for folder in set(file.resolve().parents) - {out.resolve(), *out.resolve().parents}:
        status = folder.stat()
        if not status.st_mode & 0o001:
            mode &= ~_OTHERS if status.st_mode & 0o010 and status.st_gid == group else _OWNER
    return mode


def file_mode(path: Path) -> int:
    """Return the mode for writing `path`. A file that is replaced opens to no one new."""
    return _RULES.get().mode & (path.stat().st_mode | _OWNER if path.exists() else 0o666)


def open_private(path: Path, how: str, mode: int) -> IO[Any]:
    """Open a file that, if it is new, has its mode before it has any data."""
    return open(path, how, opener=lambda name, flags: os.open(name, flags, mode))


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(_folder_mode(), exist_ok=True)


def restrict(path: Path) -> None:
    """Close a file or folder of ours to those who may not read the inputs."""
    mode = path.stat().st_mode & 0o7777
    allowed = 0o7100 | (_folder_mode() if path.is_dir() else _RULES.get().mode)
    # Only writing would be taken away otherwise, which a folder's other users may need.
    if mode & ~allowed & 0o044:
        # A file of another user's is theirs to close.
        with suppress(PermissionError):
            path.chmod(mode & allowed)


def _folder_mode() -> int:
    """Whoever may read the files may also enter their folder."""
    mode = _RULES.get().mode
    return mode | (mode & 0o444) >> 2


def check_no_input(path: Path) -> None:
    if _is_input(path):
        raise EdgeprobeError(f"{path} is one of the inputs. Choose another --out.")


def is_forced(path: Path) -> bool:
    """Say whether `path` may be replaced whatever it holds."""
    return _RULES.get().force and not _is_input(path)


def check_replacing(path: Path, fault: str, remedy: str = "Choose another --out") -> None:
    """Refuse to replace a file or folder that is not ours to replace, unless that is forced."""
    check_no_input(path)
    if not is_forced(path):
        raise EdgeprobeError(
            f"{path} {fault}. It is unchanged. {remedy}, or replace it with --force."
        )


def _is_input(path: Path) -> bool:
    inputs = _RULES.get().inputs
    return path.is_file() and any(file.exists() and path.samefile(file) for file in inputs)
