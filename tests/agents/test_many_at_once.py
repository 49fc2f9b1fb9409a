"""Threads, shards and Dask give the file of a serial rollout, and failures stop no other task."""

import json
import random
import threading
from functools import partial

import pytest
from support_cluster import local_cluster
from support_server import completion, serving

from edgeprobe import EdgeprobeError, Environment, rollout
from edgeprobe.agents.journal import open_journal, recorded_agent
from edgeprobe.logs.corpus import read_logs
from edgeprobe.logs.trajectory import from_json_lines


def by_chance(request):
    """Call a tool or talk, as the seed and the conversation decide."""
    rng = random.Random(json.dumps([request["seed"], request["messages"]]))
    if rng.random() < 0.3:
        return completion(f"Done, {rng.random()}.")
    tool = rng.choice(request["tools"])["function"]
    words = " ".join(message["content"] for message in request["messages"][1:]).split() or ["a"]
    arguments = {key: rng.choice(words) for key in tool["parameters"].get("required", ())}
    return completion(**{tool["name"]: json.dumps(arguments)})


class Counter(Environment):
    tools = ({"name": "count", "parameters": {}},)

    def __init__(self):
        self.counted = []

    def task_ids(self):
        return range(12)

    def start(self, task_id):
        self.counted[:] = [task_id]
        return f"Task {task_id}"

    def call(self, name, arguments):
        self.counted.append(name)
        return str(self.counted)


@pytest.fixture
def play(tmp_path, monkeypatch):
    """Runs a rollout into the named file, and returns the file's bytes. Set `play.answer`."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.chdir(tmp_path)

    def run(name, environment="shop", **options):
        options = {"limit": 8, "max_turns": 3, "retries": 0} | options
        run.summary = rollout(environment, model="m", server=url, out=name, **options)
        return None if "shard" in options else (tmp_path / name).read_bytes()

    run.answer = by_chance
    with serving(lambda request: run.answer(request)) as url:
        yield run


def failing_in(*tasks):
    def answer(request):
        is_doomed = request["messages"][0]["content"] in [f"Task {task}" for task in tasks]
        return (500, "Failed to parse a call") if is_doomed else by_chance(request)

    return answer


@pytest.mark.parametrize("environment", ["shop", "bfcl", Counter(), f"{__name__}:Counter"])
def test_tasks_that_are_open_together_end_as_they_do_alone(play, environment):
    if environment == "bfcl":
        pytest.importorskip("bfcl_eval")
    serial, all_open = play("serial", environment, concurrency=1), threading.Barrier(8)

    def once_all_have_started(request):
        if request["messages"][-1]["role"] == "user" and len(request["messages"]) <= 2:
            all_open.wait(timeout=60)
        return by_chance(request)

    play.answer = once_all_have_started
    assert play("together", environment, concurrency=8) == serial
    assert play.summary["calls"] > 8


def test_the_order_of_the_file_is_that_of_the_tasks(play):
    play("pieces", tasks="shop-5-7,shop-1")
    assert play.summary["tasks"] == 4
    assert play("pieces") == play("serial", concurrency=1)


def test_shards_are_joined_and_what_they_lack_is_played(play, tmp_path):
    serial, parts = play("serial", concurrency=1), tmp_path / "out.parts"
    play("out", shard="2/3")
    play("out", shard="1/3")
    first, second = sorted(parts.glob("*.jsonl"))
    played = from_json_lines(second.read_bytes())
    assert [t.task_id for t in played] == ["shop-1", "shop-4", "shop-7"]
    with pytest.raises(EdgeprobeError, match="holds a rollout with a different sampling"):
        play("out", seed=1, force=True)
    with (
        open_journal(second, played[0].rollout.setup),
        pytest.raises(EdgeprobeError, match="Another edgeprobe is writing"),
    ):
        play("out")
    first.write_bytes(first.read_bytes()[:-50])
    play.answer = lambda _: (503, {})
    with pytest.raises(EdgeprobeError, match="Finished tasks are saved"):
        play("out")
    assert len(from_json_lines((tmp_path / "out").read_bytes())) == 5
    assert not parts.exists()
    play.answer = by_chance
    assert play("out") == serial


def test_dask_workers_give_the_serial_file(play, tiny_qwen, tmp_path):
    local = partial(rollout, "shop", model=tiny_qwen, limit=2, max_turns=1, max_new_tokens=3)
    with local_cluster(workers=2, threads=2) as cluster:
        address = cluster.scheduler_address
        assert play("spread", scheduler=address) == play("serial", concurrency=1)
        assert local(out="local-spread", scheduler=address) == local(out="local")
        with pytest.raises(EdgeprobeError, match="no environment 'nowhere'"):
            play("none", "nowhere", scheduler=address)
    assert (tmp_path / "local-spread").read_bytes() == (tmp_path / "local").read_bytes()
    assert recorded_agent(tmp_path / "local").revision
    assert local(out="local")["cut_turns"] == 2


def test_a_failed_task_is_recorded_and_tried_again(play, caplog):
    serial, play.answer = play("serial", Counter()), failing_in(2, 5)
    failed = from_json_lines(play("out", Counter(), concurrency=4))[2]
    assert (failed.rollout.outcome, failed.reward) == ("failed", None)
    reason = 'The server failed: status 500, "Failed to parse a call".'
    assert play.summary["failures"] == {"2": reason, "5": reason}
    assert f"5 failed: {reason}" in caplog.text
    assert read_logs("out").notes["rollouts that failed (read as far as they got)"] == 2
    play.answer = by_chance
    assert play("out", Counter()) == serial


def test_an_environment_that_raises_fails_only_that_task(play):
    class Fragile(Counter):
        def start(self, task_id):
            return super().start(task_id) * (1 // int(task_id) or 1)

    play("out", Fragile())
    assert list(play.summary["failures"]) == ["0"]
    assert play.summary["failures"]["0"].startswith("ZeroDivisionError in test_many_at_once.py")
    assert play.summary["tasks"] == 8


def test_a_run_of_failures_stops_the_rollout_but_not_for_ever(play):
    play.answer = failing_in(*range(9))
    with pytest.raises(EdgeprobeError, match=r"Every task failed.*Failed to parse"):
        play("few", Counter(), limit=2)
    with pytest.raises(EdgeprobeError, match=r"8 tasks failed in a row.*Failed to parse"):
        play("out", Counter(), limit=12)
    play("out", Counter(), limit=12)
    assert (play.summary["tasks"], len(play.summary["failures"])) == (12, 9)


def test_a_server_that_refuses_all_tools_fails_no_task(play, tmp_path):
    play.answer = lambda request: (400, "No parser") if "tools" in request else completion("Hi")
    with pytest.raises(EdgeprobeError, match=r"The server at .*No parser"):
        play("out")
    assert not (tmp_path / "out").exists()
