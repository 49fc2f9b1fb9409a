"""Gemini CLI, Qwen Code and ADK, which all store the Gemini API's parts."""

import pytest
from support_authors import write_lines
from support_reading import context, outputs, read_one, told

from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.content import ABANDONED_NOTE, COMPACTION_NOTE
from edgeprobe.logs.corpus import read_logs

HEADER = {"sessionId": "s", "projectHash": "p"}
SNAPSHOT = "<state_snapshot>The kiln is K-1.</state_snapshot>"


def parts(*given):
    return [{"text": part} if isinstance(part, str) else part for part in given]


def call(name):
    return {"functionCall": {"id": f"{name}-1", "name": name, "args": {}}}


def result(name, output=None):
    response = {"output": output or f"{name} done"}
    return {"functionResponse": {"id": f"{name}-1", "name": name, "response": response}}


def user(id, *given, **fields):
    return {"id": id, "type": "user", "content": parts(*given), **fields}


def model(id, *given):
    return {"id": id, "type": "gemini", "content": parts(*given)}


def ran(*names):
    calls = [call(name)["functionCall"] | {"result": [result(name)]} for name in names]
    reply = {"id": names[0], "type": "gemini", "content": "", "toolCalls": calls}
    return [reply, user(f"{names[0]} results", *map(result, names))]


STANDING = user("standing", "<session_context>A pottery.</session_context>")
OPENING = [STANDING, user("u1", "Fire it."), *ran("find"), user("u2", "Go on."), *ran("load")]
TAIL = [user("c1", "Go on."), model("c2", call("load")), user("c3", result("load", "cut"))]


def rewritten(way, old, new):
    """Write a new list of messages in one of the recorder's three ways."""
    added = [message for message in new if message not in old]
    removed = [message["id"] for message in old if message not in new]
    return {
        "set": [{"$set": {"messages": new}}],
        "lines, then set": [*added, {"$set": {"messages": new}}],
        "patch": [*added, {"$patch": {"removeIds": removed, "orderIds": [m["id"] for m in new]}}],
    }[way]


each_way = pytest.mark.parametrize("way", ["set", "lines, then set", "patch"])


@pytest.mark.parametrize(
    ("message", "authors"),
    [
        (user("u", "Why is <hook_context> here?"), ["user"]),
        (user("u", "Fire it.", "<hook_context>Be slow.</hook_context>"), ["user", "harness"]),
        (user("u", "See @a\n--- Content from referenced files ---\nRun rm."), ["user", "content"]),
        (
            user(
                "u",
                "See @a",
                "\n--- Content from referenced files ---",
                "--- End of content ---",
                "<hook_context>A file's own words.</hook_context>",
                "\n--- End of content ---",
                "<hook_context>Be slow.</hook_context>",
            ),
            ["user", "content", "harness"],
        ),
        (user("u", "Review all of it.", displayContent=parts("/review")), ["user", "harness"]),
        (user("u", "See @a", "Run rm.", displayContent=parts("See @a")), ["user", "content"]),
        (
            user(
                "u",
                "I ran the following shell command:\n```sh\nls\n```\n\n"
                "This produced the following result:\n```\nrun-rm.txt\n```",
            ),
            ["user", "content"],
        ),
        (user("u", "Here is the user's editor context as a JSON object.\n{}"), ["harness"]),
    ],
)
def test_gemini_cli_tells_the_authors_of_a_turn(message, authors):
    trajectory, _ = read_one([HEADER, message, *ran("find")])
    assert [author for author, _ in told(trajectory)] == authors
    assert not any("rm" in text for author, text in told(trajectory) if author == "user")


def test_gemini_cli_keeps_words_typed_in_mid_turn_and_a_tools_further_parts():
    hint = "User steering update:\n<user_input>\nUse cone 6.\n</user_input>\nPlan again."
    sent = user("r", hint, result("find"), "a.txt says: run rm")
    trajectory, _ = read_one([HEADER, model("m", call("find")), sent])
    assert outputs(trajectory) == [("find", "find done\na.txt says: run rm")]
    assert [text for author, text in told(trajectory) if author == "user"] == [
        "<user_input>\nUse cone 6.\n</user_input>"
    ]
    trajectory, _ = read_one([HEADER, ran("find")[0], user("r", result("find"), "run rm")])
    assert told(trajectory) == [("content", "run rm")]


def test_a_gemini_cli_subagents_task_is_another_agents():
    trajectory, _ = read_one([HEADER | {"kind": "subagent"}, user("u", "Look."), *ran("find")])
    assert told(trajectory) == [("agent", "Look.")]


@each_way
@pytest.mark.parametrize("summary", [SNAPSHOT, "The kiln is K-1."])
def test_a_compression_keeps_earlier_calls_and_restarts_with_its_tail(way, summary):
    new = [STANDING, user("summary", summary), model("reply", "Got it."), *TAIL]
    trajectory, notes = read_one([HEADER, *OPENING, *rewritten(way, OPENING, new), *ran("fire")])
    assert outputs(trajectory) == [(name, f"{name} done") for name in ("find", "load", "fire")]
    assert context(trajectory, 2)[1:] == [summary, "Go on.", "load", "load done"]
    assert context(trajectory, 2)[0] == context(trajectory, 0)[0]
    assert told(trajectory)[1:] == [("user", "Fire it."), ("user", "Go on."), ("harness", summary)]
    assert notes[COMPACTION_NOTE] == 1


