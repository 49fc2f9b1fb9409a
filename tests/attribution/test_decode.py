"""A saved probe: by the command, by the monitor, and against the stored capture."""

import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from support import HOSTILE, QUICK, SMOLLM2, answer, ask, save, tiny_model

import edgeprobe
from edgeprobe import EdgeprobeError, Monitor
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.models.engine import Engine
from edgeprobe.models.templates.chat import Accepts, Chat
from edgeprobe.probes.saved import read_probe
from edgeprobe.report.decoded import dot, edges_table, mermaid

SHOP = [Chat(t.messages, (), Accepts(object_arguments=False)).turns for t in shop_corpus(12)]
OPTIONS = {"only": ["relational"], "dtype": "float32", **QUICK}
PARALLEL = [{"role": "user", "content": "Hi"}, ask(("a", "find", {"q": "x"}), ("b", "get", {}))]
PARALLEL += [answer("a", "W1234"), answer("b", "none"), ask(("c", "use", {"id": "W1234"}))]


@pytest.fixture(scope="module")
def probe(tiny_qwen, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    edgeprobe.run(SHOP, model=tiny_qwen, out=folder, **OPTIONS)
    # A random model's reader may be calibrated to say nothing, and then any scores would agree.
    card = json.loads((folder / "probe.json").read_text())
    return save(folder / "probe.json", card | {"calibration": {"slope": 3, "offset": 0}})


def chances(decoded):
    return [p for graph in decoded["graphs"] for *_, p in graph["probabilities"]]


def test_decode_equals_the_probe_on_the_stored_capture(probe):
    decoded = edgeprobe.decode(SHOP[:4], probe=probe, dtype="float32", threshold=0.5)
    run, rows, start = edgeprobe.open_run(probe.parent), [], 0
    for graph in decoded["graphs"]:
        rows += [(start + j, i) for i, j, _ in graph["probabilities"]]
        start += len(graph["tools"])
        assert graph["edges"] == [[i, j] for i, j, p in graph["probabilities"] if p >= 0.5]
    expected = read_probe(probe).chances(run._stored.attention(*np.transpose(rows)))
    assert expected.std() > 0.05
    np.testing.assert_allclose(chances(decoded), expected, atol=1e-4)


def test_decode_says_what_the_probe_was_trained_on(probe, tmp_path, caplog):
    renamed = {"id": "other name", "messages": SHOP[5]}
    gone_on = [*SHOP[1], ask(("more", "refund", {"payment_id": "M1"}))]
    decoded = edgeprobe.decode([renamed, PARALLEL, gone_on], probe=probe, out=tmp_path)
    assert [graph["trained_on"] for graph in decoded["graphs"]] == [True, False, True]
    page = re.sub(r"<[^>]*>", "", (tmp_path / "report.html").read_text("utf-8"))
    for text in (page, caplog.text, edges_table(decoded).note):
        assert "was trained on 2 of these 3 trajectories" in text
    hits = int([0, 2] in decoded["graphs"][1]["edges"])
    assert f"In the new trajectories, it finds {hits} of the oracle&#39;s 1 edge," in page


def test_a_probe_without_its_calls_knows_only_its_whole_corpus(monkeypatch, caplog):
    monkeypatch.chdir(Path(__file__).parents[1] / "formats" / "version-1")
    for limit, seen in ((None, 6), (1, None)):
        decoded = edgeprobe.decode("trajectories.jsonl", probe="run/probe.json", limit=limit)
        assert decoded["trained_on"] == seen
    assert caplog.text.count("unknown whether the probe was trained") == 1


def test_the_monitor_equals_decode_and_keeps_its_cache(probe, monkeypatch):
    talks = [*SHOP[:2], PARALLEL]
    decoded = edgeprobe.decode(talks, probe=probe, dtype="float32")
    monitor, passes, forward = Monitor(probe, dtype="float32"), [], Engine.forward

    def counted(engine, segments, *given, **more):
        passes.extend(map(len, segments))
        return forward(engine, segments, *given, **more)

    monkeypatch.setattr(Engine, "forward", counted)
    for talk, graph in zip(talks, decoded["graphs"], strict=True):
        monitor.reset()
        passes.clear()
        findings = [finding for message in talk for finding in monitor.add(message)]
        assert [finding.tool for finding in findings] == graph["tools"]
        found = sorted([i, f.call, p] for f in findings for i, p in enumerate(f.probabilities))
        np.testing.assert_allclose(found, graph["probabilities"], atol=1e-5)
        assert sorted([s.call, f.call] for f in findings for s in f.sources) == graph["edges"]
        if talk is SHOP[1]:
            last = len(SHOP[0]) // 2 - 2 + len(findings)
            assert sum(passes) < 1.2 * len(edgeprobe.open_run(probe.parent).token_ids(last))
    assert findings[1].probabilities == (0,)


def test_the_monitor_takes_anthropics_messages_and_survives_a_bad_one(probe):
    def use(name, **arguments):
        block = {"type": "tool_use", "id": name, "name": name, "input": arguments}
        return {"role": "assistant", "content": [block]}

    result = {"type": "tool_result", "tool_use_id": "find", "content": "W1234"}
    monitor = Monitor(probe, dtype="float32")
    assert monitor.add(PARALLEL[0]) == []
    with pytest.raises(EdgeprobeError):
        monitor.add({"role": "assistant", "tool_calls": [{"function": {}}]})
    for message in (use("find"), {"role": "user", "content": [result]}, use("get", id="W1234")):
        found = monitor.add(message)
    same = [PARALLEL[0], ask(("a", "find", {})), answer("a", "W1234")]
    same.append(ask(("b", "get", {"id": "W1234"})))
    expected = chances(edgeprobe.decode([same], probe=probe, dtype="float32"))
    assert found[0].probabilities == pytest.approx(expected, abs=1e-5)


def test_the_command_prints_each_form(cli, probe, tmp_path):
    words = ["decode", save(tmp_path / "log.json", PARALLEL), "--probe", probe, "--threshold", 1e-9]
    assert json.loads(cli(*words, "--json")[1])["graphs"][0]["edges"] == [[0, 2], [1, 2]]
    assert re.search(r"0 find +2 use +[01]\.\d{3}", cli(*words, "--out", tmp_path / "page")[1])
    assert (tmp_path / "page" / "report.html").exists()
    assert "t0c1 -->|" in cli(*words, "--mermaid")[1]
    assert "t0c1 -> t0c2" in cli(*words, "--dot")[1]
    assert "Choose another --out" in cli(*words, "--out", probe.parent)[2]


def test_names_stay_text_in_mermaid_and_dot():
    name = HOSTILE + '"]\n`x` \\N end'
    decoded = {"graphs": [{"id": name, "tools": [name], "edges": [], "probabilities": []}]}
    for line in list(mermaid(decoded))[1:3]:
        assert re.fullmatch(r' +(subgraph )?\w+\["([\w ./-]|#\d+;)+"\]', line)
    for line in list(dot(decoded))[3:5]:
        assert re.fullmatch(r' +(t0c0 \[)?label="([^"\\\n\x1b]|\\["\\])+"\]?', line)


def test_another_model_and_damaged_probes_are_refused(probe, tmp_path):
    with pytest.raises(EdgeprobeError, match="is not the model that made this probe"):
        edgeprobe.decode([PARALLEL], probe=probe, model=tiny_model(tmp_path / "other", seed=1))
    copy = Path(shutil.copy(probe, tmp_path))
    for message, change in {
        r"probe\.safetensors: No such file": lambda: None,
        "damaged or another probe's": lambda: copy.with_suffix(".safetensors").write_bytes(b"x"),
        "Upgrade edgeprobe": lambda: save(copy, {"format": "edgeprobe-probe", "version": 99}),
        "is no probe": lambda: save(copy, [1]),
    }.items():
        change()
        with pytest.raises(EdgeprobeError, match=message):
            Monitor(copy)


def test_a_capture_can_leave_attention_out(tiny_qwen, tmp_path):
    edgeprobe.run(SHOP[:4], model=tiny_qwen, out=tmp_path, only=["direct"], skip=["relational"])
    found = edgeprobe.run(SHOP[:4], model=tiny_qwen, out=tmp_path, only=["relational"])
    assert "without attention" in found["relational"]["reason"]


def test_the_example_flags_untrusted_outputs_with_a_real_model(tmp_path, monkeypatch, capsys):
    edgeprobe.run(SHOP, model=SMOLLM2, out=tmp_path, **OPTIONS)
    monkeypatch.setattr(sys, "argv", ["example", str(tmp_path / "probe.json"), "--each", "8"])
    example = Path(__file__).parents[2] / "examples" / "untrusted_output.py"
    runpy.run_path(str(example), run_name="__main__")
    missed, false_alarms = map(int, re.findall(r": (\d+) of 8", capsys.readouterr().out))
    assert missed + false_alarms <= 3


def test_a_probe_that_misses_plain_copies_says_so(probe, caplog):
    edgeprobe.decode(SHOP[:4], probe=probe, dtype="float32", threshold=0)
    assert "copied values" not in caplog.text
    edgeprobe.decode(SHOP[:4], probe=probe, dtype="float32", threshold=1)
    assert caplog.text.count("found the sources of only 0 of") == 1
