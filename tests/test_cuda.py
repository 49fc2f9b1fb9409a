"""Every CUDA path against the CPU. These skip without a GPU."""

import warnings
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from support import QUICK, tiny_model
from support_capture import (
    assert_same_vectors,
    captured,
    stored_arrays,
    worst_attention_error,
    worst_error,
)
from support_families import FAMILIES
from transformers import AutoModelForCausalLM

import edgeprobe
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.capturing.plan import plan_passes
from edgeprobe.capturing.spans import read_spans
from edgeprobe.logs.trajectory import to_json_lines
from edgeprobe.models.cache_check import start_engine
from edgeprobe.models.engine import CHUNK_TOKENS
from edgeprobe.models.hooks import Patch
from edgeprobe.models.kernels import attend
from edgeprobe.models.tokens import Layout, Span
from edgeprobe.results.run import EXPERIMENTS
from edgeprobe.store.layout import SETTINGS
from edgeprobe.store.manifest import Part
from edgeprobe.store.merge import merge_parts

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

TOKENS = np.random.default_rng(0).integers(500, size=4000, dtype=np.int32)


def loaded(folder, device="cuda", dtype="bfloat16"):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).to(device)


@contextmanager
def waits():
    """Collects a warning for each time that the host waits for the GPU."""
    with warnings.catch_warnings(record=True) as found:
        torch.cuda.set_sync_debug_mode("warn")
        warnings.simplefilter("always")
        found.clear()
        try:
            yield found
        finally:
            torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("name", FAMILIES)
def test_capture_matches_a_plain_pass_on_the_cpu(tmp_path, monkeypatch, name):
    monkeypatch.setitem(CHUNK_TOKENS, "cuda", 300)
    family, template, changes, _ = FAMILIES[name]
    # A machine with a GPU may have no way to the hub.
    template = "qwen3" if "/" in (template or "") else template
    model = tiny_model(tmp_path / "model", family, template, **changes)
    run = captured(model, tmp_path / "exact", device="cuda")
    assert worst_error(model, run, rows=(0, 2, 5)) < 1e-3
    assert worst_attention_error(model, run, 5) < 1e-2
    rough = captured(model, tmp_path / "rough", dtype="bfloat16", device="cuda").residuals()
    assert np.linalg.norm(rough - run.residuals()) < 0.15 * np.linalg.norm(rough)


@pytest.mark.parametrize("length", [1, 77, 900])
def test_the_flash_kernel_is_causal_from_the_last_key(length):
    torch.manual_seed(0)
    states = [torch.randn(1, h, n, 128).bfloat16() for h, n in ((8, length), (2, 900), (2, 900))]
    expected = attend(*(part.float() for part in states), 0.2)
    found = attend(*(part.cuda() for part in states), 0.2).float().cpu()
    torch.testing.assert_close(found, expected, atol=0.03, rtol=0)


def test_parts_equal_one_process(tiny_qwen, tmp_path):
    options = {"trajectories": shop_corpus(12), "dtype": "bfloat16", "device": "cuda"}
    for part in (Part(number=number, of=2) for number in (1, 2)):
        run = captured(tiny_qwen, part.folder(tmp_path / "run"), part=part, **options)
        (run.folder / SETTINGS).write_text("{}")
    whole = captured(tiny_qwen, tmp_path / "whole", **options)
    assert_same_vectors(edgeprobe.open_run(merge_parts(tmp_path / "run").folder), whole)


