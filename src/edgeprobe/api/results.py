"""Analysing stored runs."""

from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

from edgeprobe import pipeline
from edgeprobe.models.choice import ModelChoice
from edgeprobe.options import AnalysisOptions
from edgeprobe.results.comparison import Comparison
from edgeprobe.results.run import Results
from edgeprobe.utils.files import StrPath


def analyze(
    folder: StrPath,
    *,
    device: str = "auto",
    force: bool = False,
    show_secrets: bool = False,
    **options: Unpack[AnalysisOptions],
) -> Results:
    """Run experiments on a stored capture, redraw its report, and return its results.

    Example:
        >>> analyze("runs/a", oracle="typed", only=["direct"])["direct"]
    """
    with pipeline.using_runs([path := Path(folder)], path, force, show_secrets):
        return pipeline.analyze(path, ModelChoice(None, device), **options)


def report(folder: Path, *, force: bool = False) -> Results:
    """Redraw a run's page, figures and tables, and return the results that they show."""
    with pipeline.using_runs([folder], folder, force):
        return pipeline.report(folder)


def compare(
    folders: Iterable[StrPath],
    *,
    out: StrPath,
    device: str = "auto",
    force: bool = False,
    show_secrets: bool = False,
) -> Comparison:
    """Set analysed runs side by side in the folder `out`, and return its `comparison.json`.

    Example:
        >>> compare(["runs/a", "runs/b"], out="runs/both")["transfer"]
    """
    from edgeprobe.experiments.comparison.compare import compare_runs

    runs = [Path(folder) for folder in folders]
    with pipeline.using_runs(runs, Path(out), force, show_secrets):
        return compare_runs(runs, Path(out), device)
