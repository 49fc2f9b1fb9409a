"""The prefix-tree pass against a plain one."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import SMOLLM2, chain
from support_capture import captured, plain_body, worst_attention_error, worst_error
from transformers import AutoTokenizer

from edgeprobe import cross_validate
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.capturing.packing import unpack
from edgeprobe.experiments.analysis import open_study
from edgeprobe.models.engine import CHUNK_TOKENS
from edgeprobe.settings import Settings
from edgeprobe.utils.layers import pool


@pytest.fixture(scope="module")
def smol_run(tmp_path_factory):
    # Without the schemas, contexts are short enough for the plain pass to be quick.
    corpus = [t.model_copy(update={"tools": ()}) for t in shop_corpus(8)]
    return captured(SMOLLM2, tmp_path_factory.mktemp("smol"), corpus)


def test_smollm2_matches_a_plain_pass(smol_run):
    # Calls from the first trajectory and from the last, which branches off it.
    assert worst_error(SMOLLM2, smol_run, (1, len(smol_run.call_numbers) - 1)) < 1e-4
    assert worst_attention_error(SMOLLM2, smol_run, len(smol_run.call_numbers) - 1) < 1e-3
    assert smol_run._stored.manifest.template.call_format == "text"
    text = AutoTokenizer.from_pretrained(SMOLLM2).decode(smol_run.token_ids(0))
    assert text.endswith("}}\n</tool_call><|im_end|>")


def test_outputs_and_arguments_are_read_over_their_own_tokens(smol_run):
    steps, written = smol_run.trajectories[0].steps(), unpack(smol_run._stored)[1]["call-mean"]
    tokenizer, layout = AutoTokenizer.from_pretrained(SMOLLM2), written.layout
    with torch.no_grad():
        ids = torch.tensor(written.tokens[None]).long()
        states = torch.cat(plain_body(SMOLLM2)(ids, output_hidden_states=True).hidden_states)
    (value,) = steps[1].call.arguments.values()
    for name, row, (first, after), text in (
        ("output", 0, layout.outputs[0], steps[0].output),
        ("arguments", 1, layout.values[0], f' "{value}'),
    ):
        assert tokenizer.decode(written.tokens[first:after]) == text
        plain = pool(states[:, first:after].mean(1)[None].numpy())[0]
        assert np.linalg.norm(smol_run._stored.vectors(name)[row] - plain) < 1e-4 * np.linalg.norm(
            plain
        )
    arguments = smol_run.arguments()
    (row,) = arguments.index[arguments.call == 1]
    assert arguments.loc[row].tolist() == [1, *steps[1].call.arguments, *layout.values[0]]
    for vectors, (first, after) in (
        (smol_run.residuals("output-mean")[0], layout.outputs[0]),
        (smol_run.residuals("argument-mean")[row], layout.values[0]),
    ):
        plain = states[:, first:after].mean(1).numpy()
        assert np.linalg.norm(vectors - plain) < 1e-4 * np.linalg.norm(plain)
    unseen = np.isnan(smol_run.residuals("output-mean")).all(axis=(1, 2))
    assert unseen[: len(steps)].tolist() == [False] * (len(steps) - 1) + [True]


def test_the_solver_matches_scikit_learn_on_real_activations(smol_run):
    study = open_study(smol_run._stored, Settings(oracle="provided"), "cpu")
    table, labels = study.table, study.labels()
    rows = study.vectors[table.rows].reshape(len(table), -1).astype(float)
    ours = cross_validate(study.vectors, table.rows, labels, table.group)
    for group in np.unique(table.group):
        test = table.group == group
        exact = LogisticRegression(C=0.01, class_weight="balanced", tol=1e-10, max_iter=9999)
        fitted = make_pipeline(StandardScaler(), exact).fit(rows[~test], labels[~test])
        for logits in (ours, study.residual.scores().values):
            assert np.abs(fitted.decision_function(rows[test]) - logits[test]).max() < 0.02
    assert study.fit_pairs(study.residuals[:, 0]).draws().point == 0.5


def test_attention_by_token_is_that_of_a_plain_pass(tiny_qwen, tmp_path, monkeypatch):
    listed = {"name": "book", "arguments": {"who": [{"name": "Ada Byron"}, {"name": "Bo"}], "n": 2}}
    talk = chain(("find", {}, "Ada Byron"), (listed["name"], listed["arguments"], "ok"))
    run = captured(tiny_qwen, tmp_path, [talk])
    assert run.arguments()["name"].fillna("").tolist() == ["", "who[0].name", "who[1].name", "n"]
    # The values then lie in several passes.
    monkeypatch.setitem(CHUNK_TOKENS, "cpu", 8)
    ours, heads = run.attention_by_token(1), run.heads()
    with torch.no_grad():
        ids = torch.tensor([run.token_ids(1, "call-mean")])
        plain = torch.cat(plain_body(tiny_qwen)(ids, output_attentions=True).attentions).numpy()
    queries = unpack(run._stored)[1]["call-mean"].layout.rows
    np.testing.assert_allclose(
        ours, plain[:, :, queries].mean(2)[heads.layer, heads["head"]], atol=1e-5
    )
