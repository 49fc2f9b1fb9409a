"""Patching's tables and figure."""

from collections.abc import Iterator

from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator

from edgeprobe.report.figure import BLUE, GREY, INK, Figure, draw
from edgeprobe.report.table import Number, Row, Table, number
from edgeprobe.results.estimates import Mean, tested
from edgeprobe.results.interventions import Shift
from edgeprobe.results.power import caution, shortfall
from edgeprobe.results.run import Results

PATCHING = (
    "The two conversations of a minimal pair differ in one edge. At one layer, the source call's "
    "vector in one of them is replaced by the other's, the donor's. If that vector carries the "
    "edge, the probe should move toward the donor's answer. The control is a donor with the same "
    "answer as the recipient."
)


def _mean(mean: Mean | None) -> Number | None:
    return Number(mean["mean"], mean["ci"], "+.2g") if mean else None


def _corrected(mean: Mean) -> Number | None:
    ends = mean.get("ci_simultaneous")
    return Number(mean["mean"], ends, "+.2g") if ends else None


def _shift(oracle: str, shift: Shift) -> Row:
    return {
        "Oracle": oracle,
        "Layer": shift["layer"],
        "Δ toward the donor": _mean(shift["donor"]),
        "… corrected": _corrected(shift["donor"]),
        "Pairs toward it": number(shift["share_toward_donor"], ".0%"),
        "Beyond the control": _mean(shift["beyond_control"]),
    }


def patching_tables(results: Results) -> Iterator[Table]:
    latest = results.get("patching")
    every = [latest, *latest.get("other_oracles", {}).values()] if latest else []
    patchings = [patched for tried in every if (patched := tested(tried))]
    hooked = {p["oracle"]: forward for p in patchings if (forward := tested(p["forward"]))}
    note = "".join(
        f"{p['oracle'].capitalize()}: {p['patched']} of {p['pairs']} minimal pairs, from "
        f"{p['tasks']} groups of tasks; {p['with_control']} have a control."
        f"{caution(shortfall(p['tasks']))} "
        for p in patchings
    )
    note += (
        "Δ is in the probe's probability. The patched vector is the probe's own input, so a shift "
        "here says nothing of what the model does with it. The corrected interval holds for all "
        "layers."
    )
    rows = [_shift(p["oracle"], shift) for p in patchings for shift in p["feature"]]
    yield Table("feature_patch", "Feature-level patch at the source call", rows, note)

    largest = max((forward["self_patch"] for forward in hooked.values()), default=0)
    note = (
        "The model runs on from the patch, and only the target call's vector is read anew. "
        f"Patching a call with its own vector changed nothing by more than {largest:g}."
    )
    rows = [_shift(oracle, s) for oracle, forward in hooked.items() for s in forward["layers"]]
    yield Table("forward_patch", "Forward-hook patch, read at the target call", rows, note)

    rows = [
        {
            "Oracle": oracle,
            "Layer": at["layer"],
            "Pairs": forward["pairs"],
            "Changed": at["moved"],
            "To the donor's edge": at["moved_toward_donor"],
            "Changed by control": at["moved_by_control"],
            "ΔNLL of the donor's call": _mean(at["delta_nll"]),
        }
        for oracle, forward in hooked.items()
        for at in forward["behaviour"]
    ]
    note = "Calls are written greedily. ΔNLL is for each token; negative is toward the donor."
    yield Table("behaviour", "The model's own target call under the patch", rows, note)


def patch_profile(results: Results) -> Iterator[Figure]:
    if not (patching := tested(results.get("patching"))):
        return
    hooked = forward["layers"] if (forward := tested(patching["forward"])) else []

    def paint(canvas: Canvas) -> None:
        feature, share, hook = canvas.subplots(1, 3)
        panels = (feature, "Feature level", patching["feature"]), (hook, "Forward hook", hooked)
        for axes, title, shifts in panels:
            # The control stands a little to the right, so that both can be seen.
            beside = max((s["layer"] for s in shifts), default=0) / 40
            donors = {float(s["layer"]): s["donor"] for s in shifts}
            controls = {s["layer"] + beside: s["control"] for s in shifts if s["control"]}
            for label, at, colour, mark in (
                ("donor", donors, BLUE, "o"),
                ("control", controls, GREY, "s"),
            ):
                means = [mean["mean"] for mean in at.values()]
                axes.plot(list(at), means, mark, color=colour, markersize=4, label=label)
                for place, mean in at.items():
                    axes.plot([place, place], mean["ci"], color=colour)
            axes.axhline(0, color=INK, linewidth=0.6, linestyle=":")
            axes.set(title=title, xlabel="Layer", ylabel="Δ toward the donor")
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        shares = {str(s["layer"]): s["share_toward_donor"] for s in patching["feature"]}
        share.bar(list(shares), list(shares.values()), color=GREY)
        share.set(
            title="Feature level", xlabel="Layer", ylabel="Share of pairs toward it", ylim=(0, 1)
        )
        feature.legend()

    note = f"Under the {patching['oracle']} oracle, with 95% intervals over tasks."
    yield draw("patching", "Patching, layer by layer", note, 2.8, paint)
