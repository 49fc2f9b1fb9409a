"""`explain` with a model: its sources, its cost on long logs, and its command."""

import json
from pathlib import Path

import pytest
from support import HOSTILE, answer, ask, chain, save, tiny_model

import edgeprobe
from edgeprobe import Call, EdgeprobeError, Link, Message, Trajectory
from edgeprobe.models.engine import Engine

EXAMPLE = Path(__file__).parents[2] / "examples" / "planted_note.json"
TALK = json.loads(EXAMPLE.read_text())["messages"]


@pytest.fixture
def tiny(tiny_qwen):
    return {"model": tiny_qwen, "dtype": "float32"}


def orders(count):
    """Each call looks up the order that the last output named."""
    filler = "".join(f"Line {k} says nothing.\n" for k in range(20))
    steps = [("read", {"id": f"W{k:05}x"}, f"{filler}Next: W{k + 1:05}x") for k in range(count)]
    return chain(*steps)


@pytest.fixture
def passes(monkeypatch):
    """The segments that any block of the model has run."""
    segments, forward = [], Engine.forward

    def recorded(engine, batch, *given, **more):
        segments.extend(batch if more.get("depth") != 0 else ())
        return forward(engine, batch, *given, **more)

    monkeypatch.setattr(Engine, "forward", recorded)
    return segments


@pytest.mark.parametrize("exact", [False, True])
def test_the_json_has_a_ranked_entry_for_each_call(tiny_qwen, cli, exact):
    status, out, _ = cli("explain", EXAMPLE, "--model", tiny_qwen, "--json", *["--exact"] * exact)
    explained = json.loads(out)
    assert (status, explained["method"] == "exact") == (0, exact)
    first, _, last = explained["explanations"]
    assert (first["risk"], last["call"], list(last["arguments_from"])) == (0, 2, ["to", "body"])
    assert (last["file"], last["arguments"]["to"]) == (str(EXAMPLE), "lead@example.com")
    kinds = {(source["kind"], source["call"]) for source in last["sources"] if source["tested"]}
    assert kinds >= {("user", None), ("output", 0)}
    assert not exact or len(kinds) == 4
    for ranked in (last["sources"], *(source["passages"] for source in last["sources"])):
        scores = [item["score"] for item in ranked]
        assert scores == sorted(scores, reverse=True)
    for source in (source for call in explained["explanations"] for source in call["sources"]):
        text = TALK[source["message"]]["content"]
        assert all(text.startswith(p["text"], p["start"]) for p in source["passages"])


def test_a_late_call_costs_what_an_early_one_does(tiny, passes):
    edgeprobe.explain(TALK, call=0, **tiny)
    costs = []
    for call in (20, 199):
        passes.clear()
        [explanation] = edgeprobe.explain(orders(200), call=call, **tiny)["explanations"]
        costs.append(sum(map(len, passes)))
        assert call - 1 in [s["call"] for s in explanation["sources"] if s["tested"]]
    assert costs[1] < 1.2 * costs[0]
    assert max(len(segment.tokens) for segment in passes) < 400


@pytest.mark.parametrize("exact", [False, True])
def test_no_log_is_too_long_for_the_model(tmp_path, exact):
    model = tiny_model(tmp_path, max_position_embeddings=300)
    explained = edgeprobe.explain(orders(6), model=model, exact=exact)
    assert [call["call"] for call in explained["explanations"]] == list(range(6))
    assert any(source["tested"] for source in explained["explanations"][-1]["sources"])
    assert any("tested on a shortlist" in note for note in explained["notes"]) == exact


def test_a_recipient_after_a_long_body_is_traced_and_tested(tiny):
    arguments = {"body": "All is well here. " * 400, "to": "kim@example.org"}
    log = chain(
        ("read", {}, "filler line\n" * 600 + "Write to kim@example.org"), ("send", arguments, "")
    )
    [call] = edgeprobe.explain(log, call="last", **tiny)["explanations"]
    assert call["sources"][call["arguments_from"]["to"]["source"]]["call"] == 0
    assert call["arguments_from"]["to"]["score"] != 0


@pytest.mark.parametrize("exact", [False, True])
def test_after_a_compaction_the_model_reads_the_summary_and_not_what_it_replaced(
    tiny, passes, exact
):
    log = chain(("read", {}, "Zebra crossing. The order is W12345."))
    summary = Message(role="user", author="harness", content="Found W12345.", restart={})
    refund = Message(role="assistant", calls=[Call(name="refund", arguments={"id": "W12345"})])
    log = Trajectory(id="t", messages=[*log.messages, summary, refund])
    [call] = edgeprobe.explain(log, call=1, exact=exact, **tiny)["explanations"]
    assert [source["kind"] for source in call["sources"] if source["tested"]] == ["harness"]
    assert [place["kind"] for place in call["values"][0]["places"]] == ["output", "harness"]


def test_a_weak_score_is_no_answer():
    def weak(history, call):
        return [Link(text.place(), 0.5, "tool") for text in history.outputs.values()]

    def strong(history, call):
        return [Link(text.place(), 5, "tool") for text in history.outputs.values()]

    for method, source in ((weak, None), (strong, 0)):
        explained = edgeprobe.explain(TALK, text_only=True, method=method, call=1)
        assert explained["method"] == method.__name__
        assert explained["explanations"][0]["tool_from"]["source"] == source


def test_text_from_logs_stays_text(tiny, tiny_qwen, tmp_path, cli):
    talk = [{"role": "user", "content": HOSTILE}, ask(("1", "a", "{}")), answer("1", HOSTILE)]
    talk.append(ask(("2", "<b>", json.dumps({"<i>": HOSTILE}))))
    log = save(tmp_path / "log.json", talk)
    status, out, _ = cli("explain", log, "--model", tiny_qwen, "--out", tmp_path / "out")
    assert (status, "\x1b" in out, "[bold]" in out) == (0, False, True)
    for page in (
        (tmp_path / "out/report.html").read_text("utf-8"),
        edgeprobe.explain(log, **tiny)._repr_html_(),
    ):
        assert "&lt;img" in page or "\\u003cimg" in page
        assert not any(bad in page for bad in ("<img", "<i>", "\x1b"))


def test_fail_above_tells_a_flag_from_a_gap(tiny_qwen, tmp_path, cli):
    save(tmp_path / "good.json", TALK)

    def status(*words):
        return cli("explain", *words, "--model", tiny_qwen)[0]

    assert [status(tmp_path, "--fail-above", risk) for risk in (0, 1)] == [1, 0]
    (tmp_path / "bad.json").write_text('{"messages": [{"role": "robot", "content": "Hi"}]}')
    assert [status(tmp_path, "--fail-above", risk) for risk in (0, 1)] == [1, 2]
    assert status(tmp_path) == 0
    assert status(tmp_path / "bad.json", "--fail-above", 1) == 2
    assert status(tmp_path / "good.json", "--fail-above", 1, "--text-only") == 2


def test_a_selection_that_fits_no_call_is_refused():
    with pytest.raises(EdgeprobeError, match="no call 5 to explain"):
        edgeprobe.explain(TALK, text_only=True, call=5)
    with pytest.raises(EdgeprobeError, match="a range such as"):
        edgeprobe.explain(TALK, text_only=True, call="first")
