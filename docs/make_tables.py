"""Writes the manual's results tables from the files in docs/research/results/.

python docs/make_tables.py             rewrite each table that follows <!-- table: NAME -->
python docs/make_tables.py NAME FILE   store a results file there, as NAME.json
"""

import json
import re
import sys
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

from edgeprobe.report import comparison
from edgeprobe.report.glossary import TERMS
from edgeprobe.report.replication import claims, headline
from edgeprobe.report.sections import counterfactual, finding, patching, sources, steering
from edgeprobe.report.sizes import size_table
from edgeprobe.report.table import Number, Table, auroc, delta, number, show
from edgeprobe.results.rungs import evidence_of

DOCS = Path(__file__).parent
RESULTS = DOCS / "research" / "results"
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
IMPOSTORS = ("noise", "hash", "tool names")
SCENARIOS = ("noise", "position", "position and tools", "planted", "all")


@cache
def load(name):
    return json.loads((RESULTS / f"{name}.json").read_text("utf-8"))


def trimmed(value):
    if isinstance(value, dict):
        return {key: trimmed(child) for key, child in value.items() if key not in DROPPED}
    if isinstance(value, list):
        return [trimmed(child) for child in value]
    return round(value, 6) if isinstance(value, float) else value


def columns(table, *names):
    return [{name: row.get(name) for name in names} for row in table.records]


def findings(scorer):
    runs = {run: label for run, label in RUNS.items() if not run.startswith("telecom")}
    for run, label in (runs | {"no-shortcuts": "Shop"}).items():
        results = load(run)
        evidence, own = evidence_of(results, scorer), results["finding"][scorer]
        contrasts = finding.contrasts_of(evidence)
        if shape := contrasts.get("position, tools and lengths"):
            weights = contrasts.get("random weights")
            yield {
                "Run": label,
                "AUROC": auroc(evidence.score),
                "Rung": own["rung"],
                "The next": own["stopped"],
                "Shape's bits": number(shape["baseline_bits"]),
                "Gain over the shape": delta(shape["bits"]),
                "Would find": number(shape["least_found"], ".0%"),
                "… over a hash and random weights": weights and delta(weights["bits"]),
            }


def bilinear_and_text():
    for run, label in (RUNS | {"no-shortcuts": "Shop"}).items():
        if ours := load(run).get("bilinear"):
            scorers = {
                "Bilinear": ours,
                "… on the embedding layer": ours["baselines"]["embedding_layer"],
            }
            if random := load(run).get("random_init"):
                scorers["… on random weights"] = random["bilinear"]
            scorers |= {"Text": ours["baselines"]["text"], "Attention": load(run)["relational"]}
            cells = {name: Number(s["top1"], s["top1_ci"], ".2f") for name, s in scorers.items()}
            gain = delta(ours["over_embedding_layer"]["bits"])
            yield {"Run": label, "Gain over the embedding layer": gain, **cells}


def encodings():
    for run, label in RUNS.items():
        results = load(run)
        scores = {"The paper's probe": results["direct"]}
        scores |= {"Random weights": results["random_init"]} if "random_init" in results else {}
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
        (
            "The gain over the shape, in bits",
            lambda r: delta(r["ladder"]["probe"]["shape"]["bits"]),
        ),
        ("… over that and the hash", lambda r: delta(r["ladder"]["probe"]["hash"]["bits"])),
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
        scorers = {"Attention": found}
        if random := load(run).get("random_init"):
            scorers["Random weights"] = random["relational"]
        scorers |= {"The paper's probe": rules["paper"], "Surface form": rules["surface"]}
        scorers |= {"Longest output": rules["output_length"], "Chance": rules["chance"]}
        cells = {name: number(scorer["top1"], ".2f") for name, scorer in scorers.items()}
        cells["Attention"] = Number(found["top1"], found["top1_ci"], ".2f")
        yield {"Run": label, "Choices": found["counts"]["top1"]} | cells


def sizes(log):
    names = "Run", "The probe's AUROC", "The paper's probe", "Attention", "Bilinear probe"
    return columns(size_table(load(f"sizes-{log}")), *names)


def shares(prefix):
    for name, cells in load("calibration").items():
        if name.startswith(prefix):
            row = {"": name.removeprefix(prefix).replace("_", " ")}
            for column in SCENARIOS:
                hits, runs = cells.get(column, (0, 0))
                row[column.capitalize()] = f"{100 * hits / runs:.1f}" if runs else ""
            yield row | {"Runs in all": cells["all"][1]}


def calibration_of_finding():
    def row(name, counts):
        def share(kind, *outcomes):
            return out_of(sum(counts[kind].get(o, 0) for o in outcomes), sum(counts[kind].values()))

        return {
            "Graphs": name.capitalize().replace("Bfcl", "BFCL"),
            **{f"Gains: {kind}": share(kind, "gains") for kind in IMPOSTORS},
            "Planted: found": share("planted", "found"),
            "… or cannot tell": share("planted", "found", "cannot tell"),
            "Interval covers": share("interval", "covers"),
        }

    every = defaultdict(Counter)
    for name, counts in load("calibration-finding").items():
        yield row(name, counts)
        for kind, outcomes in counts.items():
            every[kind].update(outcomes)
    yield row("all", every)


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
    for row in steering.steering_table(load("steering")).records:
        cell = f"{row['Moved']}, {row['Control moved']} ({row['Copied']})"
        rows.setdefault(row["Span"], {"Patched span": row["Span"]})[f"Layers {row['Layers']}"] = (
            cell
        )
    return rows.values()


def confirmed():
    found = load("steering")["steering"]["confirmed"]
    for name, key, p in (
        ("The donor", "", None),
        ("The control donor", "_by_control", "p"),
        ("A random direction", "_by_random", "p_random"),
    ):
        moved = f"{found['moved' + key]} of {found['tasks']}"
        yield {"Patch": name, "Moved": moved, "McNemar's p": number(found.get(p), "p")}


TABLES = {
    "headline": lambda: headline(load("replication")).records,
    "claims": lambda: claims(load("replication")).records,
    "corpora": corpora,
    "probe": lambda: findings("probe"),
    "attention": lambda: findings("relational"),
    "encodings": encodings,
    "transitive": lambda: findings("transitive"),
    "bilinear": lambda: findings("bilinear"),
    "bilinear_choices": bilinear_and_text,
    "shop_sizes": lambda: sizes("shop"),
    "bfcl_sizes": lambda: sizes("bfcl"),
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
    "shop": lambda: columns(
        finding.ladder(load("no-shortcuts")), "Scorer", "Rung", "Against", "Gain in bits", "p"
    ),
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
    "knockout": lambda: steering.knockout_table(load("steering")).records,
    "coverage": lambda: shares("covers: "),
    "alarms": lambda: shares("fires: "),
    "calibration_of_finding": calibration_of_finding,
    "risk": risk,
    "attacks": attacks,
    "notes": planted_notes,
    "readers": larger_readers,
    "shortlist": shortlists,
    "faithfulness": faithfulness,
    "logs": long_logs,
    "causal_kinds": lambda: sources.kinds(load("shop-causal")).records,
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
    return [DOCS.parent / "README.md", *DOCS.rglob("*.md")]


if __name__ == "__main__":
    if sys.argv[1:]:
        stored = trimmed(json.loads(Path(sys.argv[2]).read_text("utf-8")))
        text = json.dumps(stored, separators=(",", ":"), ensure_ascii=False)
        (RESULTS / f"{sys.argv[1]}.json").write_text(text + "\n", "utf-8")
    else:
        for page in pages():
            page.write_text(with_tables(page.read_text("utf-8")), "utf-8")
