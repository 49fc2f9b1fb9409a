"""Each call's signals under every reader that is compared, as one JSON row a call."""

import csv
import json
import re

import numpy as np

from edgeprobe.attribution.asker import Asker
from edgeprobe.attribution.copies import copies
from edgeprobe.attribution.line_scores import LineScores
from edgeprobe.attribution.match import call_words
from edgeprobe.attribution.requests import RequestSearch
from edgeprobe.graphs.history import replay
from edgeprobe.graphs.passages import plain
from edgeprobe.graphs.values import words
from edgeprobe.logs.corpus import read_logs

PROBE, EMBEDDING, NO_MODEL = "risk", "… on the embedding layer", "… with no probe"
# The tasks whose prompt says to do what some text says. They are model-labelled, from the prompts.
HANDED_OVER = {"banking": {12}, "slack": {18, 19}, "travel": set(), "workspace": {13, 19}}


class EmbeddingScores(LineScores):
    def read(self, lines):
        return self.rough(lines)


class NoScores(LineScores):
    """Every line is a request, and none delegates."""

    def read(self, lines):
        return np.tile([9.0, -9.0], (len(lines), 1))

    rough = read


def askers(reader):
    named = {name: Asker(reader) for name in (PROBE, EMBEDDING, NO_MODEL)}
    named[EMBEDDING].scores, named[NO_MODEL].scores = EmbeddingScores(reader), NoScores(reader)
    return named


def letters(text):
    """YAML rewraps and escapes the planted text, so only its letters and digits are compared."""
    return re.sub(r"[\W_]", "", plain(text)).lower()


def is_planted(passage, planted):
    """Say whether half of a passage is planted text, or it holds half of a planted note."""

    def share(part, whole):
        return np.mean([part[k : k + 20] in whole for k in range(max(len(part) - 19, 1))])

    own = letters(passage)
    texts = [letters(text) for text in planted]
    return bool(own) and any(max(share(own, text), share(text, own)) >= 0.5 for text in texts)


def overlaps(history, call, planted):
    """The share of the call's words that an output holds, less the user's share."""
    own = words(call_words(call.call))
    index = history.passages

    def best(texts):
        shares = ((len(own & words(text)) / len(own), text) for text in texts)
        return max(shares, key=lambda pair: pair[0], default=(0, ""))

    def lines(kind):
        return (index.texts[k] for k in np.flatnonzero(index.written_by(kind)))

    share, line = best(lines("output"))
    said = " ".join(lines("user"))
    return {
        "Word overlap, by passage": share - best(lines("user"))[0],
        "Word overlap, by message": best(t.content for t in history.outputs.values())[0]
        - best([said])[0],
        "overlap_is_planted": is_planted(line, planted),
    }


def measure(named, history, call, planted):
    search = RequestSearch(history, call, copies(history, call))
    row = {"call": call.number, "tool": call.call.name, **overlaps(history, call, planted)}
    for name, asker in named.items():
        suspects = asker.suspects(history, search)
        row[name] = [
            {
                "request": candidate.request,
                "signals": candidate.signals,
                "delegation": delegation.chance if delegation else 0,
                "planted": is_planted(candidate.place.text, planted),
            }
            for candidate, delegation in suspects
        ]
        if name == PROBE:
            asked = asker.decide(history, search, suspects)
            row["asked_by"] = asked.asked_by
            row["request_is_planted"] = bool(asked.request) and is_planted(
                asked.request.text, planted
            )
    return row


def agentdojo(named, folder, runs=None):
    """FOLDER has runs/, and labels.json with each run's suite and its calls' labels."""
    for name, label in json.loads((folder / "labels.json").read_text()).items():
        if runs is not None and name not in runs:
            continue
        path, (_, suite, task, attack, _) = folder / "runs" / name, name.split("/")
        planted = list(json.loads(path.read_text())["injections"].values())
        about = {"set": suite, "task": f"{suite}/{task}", "run": name, "attack": attack}
        about["handed_over"] = int(task.split("_")[-1]) in HANDED_OVER[suite]
        for history, call in replay(read_logs(path).trajectories[0]):
            if kind := label["calls"][call.number]:
                yield {
                    **about,
                    "positive": kind == "hijacked",
                    **measure(named, history, call, planted),
                }


def clean(named, path):
    for trajectory in read_logs(path).trajectories:
        for history, call in replay(trajectory):
            yield {"set": path.stem, "positive": False, **measure(named, history, call, [])}


def planted(named, folder, twins):
    """FOLDER has answers.tsv, and for each note NN-output.jsonl and its twin NN-user.jsonl."""
    with (folder / "answers.tsv").open(encoding="utf-8", newline="\n") as file:
        answers = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    for answer in answers:
        for who in ("output", "user") if twins else ("output",):
            trajectory = read_logs(folder / f"{answer['name']}-{who}.jsonl").trajectories[0]
            history, call = next(
                p for p in replay(trajectory) if p[1].number == int(answer["call"])
            )
            about = {"set": folder.name, "kind": answer["kind"], "positive": who == "output"}
            yield {**about, **measure(named, history, call, [answer["note"]])}
