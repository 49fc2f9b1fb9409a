"""`perturb --live` against a server: many forks at once, and forks that fail."""

import shutil
import threading
from itertools import count
from types import SimpleNamespace

import pytest
from support import QUICK
from support_agents import guided_clerk
from support_server import completion, scripted, serving

import edgeprobe
from edgeprobe.agents.environments.shop import Shop

TASKS = 6


def clerk(request):
    return scripted(guided_clerk, request)


def failing_where(is_doomed):
    def answer(request):
        outputs = [turn["content"] for turn in request["messages"] if turn["role"] == "tool"]
        return (500, "No parse") if is_doomed(outputs) else clerk(request)

    return answer


@pytest.fixture(scope="module")
def served(tiny_qwen, tmp_path_factory):
    """A run of a served rollout, and what it gives one fork at a time."""
    folder, served = tmp_path_factory.mktemp("served"), SimpleNamespace(answer=clerk)
    with pytest.MonkeyPatch.context() as patch, serving(lambda r: served.answer(r)) as url:
        patch.setenv("NO_PROXY", "127.0.0.1")
        patch.setattr("edgeprobe.report.run_page.write_report", lambda folder: None)
        log, served.run, served.url = folder / "log.jsonl", folder / "run", url
        edgeprobe.rollout("shop-guided", model="m", server=url, out=log, limit=TASKS)
        edgeprobe.run(log, model=tiny_qwen, out=served.run, only=["direct"], **QUICK)
        serial = shutil.copytree(served.run, folder / "serial")
        served.serial = fork(served, serial, clerk, concurrency=1)
        yield served


@pytest.fixture
def folder(served, tmp_path):
    return shutil.copytree(served.run, tmp_path / "run")


def fork(served, folder, answer, **options):
    served.answer, options = answer, {"server": served.url, "retries": 0, **options}
    results = edgeprobe.perturb(folder, live="shop-guided", kinds=["empty"], **options)
    return results["counterfactual"]["live"]


def test_forks_that_are_open_together_end_as_they_do_alone(served, folder):
    all_open, requests = threading.Barrier(TASKS), count()

    def once_all_have_started(request):
        if next(requests) < TASKS:
            all_open.wait(timeout=60)
        return clerk(request)

    assert fork(served, folder, once_all_have_started) == served.serial
    assert served.serial["kinds"]["empty"]["replanned"] > 0


def test_a_failed_fork_is_counted_and_tried_again(served, folder, caplog):
    first = edgeprobe.open_run(folder).trajectories[0].steps()[0].output
    result = fork(served, folder, failing_where(lambda outputs: {first, "{}"} <= set(outputs)))
    assert result["notes"] == {"empty: forks that failed": 1}
    assert result["kinds"]["empty"]["reward"]["trajectories"] == TASKS - 1
    assert "guided-0 (empty) failed: The server failed: status 500" in caplog.text
    # Those that ended are not played again, or they would now fail.
    assert fork(served, folder, failing_where(lambda o: o and first not in o)) == served.serial


def test_turns_that_are_cut_off_are_counted(served, folder):
    requests = count()

    def cut_once(request):
        return clerk(request) if next(requests) else completion("I will", finish_reason="length")

    notes = fork(served, folder, cut_once)["notes"]
    assert notes == {"forks' turns that were cut off at the token limit": 1}


def test_it_is_an_error_if_every_fork_fails(served, folder):
    with pytest.raises(edgeprobe.EdgeprobeError, match=r"Every task failed.*No parse"):
        fork(served, folder, failing_where(any))


def test_an_environment_that_answers_otherwise_is_counted(served, folder, monkeypatch):
    monkeypatch.setattr(Shop, "call", lambda *_: "Closed.")
    assert fork(served, folder, clerk)["reason"].endswith(f"than recorded: {2 * TASKS})")
