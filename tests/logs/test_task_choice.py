import json
from pathlib import Path

import pytest
from support import save

import edgeprobe
from edgeprobe import EdgeprobeError
from edgeprobe.agents.environments import file_and_choice
from edgeprobe.logs.corpus import read_logs
from edgeprobe.logs.task_choice import choose_tasks

IDS = ["9", "10", "148", "1-2", "1", "Cross-0", "Cross-11", "Car-Rental-1", "[mms]a|b", "a,b"]


@pytest.mark.parametrize(
    ("given", "chosen"),
    [
        ("148, 9,148", ["9", "148"]),
        ([148, "9,1"], ["9", "148", "1"]),
        (range(9, 11), ["9", "10"]),
        (9, ["9"]),
        ("2-119", ["9", "10"]),
        ("1-2", ["1-2"]),
        ("Cross-*", ["Cross-0", "Cross-11"]),
        ("Cross-10-11,Car-Rental-0-5", ["Cross-11", "Car-Rental-1"]),
        ("1?", ["10"]),
        ("[mms]*", ["[mms]a|b"]),
        (["a,b"], ["a,b"]),
    ],
)
def test_ids_ranges_and_patterns(given, chosen):
    assert choose_tasks(IDS, given) == chosen


@pytest.mark.parametrize("given", ["9,14", "cross-*", "200-300", "10-9", "", [], "0-" + "9" * 5000])
def test_what_matches_nothing_is_refused(given):
    with pytest.raises(EdgeprobeError, match=r"No task matches|names no task"):
        choose_tasks(IDS, given)


def test_tasks_are_chosen_before_the_limit_and_the_rest_are_counted(cli, tmp_path):
    said = [{"role": "user", "content": "Hi"}]
    runs = [{"task_id": task, "trial": n, "traj": said} for n in (0, 1) for task in range(4)]
    log = save(tmp_path / "log.json", runs)
    corpus = read_logs(log, tasks="2-3", limit=3, edges={"0:0": []})
    assert [t.id for t in corpus.trajectories] == ["2:0", "3:0", "2:1"]
    assert corpus.paths == [log] * 3
    assert corpus.notes == {
        "trajectories of other tasks (left out)": 4,
        "trajectories past the limit (left out)": 1,
        "trajectories with no tool calls": 3,
        "files with no tool calls": 1,
    }
    _, out, error = cli("graph", log, "--tasks", "3-5", "--json")
    assert [graph["id"] for graph in json.loads(out)["graphs"]] == ["3:0", "3:1"]
    assert "Only 1 of the 3 tasks 3-5 exist" in error
    assert len(edgeprobe.convert(log, tasks=[1], out=tmp_path / "out.jsonl")) == 2


def test_a_rollouts_task_file_comes_first(tmp_path):
    odd = save(tmp_path / "a,b.json", [])
    assert file_and_choice("toolhop", "a.json,0-9,12") == (Path("a.json"), ["0-9", "12"])
    assert file_and_choice("toolhop", [odd, 3]) == (odd, ["3"])
    assert file_and_choice("taskbench", str(odd)) == (odd, None)
    assert file_and_choice("tau-retail", 0) == (None, ["0"])
