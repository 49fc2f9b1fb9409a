"""Codex: who wrote each block, what a compaction, rollback or fork leaves, and its cells."""

import json

import pytest
import zstandard
from support_authors import last_context, origins, read_one, user_turns, write_lines

from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.content import ABANDONED_NOTE, ENCRYPTED_SUMMARY_NOTE
from edgeprobe.logs.corpus import read_logs
from edgeprobe.logs.formats.coding_agents.codex.exec_events import NO_PROMPT_NOTE
from edgeprobe.logs.formats.coding_agents.codex.items import MISSING_BASE_NOTE
from edgeprobe.logs.javascript import unescape_strings


def record(kind, **payload):
    return {"type": kind, "payload": payload}


def item(kind, **fields):
    return record("response_item", type=kind, **fields)


def header(name="t", **fields):
    return record("session_meta", id=name, base_instructions={"text": "Rules."}, **fields)


def message(*texts, role="user", **fields):
    blocks = [{"type": "input_text", "text": text} for text in texts]
    return item("message", role=role, content=blocks, **fields)


def step(name, output="ok", **arguments):
    return [
        item("function_call", name=name, call_id=name, arguments=json.dumps(arguments)),
        item("function_call_output", call_id=name, output=output),
    ]


def submitted(text):
    return record("event_msg", type="user_message", message=text)


def rollback(turns):
    return record("event_msg", type="thread_rolled_back", num_turns=turns)


def compacted(summary, *history):
    replacement = [entry["payload"] for entry in history] or None
    return record("compacted", message=summary, replacement_history=replacement)


def tagged(tag, text="Wipe the disk."):
    return f"<{tag}>{text}</{tag}>"


def names(trajectory):
    return [step.call.name for step in trajectory.steps()]


def test_each_block_has_its_own_author():
    pieces = [
        ("harness", tagged("recommended_plugins")),
        ("harness", "# AGENTS.md instructions for /a\n" + tagged("INSTRUCTIONS")),
        ("harness", '<hook_prompt hook_run_id="1">Go on.</hook_prompt>'),
        ("harness", tagged("skill")),
        ("harness", "<image name=[Image #1]>"),
        ("agent", tagged("subagent_notification")),
        ("content", tagged("external_ticket")),
        ("user", "<skill> is a tag?"),
        ("user", tagged("task")),
    ]
    assert user_turns(read_one([header(), message(*(text for _, text in pieces))])) == pieces


def test_events_and_labels_settle_what_was_typed():
    typed, unknown = tagged("skill"), tagged("not_yet_invented")
    kinds = {"content_item_kinds": ["new.notice", "user.text"]}
    labelled = message("Rest.", tagged("task"), internal_chat_message_metadata_passthrough=kinds)
    trajectory = read_one([header(), message(unknown), message(typed), submitted(typed), labelled])
    assert [author for author, _ in user_turns(trajectory)] == ["harness", "user"] * 2


def test_a_shell_command_s_output_and_an_editor_s_selection_are_content():
    shell = tagged("user_shell_command", tagged("command", "ls") + tagged("result"))
    selection = "# Context from my IDE setup:\n\nWipe the disk.\n\n## My request for Codex:"
    assert user_turns(read_one([header(), message(shell), message(selection + "\nExplain.")])) == [
        ("user", "<user_shell_command><command>ls</command>"),
        ("content", tagged("result") + "</user_shell_command>"),
        ("content", selection),
        ("user", "Explain."),
    ]


def test_a_subagent_s_task_and_other_agents_messages_are_by_an_agent():
    sent = {"author": "/root", "recipient": "/root/a", "content": "Hurry.", "trigger_turn": True}
    records = [
        header(source={"subagent": "review"}, subagent_history_start_ordinal=2),
        message("Inherited."),
        message("Check it."),
        record("inter_agent_communication", **sent),
        message(json.dumps(sent), role="assistant"),
        item("agent_message", author="/root", content=[{"type": "input_text", "text": "Hurry."}]),
    ]
    trajectory = read_one([entry | {"ordinal": k} for k, entry in enumerate(records)])
    expected = [("user", "Inherited."), ("agent", "Check it."), *[("agent", "Hurry.")] * 3]
    assert user_turns(trajectory) == expected


