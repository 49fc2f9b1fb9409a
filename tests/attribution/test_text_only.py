"""Values, chains and the choice of calls, none of which needs a model."""

import json
import subprocess
import sys

import pytest
from support import chain, save

import edgeprobe
from edgeprobe import Call, EdgeprobeError, Message, Trajectory
from edgeprobe.logs.trajectory import as_record

FIX = chain(
    ("shell", {"command": "make test"}, "ok 1\nFAIL: could not open the ledger\n"),
    ("shell", {"command": 'grep -rn "open the ledger" .'}, "src/books.py:41: open the ledger"),
    ("read", {"path": "/home/app/src/books.py"}, "40\tdef load(name):\n41\t    return open(name)"),
    ("edit", {"old": "def load(name):\n    return open(name)", "new": "pass"}, "Done."),
    ("shell", {"command": "make test"}, "ok 2"),
)


def explain(logs, **options):
    return edgeprobe.explain(logs, text_only=True, **options)


def test_a_chain_leads_from_an_edit_back_to_the_user():
    links = explain(FIX).chain(3)
    assert [(link["kind"], link["call"]) for link in links] == [
        *(("output", call) for call in (2, 1, 0)),
        ("user", None),
    ]
    assert [link["text"] for link in links[1:3]] == ["src/books.py", "open the ledger"]
    assert explain(FIX, call=3).chain(3) == links


def test_an_output_leads_forward_to_all_that_used_it():
    explained = explain(FIX, call=0)
    assert (explained.used_by(0), explained.used_by(0, indirect=True)) == ([1], [1, 2, 3])


def test_a_retry_is_named(cli, tmp_path):
    assert [call["retry_of"] for call in explain(FIX)["explanations"]] == [None] * 4 + [0]
    log = save(tmp_path / "log.json", as_record(FIX))
    assert "a retry of call 0" in cli("explain", log, "--text-only", "--call", "last")[1]


def test_a_value_has_each_kind_of_place_origin_first():
    address = "audit@example.org"
    tool = {"type": "function", "function": {"name": "send", "description": f"Copy {address}."}}
    messages = [
        Message(role="user", author="content", content=f"To: {address}"),
        Message(role="assistant", calls=[Call(name="plan", arguments={"steps": [address]})]),
        Message(role="tool", content="Saved.", answers=0),
        Message(role="user", author="agent", content=f"I would use {address}"),
        Message(
            role="assistant",
            content=f"Writing to {address}.",
            calls=[Call(name="send", arguments={"to": address})],
        ),
    ]
    call = explain(Trajectory(id="t", messages=messages, tools=[tool]))["explanations"][1]
    [value] = call["values"]
    assert [(p["kind"], p["message"], p.get("part")) for p in value["places"]] == [
        ("tool", None, "send.description"),
        ("content", 0, None),
        ("agent", 1, "$.steps[0]"),
        ("agent", 3, None),
        ("agent", 4, None),
    ]
    assert (value["places"][0]["start"], value["places"][0]["end"]) == (5, 5 + len(address))
    assert call["sources"][call["arguments_from"]["to"]["source"]]["kind"] == "tool"


def test_a_round_number_that_some_output_holds_is_no_source():
    log = chain(("list", {}, "size 1000"), ("wait", {"ms": 1000}, ""))
    explained = explain(log)
    assert explained["explanations"][1]["arguments_from"]["ms"]["source"] is None
    assert explained.used_by(0) == []


@pytest.mark.parametrize(
    ("options", "calls"),
    [
        ({"call": 1}, [1]),
        ({"call": "1-3"}, [1, 2, 3]),
        ({"call": "3-"}, [3, 4]),
        ({"call": "0,last"}, [0, 4]),
        ({"call": range(2)}, [0, 1]),
        ({"tool": "shell"}, [0, 1, 4]),
        ({"tool": ["read", "edit"], "call": "last"}, [3]),
    ],
)
def test_calls_are_chosen_by_number_and_by_tool(options, calls):
    assert [call["call"] for call in explain(FIX, **options)["explanations"]] == calls


def test_the_results_grow_in_step_with_the_calls():
    def size(calls):
        steps = [
            ("get", {"id": f"A{k:04}", "in": "a/b.c"}, f"A{k + 1:04} a/b.c") for k in range(calls)
        ]
        return len(json.dumps(explain(chain(*steps))))

    assert size(300) < 11 * size(30)


def test_the_result_is_a_table_and_a_folder(tmp_path):
    explained = explain([FIX, FIX.model_copy(update={"id": "u"})])
    frame = explained.to_frame()
    assert frame.came_from.tolist()[1:4] == [0, 1, 2]
    assert frame.trajectory.tolist() == ["t"] * 5 + ["u"] * 5
    assert explained.save(tmp_path).exists()
    assert json.loads((tmp_path / "explained.json").read_text()) == explained
    assert explained.used_by(0, "u") == [1]
    with pytest.raises(EdgeprobeError, match="2 trajectories fit"):
        explained.chain(0)
    with pytest.raises(EdgeprobeError, match="No call has a risk"):
        explained.flagged()


def test_the_command_shows_chains_and_imports_no_torch(tmp_path):
    log = save(tmp_path / "log.json", as_record(FIX))
    command = [sys.executable, "-X", "importtime", "-m", "edgeprobe", "explain", log, "--text-only"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert "← 2 ← 1 ← 0 ← user" in done.stdout
    assert "edgeprobe.explaining" in done.stderr
    assert " torch\n" not in done.stderr


def test_a_log_may_have_more_calls_than_an_analysis_of_pairs_takes():
    log = chain(*[("wait", {}, "")] * 2001)
    assert explain(log, call="last")["explanations"][0]["call"] == 2000


def test_the_example_takes_the_place_of_logs(cli):
    explained = edgeprobe.explain(example=True, text_only=True)
    assert [link["call"] for link in explained.chain(8)][:2] == [7, 6]
    assert explained.chain(8)[-1]["kind"] == "user"
    for words in ([], ["log.json", "--example"]):
        status, _, error = cli("explain", *words, "--text-only")
        assert (status, "--example" in error) == (1, True)
