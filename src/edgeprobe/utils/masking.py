"""Masking credentials in whatever is made to be looked at (docs/usage.md)."""

import hmac
import json
import logging
import os
import re
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple, TypeVar, cast

from platformdirs import user_state_path
from pydantic import BaseModel

from edgeprobe.errors import EdgeprobeError
from edgeprobe.utils.credentials import find_credentials, named_secret
from edgeprobe.utils.progress import log
from edgeprobe.utils.spellings import spellings_of
from edgeprobe.utils.text import decode_tags, printable

T = TypeVar("T")
# Fewer characters than this are too common to be masked wherever they stand.
_SHORTEST = 4
# A secret that is shorter than this is masked only where it is no part of a longer word.
_UNMISTAKABLE = 8
_TAG = re.compile(r"\[masked:[0-9a-f]{6}\]")
# A form's field or a header is often given as {"name": "password", "value": ...}.
_NAMING_KEYS = ("name", "key", "field", "label", "selector", "element")
_VALUE_KEYS = ("value", "text")


class Masked(NamedTuple):
    """The span of a text that holds a credential, and what is shown in its place."""

    start: int
    end: int
    tag: str


class Masker:
    """Replaces each credential with a tag such as `[masked:3fa9c1]`.

    The rules find a key, or a password after its name, in any text. A secret that was learnt from
    the logs is also masked where it stands bare or escaped, or is cut off by an ellipsis.

    Example:
        >>> Masker(trajectories).mask("Log in with hunter2.")
        'Log in with [masked:3fa9c1].'
    """

    def __init__(self, logs: object = (), *, show_secrets: bool = False) -> None:
        self.show_secrets = show_secrets
        # The secret behind each way of writing one, and all those ways as one text.
        self._secrets: dict[str, str] = {}
        self._spellings = ""
        # The same ways by their first characters, so that a text is not searched for each one.
        self._by_start: dict[str, set[str]] = defaultdict(set)
        self._read: set[int] = set()
        # A long output is quoted many times over.
        self._recent_spans = lru_cache(maxsize=4096)(self.spans)
        self.learn(logs)

    def learn(self, logs: object) -> None:
        """Remember the secrets in trajectories, or in any JSON value."""
        waiting: list[tuple[str, object]] = [] if self.show_secrets else [("", logs)]
        while waiting:
            name, value = waiting.pop()
            if isinstance(value, BaseModel):
                waiting += [("", field) for field in vars(value).values()]
            elif isinstance(value, dict):
                waiting += _named_items(value)
            elif isinstance(value, list | tuple):
                waiting += [(name, item) for item in value]
            elif isinstance(value, str | int):
                if name and (secret := named_secret(name, str(value))):
                    self._remember(secret)
                if isinstance(value, str) and hash(value) not in self._read:
                    self._read.add(hash(value))
                    waiting.append(("", self._learn_text(decode_tags(value))))
        self._spellings = "\0".join(self._secrets)
        self._recent_spans.cache_clear()

    def spans(self, text: str) -> list[Masked]:
        """Return the spans to mask, in order and apart from each other."""
        if self.show_secrets:
            return []
        text = decode_tags(text)
        spans = [*self._known(text), *self._cut_off(text)]
        known = {position for start, end, _ in spans for position in range(start, end)}
        for start, end, _ in find_credentials(text):
            # What a rule sees of a known secret may be escaped or cut, and would get another tag.
            if not known.issuperset(range(start, end - (text[end - 1] == "…"))):
                spans.append((start, end, text[start:end]))
        tags = [tag.span() for tag in _TAG.finditer(text)]
        merged: list[Masked] = []
        for start, end, secret in sorted(spans, key=lambda span: (span[0], -span[1])):
            if any(first < end and start < last for first, last in tags):
                continue
            if merged and start < merged[-1].end:
                merged[-1] = merged[-1]._replace(end=max(end, merged[-1].end))
            else:
                merged.append(Masked(start, end, _tag(secret)))
        return merged

    def mask(self, text: str) -> str:
        return self.excerpt(text, 0, len(text))

    def excerpt(self, text: str, start: int, end: int) -> str:
        """Return `text[start:end]`, with a whole tag for any secret that reaches into it."""
        return _replaced(text, start, end, self._recent_spans(text))

    def pieces(self, pieces: Sequence[str]) -> list[str]:
        """Mask a text that is cut up, as by highlighting. A split secret is tagged in each part."""
        text = "".join(pieces)
        spans, cuts = self.spans(text), accumulate(map(len, pieces), initial=0)
        return [_replaced(text, start, end, spans) for start, end in pairwise(cuts)]

    def data(self, value: T) -> T:
        """Return a JSON value with its strings masked. Keys that are plain names are kept."""
        if isinstance(value, dict):
            masked = {
                key if re.fullmatch(r"[a-z_]+", str(key)) else self.data(key): self.data(item)
                for key, item in value.items()
            }
            return cast(T, masked)
        if isinstance(value, list | tuple):
            return cast(T, [self.data(item) for item in value])
        return cast(T, self.mask(value)) if isinstance(value, str) else value

    def _learn_text(self, text: str) -> Any:
        """Learn a text's secrets, or return the JSON value that it holds, to be learnt next."""
        if text.lstrip().startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                return json.loads(text)
        for start, end, is_sure in find_credentials(text):
            if is_sure:
                self._remember(text[start:end])
        return None

    def _remember(self, secret: str) -> None:
        if len(secret) < _SHORTEST or self._secrets.get(secret) == secret:
            return
        plain = secret
        with suppress(ValueError):
            plain = json.loads(f'"{secret}"')
        # The lines of a private key may be shown one by one, or with numbers before them.
        lines = re.findall(r"[\w+/=]{24,}", plain) if "\n" in plain else []
        for spelling in (*spellings_of(secret), *spellings_of(plain), *lines):
            if len(spelling) >= _SHORTEST:
                self._secrets.setdefault(spelling, plain)
                self._by_start[spelling[:_SHORTEST]].add(spelling)

    def _known(self, text: str) -> Iterator[tuple[int, int, str]]:
        starts = {text[k : k + _SHORTEST] for k in range(len(text) if self._secrets else 0)}
        spellings = (
            own for start in self._by_start.keys() & starts for own in self._by_start[start]
        )
        for spelling in filter(text.__contains__, spellings):
            pattern = re.escape(spelling)
            if len(spelling) < _UNMISTAKABLE:
                pattern = rf"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=-p)){pattern}(?![A-Za-z0-9])"
            for match in re.finditer(pattern, text):
                yield *match.span(), self._secrets[spelling]

    def _cut_off(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Yield what is left of a known secret on either side of an ellipsis."""
        for part in re.finditer(r"[^… ](?:[^…]*[^… ])?", text) if "…" in text else ():
            start, end = part.span()
            head, tail = part[0][:_SHORTEST], part[0][-_SHORTEST:]
            lacks_start = "…" in text[max(start - 2, 0) : start] and head in self._spellings
            lacks_end = "…" in text[end : end + 2] and tail in self._spellings
            for spelling, secret in self._secrets.items() if lacks_start or lacks_end else ():
                if lacks_start and lacks_end and len(part[0]) >= _SHORTEST and part[0] in spelling:
                    yield start, end, secret
                if lacks_start and (length := _overlap(spelling, part[0])):
                    yield start, start + length, secret
                if lacks_end and (length := _overlap(part[0], spelling)):
                    yield end - length, end, secret


def _named_items(fields: dict[Any, Any]) -> Iterator[tuple[str, object]]:
    for key, value in fields.items():
        yield str(key), value
        yield "", key
        if key in _VALUE_KEYS:
            names = (fields.get(naming) for naming in _NAMING_KEYS)
            for name in (name for name in names if isinstance(name, str)):
                yield re.sub(r"(?i)\W*(?:field|input|box|textbox)?\W*$", "", name[-80:]), value


def _overlap(first: str, second: str) -> int:
    """Return the length of the longest end of `first` that starts `second`, or 0 if too short."""
    start = first.find(second[:_SHORTEST], max(len(first) - len(second), 0))
    while start >= 0 and not second.startswith(first[start:]):
        start = first.find(second[:_SHORTEST], start + 1)
    return len(first) - start if start >= 0 and len(second) >= _SHORTEST else 0


def _replaced(text: str, start: int, end: int, spans: Sequence[Masked]) -> str:
    parts = []
    for span in spans:
        if max(span.start, start) < min(span.end, end):
            parts += [text[start : span.start], span.tag]
            start = span.end
    return "".join(parts) + text[start:end]


def _tag(secret: str) -> str:
    digest = hmac.digest(_tag_key(), secret.encode(errors="surrogatepass"), "sha256")
    return f"[masked:{digest.hex()[:6]}]"


@cache
def _tag_key() -> bytes:
    """Return the user's own key. Without it, a guess at a password cannot be tested on its tag."""
    path, key = user_state_path("edgeprobe") / "masking-key", secrets.token_bytes(32)
    # Where the key cannot be kept, tags are the same only within one process.
    with suppress(OSError):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=path.parent, buffering=0) as draft:
                draft.write(key)
                # A link fails if another process came first, and both then read that one's key.
                with suppress(FileExistsError):
                    os.link(draft.name, path)
        return path.read_bytes() or key
    return key


