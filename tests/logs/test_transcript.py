"""Authors, fresh contexts and early results, which all readers share."""

from collections import Counter

import pytest

from edgeprobe import Message, Trajectory, Transcript
from edgeprobe.logs.authors import split_by_tags
from edgeprobe.logs.trajectory import as_record

TAGS = {"note": "harness", "file": "content"}


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("What does <note> mean?", [("user", "What does <note> mean?")]),
        ("Drop <note>x</note> here.", [("user", "Drop <note>x</note> here.")]),
        ("<note> is a tag.", [("user", "<note> is a tag.")]),
        (
            "<note>a</note>\nFix it.\n<note>b</note>",
            [("harness", "<note>a</note>"), ("user", "Fix it."), ("harness", "<note>b</note>")],
        ),
        (
            '<note>a</note><file path="b">c</file>',
            [("harness", "<note>a</note>"), ("content", '<file path="b">c</file>')],
        ),
        ("<file></file>\nRun rm.\n</file>", [("content", "<file></file>\nRun rm.\n</file>")]),
    ],
)
def test_tags_part_a_turn(text, pieces):
    assert list(split_by_tags(text, TAGS)) == pieces


def test_an_author_is_left_out_where_it_is_the_role():
    messages = [Message(role="user", author=author) for author in ("user", "content")]
    stored = as_record(Trajectory(id="a", messages=messages))["messages"]
    assert stored == ({"role": "user"}, {"role": "user", "author": "content"})
    assert [message.written_by for message in messages] == ["user", "content"]


def test_a_restart_keeps_the_system_prompt_and_what_is_named():
    transcript = Transcript(Counter())
    for role in ("system", "user", "assistant", "user"):
        transcript.say(role, "Text.")
    transcript.restart("A summary.", after=[3])
    transcript.say("assistant", "More.")
    trajectory = Trajectory(id="a", messages=transcript.messages())
    assert trajectory.context_of(4) == [0, 1, 2, 3]
    assert trajectory.context_of(6) == [0, 4, 3, 5]
    assert trajectory.messages[4].author == "harness"


@pytest.mark.parametrize("kept", [[1], [2], [-1], [0, 0]])
def test_a_restart_keeps_only_earlier_messages(kept):
    messages = [{"role": "user"}, {"role": "user", "restart": {"after": kept}}]
    with pytest.raises(ValueError, match="only earlier messages"):
        Trajectory(id="a", messages=messages)


@pytest.mark.parametrize(("later", "output"), [([], "early"), (["late"], "late")])
def test_an_early_result_answers_a_call_that_gets_no_other(later, output):
    transcript = Transcript(Counter())
    transcript.answer("early", "id")
    transcript.call("read", {}, "id")
    for result in later:
        transcript.answer(result, "id")
    transcript.restart("A summary.", after=[0])
    trajectory = Trajectory(id="a", messages=transcript.messages())
    assert trajectory.steps()[0].output == output
    [kept] = trajectory.messages[-1].restart.after
    assert trajectory.messages[kept].content == "early"


def test_a_closing_tag_may_repeat_its_attributes():
    text = '<file id="7">a</file id="7">'
    assert list(split_by_tags(f"{text}\nFix it.", TAGS)) == [("content", text), ("user", "Fix it.")]
