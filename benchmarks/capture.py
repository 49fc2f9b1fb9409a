"""Capture beside plain transformers, nnsight and TransformerLens, with the vectors compared.

    python benchmarks/capture.py LOG [--tools FILE] [--limit N] [--nnsight PYTHON] [--lens PYTHON]

Each PYTHON is that of an environment which has the peer. edgeprobe is timed from the trajectories
to the stored folder, with loading the model. A peer is given a loaded model and finished tokens,
which end at the last wanted one.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from operator import itemgetter
from pathlib import Path

import numpy as np
import torch
from peers import hooked
from workload import matrix_rate, operations, peer_passes, relative_error

from edgeprobe import open_run
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.capturing.corpus import capture_corpus
from edgeprobe.capturing.packing import unpack
from edgeprobe.capturing.sites import flatten
from edgeprobe.capturing.tree import plan_branches
from edgeprobe.logs.corpus import Corpus, read_logs
from edgeprobe.models.choice import ModelChoice
from edgeprobe.store.layout import SITES

# The mean relative error that rounding explains.
ROUNDING = {"float32": 1e-4, "bfloat16": 0.05}


def ours(corpus, name, folder, relational):
    started = time.perf_counter()
    capture_corpus(corpus, ModelChoice(name, "cpu"), folder, relational=relational)
    seconds, run = time.perf_counter() - started, open_run(folder)
    vectors = np.stack([run.residuals(site) for site in SITES], axis=1)
    return seconds, vectors.reshape(-1, *vectors.shape[2:])


def theirs(python, peer, name, dtype, home):
    command = [python, "-m", "peers", peer, name, dtype, home / "passes.json", home / "out.npy"]
    said = subprocess.check_output(command, cwd=Path(__file__).parent, text=True)
    timing = json.loads(said.splitlines()[-1])
    assert timing["threads"] == torch.get_num_threads()
    return timing["seconds"], np.load(home / "out.npy")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+")
    parser.add_argument("--tools")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m")
    parser.add_argument("--nnsight", type=Path, metavar="PYTHON")
    parser.add_argument("--lens", type=Path, metavar="PYTHON")
    parser.add_argument("--repeats", type=int, default=1, help="take turns, and keep the least")
    options = parser.parse_args()
    corpus, name = read_logs(options.logs, tools=options.tools, limit=options.limit), options.model
    peers = {
        "transformers with hooks": (Path(sys.executable), "hooked"),
        "nnsight": (options.nnsight, "traced"),
        "TransformerLens": (options.lens, "bridged"),
    }
    with tempfile.TemporaryDirectory() as temporary:
        home = Path(temporary)
        ours(Corpus(shop_corpus(1)), name, home / "warm", True)
        runs = defaultdict(list)
        for turn in range(options.repeats):
            runs["edgeprobe"].append(ours(corpus, name, home / f"alone{turn}", False))
            runs["edgeprobe, with attention"].append(ours(corpus, name, home / f"run{turn}", True))
            run = open_run(home / f"run{turn}")
            dtype, passes = run._stored.manifest.model.dtype, peer_passes(run)
            (home / "passes.json").write_text(json.dumps(passes))
            for label, (python, peer) in peers.items():
                if python:
                    runs[label].append(theirs(python.absolute(), peer, name, dtype, home))
        pieces = [(b.shared, len(b.tokens)) for b in plan_branches(flatten(unpack(run._stored)))[0]]

    found = {label: min(timed, key=itemgetter(0)) for label, timed in runs.items()}
    exact_model, (ids, reads) = hooked.load(name, "float32"), passes[0]
    exact, sites = hooked.read(exact_model, ids, reads).numpy(), [site for site, _, _ in reads]
    rate = matrix_rate("cpu", getattr(torch, dtype), 2048)
    print(f"{name} in {dtype}, {torch.get_num_threads()} threads, {rate / 1e9:.0f} GFLOP/s")
    fastest = min(seconds for label, (seconds, _) in found.items() if label in peers)
    plain = found["transformers with hooks"][1]
    for label, (seconds, vectors) in found.items():
        ran = [(0, len(ids)) for ids, _ in passes] if label in peers else pieces
        print(
            f"{label}: {sum(b - a for a, b in ran):,} tokens, {seconds:.1f} s "
            f"(at most {max(map(itemgetter(0), runs[label])):.1f}), "
            f"{fastest / seconds:.2f}× the fastest peer's speed, "
            f"{operations(exact_model, ran) / seconds / rate:.0%} of the matrix rate; off by "
            f"{relative_error(vectors, plain):.4f} from the hooks, and by "
            f"{relative_error(vectors[sites], exact):.4f} from float32 on one trajectory"
        )
    if any(relative_error(vectors, plain) > ROUNDING[dtype] for _, vectors in found.values()):
        sys.exit("The vectors differ by more than rounding.")


if __name__ == "__main__":
    main()
