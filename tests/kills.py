"""Stops commands at random moments, starts each again, and compares with one that never stopped.

    python tests/kills.py [--count 50] [--how kill|interrupt|full-disk] [--seed 0]

A trial passes if the stopped folder opens, the second start repeats nothing that was stored, and
the results are the same to the last bit. The model is tiny, and runs in bfloat16.
"""

import argparse
import io
import json
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import torch
from support import tiny_model
from support_capture import stored_arrays

from edgeprobe import cli, open_run
from edgeprobe.agents.loop import AgentLoop
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.attribution import line_probes
from edgeprobe.capturing.shards import _Writer
from edgeprobe.experiments.writer import ResultsWriter
from edgeprobe.logs.trajectory import from_json_lines, to_json_lines
from edgeprobe.results.files import read_results
from edgeprobe.store import checkpoints
from edgeprobe.store.layout import MANIFEST, REPORT, RESULTS, SITES, UNFINISHED

MODEL = "--model ../model --device cpu --dtype bfloat16"
QUICK = "--oracle provided --permutations 19 --resamples 200 --mlp-folds 2"
# Each command, and the command whose finished folder it starts from.
STAGES = {
    "capture": (f"capture ../log.jsonl {MODEL} --out run {QUICK}", None),
    "analyze": ("analyze run --device cpu", "capture"),
    "rollout": (f"rollout shop {MODEL} --out played.jsonl --limit 8 --max-new-tokens 40", None),
    "perturb": ("perturb run --device cpu --limit 24", "capture"),
    "patch": ("patch run --device cpu --limit 16 --steering-tasks 3", "capture"),
}
SIGNALS = {"kill": signal.SIGKILL, "interrupt": signal.SIGINT, "full-disk": signal.SIGUSR1}

# Forking after the imports puts every moment inside the command's own work.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        "kills",
        "edgeprobe.agents.local",
        "edgeprobe.capturing.untrained",
        "edgeprobe.experiments.interventions.patch",
        "edgeprobe.experiments.interventions.perturb",
        "edgeprobe.report.run_page",
        "transformers.models.qwen3.modeling_qwen3",
    ]
)


def child(folder, arguments, pipe):
    """Runs a command. Sends its exit status and the steps that it did."""
    os.chdir(folder)
    torch.set_num_threads(1)
    # The commands take seconds, so they must store more often than they would.
    checkpoints.SECONDS = 0.05
    steps = set()

    def record(owner, method, name_of):
        usual = getattr(owner, method)

        def recorded(*given, **named):
            steps.add(name_of(*given, **named))
            return usual(*given, **named)

        setattr(owner, method, recorded)

    record(_Writer, "add", lambda writer, call, _: (str(writer._folder), call))
    record(checkpoints.Checkpoints, "recall", lambda kept, key, *_: None if key in kept else key)
    record(ResultsWriter, "entry", lambda _, name: ("experiment", name))
    record(AgentLoop, "attempt", lambda _, task_id: ("task", task_id))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGUSR1, lambda *_: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)))
    sys.argv = ["edgeprobe", *arguments.split()]
    pipe.send("started")
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            cli.main()
    except SystemExit as stop:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        pipe.send((stop.code, steps - {None}))


def explaining_child(words, cache, stderr):
    """Runs `explain`. Its probes get few lines, as all would take longer than the rest."""
    os.environ["XDG_CACHE_HOME"] = str(cache)
    whole = line_probes.training_set
    line_probes.training_set = lambda task: [part[::40] for part in whole(task)]
    sys.argv = ["edgeprobe", *map(str, words)]
    with stderr.open("w", encoding="utf-8") as said, redirect_stderr(said):
        cli.main()


def run_command(folder, stage, stop_after=None, how="kill"):
    """The exit status, the steps done, and the seconds taken."""
    ours, theirs = CONTEXT.Pipe()
    process = CONTEXT.Process(target=child, args=(folder, STAGES[stage][0], theirs))
    process.start()
    theirs.close()
    ours.recv()
    started = time.monotonic()
    if not ours.poll(stop_after):
        os.kill(process.pid, SIGNALS[how])
    try:
        status, steps = ours.recv()
    except EOFError:
        status, steps = None, set()
    seconds = time.monotonic() - started
    process.join()
    return process.exitcode if status is None else status, steps, seconds