_MASKER: ContextVar[Masker | None] = ContextVar("masker", default=None)
_RULES_ALONE = Masker()


@contextmanager
def masking(show_secrets: bool = False) -> Iterator[Masker]:
    """Set the masker for all that is shown within the block, notes and errors included.

    Teach it the logs with `learn`. A block within another shares that one's masker.
    """
    outer = _MASKER.get()
    masker = outer if outer and not show_secrets else Masker(show_secrets=show_secrets)
    try:
        with masking_with(masker):
            yield masker
    except EdgeprobeError as error:
        error.args = (masker.mask(str(error)),)
        # A traceback would print the library's error too.
        if masker.spans(str(error.__cause__)):
            error.__cause__ = None
        raise


@contextmanager
def masking_with(masker: Masker) -> Iterator[None]:
    """Show things with the masker of an earlier block, as a result does in a notebook."""
    token = _MASKER.set(masker)
    try:
        yield
    finally:
        _MASKER.reset(token)


def current_masker() -> Masker:
    """Return the masker of the open `masking` block, or else one that has learnt no secret."""
    return _MASKER.get() or _RULES_ALONE


def displayable(text: str) -> str:
    """Return one line of text as a person may see it: masked, and with nothing invisible."""
    return printable(current_masker().mask(text))


def _mask_note(record: logging.LogRecord) -> bool:
    record.msg, record.args = displayable(record.getMessage()), ()
    return True


log.addFilter(_mask_note)
