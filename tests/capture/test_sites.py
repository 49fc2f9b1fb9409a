"""Where the sites stand in real chat templates."""

import re

import pytest
from support import chain, template_text, tiny_tokenizer
from support_capture import TALKS, UNTIDY

from edgeprobe.capturing.sites import call_mean, site_spans
from edgeprobe.errors import EdgeprobeError
from edgeprobe.models.choice import TemplateChoice
from edgeprobe.models.templates.render import render_calls

NATIVE = (
    "qwen2_5", "qwen3", "qwen3_coder", "qwen3_5_think", "llama3_1", "llama3_2", "gptoss",
    "deepseekv3", "deepseekv3_v4", "deepseekv3_v6", "glm4moe", "glm4_7", "mistral_large_4",
    "ibm-granite/granite-4.0-350m",
)  # fmt: skip
AS_TEXT = (
    "llama3", "smollm2", "gemma3", "phi3", "phi4_mini", "mistral", "cohere2",
    "HuggingFaceTB/SmolLM3-3B", None,
)  # fmt: skip


def decoded_sites(template, trajectory=TALKS[0], **choice):
    """For each call and site: the text before the site, and the site's own."""
    tokenizer = tiny_tokenizer(template)
    rendering = render_calls(tokenizer, [trajectory], TemplateChoice(**choice))
    return rendering.template, [
        {
            site: (
                tokenizer.decode(span.tokens[: span.start]),
                tokenizer.decode(span.tokens[span.start :]),
            )
            for site, span in spans.items()
        }
        for spans in site_spans(rendering.calls, None).values()
    ]


def test_sites_in_qwen3():
    _, (first, second, last) = decoded_sites("qwen3")
    call = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
    assert first["call-mean"][1] == call
    assert first["call-end"] == (first["call-mean"][0] + call, "\n")
    assert second["call-end"][0].endswith('"Zürich"}}\n</tool_call>')
    assert second["call-end"][1] == last["call-end"][1] == "<|im_end|>"
    assert first["decision"] == second["decision"]
    assert "".join(last["decision"]).endswith("Book it.<|im_end|>\n<|im_start|>assistant\n")
    assert last["decision"][1] == "\n"
    # Each call sees its own reasoning, though the finished conversation has dropped the first.
    assert "EARLY THOUGHT" in first["call-end"][0]
    assert "EARLY THOUGHT" not in last["call-end"][0]
    assert "LATE THOUGHT" in last["call-end"][0]


def test_sites_in_llama():
    info, (_, _, last) = decoded_sites("llama3_1")
    assert last["call-mean"][1] == '{"name": "book", "parameters": {"seat": "12A"}}'
    assert last["call-end"] == ("".join(last["call-mean"]), "<|eot_id|>")
    assert "".join(last["decision"]).endswith("assistant<|end_header_id|>\n\n")
    assert last["call-end"][0].count("<|begin_of_text|>") == 1
    assert "parallel calls are written as one turn each" in info.adaptations


@pytest.mark.parametrize(
    ("template", "call_format"),
    [*((name, "native") for name in NATIVE), *((name, "text") for name in AS_TEXT)],
)
def test_every_call_is_in_the_text_and_nothing_later(template, call_format):
    info, calls = decoded_sites(template)
    assert info.call_format == call_format
    for sites, value in zip(calls, ("Oslo", "Zürich", "12A"), strict=True):
        assert value in sites["call-mean"][1]
        assert "NEVER SEEN" not in "".join(sites["call-end"])
        assert sites["call-end"][0] == "".join(sites["call-mean"])
    assert "sunny" not in "".join(calls[1]["call-end"])
    assert "sunny" in "".join(calls[2]["decision"])

    info, calls = decoded_sites(template, UNTIDY)
    assert info.call_format == call_format
    text = calls[-1]["call-end"][0]
    marks = (
        "GREETING",
        "REQUEST",
        "REMINDER",
        "PAUSE",
        "FIRST RESULT",
        "SECOND RESULT",
        "STRAY",
        "CUT",
    )
    assert "POLICY" in text
    assert sorted(marks, key=text.index) == list(marks)


@pytest.mark.parametrize("template", ["qwen2_5", "deepseekv3_v4"])
def test_arguments_are_escaped_once(template):
    assert '{"city": "Oslo"}' in decoded_sites(template)[1][0]["call-mean"][1]


def test_gpt_oss_gets_its_reasoning():
    _, calls = decoded_sites("gptoss")
    assert "analysis<|message|>LATE THOUGHT" in calls[2]["call-end"][0]
    assert calls[2]["call-end"][1] == "<|call|>"


def test_text_that_a_template_drops_is_counted():
    notes = render_calls(tiny_tokenizer("llama3_1"), TALKS, TemplateChoice()).notes
    assert notes["messages whose text the template leaves out of the last call's context"] == 2


def test_template_arguments_and_a_template_of_ones_own(tmp_path):
    info, calls = decoded_sites("qwen3", arguments={"enable_thinking": False})
    assert "".join(calls[0]["decision"]).endswith("<think>\n\n</think>\n\n")
    assert info.arguments == {"enable_thinking": False}
    with pytest.raises(EdgeprobeError, match="no argument 'enable_thinkng'"):
        decoded_sites("qwen3", arguments={"enable_thinkng": False})

    own = tmp_path / "own.jinja"
    own.write_text(template_text("llama3_1"), encoding="utf-8-sig", newline="\r\n")
    info, calls = decoded_sites("qwen3", file=own)
    assert info.file == "own.jinja"
    assert calls[2]["decision"] == decoded_sites("llama3_1")[1][2]["decision"]


def test_the_date_is_pinned():
    info, calls = decoded_sites("llama3_2")
    assert "01 Jan 2025" in calls[0]["decision"][0]
    assert any("date" in adaptation for adaptation in info.adaptations)


@pytest.mark.parametrize("template", NATIVE + AS_TEXT)
def test_values_and_outputs_are_located(template):
    """The user quotes an output before it comes, and a value spells a key and the tool's name."""
    arguments = {"zip": "city", "city": ["book", 'say "Zürich"'], "n": 42, "on": True}
    trajectory = chain(("find", {}, ' {"a": "B"}\n'), ("get", {}, ""), ("book", arguments, ""))
    quote = trajectory.messages[0].model_copy(update={"content": 'QUOTE {"a": "B"}'})
    trajectory = trajectory.model_copy(update={"messages": (quote, *trajectory.messages[1:])})
    tokenizer = tiny_tokenizer(template)
    rendering = render_calls(tokenizer, [trajectory], TemplateChoice())
    assert not [note for note in +rendering.notes if "not found" in note]
    bare, _, written = map(call_mean, rendering.calls)
    assert bare.layout.values[0, 0] == bare.start

    (first, after), empty = written.layout.outputs
    assert '{"a": "B"}' in tokenizer.decode(written.tokens[first:after]).replace("\\", "")
    assert len(tokenizer.decode(written.tokens[first:after])) < 24
    assert "find" in tokenizer.decode(written.tokens[:first]).partition("QUOTE")[2]
    assert not empty.any()
    values = [tokenizer.decode(written.tokens[a + 1 : b]) for a, b in written.layout.values]
    words = sorted(re.search(r"[a-z0-9]+", value)[0] for value in values)
    assert words == ["42", "book", "city", "say"]
    assert len({tuple(ends) for ends in written.layout.values}) == 4