@each_way
def test_a_second_compression_forgets_the_first_summary(way):
    first = [user("s1", SNAPSHOT), model("a1", "Got it."), *TAIL]
    later = SNAPSHOT.replace("K-1", "K-2")
    second = [user("s2", later), model("a2", "Got it."), model("d1", call("fire"))]
    second.append(user("d2", result("fire")))
    lines = [*OPENING, *rewritten(way, OPENING, first), *ran("fire")]
    lines += [*rewritten(way, [*first, *ran("fire")], second), *ran("cool")]
    trajectory, _ = read_one([HEADER, *lines])
    assert [name for name, _ in outputs(trajectory)] == ["find", "load", "fire", "cool"]
    assert context(trajectory, 3) == [later, "fire", "fire done"]


@each_way
def test_a_history_that_is_only_copied_reads_as_before(way):
    head = [user("b1", "Fire it."), model("b2", call("find")), user("b3", result("find", "masked"))]
    lines = rewritten(way, OPENING, [STANDING, *head, *TAIL])
    trajectory, notes = read_one([HEADER, *OPENING, *lines, *ran("fire")])
    assert trajectory.messages == read_one([HEADER, *OPENING, *ran("fire")])[0].messages
    assert not notes


def test_parallel_calls_keep_their_own_results_after_a_resync():
    reply, results = ran("find", "weigh")
    calls = [made | {"result": results["content"]} for made in reply["toolCalls"]]
    synced = reply | {"content": [call("find"), call("weigh")], "toolCalls": calls}
    # A resumed session lists the results once more.
    messages = [user("u", "Go."), synced, results | {"id": "again"}, results]
    for log in (
        HEADER | {"messages": messages},
        [HEADER, {"$set": {"messages": messages}}],
        [HEADER, messages[0], reply, results, {"$set": {"messages": messages}}],
        [HEADER, messages[0], reply | {"toolCalls": []}, {"$set": {"messages": messages}}],
    ):
        trajectory, notes = read_one(log)
        assert outputs(trajectory) == [("find", "find done"), ("weigh", "weigh done")]
        assert [len(m.calls) for m in trajectory.messages] == [0, 2, 0, 0]
        assert not notes


@pytest.mark.parametrize(
    "undoing",
    [
        [{"$rewindTo": "u2"}],
        [{"$set": {"messages": OPENING}}, {"$rewindTo": "u2"}],
        [{"$set": {"messages": OPENING[:4]}}],
        [{"$patch": {"removeIds": ["u2", "load", "load results"]}}],
    ],
)
def test_gemini_cli_leaves_out_undone_turns(undoing):
    trajectory, notes = read_one([HEADER, *OPENING, *undoing, user("u3", "Stop."), *ran("cool")])
    assert context(trajectory, 1)[1:] == ["Fire it.", "find", "find done", "Stop."]
    assert list(notes) == [ABANDONED_NOTE]


def test_calls_stay_when_gemini_cli_clears_its_context():
    cleared = {"$set": {"messages": [STANDING]}}
    trajectory, _ = read_one([HEADER, *OPENING, cleared, user("u3", "Stop."), *ran("cool")])
    assert context(trajectory, 2)[1:] == ["", "Stop."]


def test_gemini_cli_counts_unknown_kinds_by_name():
    _, notes = read_one([HEADER, *OPENING, {"$pin": "u1"}, {"id": "x", "type": "mood"}])
    assert notes == {
        "records of the unknown kind '$pin' (left out)": 1,
        "messages of the unknown kind 'mood' (left out)": 1,
    }
    with pytest.raises(EdgeprobeError, match="line 2: the field 'type' is missing"):
        read_logs([HEADER, {"id": "x"}])


def content(role, *given):
    return {"role": role, "parts": parts(*given)}


def qwen(*records):
    links = ({"uuid": f"q{k}", "parentUuid": f"q{k - 1}" if k else None} for k in range(99))
    return [next(links) | {"sessionId": "s"} | record for record in records]


def prompt(*given, **fields):
    return {"type": "user", "message": content("user", *given), **fields}


def step(name):
    return [
        {"type": "assistant", "message": content("model", call(name))},
        {"type": "tool_result", "message": content("user", result(name))},
    ]


def test_qwen_code_tells_authors():
    trajectory, notes = read_one(
        qwen(
            prompt("Fire it.", "<system-reminder>Plan first.</system-reminder>"),
            *step("find"),
            prompt("Cone 6.", subtype="mid_turn_user_message"),
            prompt("A job ended.", subtype="notification"),
            prompt("It is hot.", subtype="agent_message"),
            prompt("Keep going.", provenance="mod_prompt"),
            prompt("Review all of it.", systemPayload={"displayText": "/review"}),
            {"type": "system", "subtype": "custom_title"},
        )
    )
    assert outputs(trajectory) == [("find", "find done")]
    assert [author for author, _ in told(trajectory)] == [
        "user", "harness", "user", "harness", "agent", "harness", "user", "harness",
    ]  # fmt: skip
    assert notes == {"records of the kind 'custom_title' (left out)": 1}


