"""The analysis beside that of an earlier commit, on one capture, with their figures compared.

    python benchmarks/analysis_release.py RUN --commit c4efdf7 --out DIR

RUN must be a capture that the earlier commit opens. Each side analyses a copy of it, grouped by
task, with the experiments that both have. A side whose time is already in DIR is not run again.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
SHARED = (
    "direct,transitive,position,scaffold,surface,random_label,relational,layers,ablations,strata,"
    "decoded,typed_oracle,early_failure,used_later,mlp"
)
# Intervals are left out, since their method differs between the commits.
FIGURES = ("auroc", "aurocs", "within_tool_pair", "delta", "observed", "mean", "sd", "top1")
NULLS = ("uniform", "within_tool_pair", "graph_swap")


def analysed(run, source, folder):
    """Return the command's seconds, and its results."""
    if not (timing := folder / "seconds.txt").exists():
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(run, folder, ignore=shutil.ignore_patterns("results*", "probe*"))
        command = [sys.executable, "-m", "edgeprobe", "analyze", folder, "--only", SHARED]
        started = time.perf_counter()
        subprocess.run(
            [*command, "--oracle", "value", "--group-by", "task"],
            env=os.environ | {"PYTHONPATH": str(source)},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        timing.write_text(str(time.perf_counter() - started))
    return float(timing.read_text()), json.loads((folder / "results.json").read_text())


def gaps(old, new, path=()):
    """Yield the path and the difference of each number that both results have."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() & new.keys():
            yield from gaps(old[key], new[key], (*path, key))
    elif isinstance(old, list) and isinstance(new, list):
        for a, b in zip(old, new, strict=False):
            yield from gaps(a, b, path)
    elif isinstance(old, float) and isinstance(new, float):
        yield path, abs(old - new)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--commit", required=True)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    archive = options.out.resolve() / "earlier.zip"
    subprocess.run(["git", "archive", "-o", archive, options.commit, "src"], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, options.out)
    before, old = analysed(options.run, options.out / "src", options.out / "earlier")
    after, new = analysed(options.run, ROOT / "src", options.out / "now")
    for name, seconds in old["about"]["seconds"].items():
        print(f"{name}: {seconds} s, now {new['about']['seconds'][name]} s")
    print(f"The command: {before:.0f} s, now {after:.0f} s, which is {after / before:.3f} of it")
    found = defaultdict(list)
    for path, gap in gaps(old, new):
        is_null = path[-2] in NULLS and "lead" not in path
        if path[-1] in FIGURES or (is_null and path[-1] == "p"):
            found[f"a null's {path[-1]}" if is_null else path[-1]].append((gap, ".".join(path)))
    for name, differences in sorted(found.items()):
        gap, where = max(differences)
        print(f"{name}: the largest of {len(differences)} differences is {gap:.1e}, in {where}")


if __name__ == "__main__":
    main()
