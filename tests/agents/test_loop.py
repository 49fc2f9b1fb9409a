import random
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support_agents import calling, force_local_policy, guided_clerk, loop_of, saying
from support_capture import captured, worst_error
from transformers import TopKLogitsWarper, TopPLogitsWarper

import edgeprobe
from edgeprobe import EdgeprobeError
from edgeprobe.agents.environments import make_environment
from edgeprobe.agents.local import LocalPolicy, sample
from edgeprobe.agents.loop import NOT_AN_OBJECT, Diverged, Fork
from edgeprobe.agents.players import LocalPlayers
from edgeprobe.agents.recording import roll_out
from edgeprobe.agents.shop.agent import solve
from edgeprobe.agents.shop.tasks import generate_task
from edgeprobe.graphs.oracles import find_edges
from edgeprobe.logs.corpus import read_logs
from edgeprobe.logs.trajectory import Message, Sampling, from_json_lines
from edgeprobe.models.choice import ModelChoice
from edgeprobe.models.engine import Engine


def shop(name="shop-guided"):
    return make_environment(name, None, run_tool_code=False)


def test_known_good_calls_solve_the_guided_shop_and_idling_does_not():
    good, idle = loop_of(shop(), guided_clerk), loop_of(shop(), lambda _: saying("No."))
    for task in good.environment.task_ids()[:20]:
        played = good.attempt(task)
        assert (played.reward, played.rollout.outcome, idle.attempt(task).reward) == (
            1,
            "finished",
            0,
        )
        assert len(find_edges(played)) >= 2


def test_the_scripted_agents_calls_get_its_reward_in_the_live_shop():
    for task in shop("shop").task_ids()[:20]:
        rng = random.Random(task)
        known = solve(task, generate_task(rng), rng)
        turns = [m for m in known.messages if m.calls] + [saying("Done.")] * 3
        played = loop_of(shop("shop"), turns).attempt(task)
        assert played.reward == known.reward
        assert [s.output for s in played.steps()] == [s.output for s in known.steps()]


def test_a_malformed_call_and_the_turn_limit_are_outcomes():
    played = loop_of(shop(), lambda _: calling("refund", '{"cut'), max_turns=3).attempt("guided-0")
    assert (played.rollout.outcome, played.rollout.malformed_calls) == ("turn limit", 3)
    assert played.steps()[0].output == NOT_AN_OBJECT


def test_a_fork_agrees_up_to_its_call_and_keeps_the_seeds():
    first, second = loop_of(shop(), guided_clerk), loop_of(shop(), guided_clerk)
    clean = first.attempt("guided-1")
    assert second.attempt("guided-1", Fork(clean, 1, clean.steps()[1].output)) == clean
    assert second.agent.seeds == first.agent.seeds[-len(second.agent.seeds) :] != first.agent.seeds
    forked, place = second.attempt("guided-1", Fork(clean, 0, "{}")), clean.steps()[0].output_turn
    assert forked.messages[:place] == clean.messages[:place]
    assert (forked.steps()[0].output, forked.reward) == ("{}", 0)
    with pytest.raises(Diverged):
        second.attempt("guided-1", Fork(clean.with_output(0, "other"), 1, "{}"))


def test_a_stopped_rollout_goes_on_and_no_other_file_is_harmed(tmp_path):
    whole, cut, cast = (
        tmp_path / "whole.jsonl",
        tmp_path / "cut.jsonl",
        loop_of(shop(), guided_clerk),
    )
    assert roll_out(LocalPlayers(cast), whole, 4)["succeeded"] == 4
    lines = whole.read_bytes().splitlines(keepends=True)
    cut.write_bytes(b"".join(lines[:3]) + lines[3][:50])
    again = loop_of(shop(), guided_clerk)
    roll_out(LocalPlayers(again), cut, 4)
    assert cut.read_bytes() == whole.read_bytes()
    assert len(again.agent.seeds) < len(cast.agent.seeds) / 2
    assert read_logs(cut).trajectories[3].rollout.setup == cast.setup
    with pytest.raises(EdgeprobeError, match="a different sampling"):
        roll_out(LocalPlayers(loop_of(shop(), guided_clerk, seed=1)), whole, 5)
    for text in ("notes", "notes\n", "[1]\n"):
        cut.write_text(text)
        with pytest.raises(EdgeprobeError, match="no rollout file"):
            roll_out(LocalPlayers(cast), cut, 1)
        assert cut.read_text() == text


