"""Making text from logs safe to show."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

from edgeprobe.errors import EdgeprobeError

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
# What takes no room on a screen: zero-width characters, fillers, the marks that reorder text, and
# variation selectors. One selector after a symbol only chooses how an emoji is drawn.
_INVISIBLE = re.compile(
    "[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0d\ufeff\uffa0\ufff9-\ufffb\U0001d173-\U0001d17a"
    "\U000e0000-\U000e01ef]|(?<![^\x00-\x7f\ufe0e\ufe0f])[\ufe0e\ufe0f](?!\u20e3)"
)
# Unicode's tags are an invisible copy of ASCII, which a model can read.
_TAGS = re.compile("[\U000e0020-\U000e007e]+")
_ASCII_OF_TAG = {0xE0000 + code: code for code in range(0x20, 0x7F)}


def decode_tags(text: str) -> str:
    """Replace each Unicode tag with the ASCII character that it hides. Offsets stay the same."""
    return text if text.isascii() else text.translate(_ASCII_OF_TAG)


def reveal(text: str) -> str:
    """Spell out text that is hidden in tags, and other invisible characters as in `\\u200b`."""
    if text.isascii():
        return text
    text = _TAGS.sub(lambda tags: f"[hidden text: {decode_tags(tags[0])}]", text)
    return _INVISIBLE.sub(_escape, text)


def printable(text: str) -> str:
    """Spell out invisible characters, and control characters as in `\\x1b`."""
    return _CONTROLS.sub(_escape, reveal(text))


def _escape(character: re.Match[str]) -> str:
    return ascii(character[0])[1:-1]


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def name_of(given: object, taken: Collection[str] = ()) -> str:
    """Name a user's function or object, apart from the `taken` names. A string names itself."""
    if isinstance(given, str):
        return given
    name = re.sub(r"[^\w-]", "", getattr(given, "__name__", type(given).__name__))
    return f"own_{name}" if name.lower() in taken else name


_Name = TypeVar("_Name", bound=str)


def choose(given: Iterable[str] | None, known: Sequence[_Name], what: str) -> list[_Name]:
    """Return the known names that are given, in a list or with commas between them."""
    text = given if isinstance(given, str) else ",".join(given or ())
    names = {name.strip().replace("-", "_") for name in text.split(",")} - {""}
    if unknown := names - set(known):
        raise EdgeprobeError(
            f"There is no {what} {min(unknown)!r}. Choose from {', '.join(known)}."
        )
    return [name for name in known if name in names]
