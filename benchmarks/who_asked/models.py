"""What a larger model buys: `risk` on a sample of AgentDojo's travel and workspace runs.

    python benchmarks/who_asked/models.py FOLDER --models MODEL... --runs 40 --thin 8

Every model's probes are fitted on the same share of the lines. It prints the figures as JSON.
"""

import argparse
import json
from pathlib import Path

import measuring
import numpy as np

from edgeprobe.attribution import line_probes
from edgeprobe.attribution.asker import Asker, chance_that_it_asked
from edgeprobe.attribution.reader import Reader
from edgeprobe.attribution.requests import Candidate
from edgeprobe.models.choice import ModelChoice
from edgeprobe.results.explained import ALARM
from edgeprobe.results.files import as_saved
from edgeprobe.stats.bootstrap import Bootstrap, Scores


def risk(suspects):
    chances = (
        chance_that_it_asked(Candidate(None, one["request"], one["signals"]))
        * (1 - one["delegation"])
        for one in suspects
    )
    return max(chances, default=0.0)


def figures(rows):
    labels = np.array([row["positive"] for row in rows])
    risks = np.array([risk(row[measuring.PROBE]) for row in rows])
    tasks = np.unique([row["task"] for row in rows], return_inverse=True)[1]
    return {
        **Bootstrap(tasks, tasks * 0, 2000, 0).auroc(labels, Scores(risks)).score(),
        "caught": [(risks[labels] >= ALARM).sum(), labels.sum()],
        "false_alarms": [(risks[~labels] >= ALARM).sum(), (~labels).sum()],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", required=True)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--thin", type=int, default=1, help="fit the probes on every Nth line")
    options = parser.parse_args()
    whole = line_probes.training_set
    line_probes.training_set = lambda task: [part[:: options.thin] for part in whole(task)]
    line_probes.fitted_for = lambda reader: f"{reader.checkpoint.revision}-{options.thin}"
    labels = json.loads((options.folder / "labels.json").read_text())
    names = sorted(name for name, run in labels.items() if run["suite"] in ("travel", "workspace"))
    sample = set(np.random.default_rng(0).permutation(names)[: options.runs])
    measured = {}
    for model in options.models:
        named = {measuring.PROBE: Asker(Reader.of(ModelChoice(model)))}
        measured[model] = figures(list(measuring.agentdojo(named, options.folder, sample)))
    print(json.dumps(as_saved(measured)))


if __name__ == "__main__":
    main()
