"""A text from a log as a person should see it, and where each of its characters went."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress

from edgeprobe.utils.masking import current_masker
from edgeprobe.utils.text import printable

# The codes that colour a terminal's text, and the one that grep puts after each of those.
_COLOUR = re.compile(r"\x1b\[([\d;]*)m|\x1b\[0?K")
_JSON_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\.")
_RETURN = re.compile(r"\r+\n?")
_UNUSUAL = re.compile(r"[^\t\n -~]+")
# JavaScript counts each of these as two characters.
_WIDE = re.compile("[\U00010000-\U0010ffff]")

# The characters from a start to an end, and what takes their place.
_Edit = tuple[int, int, str]


class _Rewriting:
    """A text with some edits made, which are in order and apart."""

    def __init__(self, text: str, edits: Iterable[_Edit]) -> None:
        self._old: list[tuple[int, int]] = [(0, 0)]
        self._new: list[tuple[int, int]] = [(0, 0)]
        pieces = []
        for start, end, replacement in edits:
            kept = text[self._old[-1][1] : start]
            new_start = self._new[-1][1] + len(kept)
            pieces += [kept, replacement]
            self._old.append((start, end))
            self._new.append((new_start, new_start + len(replacement)))
        self.text = "".join(pieces) + text[self._old[-1][1] :]

    def moved(self, position: int, *, is_end: bool) -> int:
        """Return a position in the new text. One within an edit takes in all of that edit."""
        edit = max(bisect_left(self._old, (position, 0)) - 1, 0)
        (_, old_end), (new_start, new_end) = self._old[edit], self._new[edit]
        if position < old_end:
            return new_end if is_end else new_start
        return new_end + position - old_end


class ShownText:
    """A text with its credentials masked, its colours taken out, and nothing invisible.

    Attributes:
        text: What to show. If the text was JSON, the line breaks in its strings are real ones.
    """

    def __init__(self, written: str) -> None:
        self.text = written
        self._steps: list[_Rewriting] = []
        self._rewrite(current_masker().spans(written))
        masked = self.text
        self._rewrite(_unescaping(self.text))
        codes = list(_COLOUR.finditer(self.text))
        self._codes = [(code.start(), code[1]) for code in codes if code[1] is not None]
        self._steps_before_codes = len(self._steps)
        self._rewrite((*code.span(), "") for code in codes)
        if self.text != masked:
            # A colour or an escape may have stood in the middle of a credential.
            self._rewrite(current_masker().spans(self.text))
        self._rewrite((*match.span(), "\n") for match in _RETURN.finditer(self.text))
        self._rewrite(_spelling_out(self.text))
        self._wide = [match.start() for match in _WIDE.finditer(self.text)]

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Return where these characters of the written text are, as JavaScript counts."""
        return self._position(start, is_end=False), self._position(end, is_end=True)

    def colours(self) -> list[tuple[int, str]]:
        """Return where each colour code stood, with its numbers, such as "1;31"."""
        first = self._steps_before_codes
        return [(self._position(at, first, is_end=False), code) for at, code in self._codes]

    def _rewrite(self, edits: Iterable[_Edit]) -> None:
        if listed := list(edits):
            self._steps.append(_Rewriting(self.text, listed))
            self.text = self._steps[-1].text

    def _position(self, position: int, first_step: int = 0, *, is_end: bool) -> int:
        for step in self._steps[first_step:]:
            position = step.moved(position, is_end=is_end)
        return position + bisect_right(self._wide, position - 1)


def _unescaping(text: str) -> list[_Edit]:
    if text.startswith(("{", "[")) and ("\\n" in text or "\\u" in text):
        with suppress(ValueError, RecursionError):
            json.loads(text)
            return [(*one.span(), json.loads(f'"{one[0]}"')) for one in _JSON_ESCAPE.finditer(text)]
    return []


def _spelling_out(text: str) -> Iterator[_Edit]:
    for run in _UNUSUAL.finditer(text):
        if (spelt := printable(run[0])) != run[0]:
            yield *run.span(), spelt