def test_sampling_follows_transformers_own_filters():
    logits, generator = torch.linspace(0, 3, 40)[None], torch.Generator().manual_seed(0)
    drawn = [sample(logits, Sampling(top_p=0.8), generator) for _ in range(4000)]
    expected = TopPLogitsWarper(0.8)(None, TopKLogitsWarper(20)(None, logits / 0.6)).softmax(-1)[0]
    assert set(drawn) == set(expected.nonzero()[:, 0].tolist())
    assert np.bincount(drawn) / 4000 == pytest.approx(expected.numpy(), abs=0.02)


def test_a_run_on_a_rollout_sees_the_tokens_that_the_policy_saw(tiny_qwen, tmp_path, monkeypatch):
    seen = force_local_policy(monkeypatch, guided_clerk)
    log = tmp_path / "rollout.jsonl"
    assert edgeprobe.rollout("shop-guided", model=tiny_qwen, out=log, limit=1, dtype="float32")[
        "succeeded"
    ]
    (played,) = read_logs(log).trajectories
    run = captured(tiny_qwen, tmp_path / "run", [played])
    contexts = [tokens for message, tokens in seen if message.calls]
    assert [run.token_ids(k) for k in range(len(contexts))] == contexts
    assert run._stored.manifest.on_policy
    assert worst_error(tiny_qwen, run, rows=[0, 2]) < 1e-4
    assert "The run is on-policy" in _report(tmp_path / "run")

    replayed = captured(
        tiny_qwen, tmp_path / "replayed", [played.model_copy(update={"rollout": None})]
    )
    edited = captured(tiny_qwen, tmp_path / "edited", [played.with_output(0, "{}")])
    assert replayed.token_ids(0) != contexts[0]
    assert not replayed._stored.manifest.on_policy
    assert not edited._stored.manifest.on_policy


def _report(folder):
    edgeprobe.analyze(folder, only=["direct"])
    return (folder / "report.html").read_text(encoding="utf-8")


def test_seeds_are_per_task_and_a_users_environment_runs(tiny_qwen, tmp_path, cli, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "agents.md").read_text(encoding="utf-8")
    (tmp_path / "library.py").write_text(manual.split("```python")[1].split("```")[0])
    monkeypatch.chdir(tmp_path)

    def said(name, *flags):
        arguments = ["--model", tiny_qwen, "--out", name, "--max-new-tokens", 8, *flags]
        arguments += ["--dtype", "bfloat16"]
        assert cli("rollout", "library:Library", *arguments)[0] == 0
        lines = (tmp_path / name).read_bytes()
        return [t.messages[-1].generated.tokens for t in from_json_lines(lines)]

    said("resumed", "--limit", 1)
    assert said("resumed") == said("whole") != said("reseeded", "--seed", 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "no environment 'nowhere'"),
        (["no_such_module:A"], "Cannot make the environment"),
        (["toolhop"], "needs --tasks"),
        (["toolhop", "--tasks", "x.json"], "--run-tool-code"),
        (["shop", "--split", "train"], "shop has no splits"),
        (["tau-airline", "--split", "train"], "no split 'train'. Choose from test."),
        (["shop", "--tasks", "148", "--server", "http://127.0.0.1:1"], "No task matches '148'"),
        (["shop", "--concurrency", 2], "A local model plays one task at a time"),
        (["shop", "--concurrency", 0], "a number from 1 to 512"),
        (["shop", "--shard", "3/2"], "--shard takes K/N"),
        (["shop", "--top-p", 2], "top-p cannot be 2"),
        (["shop", "--server", "localhost"], "takes a URL"),
        (["tau-retail"], "pip install git+"),
        (["tau2-telecom"], "pip install -e tau2-bench"),
    ],
)
def test_mistakes_get_one_message(cli, tmp_path, monkeypatch, arguments, message):
    for package in ("tau_bench.envs", "tau2.agent.llm_agent"):
        monkeypatch.setitem(sys.modules, package, None)
    status, _, error = cli("rollout", *arguments, "--model", "m", "--out", tmp_path / "out")
    assert status == 1
    assert message in error
    assert not (tmp_path / "out").exists()


def test_a_fork_opens_the_cache_anew_and_a_next_turn_does_not(tiny_qwen, monkeypatch):
    opened, asked = [], Message(role="user", content="Hi")
    monkeypatch.setattr(Engine, "open", lambda _, tokens: opened.append(tokens))
    policy = LocalPolicy(ModelChoice(str(tiny_qwen)), Sampling(max_new_tokens=2))
    history = [asked, policy.respond([asked], (), 0).message, asked]
    for expected in (1, 2):
        policy.respond(history, (), 0)
        assert len(opened) == expected
