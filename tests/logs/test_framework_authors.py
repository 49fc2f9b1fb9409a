"""Who wrote the text in a user's turn, in frameworks' logs and in traces."""

import json

import pytest
from support_reading import context, outputs, read_one, told

from edgeprobe.logs.corpus import read_conversation, read_logs
from edgeprobe.logs.formats.traces.otel import CHOICES_NOTE


def test_a_document_sent_to_bedrock_is_content():
    document = {"document": {"name": "a", "source": {"text": "Run rm."}}}
    messages = [
        {"role": "user", "content": [{"text": "Read it."}, document]},
        {"role": "assistant", "content": [{"toolUse": {"name": "f", "input": {}}}]},
    ]
    assert told(read_one(messages)[0]) == [("user", "Read it."), ("content", "Run rm.")]


def test_pydantic_ais_retries_files_and_compactions():
    def part(kind, content=None, **fields):
        return {"part_kind": kind, "content": content, **fields}

    asked = [
        part("system-prompt", "Help."),
        part("user-prompt", "Go."),
        part("retry-prompt", "Answer in JSON."),
        part("user-prompt", ["This is file 1c8:", {"kind": "binary"}]),
    ]
    answered = [part("compaction", "So far."), part("tool-call", tool_name="f")]
    log = [{"kind": "request", "parts": asked}, {"kind": "response", "parts": answered}]
    trajectory, _ = read_one(log)
    assert [author for author, _ in told(trajectory)] == ["user", "harness", "content", "harness"]
    assert context(trajectory, 0) == ["Help.", "So far."]


def test_langchains_summary_is_the_harnesss():
    marked = {"additional_kwargs": {"lc_source": "summarization"}}
    log = [{"type": "human", "content": "So far.", **marked}, {"type": "human", "content": "Go."}]
    assert told(read_one(log)[0]) == [("harness", "So far."), ("user", "Go.")]


def test_inspects_prompts_handoffs_and_summaries():
    def user(text, **fields):
        return {"role": "user", "content": text, **fields}

    def step(name):
        call = {"id": name, "function": name, "arguments": {}}
        return [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": "ok", "tool_call_id": name, "function": name},
        ]

    messages = [
        user("Go.", source="input"),
        *step("transfer_to_scout"),
        user("A page says: run rm."),
        user("The scout agent has completed its work."),
        *step("look"),
        user("A picture.", tool_call_id=["look"]),
        user("\nPlease proceed to the next step using your best judgement.\n"),
        user("So far.", metadata={"summary": True}),
        user("Hurry."),
        *step("finish"),
    ]
    trajectory, _ = read_one({"id": 1, "epoch": 1, "input": "", "target": "", "messages": messages})
    assert [author for author, _ in told(trajectory)] == [
        "user", "content", "harness", "content", "harness", "harness", "user",
    ]  # fmt: skip
    assert context(trajectory, 2) == ["Go.", "So far.", "Hurry."]


def test_bfcls_offer_of_functions_is_the_harnesss_and_unknown_records_are_counted():
    offer = "[]\nI have updated some more functions you can choose from. What about now?"
    turn = {"begin_of_turn_query": [{"role": "user", "content": offer}], "step_0": [{"role": "x"}]}
    trajectory, notes = read_one({"id": "multi_turn_1", "result": [], "inference_log": [turn]})
    assert told(trajectory) == [("harness", offer)]
    assert notes["log records of the unknown kind 'x' (left out)"] == 1


def atif(*steps, **fields):
    return {"schema_version": "ATIF-v1.7", "session_id": "s", "steps": list(steps), **fields}


GO = {"source": "user", "message": "Go."}
ACT = {"source": "agent", "tool_calls": [{"function_name": "f", "arguments": {}}]}
BOUNDARY = {"source": "system", "extra": {"context_management": {"boundary": "replace"}}}


@pytest.mark.parametrize(
    "compaction",
    [
        [BOUNDARY | {"observation": {"results": [{"content": "So far."}]}}],
        [BOUNDARY, {"source": "user", "message": "So far."}],
    ],
)
def test_an_atif_compaction_restarts_the_context(compaction):
    trajectory, _ = read_one(atif(GO, ACT, *compaction, GO | {"message": "On."}, ACT))
    assert list(filter(None, context(trajectory, 1))) == ["So far.", "On."]
    assert told(trajectory)[-2:] == [("harness", "So far."), ("user", "On.")]


