"""A span of a log's text is the same span on the page, whatever was rewritten round it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support_secrets import KEY, leaks

from edgeprobe.report.arguments import gist_of
from edgeprobe.report.shown_text import ShownText

PIECES = ["a ", "😀", "é", "\x1b[1;31m", "\x1b[K", "\r\n", "\u200b", "\x07", "\ud800", f" {KEY} "]
AROUND = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


def cut(shown, start, end):
    """Slice as JavaScript does."""
    start, end = shown.span(start, end)
    return shown.text.encode("utf-16-le")[2 * start : 2 * end].decode("utf-16-le")


@given(AROUND, AROUND, st.booleans())
def test_a_span_stays_on_its_text(before, after, as_json):
    written = f"{before}TARGET{after}"
    written = json.dumps({"output": f"\n{written}"}) if as_json else written
    shown, start = ShownText(written), written.index("TARGET")
    assert cut(shown, start, start + 6) == "TARGET"
    assert not leaks(shown.text)
    assert shown.text.replace("\n", "").isprintable()


def test_a_credential_is_masked_whole_though_a_span_or_a_colour_cuts_it():
    assert cut(ShownText(f"id {KEY}."), 8, 12).startswith("[masked:")
    assert not leaks(ShownText(f"id \x1b[31m{KEY[:4]}\x1b[m\x1b[K{KEY[4:]}").text)


def test_colours_are_taken_out_and_other_codes_spelt_out():
    shown = ShownText("😀\x1b[31mred\x1b[0m \x1b]0;title\x07")
    assert (shown.text, shown.colours()) == ("😀red \\x1b]0;title\\x07", [(2, "31"), (5, "0")])


@pytest.mark.parametrize(
    ("arguments", "gist"),
    [
        ({"command": ["bash", "-lc", "ls\npwd"], "timeout": 5}, "bash -lc ls pwd"),
        ({"filePath": "/home/dev/app/src/lib/a.py", "content": "x"}, "…/src/lib/a.py"),
        ("*** Begin Patch\n*** Update File: a.py\n+x", "a.py"),
        ({"id": 7, "items": [True]}, "id: 7, items[0]: true"),
        ({"url": "https://example.org/a/b/c/d/e/f"}, "https://example.org/a/b/c/d/e/f"),
    ],
)
def test_a_call_is_said_in_a_line(arguments, gist):
    assert gist_of(arguments, 80) == gist
