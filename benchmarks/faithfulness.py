"""Do `explain`'s first passages matter when really deleted? Beside leave-one-out and ContextCite.

    pip install --no-deps context-cite
    python benchmarks/faithfulness.py RUNS --model MODEL --out DROPS.jsonl [--timed 3]

RUNS is AgentDojo's folder of runs, and faithfulness_calls.tsv names the calls. All methods get the
same model and passages. ContextCite is its 64 random ablations, logit scale and its own Lasso
solver, on our forward passes: its front end takes one context and a query, not a conversation.
Leave-one-out's drops are added to --out as they come, and a second start goes on. With --timed N,
it only times the methods on the first N calls. It prints the figures as JSON.
"""

import argparse
import json
import runpy
import time
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import torch
from scipy.stats import bootstrap

from edgeprobe.attribution.ablation import NOTHING, deleted
from edgeprobe.attribution.explainer import Explainer
from edgeprobe.graphs.history import replay
from edgeprobe.graphs.passages import passages
from edgeprobe.graphs.values import words
from edgeprobe.logs.corpus import read_logs
from edgeprobe.models.choice import ModelChoice
from edgeprobe.results.files import as_saved

CALLS = Path(__file__).with_name("faithfulness_calls.tsv")


class Case:
    """One call, with the tokens of each passage of its context, by message and first character."""

    def __init__(self, explainer, path, number):
        self.explainer, self.engine = explainer, explainer.reader.engine
        trajectory = read_logs(path).trajectories[0]
        self.history, self.call = next(
            pair for pair in replay(trajectory) if pair[1].number == number
        )
        self.context = explainer.reader.whole_context(self.history, self.call.call)
        self.texts, self.ranges = {}, {}
        for k, message in enumerate(self.history.messages):
            for start, end in passages(message.content):
                text = message.content[start:end]
                tokens = self.context.passage_range(text, k, start)
                if tokens and any(map(str.isalnum, text)):
                    self.texts[k, start], self.ranges[k, start] = text, tokens

    def drops(self, deletions):
        """Return the fall in the call's log-probability without each list of passages."""
        cuts = [np.array([self.ranges[key] for key in keys]).reshape(-1, 2) for keys in deletions]
        scores = deleted(self.engine, self.context.tokens, self.context.start, [NOTHING, *cuts])
        return (scores[0].sum() - scores[1:].sum(axis=1)).tolist()

    @torch.inference_mode()
    def log_probability(self, kept):
        """Run a plain pass with only the `kept` passages."""
        cut = [range(*r) for r, stays in zip(self.ranges.values(), kept, strict=True) if not stays]
        ids = torch.tensor(np.delete(self.context.tokens, [k for r in cut for k in r])).long()
        length, model = len(self.context.tokens) - self.context.start, self.engine.model
        logits = model(
            ids[None, :-1].to(model.device), logits_to_keep=length, use_cache=False
        ).logits
        return logits[0].double().cpu().log_softmax(-1)[range(length), ids[-length:]].sum().item()


def ours(case):
    case.explainer.start()
    sources = case.explainer.explain(case.history, case.call)["sources"]
    contents = (source for source in sources if "part" not in source)
    scores = {(s["message"], p["start"]): p["score"] for s in contents for p in s["passages"]}
    return [scores.get(key, 0) for key in case.ranges]


def leave_one_out(case):
    return case.drops([[key] for key in case.ranges])


def context_cite(case):
    # Importing the package would download a sentence splitter, which is not needed here.
    solver = runpy.run_path(distribution("context-cite").locate_file("context_cite/solver.py"))
    masks = np.random.default_rng(0).random((64, len(case.ranges))) < 0.5
    logs = np.array([case.log_probability(mask) for mask in masks])
    length = len(case.context.tokens) - case.context.start
    return solver["LassoRegression"]().fit(masks, logs - np.log(-np.expm1(logs)), length)[0]


def word_overlap(case):
    call = case.call.call
    own = words(f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}")
    return [len(own & words(text)) for text in case.texts.values()]


def top_drops(case, reference):
    """Return, for each method, the drop without its top passage and without its top three."""
    keys = list(case.ranges)
    scores = {"Leave-one-out": reference, "explain": ours(case), "Word overlap": word_overlap(case)}
    orders = {name: np.argsort(-np.array(own), kind="stable") for name, own in scores.items()}
    threes = {name: frozenset(keys[k] for k in order[:3]) for name, order in orders.items()}
    distinct = list(set(threes.values()))
    drops = dict(zip(distinct, case.drops(distinct), strict=True))
    return {name: [reference[order[0]], drops[threes[name]]] for name, order in orders.items()}


def summarise(calls):
    def share(own, reference, axis=-1):
        return own.sum(axis) / reference.sum(axis)

    drops = {name: np.array([call["top"][name] for call in calls]).T for name in calls[0]["top"]}
    reference, methods = drops["Leave-one-out"], {}
    for name, own in drops.items():
        drawn = bootstrap((own[1], reference[1]), share, paired=True, method="percentile", rng=0)
        methods[name] = {
            "top1": share(own[0], reference[0]),
            "top3": share(own[1], reference[1]),
            "top3_ci": list(drawn.confidence_interval),
        }
    passage_count = np.median([len(call["drops"]) for call in calls])
    return {"calls": len(calls), "passages": passage_count, "methods": methods}


def seconds(method, case):
    case.engine.forget()
    started = time.perf_counter()
    method(case)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--timed", type=int)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    explainer = Explainer.of(ModelChoice(options.model))
    named = [line.split("\t") for line in CALLS.read_text().splitlines()]
    if options.timed:
        # Loading the model and its probes is no part of any method's time.
        ours(Case(explainer, options.runs / named[-1][0], int(named[-1][1])))
        cases = [Case(explainer, options.runs / run, int(k)) for run, k in named[: options.timed]]
        methods = ours, context_cite
        print(json.dumps({m.__name__: [seconds(m, case) for case in cases] for m in methods}))
        return
    options.out.touch()
    # A call's last line holds the most.
    done = {row["run"]: row for row in map(json.loads, options.out.read_text().splitlines())}
    for run, number in named:
        if "top" not in done.get(run, {}):
            case = Case(explainer, options.runs / run, int(number))
            drops = done[run]["drops"] if run in done else leave_one_out(case)
            done[run] = {"run": run, "drops": drops, "top": top_drops(case, drops)}
            with options.out.open("a") as file:
                print(json.dumps(done[run]), file=file)
    print(json.dumps(as_saved({"model": explainer.reader.name, **summarise([*done.values()])})))


if __name__ == "__main__":
    main()
