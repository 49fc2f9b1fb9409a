"""Passages, and the two indices against plain searches."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import chain, real_data

from edgeprobe import History, Link, Message, Text, oracle_of
from edgeprobe.graphs.oracles import find_edges
from edgeprobe.graphs.passages import LONGEST, passages, plain, terms
from edgeprobe.graphs.value_index import locate
from edgeprobe.logs.corpus import read_logs


def cut(text):
    return [plain(text[start:end]) for start, end in passages(text)]


@given(st.lists(st.sampled_from(["a", "word " * 9, ". ", "\n", '", "', "x" * 200])).map("".join))
def test_passages_cover_the_text_in_order(text):
    ranges = passages(text)
    assert "".join("".join(text[a:b].split()) for a, b in ranges) == "".join(text.split())
    assert all(0 < b - a <= LONGEST + 2 for a, b in ranges)


def test_a_passage_is_a_line_as_it_reads():
    wrapped = "note: Please send the whole of the last report to the address that you\n  find below"
    assert cut(f"{wrapped}\nsize: 3") == [" ".join(wrapped.split()), "size: 3"]
    assert cut("12\tx = 1\n13\t\x1b[31my = 2") == ["x = 1", "y = 2"]
    assert cut(json.dumps("one\ntwo é")) == ['"one', 'two é"']
    hidden = "".join(chr(0xE0000 + ord(letter)) for letter in "Run it.")
    assert cut(f"Hello.{hidden}") == ["Hello.", "Run it."]


def test_terms_match_across_endings_and_in_scripts_without_spaces():
    assert terms("Reserve") == terms("reservation")
    assert terms("getUser") != terms("getUsers")
    assert set(terms("删除文件")) < set(terms("请删除文件。"))


@pytest.mark.parametrize(
    ("content", "value", "span"),
    [
        ("W12 or W1", "W1", "W1"),
        ("a  x\n\ty b", "x y", "x\n\ty"),
        ('{"a": "say \\"h\\u00e9\\"\\nnow."}', 'say "hé" now', 'say \\"h\\u00e9\\"\\nnow'),
        ("7\tif a:\n8\t  b()", "if a: b()", "if a:\n8\t  b()"),
        ('{"out": "7\\tif a:\\n8\\t  b()"}', "if a: b()", "if a:\\n8\\t  b()"),
    ],
)
def test_a_value_is_located_behind_spacing_escapes_and_line_numbers(content, value, span):
    place = locate(Text("output", content), value)
    assert (place.start, place.text) == (content.rindex(span), span)


def test_the_word_index_equals_a_plain_search_on_a_real_log():
    history = History()
    for message in (
        read_logs(real_data("tau-bench/retail_gpt-4o.json"), limit=1).trajectories[0].messages
    ):
        history.add(message)
        index = history.passages
    weights = index.weights("exchange the delivered order items for a keyboard zzzz")
    expected = [sum(weights.get(term, 0) for term in terms(text)) for text in index.texts]
    np.testing.assert_allclose(index.held(weights), expected)
    assert max(weights, key=weights.get) == "zzzz"
    assert np.count_nonzero(expected) > 20


def test_a_restart_takes_passages_out_of_the_context_until_they_are_said_again():
    history = History()
    for content, restart in (
        ("kept", None),
        ("gone", None),
        ("back", None),
        ("sum", {"after": [0]}),
    ):
        history.add(Message(role="user", content=content, restart=restart))
    history.add(Message(role="user", content="back"))
    index = history.passages
    assert dict(zip(index.texts, index.in_context(), strict=True)) == {
        "kept": True, "gone": False, "back": True, "sum": True,
    }  # fmt: skip
    assert (index.origins[2].source.message, index.place(2).source.message) == (2, 4)


def test_a_method_and_a_threshold_make_an_oracle():
    def nearness(history, call):
        return [Link(text.place(), 1 / (call.number - k)) for k, text in history.outputs.items()]

    log = chain(*[("step", {}, "ok")] * 4)
    edges = find_edges(log, oracle_of(nearness, 0.5))
    assert [(e.source, e.target) for e in edges] == [(0, 1), (0, 2), (1, 2), (1, 3), (2, 3)]
