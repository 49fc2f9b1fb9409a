"""The record of what a run folder holds, and of how it was made."""

import json
import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.collector import InputFile
from edgeprobe.settings import Settings
from edgeprobe.store.layout import CONTENTS, MANIFEST, PARTS, SETTINGS, SITES
from edgeprobe.utils.files import write_atomically
from edgeprobe.utils.records import Record

FORMAT = "edgeprobe-run"
VERSION = 4


class AdapterInfo(Record):
    """A LoRA adapter, which the model's `name` holds, and the model that it is applied to."""

    revision: str
    base: str
    base_revision: str


class ModelInfo(Record):
    name: str
    # The hub's commit, or a hash of a folder's weights and configuration.
    revision: str
    dtype: str
    blocks: int
    width: int
    context_length: int | None
    # These two are written only where they apply, so that a plain model's record stays as it was.
    adapter: AdapterInfo | None = Field(None, exclude_if=lambda value: value is None)
    quantization: str | None = Field(None, exclude_if=lambda value: value is None)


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

    @classmethod
    def parse(cls, text: str) -> Self:
        numbers = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", str(text))
        if not (numbers and 1 <= int(numbers[1]) <= int(numbers[2])):
            raise EdgeprobeError(
                f"--shard takes K/N, with K from 1 to N and N under 10,000, not {text!r}."
            )
        return cls(number=int(numbers[1]), of=int(numbers[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    def folder(self, run: Path) -> Path:
        return run / PARTS / f"{self.number}-of-{self.of}"


class Manifest(Record):
    format: str = FORMAT
    version: int = VERSION
    software: dict[str, str]
    model: ModelInfo
    # How many the model has. None in a run that an earlier release captured.
    parameters: int | None = None
    template: TemplateInfo
    inputs: tuple[InputFile, ...]
    trajectories_sha256: str
    tokens_sha256: str
    calls: int
    # Calls beyond the model's context length.
    left_out: tuple[int, ...]
    notes: dict[str, int]
    on_policy: bool = False
    # The device and software, if the user loaded the model: its revision then does not say all.
    loaded_on: str | None = None
    sites: tuple[str, ...] = SITES
    # None in a run without the relational probes' inputs.
    layouts_sha256: str | None = None
    # Whether the shards also hold `layout.EDGE_SITES`.
    has_edge_sites: bool = False
    # In each block, of those whose attention is stored.
    heads: tuple[int, ...] = ()
    part: Part | None = None
    shards: tuple[Shard, ...] = ()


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
    """Read the manifest, or return None if a run can start here and overwrite nothing."""
    if (folder / MANIFEST).exists():
        return read_manifest(folder)
    for name in CONTENTS:
        if (folder / name).exists():
            raise EdgeprobeError(
                f"{folder} is no run folder, and a run would overwrite its {name}. "
                "Choose another folder."
            )
    return None


def write_manifest(folder: Path, manifest: Manifest) -> None:
    newest = manifest.model_copy(update={"version": VERSION})
    write_atomically(folder / MANIFEST, newest.model_dump_json(indent=1).encode())


def write_settings(folder: Path, settings: Settings) -> None:
    write_atomically(folder / SETTINGS, settings.model_dump_json(indent=1).encode())


def stored_oracle(folder: Path) -> str | None:
    """Return the oracle that the folder's last `run` or `capture` was given, if there was one."""
    return read_settings(folder).oracle if (folder / SETTINGS).exists() else None


def read_settings(folder: Path) -> Settings:
    """Read the settings that the folder's last `run` or `capture` was given."""
    path = folder / SETTINGS
    try:
        return (
            Settings.model_validate(json.loads(path.read_bytes())) if path.exists() else Settings()
        )
    except (OSError, ValueError) as error:
        raise EdgeprobeError(f"{path} is damaged. Delete it to use the defaults.") from error
