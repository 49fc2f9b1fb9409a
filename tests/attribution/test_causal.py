"""The `causal` oracle, against a plain pass for each pair."""

import numpy as np
import pytest
import torch
from support import QUICK, chain

import edgeprobe
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.attribution import causal
from edgeprobe.attribution.reader import Reader
from edgeprobe.models.choice import ModelChoice
from edgeprobe.store.checkpoints import Checkpoints

SHOP = [t.model_copy(update={"tools": ()}) for t in shop_corpus(6)]


@torch.no_grad()
def test_drops_equal_plain_passes(tiny_qwen):
    reader = Reader.of(ModelChoice(tiny_qwen, "cpu", "float32"))
    log = chain(*[("read", {"n": k}, f"Order {k} is on its way.") for k in range(4)])

    def score(tokens, length):
        ids = torch.tensor(tokens).long()
        scores = reader.engine.model(ids[None, :-1]).logits[0, -length:].log_softmax(-1)
        return scores[range(length), ids[-length:]].sum().item()

    drops = causal.deletion_drops(log, reader)
    assert np.isnan(drops[np.tril_indices(4)]).all()
    for i, j in zip(*np.triu_indices(4, 1), strict=True):
        context = reader.context(log.messages[: 2 * j + 1], log.steps()[j].call)
        cut = np.delete(context.tokens, range(*context.message_ranges()[2 * i + 2]))
        whole, without = (
            score(t, len(context.tokens) - context.start) for t in (context.tokens, cut)
        )
        assert drops[i, j] == pytest.approx(whole - without, abs=1e-3)


@pytest.mark.parametrize(("unused", "edges"), [(0.1, [(0, 1), (0, 2)]), (3, [(0, 1)])])
def test_an_edge_passes_the_margin_and_the_unused_outputs(monkeypatch, unused, edges):
    log = chain(("a", {}, "W1234"), ("b", {"id": "W1234"}, "ok"), ("c", {}, "ok"), ("d", {}, ""))
    drops = np.full((4, 4), np.nan)
    drops[0, 1:], drops[1, 2:], drops[2, 3] = (9, 2, 0.9), unused, unused
    monkeypatch.setattr(causal, "deletion_drops", lambda *_: drops)
    (found,) = causal.causal_graphs([log], None, Checkpoints())
    assert [(edge.source, edge.target) for edge in found] == edges
    assert [edge.kind for edge in found] == ["copied", "not copied"][: len(edges)]


def test_a_run_finds_the_edges_once(tiny_qwen, tmp_path, monkeypatch, cli):
    options = {"only": ["direct", "oracles"], **QUICK}
    first = edgeprobe.run(SHOP, model=tiny_qwen, out=tmp_path, oracle="causal", **options)
    assert first["oracles"]["agreement"][0]["edges"] == first["about"]["counts"]["direct"] > 0
    monkeypatch.delattr(causal, "deletion_drops")
    assert edgeprobe.analyze(tmp_path, **options)["direct"] == first["direct"]
    status, _, error = cli("graph", tmp_path / "trajectories.jsonl", "--oracle", "causal")
    assert (status, "needs the model's weights" in error) == (1, True)
