"""The page of a replication: each of the paper's tables and figures, beside ours."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from edgeprobe.report.figure import Figure
from edgeprobe.report.page import Sections, write_page
from edgeprobe.report.replication_figures import OURS, PAPER, STRICT, layer_figure, trend_figure
from edgeprobe.report.sections import arcs, charts, counterfactual, patching
from edgeprobe.report.sizes import SCORERS
from edgeprobe.report.table import Number, Row, Table
from edgeprobe.results.explorer import ExplorerData
from edgeprobe.results.replication import Estimate, Exhibit, Finding, Replication, Scores
from edgeprobe.results.run import Results


def write_replication(
    folder: Path, replication: Replication, main: Results | None, graphs: ExplorerData | None
) -> None:
    """Write the page. `main` and `graphs` are the main benchmark's, under the paper's settings."""
    tables = {exhibit["name"]: _table(exhibit) for exhibit in replication["exhibits"]}
    figures = _run_figures(main, graphs) if main else {}
    sections: Sections = {
        "The setting, and the claims": [differences(replication), claims(replication)],
        "Benchmarks": [benchmarks(replication), *trend_figure(replication), *finding(replication)],
        "Direct edges": [
            tables["table_1"],
            *layer_figure(replication),
            *figures.get("7", ()),
            tables["table_4"],
            tables["controls"],
        ],
        "Transitive edges": [
            *figures.get("2", ()),
            *(tables[name] for name in ("chains", "table_3", "second_model", "uses")),
        ],
        "Changed outputs": [tables["perturbed"], *figures.get("5", ()), *figures.get("6", ())],
        "Patching": [*figures.get("8", ()), *(tables[f"table_{n}"] for n in range(5, 9))],
        "The claims' tests": [_tests(replication), _rules(replication)],
        "How it was run": [_choices(replication), _runs(replication), undone(replication)],
    }
    strict, paper = (replication["settings"][kind] for kind in ("strict", "paper"))
    columns = (
        f"“{OURS}” has the {paper['oracle']} oracle and groups by {paper['group_by']}. “{STRICT}” "
        f"has the {strict['oracle']} oracle and groups by {strict['group_by']}. Brackets hold 95% "
        "intervals. Ours allow for what the folds share, which the paper's do not."
    )
    title = f"Our figures beside the paper's: the recipe “{replication['recipe']}”"
    write_page(folder, sections, title, [*filter(None, (replication["about"], columns))])


def differences(replication: Replication) -> Table:
    rows: list[Row] = [
        {"What": own["what"], "Here": own["here"], "In the paper": own["paper"]}
        for own in replication["differences"]
    ]
    return Table("differences", "What differs from the paper's setting", rows)


def claims(replication: Replication) -> Table:
    rows: list[Row] = [
        {
            "The paper's claim": f"{number}. {claim['claim']}",
            "Under its settings": claim["ours"]["answer"],
            "Under the stricter ones": claim["strict"]["answer"],
        }
        for number, claim in enumerate(replication["claims"], 1)
    ]
    return Table("claims", "Did each claim hold here?", rows, replication["rule"])


def _cell(estimate: Estimate | None, form: str = ".3f") -> Number | int | None:
    if estimate and form == "count":
        return round(estimate["value"])
    return Number(estimate["value"], estimate["ci"], form) if estimate else None


def _table(exhibit: Exhibit) -> Table:
    lines, strict = (
        exhibit["lines"],
        STRICT if exhibit["has_strict_analysis"] else "Ours, controlled",
    )
    # A remark on every line is made once.
    remarks = {line["remark"] for line in lines}
    shared = remarks.pop() if len(remarks) == 1 else ""
    rows: list[Row] = [
        {
            "What": line["label"],
            PAPER: _cell(line["paper"], line["form"]),
            OURS: _cell(line["ours"], line["form"]),
            strict: _cell(line["strict"], line["form"]),
            "Remark": "" if shared else line["remark"],
        }
        for line in lines
    ]
    filled = {column for row in rows for column, cell in row.items() if cell not in (None, "")}
    rows = [{column: cell for column, cell in row.items() if column in filled} for row in rows]
    if not filled & {OURS, strict}:
        return Table(exhibit["name"], f"{exhibit['title']}: none here", rows, _why_none(shared))
    note = f"{exhibit['note']} All of ours: {shared}." if shared else exhibit["note"]
    return Table(exhibit["name"], exhibit["title"], rows, note)


def _why_none(reason: str) -> str:
    return f"Why there is no figure of ours: {reason.rstrip('.')}." if reason else ""


def _guards(scores: Scores) -> list[str]:
    """Return the guards in short. Too few groups hold for both kinds of edge."""
    is_small = "direct: underpowered" in scores["guards"]
    dropped = {"direct: underpowered", "direct: position-trivial"}
    dropped |= {"transitive: underpowered"} if is_small else set()
    return ["underpowered"] * is_small + [g for g in scores["guards"] if g not in dropped]


def benchmarks(replication: Replication) -> Table:
    def cells(scores: Scores) -> Row:
        return {
            "Direct": _cell(scores["direct"]),
            "Transitive": _cell(scores["transitive"]),
            "Position": _cell(scores["position"]),
            "Probe − position": _cell(scores["gain"], "+.3f"),
            "Groups": scores["groups"],
            "Site, oracle": f"{scores['site']}, {scores['oracle']}",
        }

    rows: list[Row] = []
    for row in replication["benchmarks"]:
        sides = {PAPER: row["paper"], OURS: row["ours"], STRICT: row["strict"]}
        for side, scores in sides.items():
            remarks = _guards(scores) if scores else []
            if side != PAPER and row["reason"] and not (scores and scores["direct"]):
                # The reason is given once for a benchmark.
                remarks = [row["reason"]] if side == OURS or row["ours"] else []
            if scores or remarks:
                named = {"Benchmark": row["title"], "Figures": side}
                rows.append(
                    {**named, **(cells(scores) if scores else {}), "Remark": "; ".join(remarks)}
                )
    note = (
        "AUROC. Position, and the gap to it, are on transitive-only edges. Ours are of the first "
        "seed. The paper's retail row is a mean over seeds, with the position of direct edges."
    )
    return Table("table_2", "Table 2: the benchmarks", rows, note)


def headline(replication: Replication) -> Table:
    """Return one short row for each benchmark, for the terminal."""
    rows: list[Row] = []
    for row in replication["benchmarks"]:
        paper, ours, probe = row["paper"], row["ours"], row["finding"].get("probe")
        direct, gain = (paper["direct"], paper["gain"]) if paper else (None, None)
        weak = [guard for guard in (_guards(ours) if ours else ()) if "trivial" not in guard]
        is_tested = probe and (probe["rung"] or probe["stopped"] in ("missed", "cannot tell"))
        rows.append(
            {
                "Benchmark": row["title"],
                "Paper: AUROC": Number(direct["value"]) if direct else None,
                "Ours": _cell(ours["direct"]) if ours else None,
                "Paper: gain": Number(gain["value"], form="+.3f") if gain else None,
                "Our gain": _cell(ours["gain"], "+.3f") if ours else None,
                "Rung": probe["rung"] if probe and is_tested else None,
                "Remark": "; ".join(weak) if ours and ours["direct"] else "no figure: see below",
            }
        )
    note = (
        "AUROC on direct edges, and the gain over position on transitive ones, under the paper's "
        "settings. The rung is its probe's under the stricter ones, where they can test it."
    )
    return Table("headline", "Beside the paper", rows, note)


def finding(replication: Replication) -> Iterator[Table]:
    def rung(own: Finding) -> str:
        return f"{own['rung']} (next: {own['stopped']})" if own["stopped"] else str(own["rung"])

    rungs, gains = list[Row](), list[Row]()
    for row in (row for row in replication["benchmarks"] if row["finding"]):
        by_scorer = {SCORERS[scorer]: own for scorer, own in row["finding"].items()}
        named = {"Benchmark": row["title"]}
        rungs.append({**named, **{name: rung(own) for name, own in by_scorer.items()}})
        gains.append({**named, **{n: _cell(own["bits"], "+.3f") for n, own in by_scorer.items()}})
    note = "Each scorer's rung, under the stricter settings. The paper has no such figure."
    yield Table("finding", "The finding on each benchmark", rungs, note)
    note = "Over position, tool names and lengths, in bits per pair. Table 2 says which are weak."
    yield Table("bits", "Each scorer's gain over the shape", gains, note)


def _run_figures(main: Results, graphs: ExplorerData | None) -> dict[str, list[Figure]]:
    """Return the run's own figures, by the number of the paper's figure that each stands for."""
    drawn: dict[str, Iterable[Figure]] = {
        "2": arcs.closure(graphs) if graphs else (),
        "5": counterfactual.distances(main),
        "6": [*(arcs.decoded(main, graphs) if graphs else ()), *arcs.perturbed(main)],
        "7": charts.nulls(main),
        "8": patching.patch_profile(main),
    }
    return {
        number: [replace(f, title=f"Our Figure {number}. {f.title}") for f in figures]
        for number, figures in drawn.items()
    }


def _tests(replication: Replication) -> Table:
    rows: list[Row] = [
        {
            **{"Claim": f"Claim {number}", "Settings": kind, "Test": test["what"]},
            **{"Answer": test["answer"], "Evidence": test["evidence"]},
        }
        for number, claim in enumerate(replication["claims"], 1)
        for kind, outcome in (("the paper's", claim["ours"]), ("stricter", claim["strict"]))
        for test in outcome["tests"]
    ]
    return Table("tests", "Each claim's tests", rows)


def _rules(replication: Replication) -> Table:
    claims = enumerate(replication["claims"], 1)
    rows: list[Row] = [
        {"For": f"Claim {number}", "Rule": claim["rule"]} for number, claim in claims
    ]
    return Table("rules", "The rules", rows)


def _choices(replication: Replication) -> Table:
    rows = [{"What the recipe chose": choice} for choice in replication["choices"]]
    return Table("choices", "Where the paper is silent, or cannot be followed", rows)


def _runs(replication: Replication) -> Table:
    def rows() -> Iterator[Row]:
        for run in replication["runs"]:
            yield {
                **{"Folder": run["folder"], "Model": run["model"]},
                **{"Trajectories": run["trajectories"], "Read from": ", ".join(run["inputs"])},
                "Notes": "; ".join(f"{note}: {count}" for note, count in run["notes"].items()),
            }

    note = "Each folder has its own report. The stricter analysis is beside it, in FOLDER.strict."
    return Table("runs", "The runs", [*rows()], note)


def undone(replication: Replication) -> Table:
    by_reason: dict[str, list[str]] = {}
    for step, reason in replication["undone"].items():
        by_reason.setdefault(reason, []).append(step)
    rows = [{"Steps": ", ".join(steps), "Why": reason} for reason, steps in by_reason.items()]
    return Table("undone", "Steps that are not done", rows)
