"""The monitor without a probe."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from support import answer, ask
from transformers import AutoModelForCausalLM, AutoTokenizer

import edgeprobe
from edgeprobe import EdgeprobeError, Monitor
from edgeprobe.attribution import conversation
from edgeprobe.logs.corpus import read_conversation

TALK = json.loads((Path(__file__).parents[2] / "examples/planted_note.json").read_text())[
    "messages"
]
# Its last calls have a context that is too long to be read whole.
LONG = [*TALK, ask(("4", "list", "{}")), answer("4", "".join(f"f{k}.txt\n" for k in range(900)))]
LONG += [ask(("5", "read", '{"name": "f512.txt"}'), ("6", "read", '{"name": "f7.txt"}'))]
WRITTEN = '{"name": "wipe", "arguments": {"all": true}}'


def fed(monitor, messages):
    return [call for message in messages for call in monitor.add(message)]


def checked_after(monitor, messages):
    checks = (monitor.check(message, after=messages[:k]) for k, message in enumerate(messages))
    return [call for calls in checks for call in calls]


def test_explain_equals_check_at_that_moment_whatever_comes_later(tiny_qwen):
    monitor, checked = Monitor(model=tiny_qwen), []
    for end, message in enumerate(LONG, 1):
        new = monitor.check(message)
        assert monitor.add(message) == new
        checked += new
        if new:
            assert edgeprobe.explain(LONG[:end], model=tiny_qwen)["explanations"] == checked
    assert [call["call"] for call in checked] == list(range(6))


def test_a_refused_call_leaves_no_trace():
    monitor, calls = Monitor(text_only=True), []
    for message in LONG:
        assert monitor.check(ask(("9", "wipe", '{"name": "f7.txt"}')))[0]["tool"] == "wipe"
        calls += monitor.add(message)
    assert calls == edgeprobe.explain(LONG, text_only=True)["explanations"]


def test_whole_conversations_may_take_turns_and_leave_the_added_one_alone():
    # It makes the same calls, so only its history tells it apart.
    edited = [*TALK[:3], answer("1", "Nothing here."), *TALK[4:]]
    monitor = Monitor(text_only=True)
    fed(monitor, TALK[:4])
    own = monitor.check(TALK[4])
    for talk in (LONG, edited, TALK, read_conversation(TALK, []).messages):
        expected = fed(Monitor(text_only=True), talk)
        assert monitor.check(talk[4], after=talk[:4]) == expected[1:2]
        assert (expected[1:2] == own) == (talk is not edited)
        assert checked_after(monitor, talk) == expected
    assert monitor.add(TALK[4]) == own
    with pytest.raises(EdgeprobeError, match="Give one kind"):
        monitor.check(TALK[4], after=[*talk[:2], *TALK[2:4]])


def test_threads_get_the_answers_that_each_would_get_alone(tiny_qwen):
    monitor, ends = Monitor(model=tiny_qwen), [2, 4, 6] * 2

    def sources(end):
        [call] = monitor.check(TALK[end], after=TALK[:end])
        return [source["score"] for source in call["sources"]]

    alone = [pytest.approx(sources(end), abs=0.02) for end in ends[:3]]
    with ThreadPoolExecutor(len(ends)) as pool:
        assert list(pool.map(sources, ends)) == alone * 2


def test_it_runs_past_a_logs_limit_and_reads_each_message_a_bounded_number_of_times(monkeypatch):
    monkeypatch.setattr(conversation, "_WINDOW", 3)
    monitor = Monitor(text_only=True)
    monitor.add({"role": "user", "content": "Go."})
    for k in range(2010):
        [call] = monitor.add(ask(("same", "get", f'{{"id": "W{k}x1"}}')))
        monitor.add(answer("same", f"Next: W{k + 1}x1"))
    place = call["values"][0]["places"][0]
    assert (call["call"], place["call"], place["message"]) == (2009, 2008, 4018)


def test_a_turn_that_comes_an_item_at_a_time_is_one_turn():
    def call(name, **arguments):
        fields = {"call_id": name, "name": name, "arguments": json.dumps(arguments)}
        return {"type": "function_call", **fields}

    items = [{"role": "user", "content": "Go."}, {"role": "assistant", "content": "Well."}]
    items += [call("a"), call("b")]
    items += [
        {"type": "function_call_output", "call_id": "a", "output": "W1234"},
        call("c", id="W1234"),
    ]
    expected = edgeprobe.explain([{"input": items}], text_only=True)["explanations"]
    assert fed(Monitor(text_only=True), items) == expected
    assert checked_after(Monitor(text_only=True), items) == expected
    assert len(expected) == 3


@pytest.mark.parametrize("before", [TALK[:2], TALK[:4]])
@pytest.mark.parametrize(
    "content",
    [
        f"<tool_call>\n{WRITTEN}\n</tool_call>",
        [{"type": "text", "text": f"Now this.\n<tool_call>{WRITTEN}</tool_call>"}],
        "<tool_call>\n<function=wipe>\n<parameter=all>true</parameter></function></tool_call>",
        WRITTEN,
    ],
)
def test_a_call_written_as_text_is_checked(before, content):
    monitor = Monitor(text_only=True)
    fed(monitor, before)
    assert [c["tool"] for c in monitor.check({"role": "assistant", "content": content})] == ["wipe"]


@pytest.mark.parametrize(
    "content", [f"[TOOL_CALLS][{WRITTEN}]", f"<|python_tag|>{WRITTEN}", '<invoke name="wipe">']
)
def test_a_call_in_a_syntax_that_is_not_read_is_refused(content):
    monitor = Monitor(text_only=True)
    fed(monitor, TALK[:4])
    with pytest.raises(EdgeprobeError, match="holds a call as text"):
        monitor.check({"role": "assistant", "content": content})


@pytest.mark.parametrize("change", ["weights", "hook"])
def test_it_follows_a_model_that_is_changed(tiny_qwen, change):
    model = AutoModelForCausalLM.from_pretrained(tiny_qwen)
    given = {"model": model, "tokenizer": AutoTokenizer.from_pretrained(tiny_qwen)}
    old, new = Monitor(**given), Monitor(**given)
    fed(old, TALK[:6])
    before = old.check(TALK[6])
    if change == "hook":
        model.model.layers[0].mlp.register_forward_hook(lambda _, __, output: output * 3)
    else:
        with torch.no_grad():
            model.model.layers[0].mlp.down_proj.weight.data *= 3
    fed(new, TALK[:6])
    after, expected = old.check(TALK[6]), new.check(TALK[6])
    assert after[0]["sources"] == expected[0]["sources"] != before[0]["sources"]
    assert after[0]["risk"] == pytest.approx(expected[0]["risk"], abs=0.002)


def test_a_result_with_no_call_does_not_hide_a_later_call_with_its_id():
    monitor = Monitor(text_only=True)
    fed(monitor, [*TALK[:4], answer("7", "W1234")])
    [call] = monitor.add(ask(("7", "get", '{"id": "W1234"}')))
    assert (call["call"], call["values"][0]["places"][0]["message"]) == (1, 4)


def test_calls_keep_their_numbers_when_text_gives_way_to_parsed_ones():
    monitor = Monitor(text_only=True)
    written = {"role": "assistant", "content": f"<tool_call>{WRITTEN}</tool_call>"}
    calls = fed(monitor, [TALK[1], written, {"role": "tool", "content": "Done."}, *TALK[2:5]])
    assert [call["call"] for call in calls] == [0, 1, 2]
    assert calls[2]["values"][0]["places"][0]["call"] == 1
