"""Where a model's files are: a folder, or a commit on the hub. An adapter also has a base."""

import json
from dataclasses import dataclass
from pathlib import Path

from transformers.utils.hub import cached_file

from edgeprobe.errors import EdgeprobeError, first_line

CONFIG = "config.json"
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
# In a recorded revision, it stands between the base's and the adapter's.
WITH_ADAPTER = "+adapter:"


@dataclass(frozen=True)
class Location:
    name: str
    # On the hub. A folder has none.
    commit: str | None = None

    def file(self, name: str) -> Path | None:
        cached = cached_file(
            self.name, name, revision=self.commit, _raise_exceptions_for_missing_entries=False
        )
        return Path(cached) if cached else None


def locate(name: str, revision: str | None) -> tuple[Location, Location | None]:
    """Return the full model's location, and the adapter's if `name` holds one."""
    of_base, _, of_own = (revision or "").rpartition(WITH_ADAPTER)
    own = _at_commit(name, of_own)
    if not (path := own.file(ADAPTER_CONFIG)):
        return own, None
    settings = json.loads(path.read_bytes())
    if (kind := settings.get("peft_type")) != "LORA":
        raise EdgeprobeError(f"{name} holds a {kind} adapter, and only LoRA is read. Merge it.")
    if not own.file(ADAPTER_WEIGHTS):
        raise EdgeprobeError(
            f"{name} has no {ADAPTER_WEIGHTS}. Save it as safetensors: pickles are not read."
        )
    if own.commit is None and own.file(CONFIG):
        return own, own
    if not (base := settings.get("base_model_name_or_path")):
        raise EdgeprobeError(f"{path} names no base model. Set base_model_name_or_path there.")
    try:
        return _at_commit(base, of_base or settings.get("revision")), own
    except (OSError, ValueError) as error:
        raise EdgeprobeError(
            f"Cannot find {base}, the base of the adapter {name}: {first_line(error).rstrip('.')}. "
            f"Correct base_model_name_or_path in {ADAPTER_CONFIG}."
        ) from error


def _at_commit(name: str, revision: str | None) -> Location:
    # A hash of files or of weights names nothing that could be fetched.
    asked = Location(name, None if not revision or ":" in revision else revision)
    if Path(name).is_dir():
        if asked.commit:
            raise EdgeprobeError(f"{name} is a folder, which has no revisions. Drop --revision.")
        return asked
    path = asked.file(CONFIG) or asked.file(ADAPTER_CONFIG)
    # The hub's cache keeps each file in a folder named after its commit.
    return Location(
        name, Path(str(path or cached_file(name, CONFIG, revision=asked.commit))).parent.name
    )
