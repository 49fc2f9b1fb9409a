"""What a run's data and edges cannot show, whatever its scores."""

from edgeprobe.graphs.oracles import STRING_ORACLES
from edgeprobe.logs.trajectory import COPIED
from edgeprobe.report.table import Table
from edgeprobe.results.estimates import tested
from edgeprobe.results.run import About, Results

SHOP_TOOLS = {
    "find_customer", "list_orders", "get_order", "get_product", "get_policy", "track_parcel",
    "refund", "place_order", "send_voucher", "print_labels", "book_pickup", "open_claim",
    "send_reminder",
}  # fmt: skip
_FEWEST_SHOP_TOOLS = 4
# From this F1 on, a string oracle's edges are as good as the run's own.
_SAME_EDGES = 0.95


def is_shop(about: About) -> bool:
    """Tell the built-in shop by its tools, since its logs may also have come through a file."""
    known = len(SHOP_TOOLS.intersection(about["tools"]))
    # A model that acts in the shop may also call tools that do not exist.
    return known >= _FEWEST_SHOP_TOOLS and known > len(about["tools"]) / 2


def limits(results: Results) -> dict[str, str]:
    """Return the limits that apply to this run, each under "Data" or "Edges"."""
    by_subject = {}
    if is_shop(results["about"]):
        by_subject["Data"] = (
            "The data are synthetic: a program made up the built-in shop's tasks and outputs. "
            "Real logs may give another result."
        )
    if string_match := _string_match(results):
        by_subject["Edges"] = f"{string_match} So this run cannot show more than copying."
    return by_subject


def limits_table(results: Results) -> Table:
    rows = [{"Of": subject, "Limit": limit} for subject, limit in limits(results).items()]
    return Table("limits", "What this run cannot show", rows)


def _string_match(results: Results) -> str | None:
    about, compared = results["about"], tested(results.get("oracles"))
    if (oracle := about["settings"]["oracle"]) in STRING_ORACLES:
        return (
            f"The {oracle} oracle is a string match: it misses an output that was used but not "
            "copied, and counts a value that recurs by chance."
        )
    if oracle == "provided" and about["edge_kinds"] == [COPIED]:
        return "Every edge is a copied value, which a string match finds too."
    for agreed in compared["agreement"] if compared else ():
        if agreed["oracle"] in STRING_ORACLES and (agreed["f1"] or 0) >= _SAME_EDGES:
            return f"A string match finds nearly the same edges (F1 {agreed['f1']:.2f})."
    return None
