"""Finding a benchmark's files: in the user's --data folder, or by download."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.downloads import DOWNLOADS, fetch
from edgeprobe.replication.recipe import Benchmark
from edgeprobe.utils.files import file_sha256


@dataclass(frozen=True)
class Sources:
    # Recorded runs, or an environment's task file.
    files: tuple[Path, ...] = ()
    tools: Path | None = None
    # None where the files are not at hand, and then `lack` says why, with the remedy.
    checksums: tuple[str, ...] | None = None
    lack: str | None = None


def find_sources(benchmark: Benchmark, data: Path | None, *, may_download: bool) -> Sources:
    try:
        files, tools = _find(benchmark, data, may_download)
        read = [*files, tools] if tools else files
        return Sources(tuple(files), tools, tuple(map(file_sha256, read)))
    except EdgeprobeError as error:
        return Sources(lack=str(error))
    except OSError as error:
        return Sources(lack=f"Cannot read {error.filename}: {error.strerror}.")


def _find(
    benchmark: Benchmark, data: Path | None, may_download: bool
) -> tuple[list[Path], Path | None]:
    download = DOWNLOADS[benchmark.download] if benchmark.download else None
    if not download and not benchmark.files:
        return [], None
    # A download's log comes first among its files.
    downloaded = list(download.files)[:1] if download else []
    if data:
        folder, patterns = data, [*benchmark.files, *downloaded]
    elif download and benchmark.download:
        folder, patterns = user_cache_path("edgeprobe") / download.folder, downloaded
        if may_download:
            _download(benchmark.download)
    else:
        raise EdgeprobeError(f"Name the folder that holds {benchmark.files[0]} with --data.")
    if not (files := _first_matches(folder, patterns)):
        remedy = f"`edgeprobe fetch {benchmark.download} --out {folder}` downloads it"
        raise EdgeprobeError(
            f"{folder} holds no {' or '.join(patterns)}. {remedy if download else 'Put it there'}."
        )
    if benchmark.environment and len(files) > 1:
        raise EdgeprobeError(f"{files[0]} and {files[1]} could both be the task file. Move one.")
    tools = _first_matches(folder, benchmark.tools)
    # A download brings its schemas, which are read from beside the log.
    if benchmark.tools and not tools and not any(map(files[0].match, downloaded)):
        raise EdgeprobeError(
            f"{folder} holds no {' or '.join(benchmark.tools)}. Put the agent's tool schemas there."
        )
    # Of several, the one that lies nearest to the log.
    tools.sort(key=lambda path: -len(set(path.parents) & set(files[0].parents)))
    return files, tools[0] if tools else None


def _download(name: str) -> None:
    try:
        fetch([name])
    except EdgeprobeError as error:
        raise EdgeprobeError(
            f"`edgeprobe fetch {name}` failed. {error} Or give a folder that holds it with --data."
        ) from error


def _first_matches(folder: Path, patterns: Sequence[str]) -> list[Path]:
    """Return the files, at any depth, of the first pattern that has any. Copies count once."""
    for pattern in patterns:
        if paths := sorted(filter(Path.is_file, folder.rglob(pattern))):
            return sorted({file_sha256(path): path for path in reversed(paths)}.values())
    return []
