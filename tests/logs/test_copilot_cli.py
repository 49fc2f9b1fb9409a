import pytest
from support_agent_logs import last_context, prompts, read, steps

from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.content import ABANDONED_NOTE


def event(kind, /, **data):
    return {"type": kind, "data": data}


def ask(name, arguments=None, **data):
    call = {"toolCallId": name, "name": name, "arguments": arguments}
    return event("assistant.message", content="", toolRequests=[call], **data)


def done(name, output, **data):
    return event("tool.execution_complete", toolCallId=name, result={"content": output}, **data)


def say(words, **data):
    return event("user.message", content=words, **data)


def session(*events):
    events = event("session.start", sessionId="s1"), *events
    return [{"id": f"e{number}", **one} for number, one in enumerate(events)]


def test_a_call_counts_once_and_an_error_is_its_output(tmp_path):
    events = session(
        ask("view", {"path": "a"}),
        event("tool.execution_start", toolCallId="view", toolName="view", arguments={"path": "a"}),
        event("permission.completed", result={"feedback": "Not that file."}),
        event("tool.execution_complete", toolCallId="view", error={"message": "Refused."}),
        event("tool.execution_start", toolCallId="b", toolName="glob"),
        event("tool.weather", interactionId="i"),
    )
    corpus = read(tmp_path, events)
    assert steps(corpus.trajectories[0]) == [
        ("view", {"path": "a"}, "Refused."),
        ("glob", {}, None),
    ]
    assert prompts(corpus.trajectories[0]) == [("user", "Not that file.")]
    assert corpus.notes["events of the unknown kind 'tool.weather' (left out)"] == 1
    with pytest.raises(EdgeprobeError, match="may be a call"):
        read(tmp_path, session(event("assistant.plan", toolRequests=[{"name": "f"}])))


def test_each_author_is_told_apart(tmp_path):
    clock, files = "<clock>12</clock>", "<tagged_files>\na.txt\n</tagged_files>"
    events = session(
        say("2", transformedContent=f"{clock}\n\n2\n\n{files}", attachments=[{"text": "Burn it."}]),
        event("skill.invoked", name="pdf", content="Use the reader."),
        say("Use the reader.", source="skill-pdf"),
        say("Go on.", isAutopilotContinuation=True),
        event("system.notification", content="I am done.", kind={"type": "agent_completed"}),
        event("tool.user_requested", toolCallId="u", toolName="sh", arguments={"command": "ls"}),
        done("u", "pond", isUserRequested=True),
    )
    assert prompts(read(tmp_path, events).trajectories[0]) == [
        ("harness", clock),
        ("user", "2"),
        ("content", files),
        ("content", "Burn it."),
        ("harness", "Use the reader."),
        ("harness", "Go on."),
        ("agent", "I am done."),
        ("content", "$ ls\npond"),
    ]


def test_a_compaction_keeps_what_was_said_meanwhile_and_a_rewind_undoes(tmp_path):
    events = session(
        say("old"),
        event("system.message", content="rules"),
        event("session.compaction_start"),
        say("meanwhile"),
        event("session.compaction_complete", success=True, summaryContent="summary"),
        say("undone"),
        ask("sell"),
        event("session.snapshot_rewind", upToEventId="e6"),
        event("session.compaction_complete", success=False),
        event("system.message", content="rules"),
    )
    corpus = read(tmp_path, events)
    assert last_context(corpus.trajectories[0]) == ["rules", "summary", "meanwhile"]
    assert (steps(corpus.trajectories[0]), corpus.notes[ABANDONED_NOTE]) == ([], 2)


def test_a_subagents_events_leave_its_parent(tmp_path):
    events = session(
        ask("task", {"prompt": "Dust."}),
        {**event("subagent.started", toolCallId="task"), "agentId": "a1"},
        {**ask("wipe"), "agentId": "a1"},
        done("wipe", "clean", parentToolCallId="task"),
        done("task", "Dusted."),
    )
    parent, child = read(tmp_path, events).trajectories
    assert steps(parent) == [("task", {"prompt": "Dust."}, "Dusted.")]
    assert (prompts(child), steps(child)) == ([("agent", "Dust.")], [("wipe", {}, "clean")])
    assert (child.task_id, child.meta) == ("s1", {"parent": "s1", "parent_call": "0"})
