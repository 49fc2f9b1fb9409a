"""The origin oracle: each way in which a value may have been known before."""

import json

import pytest
from support import answer, ask, chain, real_data

from edgeprobe.graphs.oracles import find_edges
from edgeprobe.graphs.places import Text
from edgeprobe.graphs.value_index import find_value, locate
from edgeprobe.graphs.values import TERMINAL_CODE, leaves, normalise, values_within
from edgeprobe.logs.corpus import read_logs
from edgeprobe.logs.json_text import parse_embedded


def edges(trajectory):
    return [(edge.source, edge.target) for edge in find_edges(trajectory, "origin")]


@pytest.mark.parametrize(
    ("output", "argument", "is_edge"),
    [
        ("order W1234.", "W1234", True),
        ("order W12345", "W1234", False),
        ("costs 1234.5", 1234, False),
        ("costs 0.1234", 1234, False),
        ("订单W1234已发货", "W1234", True),
        (json.dumps({"note": "one\nW1234"}), "W1234", True),
        ("src/loom.py", "python ./src/loom.py | tail", True),
        ("see https://a.example/x?y=1.", "open https://a.example/x?y=1, then stop", True),
        ("def load_rows():", "grep -rn 'load_rows' .", True),
        ("please follow-up today", "a follow-up for today, please", False),
        ("  7→if hot:\n  8→    stop()", "if hot:\n    stop()", True),
        (json.dumps({"text": "7\tif hot:\n8\t  stop()"}), "if hot:\n  stop()", True),
        ("abc", "abc", False),
        ("\x1b[1;31mA0020\x1b[0m failed", "A0020", True),
        (json.dumps({"out": "src/\x1b[01;31m\x1b[Kloom\x1b[m.py"}), "src/loom.py", True),
        ("\x1b[31mA00201", "A0020", False),
    ],
)
def test_what_counts_as_a_value_and_as_a_match(output, argument, is_edge):
    assert edges(chain(("a", {}, output), ("b", {"x": argument}, ""))) == [(0, 1)] * is_edge


def test_a_value_is_located_behind_its_colours():
    text = Text("output", "ok \x1b[31msrc/\x1b[1mloom.py\x1b[0m failed", 0)
    assert TERMINAL_CODE.sub("", locate(text, "src/loom.py").text) == "src/loom.py"


def test_only_the_first_output_counts_and_never_an_echo():
    steps = [
        ("a", {}, "W111"),
        ("b", {"x": "W222"}, "W111 W222"),
        ("c", {"x": ["W111", "W222"]}, ""),
    ]
    assert edges(chain(*steps)) == [(0, 2)]
    (evidence,) = find_edges(chain(*steps), "origin")[0].evidence
    assert (evidence.value, evidence.in_output, evidence.in_arguments) == (
        "W111",
        "line 1",
        "$.x[0]",
    )


@pytest.mark.parametrize("role", ["system", "user"])
def test_a_message_takes_the_credit_only_if_it_comes_first(role):
    told = {"role": role, "content": "It is W111."}
    find, use = [ask(("1", "a", "{}")), answer("1", "x\nW111")], ask(("2", "b", '{"x": "W111"}'))
    before, after = read_logs([[told, *find, use], [*find, told, use]]).trajectories
    assert (edges(before), edges(after)) == ([], [(0, 1)])
    assert find_edges(after, "origin")[0].evidence[0].in_output == "line 2"


def test_parallel_calls_cannot_feed_each_other():
    both = ask(("1", "a", "{}"), ("2", "b", '{"x": "W111"}'))
    assert edges(read_logs([[both, answer("1", "W111"), answer("2", "")]]).trajectories[0]) == []


def test_the_index_agrees_with_reading_every_text():
    def texts(text):
        return [normalise(text), *(leaf.text for leaf in leaves(parse_embedded(text)))]

    count = 0
    for trajectory in read_logs(real_data("tau-bench/retail_gpt-4o.json"), limit=40).trajectories:
        seen, expected, target = [], set(), 0
        for message in trajectory.messages:
            if message.role != "assistant":
                seen += [(text, message.answers) for text in texts(message.content)]
            for call in message.calls:
                for value in values_within(call.arguments):
                    source = next(
                        (s for text, s in seen if find_value(text, value.text) >= 0), None
                    )
                    expected |= set() if source is None else {(source, target)}
                seen += [(leaf.text, None) for leaf in leaves(call.arguments)]
                target += 1
        assert edges(trajectory) == sorted(expected)
        count += len(expected)
    assert count > 100
