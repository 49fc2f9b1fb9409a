"""Changes to one tool output. All text outside the changed values stays as it was."""

import json
import random
import re
import string
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal, get_args

from edgeprobe.graphs.values import SHORTEST_MATCH, leaves, normalise
from edgeprobe.logs.json_text import parse_embedded
from edgeprobe.logs.trajectory import Step, Trajectory
from edgeprobe.results.interventions import Kind

KINDS: tuple[Kind, ...] = get_args(Kind)

Form = Literal["string", "number", "word"]

_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*")(\s*:)?|-?\d[\d.]*(?:[eE][+-]?\d+)?', re.DOTALL)
_WORD = re.compile(r"[#\w](?:[\w@.-]*\w)?")
_ALPHABETS = (string.digits, string.ascii_lowercase, string.ascii_uppercase)


@dataclass(frozen=True)
class Value:
    text: str
    # Its key. In an output that has no keys, the tool's name.
    key: str
    form: Form
    start: int
    stop: int


@dataclass(frozen=True)
class Edit:
    output: str
    # Whether a later call of the clean trajectory passes on a value that is now changed.
    hits_used_value: bool


def values_of(step: Step) -> list[Value]:
    output, key = step.output or "", step.call.name
    if not isinstance(parse_embedded(output), dict | list | str):
        return [Value(word[0], key, "word", *word.span()) for word in _WORD.finditer(output)]
    values = []
    for token in _JSON_TOKEN.finditer(output):
        if token[2]:
            key = parse_embedded(token[1])
        elif token[1]:
            values.append(Value(parse_embedded(token[1]), key, "string", *token.span()))
        else:
            values.append(Value(token[0], key, "number", *token.span()))
    return values


class Editor:
    def __init__(self, trajectories: Sequence[Trajectory], id_keys: Sequence[str]) -> None:
        self._id_keys = id_keys
        seen = defaultdict(set)
        for step in (step for trajectory in trajectories for step in trajectory.steps()):
            values = values_of(step)
            # Among the words of a sentence, none is a valid stand-in for another.
            for value in (v for v in values if v.form != "word" or len(values) == 1):
                seen[value.key, value.form].add(value.text)
        self._valid = {kind: sorted(texts) for kind, texts in seen.items()}

    def edit(self, steps: Sequence[Step], call: int, kind: Kind, seed: str) -> Edit | None:
        """Change a call's output, or return None if it holds nothing for this kind to change."""
        output, values = steps[call].output or "", values_of(steps[call])
        later = (step for step in steps if steps[call].answered_before(step))
        passed = {leaf.text for step in later for leaf in leaves(step.call.arguments)}
        used = {
            value.text
            for value in values
            if len(value.text) >= SHORTEST_MATCH and normalise(value.text) in passed
        }
        if kind == "none":
            return Edit(output, False)
        if kind == "empty":
            return Edit("{}", bool(used)) if output.strip() != "{}" else None
        rng = random.Random(f"{seed}/{kind}")
        changes: dict[Kind, Callable[[Value], str]] = {
            "swap": lambda v: self._another(v, values, rng) or v.text,
            "flip": lambda v: _flipped(v, rng.choice([2, 3]), rng),
            "replace": lambda v: self._another(v, values, rng) or _flipped(v, len(v.text), rng),
        }
        chosen = values if kind == "replace" else self._target(values, used, random.Random(seed))
        new = {(value.text, value.form): changes[kind](value) for value in chosen}
        edited = _rewritten(output, values, new)
        hit = any(old in used and text != old for (old, _), text in new.items())
        return Edit(edited, hit) if edited != output else None

    def _target(self, values: list[Value], used: set[str], rng: random.Random) -> list[Value]:
        """Pick the value to change: as in the paper, one used later, and an id if possible."""

        def rank(value: Value) -> tuple[bool, ...]:
            is_id = any(fnmatchcase(value.key, pattern) for pattern in self._id_keys)
            return value.text in used, is_id, any(map(str.isdigit, value.text))

        long = [value for value in values if len(value.text) >= SHORTEST_MATCH]
        best = max(map(rank, long), default=None)
        return [rng.choice([value for value in long if rank(value) == best])] if long else []

    def _another(self, value: Value, beside: list[Value], rng: random.Random) -> str | None:
        """Draw a value that some other output has under the same key."""
        valid = self._valid.get((value.key, value.form), [])
        if value.form == "word" and len(beside) > 1:
            return None
        here = {other.text for other in beside}
        drawn = rng.sample(valid, min(len(valid), len(here) + 1))
        return next((text for text in drawn if text not in here), None)


def _flipped(value: Value, count: int, rng: random.Random) -> str:
    """Change `count` characters. Digits stay digits, and letters keep their case."""
    characters, options = list(value.text), {}
    # A number's exponent stays, and it gains no leading zero.
    body = re.split("[eE]", value.text)[0] if value.form == "number" else value.text
    for place, character in enumerate(body):
        alphabet = next((letters for letters in _ALPHABETS if character in letters), "")
        if value.form == "number" and not body[:place].strip("-"):
            alphabet = alphabet.removeprefix("0")
        if alphabet:
            options[place] = alphabet.replace(character, "")
    for place in rng.sample(list(options), min(count, len(options))):
        characters[place] = rng.choice(options[place])
    return "".join(characters)


def _rewritten(output: str, values: list[Value], new: Mapping[tuple[str, Form], str]) -> str:
    """Replace every copy of the changed values, or the old one could still be read."""
    pieces, done = [], 0
    for value in values:
        if (text := new.get((value.text, value.form), value.text)) != value.text:
            written = json.dumps(text, ensure_ascii=output.isascii())
            pieces += [output[done : value.start], written if value.form == "string" else text]
            done = value.stop
    return "".join([*pieces, output[done:]])
