"""Downloading public data sets. Each file is pinned by its hash."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from platformdirs import user_cache_path

from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.checks import FILE_BYTES
from edgeprobe.logs.source_schemas import Read, Schema, schema_file, tau2_schemas, tau_schemas
from edgeprobe.utils.files import sha256, write_atomically
from edgeprobe.utils.output import check_replacing, output
from edgeprobe.utils.progress import log


@dataclass(frozen=True)
class SchemaSource:
    """Tool schemas that a benchmark's logs lack, and that are read from its source files."""

    base_url: str
    extract: Callable[[Read], list[Schema]]
    # The file that they are saved in, and its SHA-256.
    name: str
    pinned: str


@dataclass(frozen=True)
class Download:
    base_url: str
    folder: str
    # Each file's path under both, with its git blob id or its SHA-256. The log comes first.
    files: dict[str, str]
    schemas: SchemaSource | None = None


_SCHEMA_HASHES = {
    ("tau-bench", "airline"): "d8cfd82569349eb7518f92db41545c58b9a20864b9582c450bedec0257382b7b",
    ("tau-bench", "retail"): "da43b49f4783a9aa82f97f125b2f4c9b56d053cc27e09903ad0ae075026d72ac",
    ("tau2-bench", "airline"): "256b99c122a4340c902979dd7a574454a93e8fbc7d1a3a50e5ca328842eb893d",
    ("tau2-bench", "retail"): "3918a502a9ed9cf7e378dae830b38534d32b6a5cd4da50d9c546150baf1ca0ea",
    ("tau2-bench", "telecom"): "5e8085016a7767e4cdaaaf9e3ffe552136e1be1374e33d7404ee55a3cdd092db",
}


def _github(repository: str, commit: str, path: str) -> str:
    return f"https://raw.githubusercontent.com/{repository}/{commit}/{path}"


def _schemas(
    benchmark: str, commit: str, domain: str, extract: Callable[[str, Read], list[Schema]]
) -> SchemaSource:
    base_url = _github(f"sierra-research/{benchmark}", commit, "")
    pinned = _SCHEMA_HASHES[benchmark, domain]
    return SchemaSource(base_url, partial(extract, domain), schema_file(benchmark, domain), pinned)


def _tau(name: str, blob: str) -> Download:
    commit = "59a200c6d575d595120f1cb70fea53cef0632f6b"
    base_url = _github("sierra-research/tau-bench", commit, "historical_trajectories")
    schemas = _schemas("tau-bench", commit, name.rpartition("-")[2], tau_schemas)
    return Download(base_url, "tau-bench", {f"{name}.json": blob}, schemas)


def _tau2(run: str, blob: str) -> Download:
    commit, agent = "a2c024725189473d2d7cea3a5cfdbcc67478e41f", "gpt-4.1-2025-04-14"
    base_url = _github("sierra-research/tau2-bench", commit, "data/tau2/results/final")
    files = {f"{agent}_{run}_{agent}_4trials.json": blob}
    domain, _, mode = run.partition("_")
    if mode != "default":  # An agent with no user has the user's tools too.
        return Download(base_url, "tau2-bench", files)
    # The runs were published with version 0.1.0. Later versions have other tools.
    release = "37199f36924c8896f5e048360691f8476cd89ba1"
    schemas = _schemas("tau2-bench", release, domain, tau2_schemas)
    return Download(base_url, "tau2-bench", files, schemas)


def _taskbench(domain: str, data: str, tools: str) -> Download:
    base_url = _github("microsoft/JARVIS", "c62e0faac76c4a2907cabe2cfe4bbe5f2e613400", "taskbench")
    files = {f"data_{domain}/data.json": data, f"data_{domain}/tool_desc.json": tools}
    return Download(base_url, "taskbench", files)


