"""A folder of logs: stopped and started again, with a bad file, and on a cluster."""

import json
import time

import pytest
from kills import CONTEXT, explaining_child
from support import chain, save
from support_cluster import local_cluster

import edgeprobe
from edgeprobe.attribution.explainer import Explainer
from edgeprobe.logs.trajectory import as_record


def orders(name, calls):
    notes = "".join(f"Please note item {name}{k}.\n" for k in range(30))
    steps = [("get", {"id": f"{name}{k:04}"}, f"{notes}Get {name}{k + 1:04}") for k in range(calls)]
    return as_record(chain(*steps, id=name))


@pytest.fixture
def logs(tmp_path):
    (folder := tmp_path / "logs").mkdir()
    for name in "AB":
        save(folder / f"{name}.json", orders(name, 20))
    return folder


def test_a_command_killed_three_times_equals_one_that_was_not(tiny_qwen, logs, tmp_path):
    out, said = tmp_path / "killed", tmp_path / "stderr"
    words = ["explain", logs, "--model", tiny_qwen, "--dtype", "bfloat16", "--out", out]

    def start():
        process = CONTEXT.Process(target=explaining_child, args=(words, tmp_path / "cache", said))
        process.start()
        return process

    journal, saved = out / ".explained-calls", 0
    for _ in range(3):
        process = start()
        while not journal.exists() or journal.read_bytes().count(b"\n") < saved + 4:
            assert process.is_alive(), said.read_text()
            time.sleep(0.002)
        process.kill()
        process.join()
        saved = journal.read_bytes().count(b"\n")
        with journal.open("ab") as file:
            file.write(b'\n["cut sh')
    assert saved < 40
    (finished := start()).join()
    assert finished.exitcode == 0, said.read_text()
    assert "Going on from" in said.read_text()
    whole = edgeprobe.explain(logs, model=tiny_qwen, dtype="bfloat16")
    assert json.loads((out / "explained.json").read_text()) == whole


@pytest.fixture
def explained_calls(monkeypatch):
    """The numbers of the calls that are worked on. The tenth is interrupted."""
    numbers, explain = [], Explainer.explain

    def counted(explainer, history, call):
        numbers.append(call.number)
        if len(numbers) == 10:
            raise KeyboardInterrupt
        return explain(explainer, history, call)

    monkeypatch.setattr(Explainer, "explain", counted)
    return numbers


def test_without_a_folder_it_still_goes_on_and_then_leaves_nothing(
    tiny_qwen, logs, explained_calls, quick_request_probes
):
    with pytest.raises(KeyboardInterrupt):
        edgeprobe.explain(logs / "A.json", model=tiny_qwen)
    [journal] = (quick_request_probes / "unfinished").iterdir()
    assert journal.stat().st_mode & 0o077 == 0
    assert len(edgeprobe.explain(logs / "A.json", model=tiny_qwen)["explanations"]) == 20
    assert explained_calls == [*range(10), *range(9, 20)]
    assert not journal.exists()


def test_a_log_that_has_grown_costs_only_its_new_calls(tiny_qwen, tmp_path, explained_calls):
    for calls, options in ((2, {}), (4, {}), (4, {"exact": True, "call": 1})):
        log = save(tmp_path / "log.json", orders("A", calls))
        edgeprobe.explain(log, model=tiny_qwen, out=tmp_path / "out", **options)
    assert explained_calls == [0, 1, 2, 3, 1]


def test_a_bad_file_costs_only_itself(logs):
    (logs / "AA.json").write_text('{"messages": [{"role": "user", "content": "cut')
    explained = edgeprobe.explain(logs, text_only=True)
    assert (len(explained["explanations"]), explained["unchecked"]) == (40, 1)


def test_a_cluster_gives_what_one_process_does(tiny_qwen, logs):
    with local_cluster(workers=2, threads=1) as cluster:
        spread = edgeprobe.explain(logs, model=tiny_qwen, scheduler=cluster.scheduler_address)
    assert spread == edgeprobe.explain(logs, model=tiny_qwen)
