"""The prefix tree, and its passes, against a cache that holds plain tokens."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgeprobe.capturing.plan import plan_passes
from edgeprobe.capturing.tree import plan_branches
from edgeprobe.models.tokens import PassLimits, Span

CONTEXTS = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=9), min_size=1, max_size=8)


def spans_of(contexts):
    return [Span(np.array(tokens, np.int32), len(tokens) // 2) for tokens in contexts]


def play(plan, cache):
    """Each span's reads, as the path before a token and the shape of the pass that made each."""
    found = {}
    for segments in plan.passes:
        shape = tuple((segment.low, *segment.tokens.tolist()) for segment in segments)
        for segment in (segment for segment in segments if not segment.idle):
            assert len(cache) >= segment.low
            cache[segment.low :] = [
                (token, shape) for token in segment.tokens[segment.low :].tolist()
            ]
            for index, start, stop in segment.reads:
                found.setdefault(index, []).extend(cache[: k + 1] for k in range(start, stop))
    return found


def tokens_of(path):
    return [token for token, _ in path]


@given(CONTEXTS)
def test_the_tree_runs_each_distinct_token_once(contexts):
    spans = spans_of(contexts)
    branches, _ = plan_branches(spans)
    prefixes = {tuple(tokens[: k + 1]) for tokens in contexts for k in range(len(tokens))}
    assert sum(len(branch.tokens) - branch.shared for branch in branches) == len(prefixes)
    for index, tokens in enumerate(contexts):
        read = [
            branch.tokens[: position + 1].tolist()
            for branch in branches
            for owner, start, stop in branch.reads
            for position in range(start, stop)
            if owner == index
        ]
        assert sorted(read) == [tokens[: k + 1] for k in range(len(tokens) // 2, len(tokens))]


@given(CONTEXTS, st.integers(1, 7), st.booleans(), st.data())
def test_any_subset_in_any_order_is_read_in_the_passes_of_the_whole(contexts, chunk, batches, data):
    plan = plan_passes(spans_of(contexts), PassLimits(True, batches, chunk))
    assert max(sum(map(len, segments)) for segments in plan.passes) <= chunk
    whole, cache = play(plan, []), []
    for index, tokens in enumerate(contexts):
        expected = [tokens[: k + 1] for k in range(len(tokens) // 2, len(tokens))]
        assert list(map(tokens_of, whole[index])) == expected
    for _ in range(3):
        wanted = data.draw(st.sets(st.sampled_from(sorted(whole)), min_size=1))
        part = plan.only(wanted)
        held = np.array(tokens_of(cache), np.int32)
        assert play(part.only(wanted, held), cache) == {index: whole[index] for index in wanted}
        for index, paths in play(part.recut(PassLimits(True, batches, 2)), []).items():
            assert list(map(tokens_of, paths)) == list(map(tokens_of, whole[index]))


def test_a_cached_prefix_is_not_run_again():
    first, second = spans_of([[0] * 40 + [1] * 60, [0] * 40 + [2] * 60])
    plan = plan_passes([first, second], PassLimits(True, True, 10))
    assert plan.only({1}).tokens == 100
    assert plan.only({1}, first.tokens).tokens == 60
