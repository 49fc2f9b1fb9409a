"""Writing results, and reading them back."""

import json
from pathlib import Path
from typing import Any

from edgeprobe.errors import EdgeprobeError
from edgeprobe.results.estimates import T
from edgeprobe.results.explorer import ExplorerData
from edgeprobe.results.run import About, Results
from edgeprobe.results.upgrade import upgrade_graphs, upgraded_results
from edgeprobe.settings import Settings
from edgeprobe.store.layout import GRAPHS, MANIFEST, RESULTS
from edgeprobe.store.manifest import read_manifest, read_settings
from edgeprobe.utils.files import write_atomically

FORMAT = "edgeprobe-results"
VERSION = 1


class DamagedResults(EdgeprobeError):
    """A results file that is not what any edgeprobe wrote."""


def as_saved(value: T) -> T:
    """Return a value as JSON gives it back: with lists and Python's numbers, and None for NaN."""
    saved: T = json.loads(
        json.dumps(value, default=lambda v: v.tolist()), parse_constant=lambda _: None
    )
    return saved


def write_json(path: Path, value: Any, *, indent: int | None = 1) -> None:
    write_atomically(path, json.dumps(value, indent=indent, allow_nan=False).encode() + b"\n")


def read_results(folder: Path) -> Results:
    # Results can stand alone, but a newer run folder must be named as such.
    if (folder / MANIFEST).exists():
        read_manifest(folder)
    path = folder / RESULTS
    try:
        saved = json.loads(path.read_bytes())
        about = saved["about"]
        if about["format"] != FORMAT or about["version"] > VERSION:
            raise EdgeprobeError(
                f"{path} has a format that this edgeprobe cannot read. Upgrade edgeprobe."
            )
        return upgraded_results(saved)
    except OSError as error:
        raise EdgeprobeError(
            f"Cannot read {path}: {error.strerror}. Give a run folder, after `edgeprobe analyze`."
        ) from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedResults(f"{path} is damaged. `edgeprobe analyze` writes it anew.") from error


def read_graphs(folder: Path, about: About) -> ExplorerData | None:
    """Return the explorer's data, if it is there and belongs to these results."""
    try:
        graphs: ExplorerData = json.loads((folder / GRAPHS).read_bytes())
        if graphs["analysis"] != about["analysis"]:
            return None
        upgrade_graphs(graphs)
        return graphs
    except (OSError, ValueError, KeyError, TypeError):
        return None


def saved_settings(folder: Path) -> Settings:
    """Return the settings of the saved results, so that further results can join them."""
    if (folder / RESULTS).exists():
        return Settings(**read_results(folder)["about"]["settings"])
    return read_settings(folder)
