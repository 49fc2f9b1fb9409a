"""Finding log files, and getting the values out of plain, packed and Inspect ones."""

import codecs
import gzip
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import zstandard

from edgeprobe.errors import EdgeprobeError, first_line
from edgeprobe.logs import checks
from edgeprobe.logs.json_text import Broken, json_values

SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".eval", ".parquet")
_PIECE = 1 << 16
# A kilobyte of Zstandard unpacks to at most 32 MiB, so the size limit is never passed by more.
_ZSTD_PIECE = 1 << 10
# A frame of data, or the frame of metadata that pzstd puts first.
_ZSTD_MAGIC = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")


def files_under(folder: Path) -> Iterator[Path]:
    """Yield a folder's files by name, and then its subfolders', but not run folders'."""
    try:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise EdgeprobeError(f"Cannot read {folder}: {error.strerror}.") from error
    yield from (path for path in entries if path.is_file())
    for path in entries:
        is_run = (path / "manifest.json").exists() and (path / "tokens.safetensors").exists()
        # OpenHands keeps a second copy of its events there.
        is_copy = path.name == "event_cache" and (folder / "events").is_dir()
        if path.is_dir() and not (path.is_symlink() or is_run or is_copy):
            yield from files_under(path)


def event_number(path: Path) -> int | None:
    """Return a file's place if it is named as one event of an OpenHands or Strands session."""
    name = re.fullmatch(r"(?:event-|message_)?(\d+)(?:-[\w-]+)?\.json", path.name)
    return int(name[1]) if name and path.parent.resolve().name in ("events", "messages") else None


def has_log_suffix(path: Path) -> bool:
    return _unpacked_name(path).endswith(SUFFIXES)


def is_named_as_lines(path: Path) -> bool:
    return _unpacked_name(path).endswith((".jsonl", ".ndjson"))


def _unpacked_name(path: Path) -> str:
    return path.name.lower().removesuffix(".gz").removesuffix(".zst")


def check_readable(path: Path) -> None:
    """Refuse a wrong name or a huge file at once, even where bad files are skipped."""
    with _opening(path):
        _check_size(path, path.stat().st_size)


def read_bytes(path: Path) -> bytes:
    check_readable(path)
    with _opening(path), path.open("rb") as file:
        # One read of the limit's size would reserve that much memory for any file.
        pieces = iter(partial(file.read, _PIECE), b"")
        data = b"".join(islice(pieces, checks.FILE_BYTES // _PIECE + 1))
    _check_size(path, len(data))
    return data


@contextmanager
def _opening(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EdgeprobeError(
            f"Cannot read {path}: {error.strerror}. Give the path of a JSON or JSON Lines file."
        ) from error


def file_values(path: Path, data: bytes) -> Iterator[tuple[int, Any]]:
    """Return each top-level value with its line. One that cannot be read comes as `Broken`."""
    if data.startswith(b"PK\x03\x04"):
        return iter([(1, _inspect_log(path, data))])
    if data.startswith(b"PAR1"):
        return iter([(1, _parquet_rows(path, data))])
    if data.startswith(b"\x1f\x8b"):
        data = _gunzip(path, data)
    elif data.startswith(_ZSTD_MAGIC):
        data = _unzstd(path, data)
    try:
        # This decoder holds back a last character that is only half written.
        text = codecs.getincrementaldecoder(json.detect_encoding(data))().decode(data)
    except UnicodeDecodeError as error:
        raise EdgeprobeError(
            f"{path} is not Unicode text (byte {error.start}). Unpack it if it is an archive, copy "
            "it again if it is cut off, or save it as UTF-8."
        ) from error
    return json_values(text)


def unbroken(path: Path, lines: Iterable[tuple[int, Any]]) -> list[Any]:
    """Return a file's values, or refuse it if one is broken."""
    values = []
    for _, value in lines:
        if isinstance(value, Broken):
            raise EdgeprobeError(f"{path}{value.message}")
        values.append(value)
    return values


def empty_file(path: Path) -> EdgeprobeError:
    return EdgeprobeError(f"{path} is empty. Check that it was written out or copied whole.")


def _check_size(path: Path, size: int) -> None:
    if size > checks.FILE_BYTES:
        raise EdgeprobeError(
            f"{path} holds more than the limit of {checks.FILE_BYTES >> 20:,} MiB a file. "
            "Split it into several files."
        )


def _gunzip(path: Path, data: bytes) -> bytes:
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(checks.FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise EdgeprobeError(
            f"{path} is a damaged or cut-off gzip file ({error}). Copy it again."
        ) from error
    _check_size(path, len(data))
    return data


def _unzstd(path: Path, data: bytes) -> bytes:
    # The library's stream reader would take a cut-off file for a whole one.
    decompressor = zstandard.ZstdDecompressor()
    frame, unpacked, position = decompressor.decompressobj(), bytearray(), 0
    damaged = f"{path} is a damaged or cut-off Zstandard file. Copy it again."
    while position < len(data):
        if frame.eof:
            frame = decompressor.decompressobj()
        piece = data[position : position + _ZSTD_PIECE]
        try:
            unpacked += frame.decompress(piece)
        except zstandard.ZstdError as error:
            raise EdgeprobeError(damaged) from error
        position += len(piece) - len(frame.unused_data)
        _check_size(path, len(unpacked))
    if not frame.eof:
        raise EdgeprobeError(damaged)
    return bytes(unpacked)


def _parquet_rows(path: Path, data: bytes) -> Any:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(io.BytesIO(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        _check_size(path, sum(group.total_byte_size for group in groups))
        # Dates and bytes have no JSON form, and no format reads them.
        return json.loads(json.dumps(file.read().to_pylist(maps_as_pydicts="lossy"), default=str))
    except (pa.ArrowException, OSError) as error:
        raise EdgeprobeError(
            f"{path} is a damaged or cut-off Parquet file. Copy it again."
        ) from error


def _inspect_log(path: Path, data: bytes) -> Any:
    try:
        members = zipfile.ZipFile(io.BytesIO(data)).infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise EdgeprobeError(f"{path} is a damaged or cut-off archive. Copy it again.") from error
    if not {"header.json", "_journal/start.json"} & {member.filename for member in members}:
        raise EdgeprobeError(f"{path} is a zip archive but no Inspect log. Unpack it.")
    _check_size(path, sum(member.file_size for member in members))
    try:
        from inspect_ai.log import read_eval_log
    except ImportError as error:
        raise EdgeprobeError(
            f"{path} is an Inspect .eval log, which needs the `inspect` extra. "
            "Install it with `pip install inspect-ai`."
        ) from error
    try:
        return read_eval_log(io.BytesIO(data), format="eval").model_dump(mode="json")
    except Exception as error:  # Unpacking, parsing and validating share no base class.
        raise EdgeprobeError(
            f"Inspect cannot read {path}: {first_line(error)}. Copy it again or upgrade inspect-ai."
        ) from error
