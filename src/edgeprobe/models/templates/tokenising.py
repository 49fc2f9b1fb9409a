"""Tokenising texts of which each repeats most of the last, as a conversation's turns do."""

import json
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizerBase

from edgeprobe.models.templates.quoting import QUOTE_MARK, quoted_places
from edgeprobe.models.tokens import Tokens, shared_length
from edgeprobe.utils.arrays import Ints


class Tokeniser:
    """A tokenizer cuts its text at special tokens first, so all before a shared one stands.

    Where a `Rendered` text only quotes one of the `structure` tokens, it is tokenised as text.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase, structure: Mapping[int, str]) -> None:
        self._tokenizer, self._structure = tokenizer, structure
        added = tokenizer.added_tokens_decoder
        # Where a token must be a word of its own, or is normalised first, its neighbours matter.
        self._cuts = [
            k for k, t in added.items() if t.special and not (t.single_word or t.normalized)
        ]
        self._margin = max((len(token.content) for token in added.values()), default=0)
        self._characters = np.empty(0, np.int32)
        self._last: tuple[Tokens, Ints] = np.empty(0, np.int32), np.empty((0, 2), int)

    def __call__(self, text: str) -> tuple[Tokens, Ints]:
        """Return the ids, and the characters (n, 2) that each covers."""
        # With one more at the end, where a quoted place may be too.
        characters = np.r_[np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.int32), 0]
        # A quoted token must not pass for the real one that the last text had there.
        characters[list(quoted_places(text))] *= -1
        ids, offsets = self._last
        settled = shared_length(self._characters, characters) - self._margin
        cuts = np.flatnonzero((offsets[:, 1] <= settled) & np.isin(ids, self._cuts))
        kept, start = (cuts[-1], int(offsets[cuts[-1], 0])) if len(cuts) else (0, 0)
        new_ids, new_offsets = self._whole(text[start:])
        self._characters = characters
        self._last = np.r_[ids[:kept], new_ids], np.r_[offsets[:kept], new_offsets + start]
        return self._last

    def _whole(self, text: str) -> tuple[Tokens, Ints]:
        # A template writes its own BOS token; the tokenizer must not add a second.
        encoded = self._tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        ids, offsets = _arrays(encoded["input_ids"], encoded["offset_mapping"])
        matches = np.flatnonzero(np.isin(ids, list(self._structure)))
        quoted, real = set(quoted_places(text)), []
        for token, ends in zip(ids[matches].tolist(), offsets[matches].tolist(), strict=True):
            # It is not spelt there if a normaliser made it, say from full-width brackets.
            start = text.find(spelling := self._structure[token], *ends)
            if start >= 0 and quoted.isdisjoint(range(start + 1, start + len(spelling))):
                real.append(start)
        return (ids, offsets) if len(real) == len(matches) else self._with_only(text, real)

    def _with_only(self, text: str, starts: list[int]) -> tuple[Tokens, Ints]:
        """Tokenise with no structure token but those that start at these characters."""
        marked = QUOTE_MARK.join(text[a:b] for a, b in pairwise([0, *starts, len(text)]))
        encoded = self._renamed.encode(marked, add_special_tokens=False)
        ids, offsets = _arrays(encoded.ids, encoded.offsets)
        marks = np.array(starts, np.int64) + len(QUOTE_MARK) * np.arange(len(starts))
        return ids, offsets - len(QUOTE_MARK) * np.searchsorted(marks, offsets)

    @cached_property
    def _renamed(self) -> Any:
        """A copy of the tokenizer that knows a structure token only with the mark before it."""
        backend: Any = self._tokenizer.backend_tokenizer
        whole = json.loads(backend.to_str()) | {"truncation": None, "padding": None}
        names, model = {}, whole["model"]
        for token in whole["added_tokens"]:
            if spelling := self._structure.get(token["id"]):
                name = token["content"].replace(spelling, QUOTE_MARK + spelling, 1)
                names[token["content"]] = name
                token["content"] = name
        # The vocabulary may hold them as well, and build them from their letters.
        if isinstance(model["vocab"], dict):
            model["vocab"] = {names.get(piece, piece): k for piece, k in model["vocab"].items()}
        else:
            model["vocab"] = [(names.get(piece, piece), score) for piece, score in model["vocab"]]
        if "merges" in model:
            merges = model["merges"]
            model["merges"] = [(a, b) for a, b in merges if names.keys().isdisjoint((a, b, a + b))]
        if model.get("unk_token") in names:
            model["unk_token"] = names[model["unk_token"]]
        return backend.from_str(json.dumps(whole))


def _arrays(ids: list[int], offsets: list[tuple[int, int]]) -> tuple[Tokens, Ints]:
    return np.array(ids, np.int32), np.array(offsets, np.int64).reshape(-1, 2)
