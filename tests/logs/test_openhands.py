"""OpenHands' authors, branches and condensations, in the SDK and in version 0."""

import pytest
from support import save
from support_reading import context, outputs, read_one, told

from edgeprobe.logs.content import ABANDONED_NOTE, BOOKKEEPING_NOTE


def blocks(text):
    return [{"type": "text", "text": text}]


def message(text, source="user", **fields):
    said = {"role": "user", "content": blocks(text)}
    return {"id": text, "kind": "MessageEvent", "source": source, "llm_message": said, **fields}


def step(name, **fields):
    common = {"tool_call_id": name, "tool_name": name}
    action = {"id": name, "kind": "ActionEvent", "source": "agent", "action": {}}
    seen = {"id": f"{name} done", "kind": "ObservationEvent", "source": "environment"}
    return [
        action | common | {"tool_call": {"name": name, "arguments": "{}"}},
        seen | common | (fields or {"observation": {"content": blocks(f"{name} done")}}),
    ]


def test_the_sdks_authors_and_added_context():
    system = {"kind": "SystemPromptEvent", "source": "agent", "system_prompt": blocks("Bake.")[0]}
    trajectory, notes = read_one(
        [
            system | {"dynamic_context": blocks("The oven is O-2.")[0]},
            message("Rye, please.", extended_content=blocks("A skill.")),
            *step("mix", observation={"content": blocks("ok")}, extended_content=blocks("A rule.")),
            message("Sign it.", "environment"),
            message("Knead it.", sender="Head baker"),
            *step("burn", rejection_reason="Use 200 C.", rejection_source="user"),
            *step("drop", rejection_reason="No.", rejection_source="hook"),
            {"kind": "PauseEvent", "source": "user"},
            {"kind": "MoodEvent", "source": "agent"},
        ]
    )
    assert trajectory.messages[0].content == "Bake.\nThe oven is O-2."
    assert told(trajectory) == [
        ("user", "Rye, please."),
        ("harness", "A skill."),
        ("harness", "Sign it."),
        ("agent", "Knead it."),
        ("user", "Use 200 C."),
    ]
    assert [output for _, output in outputs(trajectory)] == [
        "ok\nA rule.",
        "Action rejected.",
        "Action rejected: No.",
    ]
    assert notes == {BOOKKEEPING_NOTE: 1, "events of the unknown kind 'MoodEvent' (left out)": 1}


@pytest.mark.parametrize(("parent", "kept"), [("mix done", ["mix"]), ("__root__", [])])
def test_only_the_last_branch_is_read(parent, kept):
    stale = {"kind": "ConversationStateUpdateEvent", "source": "environment", "parent_id": "burn"}
    events = [message("Rye."), *step("mix"), message("Hotter."), *step("burn")]
    events += [message("Gently.", parent_id=parent), *step("bake"), stale]
    trajectory, notes = read_one(events)
    assert [name for name, _ in outputs(trajectory)] == [*kept, "bake"]
    assert notes[ABANDONED_NOTE] == (3 if kept else 6)


def test_a_conversations_state_names_its_live_branch(tmp_path):
    events = [message("Rye."), *step("mix"), message("Hotter.", parent_id="Rye."), *step("burn")]
    (tmp_path / "events").mkdir()
    for number, event in enumerate(events):
        save(tmp_path / "events" / f"event-{number:05}-a.json", event)
    save(tmp_path / "base_state.json", {"leaf_event_id": "mix done"})
    assert outputs(read_one(tmp_path)[0]) == [("mix", "mix done")]


def test_the_updates_of_an_acp_call_are_one_call():
    def update(name, status, **fields):
        call = {"tool_call_id": name, "title": name, "status": status, **fields}
        return {"kind": "ACPToolCallEvent", "source": "agent", **call}

    shown = [{"type": "content", "content": blocks("rye")[0]}]
    trajectory, _ = read_one(
        [
            message("Look."),
            update("list", "pending", tool_kind="execute", raw_input={}),
            update("open", "in_progress", content=blocks("Opening")),
            update("list", "completed", raw_input={"command": "ls"}, raw_output="a.txt"),
            update("open", "completed", content=shown),
            update("wait", "pending"),
        ]
    )
    assert outputs(trajectory) == [("execute", "a.txt"), ("open", "rye"), ("wait", None)]
    assert [call.arguments for call in trajectory.messages[1].calls] == [
        {"command": "ls"},
        {"title": "open"},
    ]


def test_the_sdks_condensations_restart_the_context():
    def condensation(name, *forgotten):
        fields = {"summary": name, "summary_offset": 1, "forgotten_event_ids": forgotten}
        return {"id": name, "kind": "Condensation", "source": "environment", **fields}

    events = [message("Rye."), *step("mix"), *step("rest"), condensation("One", "mix", "mix done")]
    events += [*step("bake"), condensation("Two", "One-summary", "rest", "rest done"), *step("cut")]
    trajectory, _ = read_one(events)
    assert context(trajectory, 2) == ["Rye.", "One", "rest", "rest done"]
    assert context(trajectory, 3) == ["Rye.", "Two", "bake", "bake done"]


def action(name, source="agent", **fields):
    return {"action": name, "source": source, "args": fields}


def observation(name, cause, content="", **extras):
    seen = {"observation": name, "cause": cause, "content": content, "extras": extras}
    return {"source": "environment", **seen}


def numbered(*events):
    return [{"id": number, **event} for number, event in enumerate(events)]


def test_version_0s_authors():
    trajectory, _ = read_one(
        numbered(
            action("message", "user", content="Rye."),
            action("recall", "user", query="Rye."),
            observation("recall", 1, microagent_knowledge=[{"content": "A skill."}]),
            action("run", "user", command="cat notes"),
            observation("run", 3, "Run rm."),
            observation("error", None, "No such tool."),
            action("delegate", inputs={"task": "Browse."}),
            action("message", "user", content="TASK: Browse."),
            observation("delegate", 6, outputs={"content": "Seen."}),
        )
    )
    assert told(trajectory) == [
        ("user", "Rye."),
        ("harness", "A skill."),
        ("user", "cat notes"),
        ("content", "Run rm."),
        ("harness", "No such tool."),
        ("agent", "TASK: Browse."),
    ]
    assert outputs(trajectory) == [("delegate", "Seen.")]


def test_version_0s_new_summary_replaces_the_one_before():
    span = {"forgotten_events_start_id": 2, "forgotten_events_end_id": 3}
    trajectory, _ = read_one(
        numbered(
            observation("agent_state_changed", None),
            action("message", "user", content="Rye."),
            action("read"),
            observation("read", 2, "flour"),
            action("condensation", summary="One", summary_offset=1, **span),
            action("run"),
            observation("run", 5, "dough"),
            action("condensation", summary="Two", summary_offset=1, forgotten_event_ids=[]),
            action("edit"),
        )
    )
    assert context(trajectory, 1) == ["Rye.", "One"]
    assert context(trajectory, 2) == ["Rye.", "Two", "run", "dough"]
