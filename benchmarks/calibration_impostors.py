"""How often vectors that know nothing of the graph reach rung 3, and a planted signal does.

    python benchmarks/calibration_impostors.py --retail LOG --telecom LOG --bfcl LOG --out DIR

Each kind of vector stands in for a model's residuals on the real logs, and goes through the ladder
with the default options. The random-weight model is a two-block Llama; one draw of its weights is
the impostor, and another the control. Started again, it goes on from what --out holds.
"""

import argparse
import json
from itertools import product
from pathlib import Path

import numpy as np
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

import edgeprobe
from edgeprobe.capturing.untrained import capture_untrained
from edgeprobe.experiments.analysis import open_study
from edgeprobe.experiments.controls import ladder
from edgeprobe.experiments.questions import direct
from edgeprobe.probes.features import standardised
from edgeprobe.probes.text_features import hashed
from edgeprobe.results.rungs import findings
from edgeprobe.settings import Settings
from edgeprobe.store.folder import RunFolder
from edgeprobe.utils.layers import pool

WIDTH, DRAWS, PERMUTATIONS = 256, 7, 19
KINDS = ("hash", "noise", "random weights", "planted", "planted in pairs")
TOKENIZER = "ibm-granite/granite-4.0-350m"


def random_models(log, home):
    """Return the log's run folder, and its pooled residuals under each draw of the weights."""
    if not (model := home.parent / "model").exists():
        tokenizer = AutoTokenizer.from_pretrained(TOKENIZER)
        sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 2}
        sizes |= {"num_attention_heads": 2, "max_position_embeddings": 1 << 16}
        config = LlamaConfig(vocab_size=len(tokenizer), tie_word_embeddings=True, **sizes)
        AutoModelForCausalLM.from_config(config).save_pretrained(model)
        tokenizer.save_pretrained(model)
    if not (home / "settings.json").exists():
        edgeprobe.capture(log, model=model, out=home, skip="relational")
    run = RunFolder(home)
    draws = [capture_untrained(run, seed, "cpu") for seed in range(DRAWS)]
    return run, [pool(draw.residuals("call-end")) for draw in draws]


def vectors_of(kind, study, untrained, seed):
    rng = np.random.default_rng([seed, 1])
    if kind == "hash":
        return hashed(study.data.call_texts, WIDTH, seed + 1_000_000)
    if kind == "noise":
        return rng.standard_normal(untrained.shape, np.float32)
    if kind != "planted":
        return untrained
    return with_planted_signal(standardised(untrained), study.table, rng)


def with_planted_signal(vectors, table, rng):
    """Add two directions: the shares of a call's pairs, as source and as target, that are edges."""
    for end in table.rows.T:
        edges = np.bincount(end, table.labels("direct"), len(vectors))
        share = edges / np.bincount(end, minlength=len(vectors)).clip(1)
        vectors = vectors + 2 * np.outer(share, rng.standard_normal(vectors.shape[1]))
    return vectors.astype(np.float32)


def on_pairs(study, seed):
    """Fit 12 noisy features of each pair, like attention heads. One is 4 SD higher on edges."""
    heads = np.random.default_rng([seed, 2]).standard_normal((len(study.table), 12))
    heads[:, 0] += 4 * study.labels()
    return study.fit(heads)


def reaches_rung_3(study, probe, control):
    """Return the finding's answer. To save time, the swap is run only where it could matter."""
    shape = ladder.over_shape(study, probe)
    if shape["gain"]["ci"][0] <= 0:
        return False
    over_hash, over_weights = (
        ladder.over_encoding(study, probe, other)
        for other in (study.hashed, study.fit_pairs(control))
    )
    results = {
        "direct": direct.run(study),
        "random_label": {"graph_swap": probe.graph_swap("direct", PERMUTATIONS)},
        "ladder": {"probe": {"shape": shape, "hash": over_hash, "text": None}},
        "random_init": {"ladder": {"probe": over_weights}},
    }
    return findings(results)["probe"]["rung"] >= 3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("retail", "telecom", "bfcl"):
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    path = options.out / "impostors.json"
    found = json.loads(path.read_text()) if path.exists() else {}
    for name in ("telecom", "retail", "bfcl"):
        if not (log := getattr(options, name)):
            continue
        run, draws = random_models(log, options.out / name)
        for seed, kind in product(range(options.seeds), KINDS):
            if len(outcomes := found.setdefault(name, {}).setdefault(kind, [])) == seed:
                study = open_study(run, Settings(oracle="value", seed=seed), "cpu")
                study.testable_targets = ["direct"]
                ours, control = (draws[k % DRAWS] for k in (seed, seed + 1 + seed // DRAWS))
                study.vectors = vectors_of(kind, study, ours, seed)
                probe = on_pairs(study, seed) if kind == "planted in pairs" else study.residual
                outcomes.append(int(reaches_rung_3(study, probe, control)))
                path.write_text(json.dumps(found) + "\n")
        print(name, {kind: f"{sum(hits)} of {len(hits)}" for kind, hits in found[name].items()})


if __name__ == "__main__":
    main()
