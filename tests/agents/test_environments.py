"""Each benchmark through its own code: known-good calls earn its reward, and idling does not.

EDGEPROBE_TEST_TASKS sets how many tasks of each are run.
"""

import ast
import inspect
import os

import pytest
from support import real_data, save
from support_agents import calling, loop_of, saying

from edgeprobe.agents.environments import make_environment, toolhop
from edgeprobe.agents.loop import Fork
from edgeprobe.logs.trajectory import Message

TASKS = int(os.environ.get("EDGEPROBE_TEST_TASKS", 5))
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"


def made(name, tasks=None):
    return make_environment(name, tasks, run_tool_code=True)


def reward(world, task, agent, user=None):
    played = loop_of(world, agent, user, max_turns=100).attempt(task)
    assert not played.rollout.failure
    return played.reward


@pytest.mark.parametrize("name", ["tau-retail", "tau-airline"])
def test_tau_bench(name):
    pytest.importorskip("tau_bench")
    world, idle = made(name), []
    user = [saying("Hello."), saying("###STOP###")]
    for task in world.task_ids()[:TASKS]:
        gold = world._pristine.tasks[int(task)]
        turns = [calling(action.name, action.kwargs) for action in gold.actions]
        turns.insert(0, saying(" ".join(gold.outputs)))
        assert reward(world, task, [*turns, saying("Bye.")], [user[0], *user]) == 1, task
        idle.append(reward(world, task, [saying("No.")], user))
    assert 0 in idle


def test_tau2_telecom_and_its_replay():
    pytest.importorskip("tau2")
    world = made("tau2-telecom")
    for task in world.task_ids()[:TASKS]:
        agent, user = [], [saying("Help.")]
        for action in world._tasks[task].evaluation_criteria.actions:
            turn = calling(action.name, action.arguments)
            agent += [saying("Your turn.")] if action.requestor == "user" else [turn]
            user += [turn, saying("Done.")] if action.requestor == "user" else []
        last = calling("get_customer_by_phone", {"phone_number": "555-123-2002"})
        cast = loop_of(
            world, [*agent, last, saying("Bye.")], [*user, saying("###STOP###")], max_turns=99
        )
        played = cast.attempt(task)
        assert played.reward == 1, task
        assert [step.call for step in played.steps()] == [
            c for m in [*agent, last] for c in m.calls
        ]
        fork = Fork(played, len(played.steps()) - 1, played.steps()[-1].output)
        again = loop_of(world, [saying("Bye.")], [saying("###STOP###")], max_turns=99)
        assert again.attempt(task, fork) == played
        assert reward(world, task, [saying("No.")], [user[0], saying("###STOP###")]) == 0, task


def test_bfcl():
    pytest.importorskip("bfcl_eval")
    world = made("bfcl")
    for task in world.task_ids()[:TASKS]:
        classes = world._tasks[task]["involved_classes"]
        _, instances = world._executor.execute_multi_turn_func_call(
            [], world._tasks[task]["initial_config"], classes, "signatures", task
        )
        methods = {name: m for made in instances.values() for name, m in inspect.getmembers(made)}
        turns = []
        for sources in world._truths[task]:
            for node in (ast.parse(source, mode="eval").body for source in sources):
                named = {word.arg: ast.literal_eval(word.value) for word in node.keywords}
                bound = inspect.signature(methods[node.func.id]).bind(
                    *map(ast.literal_eval, node.args), **named
                )
                turns.append(calling(node.func.id, dict(bound.arguments)))
            turns.append(saying("Done."))
        # Twice, since the executor keeps state between runs unless it is kept apart.
        assert [reward(world, task, turns), reward(world, task, turns)] == [1, 1], task
        assert reward(world, task, lambda _: saying("No.")) == 0


def test_bfcl_runs_no_text_of_the_models():
    pytest.importorskip("bfcl_eval")
    world = made("bfcl")
    world.start("multi_turn_base_0")
    assert "no function" in world.call("print", {})
    assert "1 + 1" in world.call("echo", {"content": "') or (1 + 1"})


@pytest.mark.parametrize("name", ["dailylifeapis", "huggingface", "multimedia"])
def test_taskbench(name):
    world = made("taskbench", real_data(f"taskbench/data_{name}/data_2023_sample.json"))
    for task, gold in world._tasks.items():
        calls = tuple(step.call for step in gold.steps())
        played = loop_of(world, [Message(role="assistant", calls=calls)]).attempt(task)
        assert (played.reward, played.edges) == (1, gold.edges)
        assert all(step.output is None for step in played.steps())
        assert reward(world, task, [saying("No.")]) == 0


def test_toolhop_tells_tools_of_one_name_apart(tmp_path):
    def schema(key):
        return {"name": "find", "parameters": {"type": "object", "properties": {key: {}}}}

    task = {
        "id": 1,
        "question": "?",
        "answer": "Ada",
        "tools": {"a": schema("x"), "b": schema("y")},
    }
    task["functions"] = [
        "def find(y):\n    print('noise')\n    return {'y': y}\nprint(find(1 / 0))\ninput()",
        "def find(x):\n    return x + 1",
    ]
    world = made("toolhop", save(tmp_path / "tasks.json", [task]))
    calls = [calling("find", {"x": 1}), calling("find_2", {"y": 2}), calling("find", {})]
    played = loop_of(world, [*calls, saying("<answer>ada</answer>")]).attempt("1")
    assert [step.output[:16] for step in played.steps()] == ["2", '{"y": 2}', "Error: TypeError"]
    assert (played.reward, reward(world, "1", [saying("<answer>Bob</answer>")])) == (1, 0)


@pytest.mark.parametrize(
    ("body", "output"),
    [
        ("while True: pass", "more than 1 seconds"),
        ("return len(bytes(2 << 30) + b'x')", "MemoryError"),
        ("return 'x' * 200_000", "more than 100000 characters"),
        ("import os; os._exit(1)", "without a result"),
        ("import os; return ['SECRET' in os.environ, os.listdir()]", "[false, []]"),
    ],
)
def test_toolhops_limits(monkeypatch, body, output):
    monkeypatch.setattr(toolhop, "SECONDS", 1 if "while" in body else 30)
    monkeypatch.setenv("SECRET", "1")
    assert output in toolhop.run_tool(f"def tool():\n    {body}", "tool", {})


def test_toolhops_own_example_calls_give_its_answers():
    """It has no gold calls, but most functions end in an example of their use."""
    world, outputs = made("toolhop", real_data("toolhop/ToolHop_100_upstream_keys.json")), []
    for task in world.task_ids()[:TASKS]:
        turns = []
        for name, (schema, source) in world._tasks[task][2].items():
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.Call) and getattr(node.func, "id", "") == schema["name"]:
                    values = {
                        word.arg: toolhop.python_literal(word.value) for word in node.keywords
                    }
                    turns += [calling(name, values)] if not node.args else []
                    break
        outputs += [reward(world, task, [turn, saying("")]) for turn in turns]
        assert reward(world, task, [saying(f"<answer>{world._tasks[task][1]}</answer>")]) == 1
    assert 0 < sum(outputs) < len(outputs)
