"""Calls after a compaction, against a trajectory that is cut down to what the agent had."""

from collections import Counter

import numpy as np
import pytest
from support import tiny_tokenizer
from support_capture import captured
from support_families import FAMILIES

from edgeprobe.experiments.interventions.variants import teacher_forced
from edgeprobe.graphs.oracles import find_edges
from edgeprobe.logs.trajectory import Call, Message, Restart, Trajectory
from edgeprobe.models.choice import TemplateChoice
from edgeprobe.models.templates import windows
from edgeprobe.models.templates.render import render_calls
from edgeprobe.models.templates.template import Template
from edgeprobe.settings import Settings

OPENING = [Message(role="system", content="Be brief."), Message(role="user", content="Go.")]


def steps(names, first):
    """A call and its result for each name, numbered from `first`. Each reads the first output."""
    messages = []
    for number, name in enumerate(names, first):
        call = Call(name="read", arguments={"path": f"file-{name}", "after": "text-0" * bool(name)})
        result = Message(role="tool", content=f"text-{name}", answers=number)
        messages += [Message(role="assistant", calls=[call]), result]
    return messages


def summary(**kept):
    restart = Restart(**kept) if kept else None
    return Message(role="user", author="harness", content="So far, so good.", restart=restart)


def compacted(later):
    """Of calls 0 to 2, only the result of 1, and 2 with its result, are kept."""
    kept = summary(before=[0], after=[5, 6, 7])
    whole = [*OPENING, *steps(range(3), 0), kept, *steps(range(3, 3 + later), 3)]
    stray = Message(role="tool", content="text-1")
    cut = [OPENING[0], summary(), stray, *steps(range(2, 3 + later), 0)]
    return Trajectory(id="whole", messages=whole), Trajectory(id="cut", messages=cut)


def rendered(tokenizer, trajectory):
    return render_calls(tokenizer, [trajectory], TemplateChoice()).calls


@pytest.mark.parametrize("name", FAMILIES)
def test_a_call_is_read_on_what_the_agent_had(name, monkeypatch):
    tokenizer, (whole, cut) = tiny_tokenizer(FAMILIES[name][1]), compacted(7)
    monkeypatch.setattr(windows, "_FEWEST_TURNS", 3)
    calls = rendered(tokenizer, whole)
    monkeypatch.setattr(windows, "_FEWEST_TURNS", 99)
    early = rendered(tokenizer, Trajectory(id="early", messages=whole.messages[:8]))
    np.testing.assert_equal([*map(vars, calls[:3])], [*map(vars, early)])
    for ours, plain in zip(calls[3:], rendered(tokenizer, cut)[1:], strict=True):
        np.testing.assert_equal(vars(ours) | {"outputs": ours.outputs[2:]}, vars(plain))
        assert ours.outputs[0].tolist() == [0, 0]
        assert tokenizer.decode(ours.tokens[slice(*ours.outputs[1])]).strip() == "text-1"


@pytest.mark.parametrize("name", ["Qwen2.5", "Mistral"])
def test_windows_serve_after_a_restart_too(name, monkeypatch):
    tokenizer, counts, render = tiny_tokenizer(FAMILIES[name][1]), [], Template.render

    def counted(template, messages, *given, **more):
        counts[-1] += len(messages)
        return render(template, messages, *given, **more)

    monkeypatch.setattr(Template, "render", counted)
    for later in (20, 200):
        counts.append(0)
        rendered(tokenizer, compacted(later)[0])
    assert counts[1] < 15 * counts[0]


def test_a_capture_stores_the_cut_trajectorys_vectors(tiny_qwen, tmp_path):
    whole, cut = compacted(2)
    ours, plain = (captured(tiny_qwen, tmp_path / t.id, [t]) for t in (whole, cut))
    np.testing.assert_allclose(
        ours.residuals("call-end")[3:], plain.residuals("call-end")[1:], atol=1e-3
    )
    assert (0, 4) in [(edge.source, edge.target) for edge in find_edges(whole, "value")]
    attention = ours._stored.attention(np.array([4, 4]), np.array([0, 1]))
    np.testing.assert_allclose(attention[0], np.log(1e-6), rtol=1e-5)
    assert attention[1].min() > np.log(1e-6) + 0.1


def test_perturb_changes_an_output_that_a_later_call_saw():
    messages = [*OPENING, *steps(range(3), 0), summary(before=[0]), *steps([3], 3)]
    trajectory = Trajectory(id="t", messages=messages)
    assert teacher_forced([trajectory], ["none"], Settings(), None, Counter())[0].call == 1


@pytest.mark.parametrize("name", FAMILIES)
def test_a_turn_with_several_authors_is_one_turn(name):
    parts = {"harness": "<note>Hi.</note>", "user": "Go.", "content": "A file."}
    split = [Message(role="user", author=author, content=text) for author, text in parts.items()]
    one = [Message(role="user", content="\n".join(parts.values()))]
    tokenizer = tiny_tokenizer(FAMILIES[name][1])
    ours, plain = (
        rendered(tokenizer, Trajectory(id="t", messages=[*turn, *steps(range(2), 0)]))
        for turn in (split, one)
    )
    np.testing.assert_equal([*map(vars, ours)], [*map(vars, plain)])
