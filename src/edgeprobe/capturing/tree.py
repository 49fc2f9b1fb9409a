"""The prefix tree of all contexts, laid out as the passes that visit each distinct token once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cmp_to_key

from edgeprobe.models.tokens import Span, Tokens, shared_length


@dataclass
class Branch:
    """A path from the root to a leaf. Its first `shared` tokens are those of the branch before."""

    tokens: Tokens
    shared: int
    # (span index, start, stop): the parts of spans that lie in this branch's own tokens.
    reads: list[tuple[int, int, int]] = field(default_factory=list)


def plan_branches(spans: Sequence[Span], *, share: bool = True) -> tuple[list[Branch], list[int]]:
    """Return the branches in depth-first order, and for each span a branch that holds its context.

    Without `share`, every branch starts from the root, for models whose cache cannot be cut back.
    """
    branches: list[Branch] = []
    branch_of = [0] * len(spans)
    # The branches that own the current path's tokens, root first.
    owners: list[Branch] = []
    for index in sorted(range(len(spans)), key=lambda k: by_tokens(spans[k].tokens)):
        span = spans[index]
        shared = shared_length(branches[-1].tokens, span.tokens) if branches else 0
        if branches and shared == len(branches[-1].tokens):
            branches[-1].tokens = span.tokens
        else:
            branches.append(Branch(span.tokens, shared if share else 0))
            owners = [*(b for b in owners if b.shared < branches[-1].shared), branches[-1]]
        branch_of[index] = len(branches) - 1
        stop = len(span.tokens)
        for owner in reversed(owners):
            owner.reads.append((index, max(span.start, owner.shared), stop))
            stop = owner.shared
            if stop <= span.start:
                break
    return branches, branch_of


def _compare(a: Tokens, b: Tokens) -> int:
    shared = shared_length(a, b)
    if shared == min(len(a), len(b)):
        return len(a) - len(b)
    return int(a[shared]) - int(b[shared])


# Sorts contexts into the tree's depth-first order.
by_tokens = cmp_to_key(_compare)
