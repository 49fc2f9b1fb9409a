"""Stores a small run, trajectory file and probe in today's formats: python tests/formats/make.py

Run it once for each new format version. A folder that is there must never be written again.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from edgeprobe.store import manifest
from edgeprobe.store.layout import FIGURES, REPORT, SITES, TABLES

sys.path.insert(0, str(Path(__file__).parents[1]))

from sklearn.naive_bayes import GaussianNB
from support import tiny_model

import edgeprobe
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.logs import trajectory
from edgeprobe.probes import saved
from edgeprobe.results import files


def compacted(task):
    """Give a task times, and a summary that starts its context afresh after the first output."""
    messages = [
        message.model_copy(update={"time": f"2025-01-01T09:{place:02}:00Z"})
        for place, message in enumerate(task.messages)
    ]
    output = next(place for place, message in enumerate(messages) if message.role == "tool")
    restart = trajectory.Restart(before=(0,), after=(output - 1, output))
    summary = trajectory.Message(role="user", author="harness", content="So far.", restart=restart)
    messages.insert(output + 1, summary)
    return task.model_copy(update={"messages": tuple(messages)})


version = max(module.VERSION for module in (manifest, files, saved, trajectory))
home = Path(__file__).parent / f"version-{version}"
home.mkdir()
os.chdir(home)
small = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "head_dim": 4}
tiny_model("model", template_name=None, tie_word_embeddings=True, **small)
tasks = [task.model_copy(update={"tools": ()}) for task in shop_corpus(6)]
tasks[-1] = compacted(tasks[-1])
Path("trajectories.jsonl").write_bytes(trajectory.to_json_lines(tasks))
model = {"model": "model", "device": "cpu", "dtype": "float32"}
options = {"oracle": "provided", "permutations": 19, "resamples": 100}
edgeprobe.run("trajectories.jsonl", out="run", **model, **options)
edgeprobe.perturb("run", limit=3, kinds="empty,flip")
edgeprobe.patch("run", steering_tasks=1)
edgeprobe.rollout("shop", out="rollout.jsonl", limit=1, max_new_tokens=6, max_turns=2, **model)
for shard in ("1/2", "2/2"):
    edgeprobe.capture(
        "trajectories.jsonl", out="split", shard=shard, limit=2, skip="random_init", **model
    )


def neighbours(trajectory):
    return [(j - 1, j) for j in range(1, len(trajectory.steps()))]


def first_token(call):
    return edgeprobe.Span(call.tokens[: call.start + 1], call.start)


def size(study):
    return {"pairs": len(study.pairs)}


own = {"oracle": neighbours, "site": first_token, "experiments": [size], "skip": "relational"}
edgeprobe.run("trajectories.jsonl", out="own", only="direct", **model, **options | own)
edgeprobe.open_run("own").evaluate(GaussianNB())

run = edgeprobe.open_run("run")
decoded = edgeprobe.decode("trajectories.jsonl", probe="run/probe.json", limit=1, dtype="float32")
expected = {
    "last residuals": {site: run.residuals(site)[-1].tolist() for site in SITES},
    "first arguments": run.residuals("argument-mean")[0].tolist(),
    "first tokens": run.token_ids(0),
    "tables": sorted(path.name for path in Path("run/tables").glob("*.csv")),
    "probabilities": decoded["graphs"][0]["probabilities"],
}
Path("expected.json").write_text(json.dumps(expected) + "\n")
for drawn in [*Path().glob(f"*/{FIGURES}"), *Path().glob(f"*/{TABLES}")]:
    shutil.rmtree(drawn)
for path in [*Path().glob(f"*/{REPORT}"), *Path().rglob(".*")]:
    path.unlink()