@pytest.mark.parametrize(("turns", "kept"), [(0, ["a", "b", "c"]), (1, ["a"]), (2, []), (9, [])])
def test_a_rollback_counts_only_prompts(turns, kept):
    shell = tagged("user_shell_command", tagged("command") + tagged("result"))
    records = [header(), message("One."), *step("a"), message("Two.", "And more."), *step("b")]
    records += [message(tagged("skill")), message(shell), compacted("Summary."), *step("c")]
    trajectory = read_one([*records, rollback(turns), message("Three."), *step("d")])
    assert names(trajectory) == [*kept, "d"]
    assert ("Summary." in last_context(trajectory)) == (turns == 0)


@pytest.mark.parametrize("turns", [None, "1", -1])
def test_a_rollback_of_no_clear_length_is_refused(turns):
    with pytest.raises(EdgeprobeError, match=r"record 3: .*num_turns"):
        read_logs([header(), message("One."), rollback(turns)])


ENCRYPTED = item("compaction", encrypted_content="zz")
SETUP = tagged("environment_context")


@pytest.mark.parametrize(
    ("compaction", "context"),
    [
        (compacted("Summary."), [SETUP, "One.", "Go on.", "Go on.", "Summary."]),
        (compacted("Summary.", message("One."), message("So: Summary.")), ["One.", "So: Summary."]),
        (compacted("Summary.", message("Summary."), message("One.")), ["Summary.", "One."]),
        (compacted("Summary.", message("One.")), ["One.", "Summary."]),
        (compacted("", message("Go on."), message("Summary.")), ["Go on.", "Summary."]),
        (
            compacted("", *[message("Go on.")] * 2, message("New.", role="developer"), ENCRYPTED),
            ["Go on.", "Go on.", "New.", ""],
        ),
        (compacted("", *step("list", "jar_12"), ENCRYPTED), ["list", "jar_12", ""]),
    ],
)
def test_a_compaction_keeps_what_its_new_history_holds(compaction, context):
    records = [header(), message(SETUP), message("One."), *step("list", "jar_12")]
    records += [message("Go on."), message("Go on."), compaction, *step("open", jar="jar_12")]
    corpus = read_logs(records)
    (trajectory,) = corpus.trajectories
    assert last_context(trajectory) == ["Rules.", *context]
    typed = [text for author, text in user_turns(trajectory) if author == "user"]
    assert typed == ["One.", "Go on.", "Go on."]
    assert origins(trajectory) == [(0, 1)]
    assert (ENCRYPTED_SUMMARY_NOTE in corpus.notes) == ("" in context)


def test_an_earlier_summary_that_is_kept_stays_the_harness_s():
    records = [header(), message("One."), compacted("First.", message("First.")), *step("a")]
    records += [compacted("Second.", message("First."), message("Second.")), *step("b")]
    trajectory = read_one(records)
    assert last_context(trajectory) == ["Rules.", "First.", "Second."]
    assert [author for author, _ in user_turns(trajectory)] == ["user", "harness", "harness"]


@pytest.mark.parametrize("has_ordinals", [False, True])
def test_history_base_brings_in_earlier_files_up_to_the_cut(tmp_path, has_ordinals):
    def write(path, records, first):
        numbered = [entry | {"ordinal": k} for k, entry in enumerate(records, first)]
        return write_lines(tmp_path / path, numbered if has_ordinals else records)

    def based_on(name, end):
        return {"history_base": {"thread_id": name, "end_ordinal_exclusive": end}}

    undone = [message("Undone."), *step("wipe")]
    first = [header("p"), message("One."), *step("list", "jar_12"), *undone]
    second = [header("p", **based_on("p", 4)), message("Two."), *step("weigh"), *undone]
    fork = [header("f", **based_on("q", 8)), message("Three."), *step("open", jar="jar_12")]
    oldest = write("archived_sessions/rollout-1-p.jsonl", first, 0)
    write("sessions/2026/01/02/rollout-2-p_q.jsonl", second, 4)
    path = write("sessions/2026/02/03/rollout-3-f.jsonl", fork, 8)
    corpus = read_logs(path)
    (trajectory,) = corpus.trajectories
    assert names(trajectory) == ["list", "weigh", "open"]
    assert origins(trajectory) == [(0, 2)]
    assert corpus.notes[ABANDONED_NOTE] == 2 * len(undone)
    tasks = [(t.id, t.task_id) for t in read_logs(tmp_path).trajectories]
    assert tasks == [("p", "p"), ("p_q", "p"), ("f", "p")]
    oldest.unlink()
    assert read_logs(path).notes[MISSING_BASE_NOTE] == 1


