import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import answer, ask, chain, real_data, save

from edgeprobe.errors import EdgeprobeError
from edgeprobe.graphs.agreement import agreement
from edgeprobe.graphs.groups import assign_groups, check_field
from edgeprobe.graphs.oracles import ID_KEYS, find_edges
from edgeprobe.graphs.pairs import PairData
from edgeprobe.graphs.structure import crossed_sets, hop_counts, transitive_only
from edgeprobe.graphs.summary import summarise
from edgeprobe.logs.corpus import read_logs
from edgeprobe.logs.trajectory import Edge


def linked(output, arguments, oracle, **options):
    return find_edges(chain(("a", {}, output), ("b", arguments, "")), oracle, **options)


@pytest.mark.parametrize(
    ("output", "arguments", "value", "typed"),
    [
        ('{"order_id": "W123"}', {"order_id": "W123"}, True, True),
        ('{"order_id": "W12"}', {"id": "W12"}, False, True),
        ('{"order_id": "W1234"}', {"order_id": "W123"}, True, False),
        ('{"name": "W123"}', {"order_id": "W123"}, True, False),
        ('{"item_ids": [1234]}', {"new_item_ids": ["1234"]}, True, True),
        ("user_9620", {"user_id": "user_9620"}, True, True),
        ('{"a": "caf\\u00e9 x"}', {"q": "café   x"}, True, False),
        ('{"price": 10.25}', {"deep": [{"amount": 10.25}]}, True, False),
        ('{"ok": true, "x": null}', {"ok": True, "x": None}, False, False),
        ('{"a": "ab", "b": "cd"}', {"q": "ab cd"}, False, False),
        ("", {"item_ids": [""]}, False, True),
    ],
)
def test_value_and_typed(output, arguments, value, typed):
    assert bool(linked(output, arguments, "value")) == value
    assert bool(linked(output, arguments, "typed")) == typed


def test_id_keys_can_be_chosen():
    case = ('{"sku": "A1"}', {"sku": "A1"}, "typed")
    assert not linked(*case)
    assert linked(*case, id_keys=["sku"])


@given(st.text('ab ":\n', max_size=12), st.text('ab ":', max_size=6))
def test_substring_is_the_papers_rule_to_the_letter(output, value):
    text, wanted = " ".join(output.split()), " ".join(json.dumps({"a": value}).split())
    expected = any(text[k : k + 4] in wanted for k in range(len(text) - 3))
    assert bool(linked(output, {"a": value}, "substring")) == expected


def test_an_edge_keeps_its_evidence():
    (edge,) = linked('{"items": [{"id": "zzzz"}, {"id": "W123"}]}', {"ids": ["W123"]}, "value")
    assert [tuple(dict(item).values()) for item in edge.evidence] == [
        ("W123", "$.items[1].id", "$.ids[0]")
    ]


@pytest.mark.parametrize("oracle", ["value", "typed"])
def test_parallel_calls_cannot_feed_each_other(tmp_path, oracle):
    uses = {"id": "W123"}
    chat = [ask(("a", "f", {}), ("b", "g", uses)), answer("a", "W123"), ask(("c", "g", uses))]
    (trajectory,) = read_logs(save(tmp_path / "log", chat)).trajectories
    assert [(e.source, e.target) for e in find_edges(trajectory, oracle)] == [(0, 2)]


def test_provided_needs_edges():
    with pytest.raises(EdgeprobeError, match="provides no"):
        linked("", {}, "provided")


def test_closure_leaves_out_direct_edges():
    edges = [Edge(source=i, target=j) for i, j in [(0, 1), (1, 2), (0, 2), (2, 3), (3, 5)]]
    assert transitive_only(6, edges) == [[0, 3], [0, 5], [1, 3], [1, 5], [2, 5]]
    assert hop_counts(6, edges)[0].tolist() == [0, 1, 1, 2, 0, 3]


def test_agreement():
    found = agreement("a", {1, 2}, "b", {2, 3, 4})
    assert (found["precision"], found["recall"], found["f1"]) == (1 / 2, 1 / 3, 2 / 5)


def test_trials_copies_and_continuations_share_a_group():
    step = ("f", {}, "")
    long = chain(step, step, step, id="x")
    trajectories = [
        chain(step, step, id="a", task_id="1", meta={"user": "u"}),
        chain(step, step, id="b", task_id="1", meta={"user": "u"}),
        chain(step, step, id="c", task_id="2", meta={"user": "u"}),
        long.model_copy(update={"id": "d"}),
        long.model_copy(update={"id": "e", "messages": long.messages[:4]}),
    ]
    groups = assign_groups(trajectories)
    assert groups[0] == groups[1] != groups[2] != groups[3] == groups[4]
    assert len(set(assign_groups(trajectories[:3], "user"))) == 1
    with pytest.raises(EdgeprobeError, match="no field 'user'"):
        check_field(trajectories, "user")


def test_the_pair_table_skips_calls_that_were_not_captured():
    both = [chain(*[(name, {}, "") for name in names]) for names in ("abc", "de")]
    graphs = [[Edge(source=0, target=1), Edge(source=1, target=2)], []]
    table = PairData(both, graphs, np.array([0, 2, 3, 4])).table
    assert table.rows.tolist() == [[0, 1], [2, 3]]
    assert table.tools.tolist() == [["a", "c"], ["d", "e"]]
    assert (table.hops.tolist(), table.length.tolist()) == ([2, 0], [3, 2])


@pytest.mark.parametrize("oracle", ["value", "substring", "typed"])
@pytest.mark.parametrize(
    "name",
    [
        "tau-bench/airline_gpt-4o_official.json",
        "tau-bench/retail_gpt-4o.json",
        "tau-bench/retail_qwen3-235b-a22b-thinking-2507.json",
        "tau2-bench/retail_gpt-4.1.json",
        "tau2-bench/telecom_gpt-4.1.json",
        "tau2-bench/telecom_gpt-4.1_solo.json",
    ],
)
def test_real_files_match_an_independent_count(name, oracle):
    counts = json.loads(real_data("counts.json").read_text())[name]
    expected = {"calls": counts["calls"], "pairs": counts["pairs"], **counts[oracle]}
    found = summarise(read_logs(real_data(name)), oracle, ID_KEYS)
    assert {key: found[key] for key in expected} == expected


def test_crossed_sets_match_an_independent_count():
    trajectories = read_logs(real_data("tau-bench/retail_gpt-4o.json")).trajectories
    assert sum(len(list(crossed_sets(find_edges(t, "value")))) for t in trajectories) == 243
