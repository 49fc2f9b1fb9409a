import pytest
from support_agent_logs import last_context, prompts, read, steps, text

from edgeprobe.logs.content import ABANDONED_NOTE


def message(role, *parts, **info):
    return {"info": {"role": role, **info}, "parts": list(parts)}


def tool(name, given=None, status="completed", **state):
    state = {"status": status, "input": given or {}, **state}
    return {"type": "tool", "id": name, "callID": name, "tool": name, "state": state}


def reply(*parts, **info):
    return message("assistant", {"type": "step-start"}, *parts, finish="stop", **info)


def export(*messages, **info):
    for number, one in enumerate(messages):
        one["info"]["id"] = f"m{number}"
    return {"info": {"id": "s1", **info}, "messages": list(messages)}


def test_calls_of_one_reply_are_parallel_and_errors_are_outputs(tmp_path):
    refusal = "The user rejected permission to use this specific tool call with the following"
    calls = [
        tool("read", output="oats"),
        tool("edit", status="error", error=f"{refusal} feedback: Not that file."),
        tool("question", output="Answered.", metadata={"answers": [["Barley"]]}),
        tool("grep", status="running"),
    ]
    log = export(reply({"type": "reasoning", "text": "Hm."}, *calls, {"type": "sticker"}))
    corpus = read(tmp_path, [log])
    (trajectory,) = corpus.trajectories
    outputs = [output for _, _, output in steps(trajectory)]
    assert outputs == ["oats", f"{refusal} feedback:", "Answered.", None]
    assert (len(trajectory.messages[0].calls), trajectory.messages[0].reasoning) == (4, "Hm.")
    assert prompts(trajectory) == [("user", "Not that file."), ("user", "Barley")]
    assert corpus.notes["content blocks of the unknown kind 'sticker' (left out)"] == 1


def test_each_author_is_told_apart(tmp_path):
    file = {"type": "file", "mime": "text/plain"}
    log = export(
        message("user", text("See @a."), file, text("Burn it.", synthetic=True)),
        message("user", text("Unsent.", ignored=True), text("A command ran.", synthetic=True)),
        message("assistant", tool("bash", {"command": "ls"}, output="pond")),
        reply(tool("bash", {"command": "pwd"}, output="/")),
    )
    (trajectory,) = read(tmp_path, [log]).trajectories
    assert prompts(trajectory) == [
        ("user", "See @a."),
        ("content", "Burn it."),
        ("harness", "A command ran."),
        ("content", "$ ls\npond"),
    ]
    assert steps(trajectory) == [("bash", {"command": "pwd"}, "/")]


def test_a_compaction_restarts_the_context_unless_it_failed(tmp_path):
    log = export(
        message("user", text("old")),
        reply(tool("f", output="out")),
        message("user", text("kept")),
        message("user", {"type": "compaction", "tail_start_id": "m2"}),
        reply(text("summary"), summary=True),
        message("user", {"type": "compaction"}),
        reply(text("half"), summary=True, error={"name": "APIError"}),
    )
    (trajectory,) = read(tmp_path, [log]).trajectories
    assert (last_context(trajectory), steps(trajectory)) == (
        ["summary", "kept"],
        [("f", {}, "out")],
    )


@pytest.mark.parametrize(("part", "names"), [(None, ["f"]), ("h", ["f", "g"])])
def test_what_was_reverted_is_left_out(tmp_path, part, names):
    replies = reply(tool("f")), reply(tool("g"), tool("h")), reply(tool("i"))
    corpus = read(tmp_path, [export(*replies, revert={"messageID": "m1", "partID": part})])
    assert [name for name, _, _ in steps(corpus.trajectories[0])] == names
    assert corpus.notes[ABANDONED_NOTE] == 2


def test_a_subagents_prompt_is_its_parents(tmp_path):
    parent = export(reply(tool("f"), tool("task", {"prompt": "Dust."})))
    child = export(message("user", text("Dust.")), id="s2", parentID="s1")
    _, subagent = read(tmp_path, [parent, child]).trajectories
    assert prompts(subagent) == [("agent", "Dust.")]
    assert (subagent.task_id, subagent.meta) == ("s1", {"parent": "s1", "parent_call": "1"})
