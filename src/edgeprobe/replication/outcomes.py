"""What the steps have left: each one's results, or the reason that there are none."""

import json
from collections.abc import Mapping
from typing import Any

from edgeprobe.errors import EdgeprobeError
from edgeprobe.replication.plan import Plan, RunSteps
from edgeprobe.replication.progress import Progress, Step
from edgeprobe.results.estimates import NotTestable, tested
from edgeprobe.results.files import read_results
from edgeprobe.results.replication import Estimate
from edgeprobe.results.run import MODES

# A part of some results, or a NotTestable that says why there is none.
Part = Any
_VALUES = {"auroc": "ci", "delta": "ci", "cohens_d": "cohens_d_ci", "mean": "ci"}


def lacking(reason: str) -> NotTestable:
    return NotTestable(status="not testable", reason=reason)


def reason_of(part: Part) -> str | None:
    return None if tested(part) is not None else str(part["reason"])


def at(part: Part, path: str) -> Part:
    """Follow keys and list indexes, with dots between them. A reason on the way is passed on."""
    for key in path.split("."):
        if reason_of(part):
            break
        within = dict(enumerate(part)) if isinstance(part, list) else part
        index = int(key) if isinstance(part, list) else key
        if index not in within:
            return lacking(f"{key} was not run")
        part = (
            lacking("it is not defined on these data") if within[index] is None else within[index]
        )
    return part


def estimate(part: Part) -> Estimate | None:
    """Return a number, a score, a difference, an effect size or a mean in one shape."""
    if part is None or reason_of(part):
        return None
    if not isinstance(part, Mapping):
        return Estimate(value=part, ci=None)
    value, interval = next((part[key], part[ci]) for key, ci in _VALUES.items() if key in part)
    return None if value is None else Estimate(value=value, ci=interval)


class Outcomes:
    def __init__(self, plan: Plan, progress: Progress) -> None:
        self.plan, self.recipe, self._progress = plan, plan.recipe, progress
        self._read: dict[Step, Part] = {}

    @property
    def main(self) -> RunSteps:
        return self.plan.runs[self.recipe.main][0]

    def of(self, step: Step | None) -> Part:
        """Return what a step saved. None stands for a step that the recipe does not have."""
        if step is None:
            return lacking("it is not in this recipe")
        if step not in self._read:
            reason = self._progress.why_not(step)
            self._read[step] = lacking(reason) if reason else _saved(step)
        return self._read[step]

    def counterfactual(self, run: RunSteps) -> Part:
        is_live = run.perturb is not None and run.perturb.arguments["live"]
        return at(self.of(run.perturb), f"counterfactual.{MODES[is_live]}")

    def patching(self, run: RunSteps, oracle: str | None = None) -> Part:
        results = self.of(run.patches.get(oracle))
        if reason_of(results):
            return results
        # The oracle that was patched last stands first, and holds the others.
        latest, wanted = results["patching"], oracle or results["about"]["settings"]["oracle"]
        is_latest = latest["options"]["oracle"] == wanted
        return latest if is_latest else at(latest["other_oracles"], wanted)


def _saved(step: Step) -> Part:
    try:
        if step.kind == "transfer":
            return json.loads(step.product.read_bytes())
        return read_results(step.product.parent)
    except (EdgeprobeError, OSError, ValueError):
        return lacking(f"{step.product} is damaged. Delete it, and start the same command again.")
