import json
import random
from collections import Counter
from itertools import combinations, takewhile

import numpy as np
import pytest
from support import pair_table

from edgeprobe.agents.shop import shop_corpus
from edgeprobe.agents.shop.environment import Shop
from edgeprobe.agents.shop.indirect import KINDS, indirect_corpus
from edgeprobe.experiments.probing import Probing
from edgeprobe.graphs.oracles import find_edges
from edgeprobe.graphs.structure import crossed_sets
from edgeprobe.probes.linear import LinearProbe
from edgeprobe.settings import Settings


@pytest.fixture(scope="module")
def corpus():
    return shop_corpus(120)


def tools(trajectory):
    return [step.call.name for step in trajectory.steps()]


def test_it_repeats_and_seeds_differ(corpus):
    assert shop_corpus(10) == corpus[:10]
    assert shop_corpus(1, seed=1)[0].messages != corpus[0].messages


def test_every_edge_carries_a_value_from_its_source_to_its_target(corpus):
    for trajectory in corpus:
        steps = trajectory.steps()
        for edge in trajectory.edges:
            (evidence,) = edge.evidence
            assert evidence.value in steps[edge.source].output
            assert evidence.value in steps[edge.target].call.arguments.values()


def test_it_has_failures_retries_and_idle_look_ups(corpus):
    lengths = {len(trajectory.steps()) for trajectory in corpus}
    assert (min(lengths), max(lengths)) == (2, 12)
    assert 0.03 < np.mean([trajectory.reward == 0 for trajectory in corpus]) < 0.3
    retries = idle = 0
    for trajectory in corpus:
        steps, sources = trajectory.steps(), {edge.source for edge in trajectory.edges}
        for k, step in enumerate(steps):
            retries += "busy" in step.output and steps[k + 1].call == step.call
            idle += "item" in step.output and k not in sources
    assert min(retries, idle) > 20


def test_crossed_edges_come_in_both_orders_equally(corpus):
    counts = Counter()
    for trajectory in corpus:
        names = tools(trajectory)
        for a, b, c, d in crossed_sets(trajectory.edges):
            counts[names[a] == names[b] and names[c] == names[d], c < d] += 1
    for alike in (True, False):
        assert counts[alike, True] > 30
        assert counts[alike, True] == pytest.approx(counts[alike, False], rel=0.06)


def test_some_trajectories_differ_in_one_edge(corpus):
    def differ_in_one(a, b):
        both = zip(tools(a), tools(b), strict=False)
        shared = len(list(takewhile(lambda names: names[0] == names[1], both)))
        ours, theirs = (
            {(e.source, e.target) for e in t.edges if e.target < shared} for t in (a, b)
        )
        return len(ours ^ theirs) == 1

    assert sum(differ_in_one(a, b) for a, b in combinations(corpus, 2)) >= 20


def test_call_order_does_not_give_the_graph_away(corpus):
    table = pair_table(corpus)
    study = Probing(table, None, Settings(folds=5, resamples=100), LinearProbe())
    assert study.position.draws().point < 0.75


def test_the_tools_act_on_the_database():
    shop = Shop(random.Random(0))
    order = shop.add_order(shop.add_customer()[1], "lamp")
    outputs = [shop.call("refund", {"payment_id": order.payment_id}) for _ in range(2)]
    assert ["refunded" in output for output in outputs] == [True, False]
    assert "no such tool" in shop.call("add_customer", {})


def test_indirect_edges_are_true_and_hidden_from_the_value_oracle():
    seen = Counter()
    for trajectory in indirect_corpus(60):
        assert trajectory.reward == 1
        steps, matched = trajectory.steps(), find_edges(trajectory, "value")
        for j in range(4, 8):
            edges = [edge for edge in trajectory.edges if edge.target == j]
            kind, call = edges[0].kind, steps[j].call
            first, *others = (json.loads(steps[edge.source].output) for edge in edges)
            assert all(
                o["item"] in trajectory.messages[steps[j].turn - 1].content
                for o in (first, *others)
            )
            said = next(iter(call.arguments.values()), call.name)
            assert said.split()[0] == str(
                {
                    "sum": first["price"] + sum(other["price"] for other in others),
                    "count": len(first["boxes"]),
                    "date": int(first["due"][-2:]),
                    "control": {"lost": "open_claim", "late": "send_reminder"}[first["state"]],
                }.get(kind, first["paid"]["payment_id"])
            )
            assert sum(e.target == j for e in matched) == {"copied": 1, "decoyed": 2}.get(kind, 0)
            seen[kind, edges[0].source] += 1
    assert set(seen) == {(kind, source) for kind in KINDS for source in range(4)}
