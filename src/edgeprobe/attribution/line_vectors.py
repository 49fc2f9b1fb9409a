"""A line's mean residual, when the model reads it with nothing around it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edgeprobe.attribution.reader import Reader
from edgeprobe.models.tokens import Segment, Tokens
from edgeprobe.utils.progress import Advance, silent

MOST_TOKENS = 64


def line_tokens(reader: Reader, lines: Sequence[str]) -> list[Tokens]:
    """Return each line's first tokens. The text of a special token stays text."""
    encoded = reader.checkpoint.tokenizer(
        list(lines), add_special_tokens=False, split_special_tokens=True, verbose=False
    )
    return [np.array(ids[:MOST_TOKENS] or [0], np.int32) for ids in encoded["input_ids"]]


def line_vectors(
    reader: Reader, lines: Sequence[str], layer: int, advance: Advance = silent
) -> NDArray[np.float32]:
    """Return the means, (lines, 2, d), at the embedding layer and this one, where passes stop."""
    # A text's first token has a huge residual whatever it is, so a line break takes that place.
    [opening], engine = line_tokens(reader, ["\n"]), reader.scratch
    segments = [
        Segment(np.r_[opening, tokens], 0, ((0, len(opening), len(opening) + len(tokens)),))
        for tokens in line_tokens(reader, lines)
    ]
    passes: list[list[Segment]] = []
    for segment in segments:
        is_full = not passes or sum(map(len, passes[-1])) >= engine.limits.chunk_tokens
        if is_full or not engine.limits.batches:
            passes.append([])
        passes[-1].append(segment)
    means = []
    for batch in passes:
        counts = np.array([len(segment) - len(opening) for segment in batch], np.float32)
        sums = engine.forward(batch, depth=layer).residuals[:, [0, layer]]
        means.append(sums / counts[:, None, None])
        advance(len(batch))
    return np.concatenate(means)
