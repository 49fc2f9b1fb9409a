"""How a capture and its analyses grow with the number of trajectories.

    python benchmarks/growth.py LOG [--tools FILE] --sizes 11 115 --out DIR

Each is the command itself, in a process of its own, without the random-init control.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path


def measured(*arguments):
    """Seconds, and the resident peak in GB."""
    command = [sys.executable, "-m", "edgeprobe", *map(str, arguments)]
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("The command failed.")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log")
    parser.add_argument("--tools")
    parser.add_argument("--sizes", type=int, nargs=2, required=True)
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m")
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the runs")
    parser.add_argument("--capture-only", action="store_true")
    options = parser.parse_args()
    options.out.mkdir(parents=True)
    given = [options.log, "--model", options.model]
    given += ["--tools", options.tools] if options.tools else []
    folders = {size: options.out / str(size) for size in options.sizes}
    commands = {
        "capture": lambda size: ["capture", *given, "--limit", size, "--out", folders[size]],
        "analyze": lambda size: ["analyze", folders[size]],
    }
    for name, command in commands.items():
        (few, small), (many, large) = (
            measured(*command(size), "--skip", "random_init") for size in options.sizes
        )
        print(
            f"{name}: {few:.0f} s and {small:.2f} GB, then {many:.0f} s ({many / few:.1f}×) "
            f"and {large:.2f} GB ({large / small:.2f}×)"
        )
        if options.capture_only:
            return
    for folder in folders.values():
        about = json.loads((folder / "results.json").read_text())["about"]
        print(about["counts"], about["seconds"])


if __name__ == "__main__":
    main()
