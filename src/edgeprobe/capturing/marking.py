"""A trajectory's contexts as text, with the capture sites marked."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from transformers import PreTrainedTokenizerBase

from edgeprobe.capturing.sites import flatten, site_spans
from edgeprobe.capturing.tree import plan_branches
from edgeprobe.models.tokens import CallTokens
from edgeprobe.store.layout import SITES


def marked_contexts(tokenizer: PreTrainedTokenizerBase, calls: Sequence[CallTokens]) -> list[str]:
    """Return each longest context as text, with its sites marked as ⟦call-end 0│tokens⟧."""
    spans = flatten(site_spans(calls, None))
    branches, branch_of = plan_branches(spans)
    texts = []
    for branch in dict.fromkeys(branch_of):
        opening: dict[int, list[str]] = defaultdict(list)
        closing: dict[int, str] = defaultdict(str)
        for index in (index for index, other in enumerate(branch_of) if other == branch):
            call, site = divmod(index, len(SITES))
            opening[spans[index].start].append(f"⟦{SITES[site]} {call}│")
            closing[len(spans[index].tokens)] += "⟧"
        tokens = branches[branch].tokens
        cuts = sorted({0, *opening, *closing})
        texts.append(
            "".join(
                "".join(opening[start]) + str(tokenizer.decode(tokens[start:stop])) + closing[stop]
                for start, stop in pairwise(cuts)
            )
        )
    return texts