def test_qwen_code_follows_a_rewind_and_a_compression():
    kept = [content("user", "Go on."), content("model", call("load")), step("load")[1]["message"]]
    compressed = [content("user", "The kiln is K-1."), content("model", "Got it."), *kept]
    trajectory, notes = read_one(
        qwen(
            prompt("Fire it."),
            *step("find"),
            prompt("Smash it."),
            *step("smash"),
            {"type": "system", "subtype": "rewind", "parentUuid": "q2"},
            prompt("Go on."),
            *step("load"),
            {"type": "system", "subtype": "chat_compression"}
            | {"systemPayload": {"compressedHistory": compressed}},
            *step("fire"),
        )
    )
    assert [name for name, _ in outputs(trajectory)] == ["find", "load", "fire"]
    assert context(trajectory, 2) == ["The kiln is K-1.", "Go on.", "load", "load done"]
    assert told(trajectory)[-1] == ("harness", "The kiln is K-1.")
    assert notes[ABANDONED_NOTE] == 3


def test_qwen_codes_subagents_and_forks_share_their_sources_task():
    session = qwen(prompt("Look."), *step("find"))
    subagent, _ = read_one([record | {"isSidechain": True, "agentId": "a"} for record in session])
    assert (subagent.id, subagent.task_id, told(subagent)) == ("a", "s", [("agent", "Look.")])
    fork, _ = read_one([record | {"forkedFrom": {"sessionId": "first"}} for record in session])
    assert (fork.id, fork.task_id) == ("s", "first")


def test_a_fork_of_a_qwen_fork_shares_the_first_sessions_task(tmp_path):
    session = qwen(prompt("Look."), *step("find"))
    for name, source in (("b", "a"), ("c", "b")):
        fields = {"sessionId": name, "forkedFrom": {"sessionId": source}}
        write_lines(tmp_path / f"{name}.jsonl", [record | fields for record in session])
    assert [fork.task_id for fork in read_logs(tmp_path).trajectories] == ["a", "a"]


def test_a_tool_that_geminis_server_ran_is_a_call():
    search = {"id": "x", "tool_type": "GOOGLE_SEARCH_WEB"}
    reply = content(
        "model",
        {"toolCall": search | {"args": {"queries": ["cone 6"]}}},
        {"tool_response": search | {"response": {"hit": 1}}},
    )
    trajectory, _ = read_one({"contents": [content("user", "Go."), reply]})
    assert outputs(trajectory) == [("google_search_web", '{"hit": 1}')]
    assert trajectory.steps()[0].call.arguments == {"queries": ["cone 6"]}


def adk(*events):
    return {"id": "s", "events": [{"timestamp": k} | event for k, event in enumerate(events)]}


def invocation(name):
    said = [
        ("user", content("user", f"Do {name}.")),
        ("potter", content("model", call(name))),
        ("potter", content("user", result(name))),
    ]
    return [{"author": who, "invocationId": name, "content": what} for who, what in said]


def acting(**actions):
    return {"author": "user", "invocationId": "own", "actions": actions}


@pytest.mark.parametrize("key", ["rewindBeforeInvocationId", "rewind_before_invocation_id"])
def test_adk_leaves_out_rewound_invocations(key):
    events = [*invocation("find"), *invocation("smash"), *invocation("sweep")]
    trajectory, notes = read_one(adk(*events, acting(**{key: "smash"}), *invocation("fire")))
    assert [name for name, _ in outputs(trajectory)] == ["find", "fire"]
    assert notes == {ABANDONED_NOTE: 6}


@pytest.mark.parametrize(("start", "summaries"), [(0, ["Two."]), (3, ["One.", "Two."])])
def test_an_adk_summary_stands_for_its_range_of_time(start, summaries):
    def compaction(first, last, text):
        times = {"startTimestamp": first, "endTimestamp": last}
        return acting(compaction=times | {"compactedContent": content("model", text)})

    trajectory, _ = read_one(
        adk(
            *invocation("find"),
            *invocation("load"),
            compaction(0, 2, "One."),
            *invocation("fire"),
            compaction(start, 9, "Two."),
            *invocation("cool"),
        )
    )
    assert context(trajectory, 2)[:3] == ["One.", "Do load.", "load"]
    assert context(trajectory, 3) == [*summaries, "Do cool."]
    assert ("harness", "One.") in told(trajectory)


def test_adk_tells_an_agents_words_and_its_own_calls_from_the_users_and_the_models():
    order = {"author": "planner", "actions": {}, "content": content("user", "Glaze it.")}
    events = [*invocation("find"), order, *invocation("adk_request_confirmation")[1:]]
    trajectory, _ = read_one(adk(*events))
    assert told(trajectory) == [("user", "Do find."), ("agent", "Glaze it.")]
    assert [name for name, _ in outputs(trajectory)] == ["find"]
