"""The names of a run folder's files, and of what its shards hold."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from edgeprobe.errors import EdgeprobeError

SITES = ("call-end", "decision", "call-mean")
# What the relational probes need besides: two more spans of a call, pooled over layers, and three
# statistics of each head's attention to each earlier output (docs/capture.md).
POOLED_SPANS = ("output", "arguments")
ATTENTION, ATTENTION_STATS = "attention", ("mean", "max", "value")
# The two ends of an edge, at every layer. The second has a row for each argument value of a call.
OUTPUT_SITE, ARGUMENT_SITE = EDGE_SITES = "output-mean", "argument-mean"
SHARD_KEYS = (*SITES, *POOLED_SPANS, ATTENTION, *EDGE_SITES)
Tensors = dict[str, NDArray[Any]]

MANIFEST = "manifest.json"
TRAJECTORIES = "trajectories.jsonl"
TOKENS = "tokens.safetensors"
LAYOUTS = "layouts.safetensors"
ARGUMENT_NAMES = "argument-names.json"
SHARDS = "shards"
EDGES = "edges"
MODEL_CONFIG = "model/config.json"
SETTINGS = "settings.json"
GRAPHS = "graphs.json"
RESULTS = "results.json"
PROBE = "probe.json"
PROBE_WEIGHTS = "probe.safetensors"
REPORT = "report.html"
EXPLAINED = "explained.json"
DECODED = "decoded.json"
FIGURES = "figures"
TABLES = "tables"
COUNTERFACTUALS = "counterfactuals"
RANDOM_INIT = "random-init-{seed}"
PARTS = "parts"
LOCK = ".lock"
UNFINISHED = ".unfinished"
# The figures and tables that a page wrote beside it, each with its checksum.
EXPORTS = ".exports"
# In the folder of `explain`, `decode` or `compare`: what its results were made from.
MADE_FROM = ".made-from.json"
# What a capture writes before any shard.
INPUTS = (TRAJECTORIES, TOKENS, LAYOUTS, ARGUMENT_NAMES, MODEL_CONFIG)
# Patterns for the folders that the run's own lock covers.
SUBFOLDERS = (
    SHARDS, EDGES, "model", FIGURES, TABLES, f"{UNFINISHED}/*", "random-init-*", "random-init-*/*",
)  # fmt: skip
# The files that a run would overwrite in a folder that is not yet a run's, and the folders that
# it would fill.
CONTENTS = (*INPUTS, SETTINGS, RESULTS, GRAPHS, REPORT, PROBE, PROBE_WEIGHTS)
FILLED = (SHARDS, EDGES, FIGURES, TABLES, COUNTERFACTUALS)


def check_site(site: str, sites: Sequence[str]) -> None:
    if site not in sites:
        raise EdgeprobeError(f"There is no site {site!r}. Choose one of {', '.join(sites)}.")
