"""Does `explain` name the right one of four look-ups, where every text baseline is at chance?

    python benchmarks/shop_sources.py --tasks 60 [--kinds control] [--exact]

It prints, as JSON, the hits and the calls of each kind of edge. Chance is 0.25, and 0.5 for a sum.
"""

import argparse
import json
from collections import defaultdict

from edgeprobe.agents.shop.no_shortcuts import KINDS, no_shortcut_corpus
from edgeprobe.attribution.explainer import Explainer
from edgeprobe.graphs.history import replay
from edgeprobe.models.choice import ModelChoice

LOOK_UPS = range(4)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=60)
    parser.add_argument("--kinds", nargs="+", default=KINDS, choices=KINDS)
    parser.add_argument("--model")
    parser.add_argument("--exact", action="store_true")
    options = parser.parse_args()
    explainer = Explainer.of(ModelChoice(options.model), exact=options.exact)
    hits = defaultdict(list)
    for trajectory in no_shortcut_corpus(options.tasks):
        edges = {(edge.source, edge.target) for edge in trajectory.edges}
        kinds = {edge.target: edge.kind for edge in trajectory.edges if edge.kind in options.kinds}
        for history, call in replay(trajectory.model_copy(update={"tools": ()})):
            if call.number in kinds:
                sources = explainer.explain(history, call)["sources"]
                outputs = (source["call"] for source in sources if source["kind"] == "output")
                first = next((number for number in outputs if number in LOOK_UPS), None)
                hits[kinds[call.number]].append((first, call.number) in edges)
    print(json.dumps({kind: [sum(own), len(own)] for kind, own in hits.items()}))


if __name__ == "__main__":
    main()
