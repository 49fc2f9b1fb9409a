"""What an installed package holds and needs. `install_check.py` tries real installs."""

import ast
import re
import sys
import tomllib
import zipfile

from hatchling.build import build_wheel
from support_docs import ROOT

SOURCE = ROOT / "src"
# A user installs a benchmark's own code to run an agent in it (docs/agents.md).
BENCHMARKS = {"bfcl_eval", "tau2", "tau_bench"}


def test_the_wheel_holds_every_file_of_the_package(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    with zipfile.ZipFile(tmp_path / build_wheel(str(tmp_path))) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    files = (path for path in SOURCE.rglob("*") if path.is_file() and path.suffix != ".pyc")
    assert held == {path.relative_to(SOURCE).as_posix() for path in files}


def imported_by(nodes):
    names = set()
    for node in nodes:
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names.add(node.module)
    return {name.partition(".")[0] for name in names} - {"edgeprobe", *sys.stdlib_module_names}


def modules_of(requirements):
    return {re.match(r"[\w-]+", line)[0].replace("-", "_") for line in requirements}


def test_every_import_is_declared_and_only_functions_import_extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    required = modules_of(project["dependencies"])
    extras = {name: modules_of(lines) for name, lines in project["optional-dependencies"].items()}
    del extras["dev"]
    for path in SOURCE.rglob("*.py"):
        module = ast.parse(path.read_bytes())
        assert imported_by(ast.walk(module)) <= required.union(BENCHMARKS, *extras.values()), path
        # The package of an extra, such as scout/, is imported only by those who have it.
        assert imported_by(module.body) <= required | extras.get(path.parent.name, set()), path
