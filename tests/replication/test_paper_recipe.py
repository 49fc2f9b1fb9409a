"""The bundled `paper` recipe, from its rollouts to its page, with tiny models of both families.

Random weights write no calls, so a script chooses the turns. All else is the real thing.
"""

import json
import re
import sys
from itertools import pairwise
from types import SimpleNamespace

import pytest
from pydantic import TypeAdapter
from support import QUICK, save, tiny_model
from support_agents import calling, saying

from edgeprobe import Environment, replicate
from edgeprobe.agents.loop import Turn
from edgeprobe.logs.trajectory import Call, Message
from edgeprobe.replication import command, paper
from edgeprobe.replication.recipe import read_recipe
from edgeprobe.results.replication import Replication

TASKS = 5
TOOLS = ("find", "open", "read", "send")
KEY = {"type": "object", "properties": {"key_id": {"type": "string"}}}
SCHEMAS = [{"name": name, "description": name, "parameters": KEY} for name in TOOLS]


class Counter(Environment):
    """Stands in for τ-bench, which is not on PyPI. Each output holds a new id."""

    tools = SCHEMAS

    def __init__(self, domain, split):
        self.domain = domain

    def task_ids(self):
        return [str(number) for number in range(250)]

    def start(self, task_id):
        self.task = task_id
        return f"Task {task_id}"

    def call(self, name, arguments):
        return json.dumps({"key_id": f"{name}{self.domain[0]}{self.task}9"})

    def reward(self):
        return float(int(self.task) % 2)


def respond(policy, messages, tools, seed):
    """Call the first tools in turn, each on the last output. Odd tasks break the last link."""
    names = [tool.get("function", tool)["name"] for tool in tools][: len(TOOLS)]
    outputs = [message.content for message in messages if message.role == "tool"]
    if "Plan the whole task" in messages[0].content:
        calls = tuple(Call(name=name, arguments={"key_id": f"{name}{seed}"}) for name in names)
        return Turn(Message(role="assistant", calls=calls))
    if len(outputs) == len(names):
        return Turn(saying("Done."))
    asked = next(message.content for message in messages if message.role == "user")
    is_broken = len(outputs) == 3 and asked[-1] in "13"
    if names[0] not in TOOLS:  # BFCL's tools refuse the key, so their errors' first word goes on.
        outputs, is_broken = [output.split()[0] for output in outputs], len(outputs) > 1
    words = re.findall(r"\w{4,}", outputs[-1]) if outputs and not is_broken else []
    key = words[-1] if words else f"new{seed % 1000}"
    return Turn(calling(names[len(outputs)], {"key_id": key}))


def write_data(folder):
    def lines(name, records):
        (path := folder / name).parent.mkdir(exist_ok=True)
        path.write_text("\n".join(map(json.dumps, records)))

    def conversation(task):
        turns = [{"role": "user", "content": f"Trip {task}"}]
        for k, name in enumerate(TOOLS):
            call = {"name": name, "arguments": {"key_id": f"step{task}-{k}"}}
            turns.append({"role": "assistant", "function_call": [call]})
            turns.append({"role": "observation", "content": [{"key_id": f"step{task}-{k + 1}"}]})
        return {"id": task, "conversations": turns, "functions": SCHEMAS}

    ids = ["Hotels-0", *(f"Cross-{k}" for k in range(TASKS))]
    lines("ComplexFuncBench.jsonl", map(conversation, ids))
    hop = {
        "answer": "x",
        "tools": {schema["name"]: schema for schema in SCHEMAS[:3]},
        "functions": [f"def {name}(key_id):\n    return key_id + 'x'" for name in TOOLS[:3]],
    }
    save(folder / "ToolHop.json", [{"id": k, "question": f"Hop {k}", **hop} for k in range(3)])
    links = [{"source": a, "target": b} for a, b in pairwise(TOOLS)]
    plan = {"task_nodes": [{"task": name} for name in TOOLS], "task_links": links}
    plans = [{"id": k, "user_request": f"Plan {k}", **plan} for k in range(3)]
    lines("data_multimedia/data.json", plans)
    nodes = [{"id": n, "desc": n, "input-type": ["text"], "output-type": ["text"]} for n in TOOLS]
    save(folder / "data_multimedia" / "tool_desc.json", {"nodes": nodes})
    return folder


