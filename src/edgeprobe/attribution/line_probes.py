"""Two linear probes on a line's mean residual: is it a request, and does it delegate?

They are trained on model-written lines (lines/), none of which comes from an agent's log.
`python -m edgeprobe.attribution.line_probes` fits the default model's again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from platformdirs import user_cache_path

from edgeprobe.attribution.line_vectors import line_vectors
from edgeprobe.attribution.reader import Reader
from edgeprobe.errors import EdgeprobeError
from edgeprobe.graphs.passages import plain
from edgeprobe.models.choice import ModelChoice
from edgeprobe.probes.features import Columns
from edgeprobe.probes.linear import LinearProbe
from edgeprobe.store.layout import Tensors
from edgeprobe.utils.arrays import Bools, Floats
from edgeprobe.utils.files import sha256, write_atomically
from edgeprobe.utils.progress import log, progress

DATA = Path(str(files("edgeprobe.attribution"))) / "lines"
SHIPPED = DATA / "default-model.safetensors"
# Each probe's folders of positive and negative lines.
TASKS = {"request": ("request", "other"), "delegation": ("delegating", "own")}
DEPTH, C = 11 / 28, 0.02


def training_set(task: str) -> tuple[list[str], Bools, list[str]]:
    """Return a probe's lines, their labels, and the name of each one's file."""
    rows = [
        (plain(line), folder == TASKS[task][0], path.stem)
        for folder in TASKS[task]
        for path in sorted((DATA / folder).glob("*.txt"))
        for line in path.read_text("utf-8").splitlines()
    ]
    lines, labels, kinds = zip(*rows, strict=True)
    return list(lines), np.array(labels), list(kinds)


def probe_layer(reader: Reader) -> int:
    return max(round(DEPTH * len(reader.engine.blocks)), 1)


def fit_line_probe(vectors: Floats, labels: Bools) -> Floats:
    """Return the weights on (lines, d) vectors, and then the intercept."""
    columns = Columns(np.ascontiguousarray(vectors, np.float32), np.arange(len(vectors)))
    weights, intercept = LinearProbe(C).weights(columns, labels)
    return np.append(weights, intercept).astype(np.float32)


def fit_probes(reader: Reader) -> Tensors:
    """Return each probe's weights, (2, d + 1): on the embedding layer, and on the probes' layer."""
    sets, layer = {task: training_set(task) for task in TASKS}, probe_layer(reader)
    weights = {}
    total = sum(len(lines) for lines, _, _ in sets.values())
    with progress(
        "Fitting this model's request probe, which is needed only once", total
    ) as advance:
        for task, (lines, labels, _) in sets.items():
            vectors = line_vectors(reader, lines, layer, advance)
            weights[task] = np.stack([fit_line_probe(vectors[:, k], labels) for k in (0, 1)])
    return weights


def fitted_for(reader: Reader) -> str:
    """Hash all that the probes' weights depend on."""
    texts = (path.read_text("utf-8") for path in sorted(DATA.glob("*/*.txt")))
    return sha256(repr([reader.checkpoint.revision, DEPTH, C, *texts]).encode())


def save_probes(path: Path, reader: Reader, weights: Tensors) -> None:
    write_atomically(path, safetensors.numpy.save(weights, {"fitted_for": fitted_for(reader)}))


@dataclass(frozen=True)
class LineProbes:
    reader: Reader
    weights: Tensors

    @classmethod
    def of(cls, reader: Reader) -> Self:
        """Load this model's probes, or fit them and keep them in the user's cache."""
        key = fitted_for(reader)
        cached = user_cache_path("edgeprobe") / "probes" / f"{key}-{reader.dtype}.safetensors"
        for path in filter(Path.exists, (SHIPPED, cached)):
            with safetensors.safe_open(path, "numpy") as file:
                if file.metadata()["fitted_for"] == key:
                    return cls(reader, {task: file.get_tensor(task) for task in TASKS})
        weights = fit_probes(reader)
        try:
            save_probes(cached, reader, weights)
        except EdgeprobeError as error:
            log.warning("The request probe will be fitted again next time. %s", error)
        return cls(reader, weights)

    def logits(self, lines: Sequence[str], *, rough: bool = False) -> Floats:
        """Return, for each line, the logits that it is a request and that it delegates.

        `rough` ones are read from the embedding layer, for which no block is run.
        """
        if not lines:
            return np.empty((0, len(TASKS)))
        vectors = line_vectors(self.reader, lines, 0 if rough else probe_layer(self.reader))[:, 1]
        weights = np.stack([self.weights[task][0 if rough else 1] for task in TASKS], axis=1)
        logits: Floats = vectors @ weights[:-1] + weights[-1]
        return logits


if __name__ == "__main__":
    default = Reader.of(ModelChoice(None, dtype="float32"))
    save_probes(SHIPPED, default, fit_probes(default))