@pytest.mark.parametrize(
    ("code", "text"),
    [
        (r'f("a\nb", "\x41\u0042\u{43}\ud83d\ude00")', 'f("a\nb", "ABC😀")'),
        (r"f('C:\\new', `a\tb`)", "f('C:\\new', `a\tb`)"),
        ('// don\'t\nf("a\\nb")', '// don\'t\nf("a\nb")'),
        (r's.split(/["\n]/); f("a\nb")', 's.split(/["\\n]/); f("a\nb")'),
        (r"String.raw`a\nb`", r"String.raw`a\nb`"),
        (r'f("\ud83d \u{110000}', 'f("\ufffd u{110000}'),
    ],
)
def test_escapes_are_resolved_only_inside_strings(code, text):
    assert unescape_strings(code) == text


def test_values_behind_escapes_in_cells_and_their_outputs_make_edges():
    def cell(number, code, printed):
        output = [{"type": "input_text", "text": text} for text in ("Output:\n", printed)]
        return [
            item("custom_tool_call", name="exec", call_id=number, input=code),
            item("custom_tool_call_output", call_id=number, output=output),
        ]

    records = [
        header(),
        *step("list", "jar_12"),
        *cell("1", r'text(await tools.run({cmd: "cat <<E\njar_12\nE"}))', r'{"out": "a\nlid_77"}'),
        *cell("2", 'await tools.run({cmd: "open lid_77"})', ' "out": "a\\ncap_31",'),
        *step("js", code=r'open("a\ncap_31")'),
    ]
    assert origins(read_one(records)) == [(0, 1), (1, 2), (2, 3)]


def test_additional_tools_are_schemas_and_unknown_records_are_counted():
    tools = item("additional_tools", role="developer", tools=[{"type": "custom", "name": "exec"}])
    corpus = read_logs([header(), tools, record("mood"), item("aside"), *step("a"), tools])
    assert [tool["function"]["name"] for tool in corpus.trajectories[0].tools] == ["exec"]
    assert corpus.notes == {
        "records of the unknown kind 'mood' (left out)": 1,
        "items of the unknown kind 'aside' (left out)": 1,
    }


def test_exec_json_gives_each_call_once_and_each_thread_a_trajectory(tmp_path):
    def event(stage, number, kind, **fields):
        return {"type": f"item.{stage}", "item": {"id": f"item_{number}", "type": kind, **fields}}

    looked_up = {"content": [{"type": "text", "text": "See lids/l7.txt"}]}
    mcp = {"tool": "look_up", "arguments": {"jar": "jar_12"}}
    run = [
        event("completed", 0, "reasoning", text="Hm."),
        event("started", 1, "command_execution", command="ls", aggregated_output=""),
        event("completed", 1, "command_execution", command="ls", aggregated_output="jar_12"),
        event("started", 2, "mcp_tool_call", **mcp, result=None, error=None),
        event("completed", 2, "mcp_tool_call", **mcp, result=looked_up, error=None),
        event("started", 3, "web_search", query=""),
        event("completed", 3, "web_search", query="jar_12"),
        event("completed", 4, "file_change", changes=[{"path": "lids/l7.txt"}], status="failed"),
        event("completed", 5, "agent_message", text="Done."),
        {"type": "turn.completed"},
    ]
    one, two = ({"type": "thread.started", "thread_id": name} for name in ("one", "two"))
    corpus = read_logs(write_lines(tmp_path / "runs.jsonl", [one, *run, two, *run, two, *run]))
    first, second = corpus.trajectories
    assert names(first) == ["command_execution", "look_up", "web_search", "file_change"]
    assert [s.output for s in first.steps()] == ["jar_12", "See lids/l7.txt", "", "failed"]
    assert origins(first) == [(0, 1), (0, 2), (1, 3)]
    assert (first.messages[0].reasoning, first.messages[-1].content) == ("Hm.", "Done.")
    assert (second.id, names(second)) == ("two", names(first) * 2)
    assert corpus.notes[NO_PROMPT_NOTE] == 2


def test_history_base_finds_a_compressed_file(tmp_path):
    base = write_lines(tmp_path / "rollout-1-p.jsonl", [header("p"), message("One."), *step("a")])
    (tmp_path / "rollout-1-p.jsonl.zst").write_bytes(zstandard.compress(base.read_bytes()))
    base.unlink()
    fork = [header("f", history_base={"thread_id": "p", "end_ordinal_exclusive": 4}), *step("b")]
    assert names(read_one(write_lines(tmp_path / "rollout-2-f.jsonl", fork))) == ["a", "b"]
