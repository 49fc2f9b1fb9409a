"""A long call cut down for the model, which reads it once for each passage that is tested."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from edgeprobe.graphs.passages import plain, terms
from edgeprobe.logs.trajectory import Call

_LEAST_WIDTH, _MOST_ARGUMENTS = 24, 12
_PIECE = re.compile(r"[^\s/,]{1,24}[\s/,]*|[\s/,]+")


def excerpt(call: Call, weights: Mapping[str, float], width: int) -> Call:
    """Return the call with its values cut to about `width` characters in all.

    Short values stay whole, and a long one keeps the stretch whose terms have the most weight,
    wherever that is. Of very many arguments, those with the most weight stay.
    """
    if isinstance(call.arguments, str):
        return Call(name=call.name, arguments=densest(call.arguments, weights, width))
    heaviest = sorted(call.arguments.items(), key=lambda item: -_weight(item[1], weights))
    shortest_first = sorted(heaviest[:_MOST_ARGUMENTS], key=lambda item: len(_as_text(item[1])))
    values = {}
    for done, (key, value) in enumerate(shortest_first):
        share = max(width // (len(shortest_first) - done), _LEAST_WIDTH)
        values[key] = value if len(_as_text(value)) <= share else densest(value, weights, share)
        width -= len(_as_text(values[key]))
    return Call(
        name=call.name, arguments={key: values[key] for key in call.arguments if key in values}
    )


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _weight(value: Any, weights: Mapping[str, float]) -> float:
    return sum(weights.get(term, 0) for term in terms(_as_text(value)))


def densest(value: Any, weights: Mapping[str, float], width: int) -> str:
    """Return the stretch of at most `width` characters whose terms have the most weight."""
    if len(text := _as_text(value)) <= width:
        return text
    pieces = _PIECE.findall(plain(text))
    gains = [_weight(piece, weights) for piece in pieces]
    offsets, totals = np.cumsum([0, *map(len, pieces)]), np.cumsum([0.0, *gains])
    # For each piece, the one after the longest stretch from it that fits.
    stops = np.searchsorted(offsets, offsets + width, side="right") - 1
    first = int(np.argmax((totals[stops] - totals).round(6)))
    return "".join(pieces[first : stops[first]]).strip()
