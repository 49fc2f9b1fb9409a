"""What `explain` costs on long logs: tokens, time and memory, and the size of its results.

    python benchmarks/explain_logs.py LOG... --out FOLDER [--call 0-49,493-]

Each log's results and page go to a folder of their own, and a second start goes on. It prints a
JSON line a log. A token counts whenever it goes through any block of the model.
"""

import argparse
import json
import resource
import time
from pathlib import Path

import numpy as np

import edgeprobe
from edgeprobe.attribution.explainer import Explainer

ENDS = 50
EXPLAIN = Explainer.explain


def record_costs(path):
    """Make every explainer add each call's number, tokens and seconds to a file."""

    def measured(explainer, history, call):
        reader = explainer.reader
        before = reader.tokens_read
        started = time.perf_counter()
        explanation = EXPLAIN(explainer, history, call)
        seconds = time.perf_counter() - started
        with path.open("a") as file:
            print(call.number, reader.tokens_read - before, seconds, file=file)
        return explanation

    Explainer.explain = measured


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--call")
    parser.add_argument("--model")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for log in options.logs:
        folder, costs = options.out / log.stem, options.out / f"{log.stem}.costs"
        record_costs(costs)
        explained = edgeprobe.explain(log, model=options.model, call=options.call, out=folder)
        _, tokens, seconds = np.loadtxt(costs, ndmin=2).T
        figures = {
            "log": log.stem,
            "calls": len(explained["explanations"]),
            "unchecked": explained["unchecked"],
            "flagged": len(explained.flagged()),
            "tokens": tokens.mean(),
            "seconds": seconds.sum(),
            "last_over_first": {
                name: own[-ENDS:].sum() / own[:ENDS].sum()
                for name, own in (("tokens", tokens), ("seconds", seconds))
            },
            "json_bytes": (folder / "explained.json").stat().st_size,
            "page_bytes": (folder / "report.html").stat().st_size,
            # Of this process so far. Linux counts in KiB.
            "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
        }
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
