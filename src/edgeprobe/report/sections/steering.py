"""Steering's table and map."""

from collections.abc import Iterator
from typing import Literal

from matplotlib.figure import Figure as Canvas

from edgeprobe.report.figure import BLUE, ORANGE, Figure, draw
from edgeprobe.report.table import HEAD_NAMES, Number, Row, Table, head_name, number
from edgeprobe.results.estimates import tested
from edgeprobe.results.interventions import SteeringOutcome
from edgeprobe.results.power import FEWEST_STEERING_TASKS, caution, shortfall
from edgeprobe.results.run import Results

STEERING = (
    "In a made-up shop task, the model looks up two orders and must refund one. The residual "
    "stream over one span of the conversation is replaced by that of a donor, in which the user "
    "asks for the other order. This does not depend on the run's logs."
)


def steering_table(results: Results) -> Table:
    steering = tested(results.get("steering"))
    rows: list[Row] = [
        {
            "Span": cell["span"],
            "Layers": "{}–{}".format(*cell["layers"]),
            "Moved": cell["donor"].get("moved", 0),
            "Copied": cell["donor"].get("copied", 0),
            "Control moved": cell["control"].get("moved", 0),
            "Control copied": cell["control"].get("copied", 0),
            "Δ margin": number(cell["margin"], "+.1f"),
            "Control Δ margin": number(cell["margin_control"], "+.1f"),
        }
        for cell in (steering["cells"] if steering else ())
    ]
    note = (
        f"Of {steering and steering['tasks']} shop tasks. Moved: the model takes its own other "
        "source's value. Copied: it takes a value that only the donor has."
    )
    return Table("steering", "Moving the choice of source", rows, note)


def knockout_table(results: Results) -> Table:
    steering = tested(results.get("steering"))
    cuts = (tested(steering["knockouts"]) if steering else None) or []
    rows: list[Row] = [
        {
            "Heads": len(cut["heads"]),
            "Tasks": cut["tasks"],
            "Wrong": cut["wrong"],
            "Wrong, random heads": cut["wrong_with_random"],
            "p": number(cut["p"], "p"),
            "Δ margin": Number(cut["margin"]["mean"], cut["margin"]["ci"], "+.2f"),
            "… less the random heads'": Number(beyond["mean"], beyond["ci"], "+.2f"),
        }
        for cut in cuts
        for beyond in [cut["margin_beyond_random"]]
    ]
    note = (
        "The heads that best name the source in the run's logs are set to zero while the model "
        "writes a call that it otherwise gets right. p is McNemar's, for the wrong choices, and is "
        "corrected for the rows. The margin is the right value's logit over the other source's: it "
        "can fall with no change of choice."
    )
    if cuts:
        heads = ", ".join(map(head_name, cuts[-1]["heads"]))
        note += f" The heads, best first: {heads}. {HEAD_NAMES}"
        note += caution(shortfall(cuts[-1]["tasks"], "tasks", FEWEST_STEERING_TASKS))
    return Table("knockout", "Knocking out the heads that point at the source", rows, note)


def steering_map(results: Results) -> Iterator[Figure]:
    if not (steering := tested(results.get("steering"))):
        return
    spans = list(dict.fromkeys(cell["span"] for cell in steering["cells"]))
    ranges = list(dict.fromkeys("{}–{}".format(*cell["layers"]) for cell in steering["cells"]))
    maps: dict[str, tuple[Literal["donor", "control"], SteeringOutcome, str]] = {
        "Source moved": ("donor", "moved", BLUE),
        "Moved by the control": ("control", "moved", BLUE),
        "Value copied": ("donor", "copied", ORANGE),
    }

    def paint(canvas: Canvas) -> None:
        panels = canvas.subplots(1, 3, sharey=True)
        for axes, (title, (side, outcome, colour)) in zip(panels, maps.items(), strict=True):
            for place, cell in enumerate(steering["cells"]):
                row, column = divmod(place, len(ranges))
                share = cell[side].get(outcome, 0) / steering["tasks"]
                axes.bar(column, 0.94, 0.96, row - 0.47, color=colour, alpha=0.04 + 0.56 * share)
                axes.text(column, row, f"{share:.0%}", ha="center", va="center")
            axes.set_xticks(range(len(ranges)), ranges)
            axes.set(title=title, xlabel="Layers", ylim=(len(spans) - 0.5, -0.5))
            axes.spines[:].set_visible(False)
        panels[0].set_yticks(range(len(spans)), spans)

    note = (
        f"The share of {steering['tasks']} shop tasks. The donor asks for the other item, and the "
        "control for the same one. Both have ids that the recipient lacks."
    )
    yield draw("steering_map", "Where the choice of source can be moved", note, 2.8, paint)
