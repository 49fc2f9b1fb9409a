"""A probe to take away: a JSON card, and its weights as safetensors beside it."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import safetensors.numpy
from pydantic import Field, FiniteFloat
from scipy.special import expit

from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.results.questions import HeldOut
from edgeprobe.store.layout import ATTENTION_STATS, PROBE
from edgeprobe.store.manifest import ModelInfo, TemplateInfo
from edgeprobe.utils.arrays import Floats
from edgeprobe.utils.files import sha256, write_atomically
from edgeprobe.utils.records import Record

VERSION = 1


class Calibration(Record):
    slope: FiniteFloat
    offset: FiniteFloat

    def chances(self, logits: Floats) -> Floats:
        chances: Floats = expit(self.slope * logits + self.offset)
        return chances


class Trained(Record):
    oracle: str
    C: float
    groups: int
    pairs: int
    edges: int
    trajectories_sha256: str


class Card(Record):
    format: Literal["edgeprobe-probe"] = "edgeprobe-probe"
    version: int = VERSION
    reader: Literal["attention"] = "attention"
    site: Literal["arguments to output"] = "arguments to output"
    model: ModelInfo
    template: TemplateInfo
    heads: tuple[int, ...]
    trained: Trained
    calibration: Calibration
    # A probability at or above it is an edge.
    threshold: Annotated[float, Field(ge=0, le=1)]
    held_out: HeldOut
    weights_sha256: str = ""


@dataclass(frozen=True)
class SavedProbe:
    card: Card
    # (heads, 3)
    weights: Floats
    intercept: float
    # The `call_marks` of the calls that it was fitted on. None if its file does not say.
    trained_calls: frozenset[int] | None

    def chances(self, features: Floats) -> Floats:
        """Return edge probabilities from attention features of shape (outputs, heads, 3)."""
        return self.card.calibration.chances(np.tensordot(features, self.weights) + self.intercept)


def call_marks(trajectory: Trajectory) -> list[int]:
    """Return a 64-bit hash for each call, of it and the requests, calls and outputs before it.

    Ids, tool schemas and the system prompt are left out, so a conversation is known again in
    another file or format. So is the start of one that has since gone on.
    """
    digest, marks = hashlib.sha256(), []
    for message in trajectory.messages:
        if message.role in ("user", "tool"):
            digest.update(json.dumps([message.role, message.content]).encode())
        for call in message.calls:
            digest.update(json.dumps([call.name, call.arguments], sort_keys=True).encode())
            marks.append(int.from_bytes(digest.digest()[:8]))
    return marks


def write_probe(
    path: Path, card: Card, weights: Floats, intercept: float, trained_calls: Iterable[int]
) -> None:
    arrays = {
        "weights": weights.reshape(-1, len(ATTENTION_STATS)),
        "intercept": np.array([intercept]),
        "trained_calls": np.array(sorted(trained_calls), np.uint64),
    }
    data = safetensors.numpy.save(arrays)
    write_atomically(path.with_suffix(".safetensors"), data)
    card = card.model_copy(update={"weights_sha256": sha256(data)})
    write_atomically(path, card.model_dump_json(indent=1).encode())


def read_probe(given: Path) -> SavedProbe:
    """Read a probe from either of its two files, or from the run folder that holds them."""
    path = given / PROBE if given.is_dir() else given
    path = path.with_suffix(".json") if path.suffix == ".safetensors" else path
    remedy = f"Give the {PROBE} of a run folder, with its .safetensors file beside it."
    try:
        raw = json.loads(path.read_bytes())
        if raw["format"] == "edgeprobe-probe" and raw["version"] > VERSION:
            raise EdgeprobeError(
                f"{path} has format version {raw['version']}, and this edgeprobe reads up to "
                f"version {VERSION}. Upgrade edgeprobe."
            )
        card, data = Card.model_validate(raw), path.with_suffix(".safetensors").read_bytes()
    except OSError as error:
        raise EdgeprobeError(f"Cannot read {error.filename}: {error.strerror}. {remedy}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise EdgeprobeError(f"{path} is damaged or is no probe. {remedy}") from error
    if sha256(data) != card.weights_sha256:
        raise EdgeprobeError(f"The weights beside {path} are damaged or another probe's. {remedy}")
    arrays = safetensors.numpy.load(data)
    calls = frozenset(arrays["trained_calls"].tolist()) if "trained_calls" in arrays else None
    return SavedProbe(card, arrays["weights"], float(arrays["intercept"][0]), calls)
