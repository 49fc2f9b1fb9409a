"""The text behind the escapes in JavaScript's strings. Nothing is run."""

import re

# Comments, regular expressions and raw strings are matched only to pass over the quotes in them.
_TOKEN = re.compile(
    r"""
      //[^\n]*
    | /\*.*?(?:\*/|\Z)
    | [=(,:!&|?][ ]*/(?![/*])(?:\\.|\[(?:\\.|[^\]\\\n])*+\]?|[^/\\\n\[])*+/?
    | String\.raw`(?:\\.|[^`\\])*+`?
    | (?P<string> "(?:\\.|[^"\\\n])*+"? | '(?:\\.|[^'\\\n])*+'? | `(?:\\.|[^`\\])*+`? )
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(
    r"\\(?:x([\da-fA-F]{2})|u([\da-fA-F]{4})|u\{0*(10[\da-fA-F]{4}|[\da-fA-F]{1,5})\}|(.))",
    re.DOTALL,
)
# Any other character stands for itself. An escaped line break continues the line.
_MEANINGS = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}


def unescape_strings(code: str) -> str:
    r"""Resolve the escapes inside each string, as reading JSON arguments does.

    Otherwise the id in "done\nW123" would seem to be part of the word "nW123".
    """
    text = _TOKEN.sub(_unescaped, code)
    # A character beyond U+FFFF is escaped as two halves.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescaped(token: re.Match[str]) -> str:
    return _ESCAPE.sub(_character, token[0]) if token["string"] else token[0]


def _character(escape: re.Match[str]) -> str:
    if digits := escape[1] or escape[2] or escape[3]:
        return chr(int(digits, 16))
    return _MEANINGS.get(escape[4], escape[4])
