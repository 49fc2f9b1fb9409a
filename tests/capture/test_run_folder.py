import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import template_text, tiny_model
from support_capture import assert_same_vectors, stored_arrays

from edgeprobe import EdgeprobeError, analyze, open_run
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.capturing.corpus import capture_corpus
from edgeprobe.capturing.untrained import capture_untrained
from edgeprobe.logs.corpus import Corpus
from edgeprobe.models.choice import ModelChoice
from edgeprobe.models.engine import CHUNK_TOKENS, Engine
from edgeprobe.store import checkpoints
from edgeprobe.store.layout import SITES
from edgeprobe.store.writer import writing

CORPUS = Corpus(shop_corpus(3))


def capture(model, folder, corpus=CORPUS, dtype="float32"):
    capture_corpus(corpus, ModelChoice(str(model), "cpu", dtype), folder)
    return open_run(folder)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.fixture(scope="module", autouse=True)
def short_passes():
    """So that this small corpus has passes before and after the one that fails."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(CHUNK_TOKENS, "cpu", 512)
        yield


@pytest.fixture(scope="module")
def whole(tiny_qwen, tmp_path_factory):
    return capture(tiny_qwen, tmp_path_factory.mktemp("whole"))


@pytest.fixture(scope="module")
def rough(tiny_qwen, tmp_path_factory):
    """In bfloat16, where a pass of another shape would show."""
    return capture(tiny_qwen, tmp_path_factory.mktemp("rough"), dtype="bfloat16")


def failing_passes(monkeypatch, error, when):
    """`when(number, tokens)` says which passes fail, after their first block. Gives the sizes."""
    forward, sizes = Engine.forward, []

    def fail(*_):
        raise error

    def run(self, segments, taps=(), **more):
        if taps:
            sizes.append(sum(map(len, segments)))
            if when(len(sizes), sizes[-1]):
                with self.blocks[1].register_forward_pre_hook(fail):
                    forward(self, segments, taps, **more)
        return forward(self, segments, taps, **more)

    monkeypatch.setattr(Engine, "forward", run)
    return sizes


def test_a_stopped_capture_opens_and_goes_on(tiny_qwen, rough, tmp_path, monkeypatch):
    failing_passes(monkeypatch, KeyboardInterrupt, lambda number, _: number == 4)
    with pytest.raises(KeyboardInterrupt):
        capture(tiny_qwen, tmp_path, dtype="bfloat16")
    part = open_run(tmp_path)
    assert 0 < len(part.call_numbers) < len(rough.call_numbers)
    assert np.array_equal(part.residuals(), rough.residuals()[part.call_numbers])
    with pytest.raises(EdgeprobeError, match=rf"unfinished \({len(part.call_numbers)} of"):
        analyze(tmp_path)
    resumed = capture(tiny_qwen, tmp_path, dtype="bfloat16")
    assert resumed._stored.manifest.shards[0] == part._stored.manifest.shards[0]
    assert_same_vectors(resumed, rough)


def test_a_damaged_shard_is_named_and_then_redone(tiny_qwen, rough, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(checkpoints, "SECONDS", 0)
    shard = capture(tiny_qwen, tmp_path, dtype="bfloat16")._stored.manifest.shards[9].file
    data = (tmp_path / shard).read_bytes()
    (tmp_path / shard).write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    with pytest.raises(EdgeprobeError, match=f"{shard} is missing or damaged"):
        open_run(tmp_path).residuals()
    assert_same_vectors(capture(tiny_qwen, tmp_path, dtype="bfloat16"), rough)
    assert f"{shard} is missing or damaged; its calls are redone" in caplog.text


def test_a_pass_that_runs_out_of_memory_is_halved(tiny_qwen, whole, tmp_path, monkeypatch, caplog):
    sizes = failing_passes(monkeypatch, torch.OutOfMemoryError, lambda k, n: k > 2 and n > 150)
    found, expected = stored_arrays(capture(tiny_qwen, tmp_path / "run")), stored_arrays(whole)
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-3)
    assert 64 < sizes[-1] <= 128
    assert "going on with 128 tokens" in caplog.text
    failing_passes(monkeypatch, torch.OutOfMemoryError, lambda *_: True)
    with pytest.raises(EdgeprobeError, match="ran out of memory"):
        capture(tiny_qwen, tmp_path / "hopeless")


def test_nothing_else_is_mixed_into_a_run(tiny_qwen, whole, tmp_path):
    before = contents(whole.folder)
    retemplated = shutil.copytree(tiny_qwen, tmp_path / "retemplated")
    (retemplated / "chat_template.jinja").write_text(template_text("qwen2_5"), encoding="utf-8")
    changes = {
        "model": {"model": tiny_model(tmp_path / "other", seed=1)},
        "chat template": {"model": retemplated},
        "input": {"model": tiny_qwen, "corpus": Corpus(shop_corpus(2))},
        "dtype": {"model": tiny_qwen, "dtype": "bfloat16"},
    }
    for what, arguments in changes.items():
        with pytest.raises(EdgeprobeError, match=f"different {what}"):
            capture(folder=whole.folder, **arguments)
    assert contents(whole.folder) == before


def test_a_folder_has_one_writer_and_keeps_foreign_files(tiny_qwen, tmp_path):
    with writing(tmp_path), pytest.raises(EdgeprobeError, match="Another edgeprobe"):
        capture(tiny_qwen, tmp_path)
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(EdgeprobeError, match=r"would overwrite its results\.json"):
        capture(tiny_qwen, tmp_path)


def test_calls_beyond_the_context_are_left_out_and_counted(whole, tmp_path):
    lengths = np.array([len(whole.token_ids(k)) for k in range(len(whole.call_numbers))])
    limit = int(np.median(lengths))
    run = capture(tiny_model(tmp_path / "short", max_position_embeddings=limit), tmp_path / "run")
    assert run.call_numbers.tolist() == np.flatnonzero(lengths <= limit).tolist()
    assert list(run._stored.manifest.notes.values()) == [(lengths > limit).sum()]


def test_values_that_are_not_finite_are_refused(tiny_qwen, tmp_path):
    model = shutil.copytree(tiny_qwen, tmp_path / "model")
    weights = load_file(model / "model.safetensors")
    weights["model.layers.2.mlp.down_proj.weight"] *= 1e6
    save_file(weights, model / "model.safetensors", {"format": "pt"})
    with pytest.raises(EdgeprobeError, match="not finite in float16"):
        capture(model, tmp_path / "run", dtype="float16")


def test_bfloat16_stays_near_float32(whole, rough):
    exact = whole.residuals()
    assert 0 < np.linalg.norm(rough.residuals() - exact) / np.linalg.norm(exact) < 0.05


def test_random_init_is_the_same_tokens_through_seeded_weights(whole, tmp_path):
    shutil.copytree(whole.folder, tmp_path / "run")
    untrained = open_run(capture_untrained(open_run(tmp_path / "run")._stored, 5, "cpu").folder)
    # A tiny model is itself a seeded draw, so the control must equal a capture of that draw.
    expected = capture(tiny_model(tmp_path / "five", seed=5), tmp_path / "expected")
    assert untrained.token_ids(4) == whole.token_ids(4)
    for site in SITES:
        np.testing.assert_allclose(untrained.residuals(site), expected.residuals(site), atol=1e-4)
    assert not np.allclose(untrained.residuals(), whole.residuals(), atol=0.1)
