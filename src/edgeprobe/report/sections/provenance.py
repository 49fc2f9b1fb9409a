"""What a run was, what it left out, and how to repeat it."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import cast

from edgeprobe.graphs.oracles import CAUSAL, ORACLES
from edgeprobe.report.limits import is_shop
from edgeprobe.report.table import Table, counts_table
from edgeprobe.results.estimates import tested
from edgeprobe.results.interventions import Intervention
from edgeprobe.results.run import EXPERIMENTS, MODES, About, Results, interventions_of
from edgeprobe.settings import Settings
from edgeprobe.store.layout import SITES, TRAJECTORIES
from edgeprobe.utils.masking import displayable
from edgeprobe.utils.text import shorten

_TEACHER_FORCING = (
    "The logs were replayed through the model (teacher forcing). The results show what it "
    "represents on reading these calls, not on choosing them."
)


_ON_POLICY = (
    "The run is on-policy: the model wrote these calls, and is read on the very tokens that it saw."
)


def lead(about: About) -> list[str]:
    counts, settings = about["counts"], about["settings"]
    scope = (
        f"{counts['trajectories']:,} trajectories, {counts['calls']:,} calls, "
        f"{counts['pairs']:,} pairs in {counts['groups']:,} groups. "
        f"The {settings['oracle']} oracle gives {counts['direct']:,} direct and "
        f"{counts['transitive']:,} transitive-only edges. "
        f"Site {settings['site']}; {about['cross_validation']}."
    )
    return [scope, *_grouping(about), _ON_POLICY if about["on_policy"] else _TEACHER_FORCING]


def _grouping(about: About) -> Iterator[str]:
    field, grouping = about["settings"]["group_by"], about["grouping"]
    if field == "task":
        groups = "Groups are tasks, as in the paper."
    elif field != "entity":
        groups = f"Tasks with the same {field} are one group."
    elif grouping and grouping["joined_by"]:
        keys = shorten(", ".join(grouping["joined_by"]), 80)
        groups = f"Tasks that share a rare id are one group (joined by {keys})."
    else:
        groups = "Groups are tasks: no rare id joins them, or it would join too many."
    if grouping:
        groups += f" {grouping['twin_share']:.0%} of the scored calls also occur in training"
        groups += f" ({grouping['twin_share_by_task']:.0%} by task)." if field != "task" else "."
    yield groups


def command(about: About) -> str:
    """Return the command that repeats a run, with files by their names alone."""
    is_demo = not about["inputs"] and is_shop(about)
    words = ["edgeprobe", "demo" if is_demo else "run"]
    if not (is_demo or any(file["role"] == "log" for file in about["inputs"])):
        # They were handed over in Python. The run folder has its own copy.
        words.append(TRAJECTORIES)
    for file in about["inputs"]:
        if file["role"] != "beside":
            name = _as_argument(file["name"])
            words += [name] if file["role"] == "log" else [f"--{file['role']}", name]
    if about["inputs"] and (named := about["inputs"][0].get("format")):
        words += ["--format", named]
    if any(note.startswith("bad ") for note in about["notes"]):
        words.append("--skip-bad")
    read = about["counts"]["trajectories"]
    if is_demo:
        words += ["--tasks", str(read)]
        if len(kinds := about["edge_kinds"]) > 1:
            words.append("--no-shortcuts" if "number" in kinds else "--indirect")
    elif "trajectories past the limit (left out)" in about["notes"]:
        words += ["--limit", str(read)]
    words += ["--model", about["model"]["name"], "--dtype", about["model"]["dtype"], "--out", "DIR"]
    if re.search(r"\b[0-9a-f]{40}\b", revision := about["model"]["revision"]):
        words += ["--revision", revision]
    if about["template"]["file"]:
        words += ["--chat-template", _as_argument(about["template"]["file"])]
    for name, value in about["template"]["arguments"].items():
        words += ["--template-arg", f"{name}={json.dumps(value)}"]
    defaults = Settings().model_dump(mode="json")
    for name, value in about["settings"].items():
        if value != defaults.get(name) or name == "oracle":
            text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
            words += ["--" + name.replace("_", "-"), text]
    return displayable(shlex.join(words))


def commands(results: Results) -> list[str]:
    return [command(results["about"]), *_later_commands(results)]


def _later_commands(results: Results) -> Iterator[str]:
    modes = results.get("counterfactual", {})
    parts: list[tuple[str, Intervention]] = [("perturb", modes[m]) for m in MODES if m in modes]
    if patching := results.get("patching"):
        parts += [("patch", p) for p in (*patching.get("other_oracles", {}).values(), patching)]
    for name, part in parts:
        others = range(2, cast(int, part.get("runs", 1)) + 1)
        words = ["edgeprobe", name, "DIR", *(f"DIR{k}" for k in others)]
        for option, value in part["options"].items():
            words += [] if value is None else ["--" + option.replace("_", "-"), str(value)]
        yield displayable(shlex.join(words))


def _as_argument(name: str) -> str:
    return "./" * name.startswith("-") + name


def record(results: Results) -> Table:
    about = results["about"]
    model, template = about["model"], about["template"]

    def listed(values: Mapping[str, object]) -> str:
        return ", ".join(f"{key} {value}" for key, value in values.items())

    layers, settings = ", ".join(map(str, about["pooled_layers"])), about["settings"]
    built_in = {"oracle": (*ORACLES, CAUSAL), "site": SITES}
    own = [settings[key] for key, known in built_in.items() if settings[key] not in known]
    rows = [
        ["Command", command(about)],
        ["Needs your own Python code", ", ".join(own)],
        *(["Then", line] for line in _later_commands(results)),
        ["Model", f"{model['name']}, revision {model['revision']}, {model['dtype']}"],
        ["LoRA adapter", listed(model.get("adapter", {}))],
        ["Quantised with", model.get("quantization", "")],
        ["Data", " ".join(lead(about))],
        ["Pooled layers", f"{layers} of 0 to {model['blocks']}"],
        ["Chat template", f"SHA-256 {template['sha256']}, {template['call_format']} calls"],
        *(["Template adapted", adaptation] for adaptation in template["adaptations"]),
        *(["Input", f"{file['name']}, SHA-256 {file['sha256']}"] for file in about["inputs"]),
        ["Settings", listed(about["settings"])],
        ["Not run", ", ".join(name for name in EXPERIMENTS if name not in results)],
        ["Captured with", listed(about["captured_with"])],
        ["Analysed with", listed(about["analysed_with"])],
    ]
    return Table("record", "The run's record", [{"What": k, "Value": v} for k, v in rows if v])


def skipped(results: Results) -> Table:
    about = results["about"]
    counts = dict(about["notes"])
    for name, notes in about["solver_notes"].items():
        counts |= {f"{name}: {note}": count for note, count in notes.items()}
    for path, intervention in interventions_of(results).items():
        counts |= {
            f"{path}: {note} (left out)": count for note, count in intervention["notes"].items()
        }
    if relational := tested(results.get("relational")):
        counts |= {f"relational: {note}": count for note, count in relational["notes"].items()}
    if (nulls := tested(results.get("random_label"))) and (swap := tested(nulls["graph_swap"])):
        alone = swap["without_partner"]
        spare = about["counts"]["trajectories_with_pairs"] - swap["trajectories"]
        counts["graph swap: trajectories with no partner (they keep their graph)"] = alone
        counts["graph swap: further trajectories of a group (left out)"] = spare
    if failure := tested(results.get("early_failure")):
        counts["early_failure: trajectories with no reward (left out)"] = failure["without_reward"]
    rows = [
        *(row for row in counts.items() if row[1]),
        *((why, None) for why in _untested(results)),
    ]
    return counts_table("skipped", "Skipped, left out or not testable", rows)


def _untested(value: Mapping[str, object], path: str = "") -> Iterator[str]:
    if tested(value) is None:
        yield f"{path}: not testable: {value.get('reason')}"
    for key, child in value.items():
        if isinstance(child, dict):
            yield from _untested(child, f"{path}.{key}" if path else key)
