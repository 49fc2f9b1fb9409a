"""Installs the last commit from a wheel and from a git URL, and runs what a newcomer would run.

    python tests/install_check.py [--small]

Each install gets a new virtual environment outside the checkout. There it runs the README's first
command and `edgeprobe demo`. To save installing torch twice more, the declared dependencies are
links to this environment's. No other package is, so an undeclared import fails.
"""

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from support_docs import ROOT, commands_in

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def installed_for(requirements):
    """Gives the files and folders in site-packages of these packages, and of all that they need."""
    waiting, seen, entries = [Requirement(line) for line in requirements], set(), set()
    while waiting:
        wanted = waiting.pop()
        if (key := (wanted.name, *sorted(wanted.extras))) in seen:
            continue
        seen.add(key)
        package = distribution(wanted.name)
        tops = {file.parts[0] for file in package.files} - {"..", "__pycache__"}
        entries |= {Path(package.locate_file(top)) for top in tops}
        for needed in map(Requirement, package.requires or ()):
            extras = ({"extra": extra} for extra in ("", *wanted.extras))
            if not needed.marker or any(map(needed.marker.evaluate, extras)):
                waiting.append(needed)
    return entries


def run(folder, *words):
    print("$", *words, flush=True)
    # With PYTHONPATH, the checkout could stand in for the installed package.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if subprocess.run(words, cwd=folder, env=environment).returncode:
        sys.exit("That command failed.")


def check(folder, source, dependencies, commands):
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for entry in dependencies:
        (packages / entry.name).symlink_to(entry)
    run(folder, *PIP, "--python", folder / "bin/python", "install", source)
    for words in commands:
        run(folder, folder / "bin/edgeprobe", *words)
    if not (folder / "edgeprobe-demo/report.html").exists():
        sys.exit("The demo wrote no report.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="no model for explain; a short demo")
    first, demo = commands_in("README.md")[0], ["demo"]
    if parser.parse_args().small:
        first, demo = [*first, "--text-only"], [*demo, "--tasks=3", "--only=direct"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    dependencies, url = installed_for(project["dependencies"]), f"git+{ROOT.resolve().as_uri()}"
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        run(home, *PIP, "wheel", "--no-deps", url)
        check(home / "from-wheel", next(home.glob("*.whl")), dependencies, [first, demo])
        check(home / "from-git", url, dependencies, [first, demo])
    print("Both installs ran both commands.")


if __name__ == "__main__":
    main()
