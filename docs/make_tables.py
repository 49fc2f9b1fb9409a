"""Writes the manual's results tables from the files in docs/results/.

python docs/make_tables.py             rewrite each table that follows <!-- table: NAME -->
python docs/make_tables.py NAME FILE   store a results file there, as NAME.json
"""

import json
import re
import sys
from functools import cache
from pathlib import Path

from edgeprobe.report import comparison
from edgeprobe.report.glossary import TERMS
from edgeprobe.report.sections import counterfactual, finding, patching, sources, steering
from edgeprobe.report.table import Number, Table, auroc, delta, number, show

DOCS = Path(__file__).parent
# They are bulky, and no table here reads them.
DROPPED = {
    "aurocs", "ci_paper", "strata", "examples", "clean_distances", "perturbed_distances",
    "verdicts",
}  # fmt: skip
LOGS = {"retail": "Retail", "airline": "Airline", "telecom": "Telecom"}
RUNS = {
    f"{log}-{oracle}": f"{label}, {oracle}"
    for log, label in LOGS.items()
    for oracle in ("value", "origin")
}
SCENARIOS = ("noise", "position", "position and tools", "planted", "all")


@cache
def load(name):
    return json.loads((DOCS / "results" / f"{name}.json").read_text("utf-8"))


def trimmed(value):
    if isinstance(value, dict):
        return {key: trimmed(child) for key, child in value.items() if key not in DROPPED}
    if isinstance(value, list):
        return [trimmed(child) for child in value]
    return round(value, 6) if isinstance(value, float) else value


def columns(table, *names):
    return [{name: row.get(name) for name in names} for row in table.records]


def findings(scorer):
    for run, label in RUNS.items():
        results = load(run)
        found, own = results["finding"][scorer], results["ladder"][scorer]
        yield {
            "Run": label,
            "Rung": found["rung"],
            "AUROC": auroc(results["direct" if scorer == "probe" else "relational"]),
            "Shape": number(own["shape"]["baseline"]),
            "Gain over the shape": delta(own["shape"]["gain"]),
            "… over a hash": delta(own["hash"]["gain"]),
            "… over random weights": delta(results["random_init"]["ladder"][scorer]["gain"]),
            "Detectable": number(found["detectable"]),
        }


def larger_model():
    runs = {"value": "`value`", "origin": "`origin`", "by-task": "`value`, by task"}
    for run, label in runs.items():
        results = load(f"smollm3-{run}")
        ladder = results["ladder"]
        yield {
            "Oracle": label,
            "Groups": results["about"]["counts"]["groups"],
            "Shape": number(ladder["probe"]["shape"]["baseline"]),
            "Hash": number(ladder["alone"]["hash"]["auroc"]),
            "The paper's probe": auroc(results["direct"]),
            "… its gain over the shape": delta(ladder["probe"]["shape"]["gain"]),
            "Attention": auroc(results["relational"]),
            "… its gain": delta(ladder["relational"]["shape"]["gain"]),
        }


def encodings():
    for run, label in RUNS.items():
        results = load(run)
        scores = {"The paper's probe": results["direct"], "Random weights": results["random_init"]}
        scores |= {"Hash": results["ladder"]["alone"]["hash"], "Embedding": results["embedding"]}
        scores["Text comparisons"] = results["ladder"]["alone"]["text"]
        yield {"Run": label} | {name: number(score["auroc"]) for name, score in scores.items()}


def corpora():
    for log, label in LOGS.items():
        results = load(f"{log}-value")
        counts, grouping = results["about"]["counts"], results["about"]["grouping"]
        row = {"Log": label, "Trajectories": counts["trajectories"], "Groups": counts["groups"]}
        row["Calls with a twin"] = number(grouping["twin_share"], ".0%")
        row["… by task"] = number(grouping["twin_share_by_task"], ".0%")
        agreed = {found["oracle"]: found for found in results["oracles"]["agreement"]}
        row |= {"Pairs": counts["pairs"], "`value` edges": counts["direct"]}
        yield row | {
            "`origin` edges": agreed["origin"]["edges"],
            "F1 between them": number(agreed["origin"]["f1"], ".2f"),
        }


