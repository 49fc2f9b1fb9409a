"""What a page hands to its explorer (assets/explorer.js)."""

from base64 import b64encode
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from edgeprobe.results.estimates import tested
from edgeprobe.results.explorer import ExplorerData, TrajectoryView
from edgeprobe.results.run import Results, probe_of
from edgeprobe.utils.masking import current_masker
from edgeprobe.utils.text import reveal

# Past so many scores, a page would be slow to open, and those of single layers are left out.
MOST_SCORES = 4_000_000
_NAMES = {"attention": "Attention", "pooled": "The paper's probe"}


class Explorer(TypedDict):
    # Each is a `TrajectoryView`. On the page of `explain`, it also has `explained`, by call.
    trajectories: list[Any]
    # By "<target>/<scorer>": float32 logits in base64, which the page unpacks when they are chosen.
    scores: dict[str, str]
    thresholds: dict[str, list[float]]
    names: dict[str, str]
    # The state in which it opens.
    start: dict[str, str | int]
    note: NotRequired[str]


def scored_explorer(graphs: ExplorerData, best: str) -> Explorer:
    scores = graphs["scores"]
    kept = {key: own for key, own in scores.items() if not key.partition("/")[2].isdecimal()}
    is_whole = sum(map(len, scores.values())) <= MOST_SCORES
    kept |= scores if is_whole else {}
    scorers = (key.partition("/")[2] for key in kept)
    explorer = Explorer(
        trajectories=[masked_view(view) for view in graphs["trajectories"]],
        scores={k: b64encode(np.array(own, "<f4").tobytes()).decode() for k, own in kept.items()},
        thresholds=graphs["thresholds"],
        names={
            s: f"The probe on layer {s}" if s.isdecimal() else _NAMES.get(s, s) for s in scorers
        },
        start={"scorer": best},
    )
    if len(kept) < len(scores):
        explorer["note"] = (
            "The scores of single layers are too many for this page. graphs.json has them."
        )
    return explorer


def masked_view(view: TrajectoryView) -> TrajectoryView:
    """Return a view that is fit for a page: with credentials masked, and nothing invisible."""
    masker = current_masker()

    def shown(text: str) -> str:
        return reveal(masker.mask(text))

    def evidence(item: dict[str, Any]) -> dict[str, Any]:
        # A value may be a mere piece of a secret, which only the text round it can tell.
        excerpts = {
            side: item[side] and [reveal(piece) for piece in masker.pieces(item[side])]
            for side in ("output", "arguments")
        }
        values = (pieces[1] for side, pieces in excerpts.items() if pieces)
        places = {key: shown(item[key]) for key in ("in_output", "in_arguments")}
        return {"value": next(values, shown(item["value"])), **places, **excerpts}

    masked = view.copy()
    masked["id"] = shown(view["id"])
    masked["calls"] = [
        {
            "tool": shown(call["tool"]),
            "arguments": shown(call["arguments"]),
            "output": call["output"] and shown(call["output"]),
        }
        for call in view["calls"]
    ]
    masked["messages"] = [{**m, "text": shown(m["text"])} for m in view["messages"]]
    masked["evidence"] = {
        pair: {**edge, "shown": [evidence(item) for item in edge["shown"]]}
        for pair, edge in cast(dict[str, dict[str, Any]], view["evidence"]).items()
    }
    return masked


def best_scorer(results: Results) -> str:
    """Name the scorer with the highest AUROC on direct edges. A single layer is no candidate."""
    built_in = {
        "pooled": probe_of(results, "direct"),
        "attention": tested(results.get("relational")),
    }
    aurocs = {
        name: own["auroc"]
        for name, own in {**built_in, **results.get("scorers", {})}.items()
        if own
    }
    return max(aurocs, key=aurocs.__getitem__, default="pooled")