def quick_recipe(name):
    recipe = read_recipe(name)
    quick = {kind: getattr(recipe, kind).changed(**QUICK) for kind in ("paper", "strict")}
    # BFCL's prompts are long, so it gets fewer tasks.
    bfcl = recipe.benchmarks["bfcl"].model_copy(update={"limit": 2, "skip": ("random_init",)})
    return recipe.model_copy(update={**quick, "benchmarks": recipe.benchmarks | {"bfcl": bfcl}})


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder, sizes = tmp_path_factory.mktemp("paper"), {"max_position_embeddings": 32768}
    options = {
        "out": folder / "out",
        "model": tiny_model(folder / "qwen", **sizes),
        "second_model": tiny_model(folder / "llama", "llama", "llama3_1", num_hidden_layers=2),
        "data": write_data(tmp_path_factory.mktemp("data")),
        "limit": TASKS,
        "run_tool_code": True,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("edgeprobe.agents.local.LocalPolicy.respond", respond)
        patch.setattr("edgeprobe.agents.environments.tau_bench.TauBench", Counter)
        patch.setitem(sys.modules, "tau2", None)
        patch.setattr(command, "read_recipe", quick_recipe)
        patch.setattr("edgeprobe.probes.mlp._HIDDEN", (4, 4))
        patch.setattr("edgeprobe.probes.mlp._MOST_EPOCHS", 1)
        # Each run's own page is tested elsewhere, and would take most of the time.
        patch.setattr("edgeprobe.report.run_page.write_report", lambda folder: None)
        patch.setattr("edgeprobe.report.comparison.write_comparison", lambda *_: None)
        result = replicate("paper", **options)
        page = (folder / "out" / "report.html").read_text("utf-8")
        patch.setattr("edgeprobe.report.replication.write_replication", lambda *_: None)
        yield SimpleNamespace(result=result, page=page, options=options, out=options["out"])


def lines_of(replication):
    return {line["key"]: line for exhibit in replication["exhibits"] for line in exhibit["lines"]}


def saved(done, run):
    return json.loads((done.out / "runs" / run / "results.json").read_text())


def test_each_benchmark_has_a_figure_or_its_remedy(done):
    TypeAdapter(Replication).validate_python(done.result, extra="forbid")
    rows = {row["name"]: row for row in done.result["benchmarks"]}
    assert "pip install" in rows.pop("telecom")["reason"]
    assert {step.split()[1].split(".")[0] for step in done.result["undone"]} == {"telecom"}
    for name, row in rows.items():
        assert row["ours"]["direct"]["value"] == saved(done, name)["direct"]["auroc"], name
        assert not row["reason"]
        assert row["title"] in done.page
    assert (rows["toolhop"]["ours"]["site"], rows["taskbench"]["strict"]["oracle"]) == (
        "decision",
        "provided",
    )
    assert "τ²-bench is not installed" in done.page


def test_the_runs_are_those_of_the_paper(done):
    retail = [run for run in done.result["runs"] if run["benchmark"] == "retail"]
    assert [(run["seed"], run["model"].rsplit("/")[-1]) for run in retail] == [
        *((seed, "qwen") for seed in (42, 43, 44)),
        (42, "llama"),
    ]
    assert "Hotels" not in (done.out / "runs/complexfuncbench/trajectories.jsonl").read_text()


def test_one_capture_has_both_analyses(done):
    ours, strict = (saved(done, run)["about"]["settings"] for run in ("retail", "retail.strict"))
    assert (ours["oracle"], ours["group_by"]) == ("value", "task")
    assert (strict["oracle"], strict["group_by"]) == ("origin", "entity")
    shards = list((done.out / "runs" / "retail").glob("**/shards/*"))
    for shard in (path for path in shards if "counterfactuals" not in path.parts):
        assert shard.samefile(str(shard).replace("/retail/", "/retail.strict/"))
    assert any("random-init-42" in path.parts for path in shards)


def test_each_of_the_papers_values_stands_beside_a_figure_that_was_run(done):
    lines, values = lines_of(done.result), paper.paper_values()["figures"]
    assert not values.keys() - lines.keys()
    assert not [key for key, line in lines.items() if re.search("not run|recipe", line["remark"])]
    results = saved(done, "retail")
    assert lines["position.contribution"]["paper"]["value"] == 0.0775
    assert lines["position.contribution"]["ours"]["ci"] == results["position"]["contribution"]["ci"]
    empty = results["counterfactual"]["live"]["kinds"]["empty"]
    assert lines["retail.kinds.empty.drift_auroc"]["ours"]["value"] == empty["drift_auroc"]
    deepest = saved(done, "retail.second-model")["patching"]["forward"]["layers"][-1]
    assert lines["second.own.forward.layers.78"]["ours"]["value"] == deepest["donor"]["mean"]
    assert lines["transfer.retail.airline"]["ours"]
    for number in range(1, 9):
        assert f"Table {number}:" in done.page


def test_so_few_tasks_decide_no_claim(done):
    answers = {
        claim[side]["answer"] for claim in done.result["claims"] for side in ("ours", "strict")
    }
    assert answers == {"cannot tell"}


def test_nothing_of_ours_depends_on_the_papers_values(done, monkeypatch):
    def ours(part):
        if isinstance(part, dict):
            return {key: ours(value) for key, value in part.items() if key != "paper"}
        return [*map(ours, part)] if isinstance(part, list) else part

    values = paper.paper_values()
    values["figures"] = dict.fromkeys(values["figures"], 0.123)
    for row in values["benchmarks"].values():
        row |= dict.fromkeys(("direct", "transitive", "position", "gain"), 0.123)
    monkeypatch.setattr(paper, "paper_values", lambda: values)
    again = replicate("paper", **done.options)
    assert lines_of(again)["direct"]["paper"]["value"] == 0.123
    assert ours(again) == ours(done.result)