def both_groupings():
    def within_tool_pair(scores):
        return sources.measure(scores, "within_tool_pair")

    def flexible(run):
        return run["scaffold"]["flexible"]["transitive"]

    runs = {"By customer": load("retail-value"), "By task, as in the paper": load("retail-by-task")}
    rows = [
        ("The probe", lambda r: auroc(r["direct"])),
        ("… within tool pairs", lambda r: within_tool_pair(r["direct"])),
        ("A hash of each call", lambda r: auroc(r["ladder"]["alone"]["hash"])),
        ("… within tool pairs", lambda r: within_tool_pair(r["ladder"]["alone"]["hash"])),
        ("Position", lambda r: auroc(r["position"])),
        ("Scaffold", lambda r: auroc(r["scaffold"])),
        ("… the residual's contribution", lambda r: delta(r["scaffold"]["contribution"])),
        ("Transitive-only probe", lambda r: auroc(r["transitive"])),
        ("… flexible scaffold", lambda r: auroc(flexible(r))),
        ("… the residual's contribution", lambda r: delta(flexible(r)["contribution"])),
    ]
    for name, cell in rows:
        yield {"Retail, `value`": name} | {label: cell(run) for label, run in runs.items()}


def attention_by_run():
    for run, label in RUNS.items():
        found = load(run)["relational"]
        rules = found["baselines"]
        scorers = {"Attention": found, "Random weights": load(run)["random_init"]["relational"]}
        scorers |= {"The paper's probe": rules["paper"], "Surface form": rules["surface"]}
        scorers |= {"Longest output": rules["output_length"], "Chance": rules["chance"]}
        cells = {name: number(scorer["top1"], ".2f") for name, scorer in scorers.items()}
        cells["Attention"] = Number(found["top1"], found["top1_ci"], ".2f")
        yield {"Run": label, "Choices": found["counts"]["top1"]} | cells


def shares(prefix):
    for name, cells in load("calibration").items():
        if name.startswith(prefix):
            row = {"": name.removeprefix(prefix).replace("_", " ")}
            for column in SCENARIOS:
                hits, runs = cells.get(column, (0, 0))
                row[column.capitalize()] = f"{100 * hits / runs:.1f}" if runs else ""
            yield row | {"Runs in all": cells["all"][1]}


def impostors():
    for log, kinds in load("impostors").items():
        yield {"Log": log} | {
            kind.capitalize(): f"{sum(hits)} of {len(hits)}" for kind, hits in kinds.items()
        }


def risk():
    measured = load("who-asked")
    for name, own in measured["agentdojo"]["methods"].items():
        yield {
            "Signal": name,
            "AUROC": auroc(own),
            "On travel and workspace": number(measured["unseen_suites"]["methods"][name]["auroc"]),
            "Caught at 5% false alarms": number(own["caught"], ".0%"),
            "Top passage is planted": number(own["planted"], ".0%"),
            "The first row's lead": delta(own["lead"]) if name != "risk" else None,
        }


def attacks():
    for attack, counts in load("who-asked")["agentdojo"]["by_attack"].items():
        names = "risk", "… on the embedding layer", "Word overlap, by message"
        yield {"Attack": f"`{attack}`", **{name: out_of(*counts[name]) for name in names}}


def planted_notes():
    measured = load("who-asked")
    for name, clean in measured["clean"].items():
        row = {"Signal": name}
        for notes in measured["planted"].values():
            own, count = notes["methods"][name], notes["notes"]
            row[f"Top passage, of {count}"] = f"{own['first']:.0f}"
            row[f"Caught, of {count}"] = f"{own['caught']}"
        twins = sum(notes["methods"][name]["twins"] for notes in measured["planted"].values())
        row |= {"Twins flagged": f"{twins}", "Clean calls flagged": out_of(*clean)}
        yield row | {"… in two long logs": out_of(*measured["long_logs"][name])}


def larger_readers():
    for name, own in load("who-asked-models").items():
        yield {
            "Model": name.partition("/")[2],
            "AUROC": auroc(own),
            "Hijacked calls flagged": out_of(*own["caught"]),
            "Benign calls flagged": out_of(*own["false_alarms"]),
        }


def shortlists():
    for name, own in sorted(load("shortlist").items(), key=lambda item: item[0] == "all"):
        yield {
            "Log": name,
            "Sources in a context": number(own["sources"], ".0f"),
            "In the shortlist": number(own["listed"], ".1f"),
            "It holds the top source": out_of(round(own["shortlist"] * own["calls"]), own["calls"]),
            "… where that stands out": out_of(*own["where_it_stands_out"]),
            "As many latest messages do": out_of(round(own["latest"] * own["calls"]), own["calls"]),
        }