def captures(folder):
    return [path.parent for path in sorted(folder.rglob(MANIFEST))]


def stored_steps(folder, stage):
    """Opens all that a stopped command left."""
    steps = set()
    for run in map(open_run, captures(folder)):
        assert len(run.residuals()) == len(run.call_numbers)
        steps |= {(str(run.folder.relative_to(folder)), call) for call in run.call_numbers.tolist()}
    if (folder / "run" / UNFINISHED).exists():
        kept = checkpoints.left_by(folder / "run", stage)
        steps |= set(kept._files)
    if (folder / "run" / UNFINISHED).exists() and (folder / "run" / RESULTS).exists():
        about = read_results(folder / "run")["about"]
        finished = (
            n for n in about["seconds"] if kept.key("experiment", about["analysis"], n) in kept
        )
        steps |= {("experiment", name) for name in finished}
    if (folder / "played.jsonl").exists():
        whole_lines = (folder / "played.jsonl").read_bytes().rpartition(b"\n")[0]
        steps |= {("task", t.task_id) for t in from_json_lines(whole_lines)}
    return steps


def outcome(folder):
    """Every file, but for the timings and for how the calls fell into shards."""
    found = {str(run.relative_to(folder)): vectors(open_run(run)) for run in captures(folder)}
    for path in (path for path in folder.rglob("*") if path.is_file()):
        name = str(path.relative_to(folder))
        if path.name == RESULTS:
            found[name] = json.loads(path.read_bytes())
            del found[name]["about"]["seconds"]
        elif path.name == REPORT:
            found[name] = "there"
        elif path.name != MANIFEST and not path.match("shards/[0-9]*.safetensors"):
            found[name] = path.read_bytes()
    return found


def vectors(run):
    return stored_arrays(run) if run._stored.manifest.heads else [*map(run.residuals, SITES)]


class Bench:
    def __init__(self, home):
        self.home, self.whole = home, {}
        tiny_model(home / "model")
        (home / "log.jsonl").write_bytes(to_json_lines(shop_corpus(24)))
        for stage in STAGES:
            status, steps, seconds = run_command(self._start(stage, stage), stage)
            assert status == 0, status
            self.whole[stage] = steps, seconds, outcome(home / stage)

    def _start(self, name, stage):
        folder, earlier = self.home / name, STAGES[stage][1]
        shutil.rmtree(folder, ignore_errors=True)
        if earlier:
            return shutil.copytree(self.home / earlier, folder)
        folder.mkdir()
        return folder

    def trial(self, stage, how, rng):
        """Gives how many of the command's steps were stored at the stop, and how many it has."""
        every, seconds, expected = self.whole[stage]
        status = 0
        while status == 0:  # The command ended before the moment came.
            folder = self._start("trial", stage)
            status, _, _ = run_command(folder, stage, rng.uniform(0, seconds), how)
        messages = {"kill": "-9", "interrupt": "130", "full-disk": "Error: Cannot write"}
        assert str(status).startswith(messages[how]), status
        stored = stored_steps(folder, stage) & every
        status, steps, _ = run_command(folder, stage)
        assert status == 0, status
        assert steps <= every - stored, f"done again: {steps - (every - stored)}"
        np.testing.assert_equal(outcome(folder), expected)
        return len(stored), len(every)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--how", choices=SIGNALS, default="kill")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, with_work = random.Random(options.seed), Counter()
    with tempfile.TemporaryDirectory() as home:
        bench = Bench(Path(home))
        for number in range(options.count):
            stage = list(STAGES)[number % len(STAGES)]
            stored, steps = bench.trial(stage, options.how, rng)
            with_work[stage] += bool(stored)
            print(f"{number + 1}. {stage}: went on from {stored} of {steps} steps; same results")
    print(f"All {options.count} passed. Stops with stored work: {dict(with_work)}")


if __name__ == "__main__":
    main()
