"""Results on the terminal. Text from logs is masked, and never read as markup or escapes."""

import json
import shutil
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Final, cast

from rich import box
from rich.console import Console, JustifyMethod
from rich.filesize import decimal
from rich.table import Table as Grid
from rich.text import Text

from edgeprobe.agents.rollout import RolloutSummary
from edgeprobe.graphs.pairs import TARGETS
from edgeprobe.graphs.summary import GraphSummary
from edgeprobe.report.evidence import SummaryOfLogs
from edgeprobe.report.overview import example_call, overview
from edgeprobe.report.sections import finding, provenance, sources
from edgeprobe.report.sections.details import ratios
from edgeprobe.report.sections.headline import brief
from edgeprobe.report.table import Table, show
from edgeprobe.results.comparison import Comparison
from edgeprobe.results.decoded import Decoded
from edgeprobe.results.estimates import Verdict
from edgeprobe.results.files import read_graphs
from edgeprobe.results.run import Results
from edgeprobe.store.layout import REPORT
from edgeprobe.utils.masking import current_masker, displayable
from edgeprobe.utils.text import shorten

if TYPE_CHECKING:
    from edgeprobe.experiments.preview import Preview


def say(text: str = "") -> None:
    print(displayable(text))


def table(shown: Table) -> None:
    if not shown.rows:
        return
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, name in enumerate(shown.columns):
        numeric = place in shown.numeric_columns
        side: JustifyMethod = "right" if numeric else "left"
        grid.add_column(Text(show(name)), justify=side, overflow="fold", no_wrap=numeric)
    for row in shown.rows:
        grid.add_row(*(Text(show(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 200
    console.print(Text(f"\n{show(shown.title)}", style="bold"), grid)
    if shown.note:
        say(shown.note)


def summary(results: Results, folder: Path, verbose: bool) -> None:
    if verbose:
        _all_tables(results, folder)
        return
    opening, graphs = overview(results), read_graphs(folder, results["about"])
    # The table stands for the other scorers, unless they have something to show.
    shown = (own for name, own in results["finding"].items() if name == "probe" or own["rung"] > 1)
    for paragraph in (opening.scope, *(own["sentence"] for own in shown)):
        _wrapped(paragraph)
        say()
    rows = [("Adds to (bits per pair)", *opening.scorers)]
    rows += [(f"{s.rung} {s.baseline}", *map(str, s.outcomes)) for s in opening.steps]
    if any(outcome.answer != "not tested" for step in opening.steps for outcome in step.outcomes):
        widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
        for row in rows:
            say("".join(map(str.ljust, row, widths)).rstrip())
    else:
        say("To look at single calls, `edgeprobe explain` needs only one log.")
    say()
    if graphs and (example := example_call(results, graphs)):
        _wrapped(" ".join(example))
    say(f"Report: {folder / REPORT}")


def _wrapped(text: str) -> None:
    print(textwrap.fill(displayable(text), max(shutil.get_terminal_size((100, 24)).columns, 80)))


def _all_tables(results: Results, folder: Path) -> None:
    about = results["about"]
    say(about["model"]["name"])
    for line in provenance.lead(about):
        say(line)
    for note, count in about["notes"].items():
        say(f"{note}: {count}")
    for target in TARGETS:
        table(brief(results, target))
    table(sources.sources(results, brief=True))
    table(sources.kinds(results, brief=True))
    table(finding.oracles(results))
    table(finding.ladder(results))
    say()
    say(f"Report: {folder / REPORT}")
    for own in results["finding"].values():
        say()
        say(own["sentence"])


def _verdict(verdict: Verdict) -> None:
    say()
    say(f"{verdict['question']} {verdict['answer'].capitalize()}.")
    say(verdict["sentence"])


def as_json(value: object) -> None:
    print(json.dumps(current_masker().data(value)))


def decoded(result: Decoded, *, json: bool, mermaid: bool, dot: bool) -> None:
    from edgeprobe.report import decoded as forms

    if json:
        as_json(result)
    elif mermaid or dot:
        print("\n".join(forms.dot(result) if dot else forms.mermaid(result)))
    else:
        table(forms.edges_table(result))


def rollout(counts: RolloutSummary, out: Path) -> None:
    solved = "" if counts["succeeded"] is None else f", {counts['succeeded']:,} of them solved"
    say(f"Tasks in {out}: {counts['tasks']:,}{solved}")
    say(f"Calls: {counts['calls']:,}, {counts['malformed_calls']:,} of them malformed")
    say(f"Tasks that pass an output on to a later call: {counts['tasks_with_an_edge']:,}")
    say("Outcomes: " + ", ".join(f"{name} {count:,}" for name, count in counts["outcomes"].items()))


def perturbation(results: Results, folder: Path) -> None:
    from edgeprobe.report.sections.counterfactual import counterfactual_tables

    _interventions(results, folder, counterfactual_tables(results), "counterfactual")


def patches(results: Results, folder: Path) -> None:
    from edgeprobe.report.sections import patching, steering

    tables = [*patching.patching_tables(results), steering.steering_table(results)]
    tables.append(steering.knockout_table(results))
    _interventions(results, folder, tables, "patching", "steering")


def _interventions(results: Results, folder: Path, tables: Iterable[Table], *keys: str) -> None:
    for shown in tables:
        table(shown)
    say()
    for what, count in provenance.skipped(results).rows:
        if str(what).startswith(keys) and "reward: not testable" not in str(what):
            say(f"{what}: {count}" if count else str(what))
    say(f"Report: {folder / REPORT}")
    for name, verdict in results["verdicts"].items():
        if name.startswith(keys):
            _verdict(verdict)


def preview(expected: "Preview") -> None:
    for place, context in enumerate(expected.shown, 1):
        say(f"Context {place} of {len(expected.shown)}:")
        for line in [*current_masker().mask(context).split("\n"), ""]:
            say(line)
    pairs, cost, model, template = expected.table, expected.cost, expected.model, expected.template
    rows = [
        ("Model", f"{model.name}: {model.blocks} blocks of width {model.width:,}, {model.dtype}"),
        ("Template", "; ".join([f"{template.call_format} calls", *template.adaptations])),
        ("Trajectories", f"{expected.trajectories:,}, with {expected.calls:,} calls"),
        ("Past the context", f"{expected.left_out:,} calls (the limit: {model.context_length})"),
        ("Pairs", f"{len(pairs):,} in {len(set(pairs.group)):,} groups, {expected.oracle} oracle"),
    ]
    for target, guards in expected.guards.items():
        positives = int(pairs.labels(target).sum())
        share = f"{positives:,} positives ({positives / max(len(pairs), 1):.0%})"
        rows.append((target.capitalize(), f"{share}; {', '.join(guards) or 'no guard trips'}"))
    tokens = f"{cost.tokens_unshared:,} before prefix sharing, {cost.tokens_shared:,} after"
    rows += [
        ("Tokens", tokens + ("" if cost.may_share else " (but this model cannot share)")),
        (
            "Memory",
            f"{decimal(cost.weight_bytes)} of weights, {decimal(cost.cache_bytes)} of cache at "
            f"{cost.longest_context:,} tokens; {decimal(cost.feature_bytes)} of features",
        ),
        ("Disk", decimal(cost.disk_bytes)),
    ]
    if model.adapter:
        rows.insert(1, ("Adapter", f"LoRA on {model.adapter.base}"))
    if model.quantization:
        unpacked = f"{decimal(cost.plain_weight_bytes)} on a device that must unpack it"
        rows.insert(1, ("Quantised", f"with {model.quantization}; {unpacked}"))
    if expected.has_random_init:
        weights = f"{decimal(cost.plain_weight_bytes)} of weights, and the same tokens and disk"
        rows.append(("Random init", f"{weights} again, unless --skip random_init"))
    for name, text in rows:
        say(f"{name:<17}{text}")
    for note, count in expected.notes.items():
        say(f"{note}: {count}")


def comparison(compared: Comparison, folder: Path) -> None:
    from edgeprobe.report import comparison as tables
    from edgeprobe.report.sizes import size_table

    runs = tables.benchmarks, tables.seeds, tables.depths, tables.models, size_table
    for make in (*runs, tables.transfer, tables.attention_transfer, tables.not_compared):
        table(make(compared))
    for run in compared["runs"]:
        say()
        say(f"{run['name']}: {run['finding']['sentence']}")
    say()
    say(f"Report: {folder / REPORT}")


def graphs(result: GraphSummary, *, json: bool) -> None:
    result = cast(SummaryOfLogs, result).masked()
    if json:
        as_json(result)
        return
    for graph in result["graphs"]:
        tools = graph["tools"]
        parent = f", a subagent of {graph['parent']}" if "parent" in graph else ""
        parent += f", started by its call {graph['parent_call']}" if "parent_call" in graph else ""
        say(f"{graph['id']}: {len(tools)} calls{parent}")
        for (i, j), evidence in zip(graph["edges"], graph["evidence"], strict=True):
            values = ", ".join(dict.fromkeys(item["value"] for item in evidence))
            lines = ", ".join(map(str, sorted({item["line"] for item in evidence} - {None})))
            where = f"  (line {shorten(lines, 20)})" if lines else ""
            say(f"  {i} {tools[i]} → {j} {tools[j]}  {shorten(values, 60)}{where}")
        if graph["transitive"]:
            say("  transitive only: " + ", ".join(f"{i} → {j}" for i, j in graph["transitive"]))
    counts: Final = ("trajectories", "calls", "pairs", "direct", "transitive")
    say(f"{result['oracle']} oracle: " + ", ".join(f"{result[key]} {key}" for key in counts))
    if agreed := result.get("agreement"):
        say(f"Against {agreed['reference']}: {ratios(agreed)}")
