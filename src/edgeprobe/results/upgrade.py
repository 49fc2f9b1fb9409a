"""Bringing results that an earlier release saved to today's shape, as they are opened.

No other module knows what those files lack. A figure that was not measured becomes None, and a
test that was not made becomes "not testable". Today's files pass through unchanged.
"""

from collections.abc import Iterator
from typing import Any

from edgeprobe.results.estimates import NotTestable, tested
from edgeprobe.results.run import EXPERIMENTS, Results
from edgeprobe.results.rungs import findings

# Figures that may be missing, with keys that mark the kind of part that should have them.
_LATER_FIGURES = {
    ("p",): {"delta", "p_not_positive"},
    ("ci_simultaneous",): {"auroc", "sign_resolved"},
    ("above_chance",): {"within_tool_pair", "best", "chosen"},
    ("mcnemar_p",): {"perturbed", "fisher_p"},
    ("bits", "baseline_bits", "least_found"): {"scorer", "baseline", "gain"},
    ("ladder", "has_random_weights", "finding"): {"probe_minus_this", "minus_baselines"},
    ("bilinear",): {"training_gap", "layer_0"},
}
_OUR_PARTS = (*EXPERIMENTS, "counterfactual", "scorers")


def upgraded_results(saved: Any) -> Results:
    saved["about"].setdefault("grouping", None)
    saved["about"]["model"].setdefault("parameters", None)
    for part in _objects_in([saved.get(name) for name in _OUR_PARTS]):
        for figures, keys in _LATER_FIGURES.items():
            if keys <= part.keys():
                part |= {figure: None for figure in figures if figure not in part}
        if {"plan_shift", "drift_auroc"} <= part.keys():
            # It was measured in the paper's way, with nothing taken off.
            part.setdefault("plan_shift_paper", part["plan_shift"])
    for headline in (saved, tested(saved.get("typed_oracle")) or {}):
        if nulls := tested(headline.get("random_label")):
            nulls.setdefault("joint", None)
    if random := tested(saved.get("random_init")):
        untested = _not_measured("analyze --only random_init")
        random.setdefault("ladder", {"probe": untested, "relational": untested})
        random.setdefault("ladder_with_text", {})
    if ladder := tested(saved.get("ladder")):
        for scorer in ("transitive", "bilinear"):
            ladder.setdefault(scorer, _not_measured("analyze --only ladder"))
    if steering := tested(saved.get("steering")):
        steering.setdefault("knockouts", _not_measured("patch"))
    results: Results = saved
    results["finding"] = findings(results) | saved.get("finding", {})
    return results


def upgrade_graphs(saved: Any) -> None:
    saved.setdefault("thresholds", {})
    for trajectory in saved["trajectories"]:
        if "messages" not in trajectory:
            # Without the conversation, the calls and their outputs are still known.
            trajectory["messages"] = [
                {"role": role, "text": "", "calls": [call]}
                for call in range(len(trajectory["calls"]))
                for role in ("assistant", "tool")
            ]


def _not_measured(command: str) -> NotTestable:
    reason = f"these results are from an earlier release, and `edgeprobe {command}` adds it"
    return NotTestable(status="not testable", reason=reason)


def _objects_in(value: object) -> Iterator[dict[str, Any]]:
    """Yield every JSON object within a value, the inner ones first, so that each can be changed."""
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _objects_in(child)
    if isinstance(value, dict):
        yield value
