"""What `explain` prints."""

import shlex

import pytest
from support import chain, save

from edgeprobe import explaining
from edgeprobe.logs.trajectory import as_record


@pytest.fixture
def all_flagged(monkeypatch):
    """Flag every call that has a source, with no model."""
    explain = explaining.explain

    def flagging(**flags):
        explained = explain(**flags)
        for call in explained["explanations"]:
            call |= {"asked_by": "output", "risk": 0.9, "request": call["links"][0]}
        return explained

    monkeypatch.setattr(explaining, "explain", flagging)


@pytest.mark.parametrize(("logs", "calls"), [(1, 1), (1, 3), (1, 40), (40, 3)])
def test_any_logs_take_one_screen_and_the_printed_command_runs(
    cli, tmp_path, monkeypatch, all_flagged, logs, calls
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    (folder := tmp_path / "my logs").mkdir()
    words = "and so\non " * 100
    steps = [("get", {"id": f"A{k:04}", "text": words}, f"A{k + 1:04}") for k in range(calls)]
    for number in range(logs):
        save(folder / f"{number}.json", as_record(chain(*steps, id=f"{number} {words}")))
    for number in range(8):
        save(folder / f"bad{number}.json", {"messages": [{"role": "robot", "content": "Hi"}]})
    status, out, notes = cli("explain", "my logs", "--text-only", "--out", "out")
    assert (status, len((out + notes).splitlines()) <= 30) == (0, True)
    assert "8 files or records could not be checked" in " ".join(out.split())
    *lines, command, page = out.splitlines()
    assert (max(map(len, lines)), page.endswith("report.html")) == (80, True)
    status, story, _ = cli(*shlex.split(command.partition(": edgeprobe")[2]))
    assert (status, story.count("Used by:")) == (0, 1)


def test_the_printed_command_tells_one_call_of_a_file_with_many_tasks(cli, tmp_path):
    steps = [("get", {"id": f"A{k:04}"}, f"A{k + 1:04}") for k in range(4)]
    # The last id would also be a pattern for all, and a list.
    records = [as_record(chain(*steps, id=name)) for name in ("one", "two", "*, one")]
    overview = cli("explain", save(tmp_path / "log.json", records), "--text-only")[1]
    command = overview.splitlines()[-2].partition(": edgeprobe")[2]
    assert cli(*shlex.split(command))[1].count("Used by:") == 1
    chosen = explaining.explain(tmp_path / "log.json", text_only=True, tasks="*, one")
    assert {call["trajectory"] for call in chosen["explanations"]} == {"*, one"}


def test_a_story_has_the_diff_the_whole_chain_and_the_output(cli, tmp_path):
    steps = [("get", {"id": f"A{k:04}"}, f"\x1b[31mNext:\x1b[0m A{k + 1:04}") for k in range(20)]
    edit = ("edit", {"old_text": "keep\nA0020", "new_text": "keep\nnew"}, "Edited.")
    log = save(tmp_path / "log.json", as_record(chain(*steps, edit)))
    out = cli("explain", log, "--text-only", "--call", "last")[1]
    assert "     keep\n    -A0020\n    +new\n" in out
    assert out.count("← a value from") == 20
    assert ("Edited." in out, "x1b" in out) == (True, False)