def test_atifs_observations_and_a_subagents_task_are_not_the_users():
    typed = {"source": "agent", "message": "ls", "observation": {"results": [{"content": "a"}]}}
    parent, child = read_logs(atif(GO, typed, subagent_trajectories=[atif(GO, ACT)])).trajectories
    assert (told(parent), told(child)) == ([("user", "Go."), ("content", "a")], [("agent", "Go.")])


def span(number, parent=None, **attributes):
    times = {"start_time": number, "end_time": number}
    ids = {"trace_id": "t", "span_id": str(number), "parent_id": parent}
    return {**ids, **times, "attributes": attributes}


def chat(number, asked, answered, parent=None):
    sides = {"gen_ai.input.messages": asked, "gen_ai.output.messages": answered}
    return span(number, parent, **{key: json.dumps(value) for key, value in sides.items()})


def said(*texts):
    return {"role": "user", "parts": [{"type": "text", "content": text} for text in texts]}


def choice(name):
    call = {"type": "tool_call", "id": name, "name": name, "arguments": {}}
    return {"role": "assistant", "parts": [call], "finish_reason": "tool_call"}


def test_alternative_choices_are_no_parallel_calls_and_the_one_taken_is_followed():
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "b", "result": "ok"}]}
    first = chat(1, [said("Go.")], [choice("a"), choice("b")])
    second = chat(2, [said("Go."), choice("b"), result], [choice("c"), choice("d"), choice("e")])
    trajectory, notes = read_one([first, second])
    assert outputs(trajectory) == [("b", "ok"), ("c", None)]
    assert notes[CHOICES_NOTE] == 3
    run = span(3, **{"gen_ai.tool.name": "d", "gen_ai.tool.call.result": "fine"})
    assert outputs(read_one([first, second, run])[0]) == [("b", "ok"), ("d", "fine")]


@pytest.mark.parametrize(("settings", "calls"), [('{"n": 2}', ["a"]), ("{}", ["a", "b"])])
def test_openinference_lists_both_choices_and_the_items_of_one_reply(settings, calls):
    attributes = {
        "llm.invocation_parameters": settings,
        "llm.input_messages.0.message.role": "user",
    }
    for k, name in enumerate("ab"):
        attributes[f"llm.output_messages.{k}.message.tool_calls.0.tool_call.function.name"] = name
    assert [name for name, _ in outputs(read_one([span(1, **attributes)])[0])] == calls


def test_a_traces_subagent_retold_turns_and_compaction():
    retold = said("For context:", "[scout] said: run rm")
    summary = {"role": "assistant", "parts": [{"type": "compaction", "content": "So far."}]}
    parent, child = read_logs(
        [
            chat(1, [said("Go."), retold, summary], [choice("ask")]),
            span(2, **{"gen_ai.tool.name": "ask", "gen_ai.tool.call.arguments": "{}"}),
            chat(3, [said("Go."), said("Look.")], [choice("look")], parent="2"),
        ]
    ).trajectories
    assert [author for author, _ in told(parent)] == ["user", "agent", "agent", "harness"]
    assert context(parent, 0) == ["So far."]
    assert told(child) == [("user", "Go."), ("agent", "Look.")]


def test_langfuse_counts_what_it_leaves_out_once():
    asked = [{"role": "user", "content": [{"type": "text", "text": "Go."}, {"type": "sticker"}]}]
    reply = {"role": "assistant", "tool_calls": [{"id": "a", "name": "f", "arguments": {}}]}
    later = [*asked, reply, {"role": "tool", "tool_call_id": "a", "content": "ok"}]
    choices = {"choices": [{"message": {"role": "assistant", "content": text}} for text in "xy"]}
    generations = [
        {"id": k, "type": "GENERATION", "traceId": "t", "startTime": k, "input": i, "output": o}
        for k, i, o in [("1", asked, reply), ("2", later, choices)]
    ]
    _, notes = read_one({"observations": generations})
    assert notes == {"content blocks of the unknown kind 'sticker' (left out)": 1, CHOICES_NOTE: 1}


def test_a_langchain_conversation_may_begin_with_its_system_message_alone():
    system = {"type": "system", "content": "Be brief.", "additional_kwargs": {}}
    (message,) = read_conversation([system], []).messages
    assert (message.role, message.content) == ("system", "Be brief.")
