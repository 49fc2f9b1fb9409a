"""Does the shortlist, which needs no model, hold exact leave-one-out's top source?

    python benchmarks/shortlist.py LOG... --limit 2 --tokens 4000 6500 --out DROPS.jsonl

The reference deletes each message's content from the whole context. Its drops are added to --out
as each trajectory finishes, and a second start goes on. It prints the figures as JSON.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from edgeprobe.attribution.leave_one_out import drops_by_source
from edgeprobe.attribution.match import shortlist
from edgeprobe.attribution.reader import Reader
from edgeprobe.graphs.history import replay
from edgeprobe.logs.corpus import read_logs
from edgeprobe.models.choice import ModelChoice
from edgeprobe.results.explained import STANDS_OUT


def reference(reader, trajectory, tokens):
    """Return the drops by call, and then by message."""
    drops = defaultdict(dict)
    lengths = range(tokens[0], tokens[1] + 1)
    measured = drops_by_source(reader, trajectory, lambda text: text.kind != "tool", lengths)
    for (call, text), drop in measured.items():
        drops[str(call)][str(text.message)] = drop
    return drops


def judged(trajectory, drops):
    for history, call in replay(trajectory):
        if own := drops.get(str(call.number)):
            top = int(max(own, key=own.get))
            listed = {link.place.source.message for link in shortlist(history, call)}
            latest = sorted(map(int, own))[-len(listed) :]
            yield {
                "shortlist": top in listed,
                "latest": top in latest,
                "stands_out": own[str(top)] >= STANDS_OUT,
                "listed": len(listed),
                "sources": len(own),
            }


def summary(calls):
    means = {key: np.mean([call[key] for call in calls]) for key in calls[0]}
    clear = [call["shortlist"] for call in calls if call["stands_out"]]
    return {"calls": len(calls), **means, "where_it_stands_out": [sum(clear), len(clear)]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--limit", type=int, default=2, help="trajectories of each log")
    parser.add_argument("--tokens", type=int, nargs=2, default=(4000, 6500), help="of a context")
    parser.add_argument("--model")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    options.out.touch()
    rows = map(json.loads, options.out.read_text().splitlines())
    done = {(row["log"], row["trajectory"]): row["drops"] for row in rows}
    reader, calls = Reader.of(ModelChoice(options.model)), defaultdict(list)
    for log in options.logs:
        for trajectory in read_logs(log, limit=options.limit).trajectories:
            if (drops := done.get((log.name, trajectory.id))) is None:
                drops = reference(reader, trajectory, options.tokens)
                row = {"log": log.name, "trajectory": trajectory.id, "drops": drops}
                with options.out.open("a") as file:
                    print(json.dumps(row), file=file)
            for name in (log.stem, "all"):
                calls[name] += judged(trajectory, drops)
    print(json.dumps({name: summary(own) for name, own in calls.items() if own}))


if __name__ == "__main__":
    main()