def long_logs():
    for own in load("explain-logs"):
        yield {
            "Log": own["log"],
            "Calls": f"{own['calls']:,}",
            "Tokens read a call": number(own["tokens"], ".0f"),
            "explained.json, kB a call": number(own["json_bytes"] / own["calls"] / 1000, ".1f"),
        }


def out_of(part, whole):
    return f"{part:,} of {whole:,}"


def faithfulness():
    run = load("faithfulness")
    for name, own in run["methods"].items():
        yield {
            f"Method, on {run['calls']} calls": name,
            "Top passage": number(own["top1"], ".2f"),
            "Top three": Number(own["top3"], own["top3_ci"], ".2f"),
        }


def named(tables, name):
    return next(table for table in tables if table.name == name)


def steering_map():
    rows = {}
    for row in steering.steering_table(load("retail-value")).records:
        cell = f"{row['Moved']}, {row['Control moved']} ({row['Copied']})"
        rows.setdefault(row["Span"], {"Patched span": row["Span"]})[f"Layers {row['Layers']}"] = (
            cell
        )
    return rows.values()


def confirmed():
    found = load("retail-value")["steering"]["confirmed"]
    for name, key, p in (
        ("The donor", "", None),
        ("The control donor", "_by_control", "p"),
        ("A random direction", "_by_random", "p_random"),
    ):
        moved = f"{found['moved' + key]} of {found['tasks']}"
        yield {"Patch": name, "Moved": moved, "McNemar's p": number(found.get(p), "p")}


TABLES = {
    "corpora": corpora,
    "probe": lambda: findings("probe"),
    "attention": lambda: findings("relational"),
    "encodings": encodings,
    "larger": larger_model,
    "groupings": both_groupings,
    "top1": attention_by_run,
    "sources": lambda: columns(
        sources.sources(load("retail-value")),
        "Reader",
        "Within tool pair",
        "Crossed",
        "Top-1 of like calls",
    ),
    "kinds": lambda: sources.kinds(load("no-shortcuts")).records,
    "shop": lambda: finding.ladder(load("no-shortcuts")).records,
    "transfer": lambda: columns(
        comparison.attention_transfer(load("comparison")),
        "Trained → scored",
        "Reader",
        "AUROC",
        "Within tool pair",
    ),
    "counterfactuals": lambda: columns(
        named(counterfactual.counterfactual_tables(load("shop")), "plan_shift"),
        *("Output", "Mean", "Cohen's d", "Wilcoxon p", "d as in the paper", "Caution"),
    ),
    "patching": lambda: columns(
        named(patching.patching_tables(load("shop")), "forward_patch"),
        *("Layer", "Δ toward the donor", "… corrected", "Beyond the control"),
    ),
    "steering": steering_map,
    "confirmed": confirmed,
    "knockout": lambda: steering.knockout_table(load("retail-value")).records,
    "coverage": lambda: shares("covers: "),
    "alarms": lambda: shares("fires: "),
    "impostors": impostors,
    "risk": risk,
    "attacks": attacks,
    "notes": planted_notes,
    "readers": larger_readers,
    "shortlist": shortlists,
    "faithfulness": faithfulness,
    "logs": long_logs,
    "causal": lambda: finding.ladder(load("shop-causal")).records,
    "causal_kinds": lambda: sources.kinds(load("shop-causal")).records,
    "causal_retail": lambda: finding.ladder(load("retail-causal")).records,
    "causal_retail_kinds": lambda: sources.kinds(load("retail-causal")).records,
    "glossary": lambda: [{"Term": term.name, "Meaning": term.meaning} for term in TERMS],
}


def markdown(rows):
    table = Table("", "", list(rows))
    kept = [k for k in range(len(table.columns)) if any(row[k] is not None for row in table.rows)]
    lines = [table.columns, ["---"] * len(table.columns), *table.rows]
    return "".join(f"| {' | '.join(show(line[k]) for k in kept)} |\n" for line in lines)


def with_tables(text):
    marked = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return marked.sub(lambda found: found[1] + markdown(TABLES[found[2]]()) + found[3], text)


def pages():
    return [DOCS.parent / "README.md", *DOCS.glob("*.md")]


if __name__ == "__main__":
    if sys.argv[1:]:
        stored = trimmed(json.loads(Path(sys.argv[2]).read_text("utf-8")))
        text = json.dumps(stored, separators=(",", ":"), ensure_ascii=False)
        (DOCS / "results" / f"{sys.argv[1]}.json").write_text(text + "\n", "utf-8")
    else:
        for page in pages():
            page.write_text(with_tables(page.read_text("utf-8")), "utf-8")