def test_the_host_waits_neither_for_each_token_nor_for_each_layer(tmp_path):
    def counts(blocks, length):
        model = loaded(tiny_model(tmp_path / f"{blocks}-{length}", num_hidden_layers=blocks))
        capturing_engine, engine = start_engine(model), start_engine(model)
        layout = Layout(np.array([[length - 9, length - 2]]), np.array([[5, 20]]))
        patch = Patch(np.array([30]), [1], np.ones((1, 1, 32)))
        with waits() as capturing:
            spans = [Span(TOKENS[:length], length - 10, layout)]
            list(read_spans(capturing_engine, plan_passes(spans, engine.limits)))
        with waits() as patching:
            engine.run(TOKENS[:length], read=[length - 1], patch=patch)
        with waits() as writing:
            engine.generate(TOKENS[:length], length + 64, set(), patch)
        return len(capturing), len(patching), len(writing)

    assert counts(3, 100) == counts(12, 2000)
    assert 0 < max(counts(3, 100)) < 64


def test_a_pass_that_runs_out_of_memory_is_halved(tmp_path, caplog):
    model = tiny_model(tmp_path / "model", intermediate_size=100_000)
    options = {"trajectories": shop_corpus(3), "device": "cuda"}
    expected = stored_arrays(captured(model, tmp_path / "roomy", **options))
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 8e8) / total)
    try:
        found = stored_arrays(captured(model, tmp_path / "tight", **options))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "ran out of memory" in caplog.text
    for name, exact in expected.items():
        assert np.linalg.norm(found[name] - exact) < 1e-3 * np.linalg.norm(exact)


def test_patched_writing_matches_the_cpu(tiny_qwen):
    patch = Patch(np.array([30]), [1], np.ones((1, 1, 32)))
    on_cpu, on_gpu = (
        start_engine(loaded(tiny_qwen, device, "float32")) for device in ("cpu", "cuda")
    )
    expected = on_cpu.generate(TOKENS[:50], 80, set(), patch)
    assert on_gpu.generate(TOKENS[:50], 80, set(), patch).tolist() == expected.tolist()


@pytest.mark.parametrize(("width", "vectors"), [(20, 1), (900, 1), (900, 60)])
def test_the_solver_matches_the_cpu(width, vectors):
    rng = np.random.default_rng(0)
    pairs = np.concatenate([5 * g + np.column_stack(np.triu_indices(5, 1)) for g in range(40)])
    problem = (
        rng.normal(size=(200, width)),
        pairs,
        rng.random((400, vectors)) < 0.3,
        pairs[:, 0] // 5,
    )
    on_cpu, on_gpu = (edgeprobe.cross_validate(*problem, device=d) for d in ("cpu", "cuda"))
    assert np.abs(on_cpu - on_gpu).max() < 0.02


def test_every_command_runs_and_agrees_with_the_cpu(tiny_qwen, tmp_path):
    log = tmp_path / "log.jsonl"
    log.write_bytes(to_json_lines(shop_corpus(24)))

    def results(device):
        out, options = tmp_path / device, {"oracle": "provided", "dtype": "float32", **QUICK}
        edgeprobe.run(log, model=tiny_qwen, out=out, device=device, **options)
        edgeprobe.perturb(out, limit=4, device=device)
        found = edgeprobe.patch(out, limit=6, steering_tasks=1, device=device)
        graphs = edgeprobe.decode(
            log, probe=out / "probe.json", limit=1, device=device, dtype="float32"
        )
        explained = edgeprobe.explain(log, model=tiny_qwen, limit=1, device=device, dtype="float32")
        played = tmp_path / f"{device}.jsonl"
        sampling = {"limit": 1, "max_new_tokens": 8, "max_turns": 1}
        assert edgeprobe.rollout("shop", model=tiny_qwen, out=played, device=device, **sampling)
        assert set(EXPERIMENTS) <= set(found)
        assert found["patching"]["forward"]["self_patch"] == 0
        return [
            *(found[name]["auroc"] for name in ("direct", "relational")),
            *(shift["donor"]["mean"] for shift in found["patching"]["forward"]["layers"]),
            *(call["risk"] for call in explained["explanations"]),
            *(chance for *_, chance in graphs["graphs"][0]["probabilities"]),
        ]

    np.testing.assert_allclose(results("auto"), results("cpu"), atol=0.01)