_TAU_RUNS = {
    "gpt-4o-airline": "a5f0d91569e740b949b37a181993b3f1822a86f4",
    "gpt-4o-retail": "27f588d9157513c3ad11de3db9e824021152d580",
    "sonnet-35-new-airline": "303ee85957d7c49d73a438179f35f062e51a1491",
    "sonnet-35-new-retail": "f2296500688950bac6c54578752ef134961aee06",
}
DOWNLOADS = {
    **{name: _tau(name, blob) for name, blob in _TAU_RUNS.items()},
    "tau2-airline": _tau2("airline_default", "f4847076cbf6e509098d22fbf26ff26a7f2b4603"),
    "tau2-retail": _tau2("retail_default", "b30d695834f16ddbb114e254e9fc35376d819f6b"),
    "tau2-telecom": _tau2("telecom_default", "bce33ce98057cb58d22815d328396d41bf9ef1ba"),
    "tau2-telecom-solo": _tau2("telecom_no-user", "adf312d7d06d79e385991a9a6526681631059bd2"),
    "taskbench-dailylife": _taskbench(
        "dailylifeapis",
        "ea5e70584a144d1ff7a9a246805bab7c7fe0f511",
        "c79202fcf0ade9b1f64f8d96ef7f18f180b8a15d",
    ),
    "taskbench-huggingface": _taskbench(
        "huggingface",
        "4c545595480bf029328ef7453ce114f78a6539ff",
        "e9d952c7dd74f6564c17f1b9b784f7f807e08506",
    ),
    "taskbench-multimedia": _taskbench(
        "multimedia",
        "9d6f07d1ba0f7f09ee8180fd05ee95cf42661a47",
        "1017ec3f33325a3ed6b6b7601d2adf6b0970d43f",
    ),
    "bfcl": Download(
        _github(
            "jibf/agent_hard_benchmark",
            "face722e03d726926a89bba057e46f2fce0a63ee",
            "gorilla/berkeley-function-call-leaderboard/result/deepseek-ai_DeepSeek-V3-0324",
        ),
        "bfcl",
        {"BFCL_v3_multi_turn_base_result.json": "d2d7ee97c630281da1f917e1d1a95ead6521320e"},
    ),
    "complexfuncbench": Download(
        "https://huggingface.co/datasets/zai-org/ComplexFuncBench/resolve/"
        "5dc7739343f8c87aee465931ba66db13a0fb5dd4",
        "complexfuncbench",
        {
            "ComplexFuncBench.jsonl": (
                "be1e0f5951b666f6543b946e915a431a39bbda1807481878eb331245276ac088"
            )
        },
    ),
    "toolhop": Download(
        "https://huggingface.co/datasets/bytedance-research/ToolHop/resolve/"
        "b439d7279af359fda46e8117ae4f0245b75f5c6b/data",
        "toolhop",
        {"ToolHop.json": "0a51f71a44b7025645e452123af3caf2e348301922af91778e268db0188a7fab"},
    ),
}


def fetch(
    names: Sequence[str], folder: Path | None = None, mirror: str | None = None, force: bool = False
) -> list[Path]:
    """Download data sets, by default τ-bench's runs. A file that is there and intact is kept."""
    names = [name.removesuffix(".json") for name in names or _TAU_RUNS]
    if unknown := set(names) - set(DOWNLOADS):
        raise EdgeprobeError(
            f"There is no data set {min(unknown)!r}. Choose from {', '.join(DOWNLOADS)}."
        )
    logs, missing, missing_schemas = [], {}, {}
    for download in map(DOWNLOADS.__getitem__, names):
        into = folder or user_cache_path("edgeprobe") / download.folder
        for name, pinned in download.files.items():
            if not _is_pinned(path := into / name, pinned):
                url = f"{(mirror or download.base_url).rstrip('/')}/{name}"
                missing[path] = url, pinned
        if (source := download.schemas) and not _is_pinned(into / source.name, source.pinned):
            missing_schemas[into / source.name] = source
        logs.append(into / next(iter(download.files)))
    for path in (*missing, *missing_schemas):
        # In the cache, a file that differs is a damaged download. Elsewhere it is the user's.
        with output(path, force=force or folder is None, is_file=True):
            if path.exists():
                check_replacing(path, "is not the pinned file")
    for path, (url, pinned) in missing.items():
        log.info("Downloading %s", url)
        write_atomically(path, _checked(_download(url), pinned, url))
    for path, source in missing_schemas.items():
        try:
            write_atomically(path, _schema_file(source, mirror))
        except EdgeprobeError as error:
            if not mirror:
                raise
            # A mirror may hold only the logs.
            log.warning("The tool schemas are missing, so give yours with --tools. %s", error)
    return logs


def _schema_file(source: SchemaSource, mirror: str | None) -> bytes:
    base_url = (mirror or source.base_url).rstrip("/")
    log.info("Reading %s from the source files at %s", source.name, base_url)
    try:
        schemas = source.extract(lambda name: _download(f"{base_url}/{name}").decode())
        data = f"{json.dumps(schemas, indent=1)}\n".encode()
    except (SyntaxError, ValueError, TypeError, LookupError, RecursionError, MemoryError):
        data = b""  # These are not the pinned sources, as the check then says.
    return _checked(data, source.pinned, f"{source.name} from {base_url}")


def _is_pinned(path: Path, pinned: str) -> bool:
    return path.is_file() and _has_hash(path.read_bytes(), pinned)


def _has_hash(data: bytes, pinned: str) -> bool:
    return pinned in (hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest(), sha256(data))


def _download(url: str) -> bytes:
    try:
        with urlopen(url, timeout=60) as response:
            data: bytes = response.read(FILE_BYTES)
    except (OSError, HTTPException, ValueError) as error:
        raise EdgeprobeError(
            f"Cannot download {url}: {error}. Check the network, or name a mirror with --source."
        ) from error
    return data


def _checked(data: bytes, pinned: str, name: str) -> bytes:
    if not _has_hash(data, pinned):
        raise EdgeprobeError(
            f"{name} is not the pinned file (hash {pinned}), so it was not saved. "
            "Try again, or name a mirror with --source."
        )
    return data
