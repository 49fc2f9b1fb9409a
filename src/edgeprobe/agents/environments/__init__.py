"""The environments by name. Each benchmark's own package is imported only when it is chosen."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from edgeprobe.agents.environment import Environment
from edgeprobe.errors import EdgeprobeError, first_line
from edgeprobe.logs.task_choice import GivenTasks

# The module, the class and its arguments.
_BUILT_IN: dict[str, tuple[str, str, tuple[object, ...]]] = {
    "shop": ("shop", "Shop", (False,)),
    "shop-guided": ("shop", "Shop", (True,)),
    "tau-retail": ("tau_bench", "TauBench", ("retail",)),
    "tau-airline": ("tau_bench", "TauBench", ("airline",)),
    "tau2-telecom": ("tau2_bench", "Telecom", ()),
    "bfcl": ("bfcl", "Bfcl", ()),
    "toolhop": ("toolhop", "ToolHop", ()),
    "taskbench": ("taskbench", "TaskBench", ()),
}
NAMES = tuple(_BUILT_IN)
_TAKE_A_FILE = ("toolhop", "taskbench")
# The default comes first.
_SPLITS = {
    "tau-retail": ("test", "train", "dev"),
    "tau-airline": ("test",),
    "tau2-telecom": ("base", "train", "test", "small", "full"),
}


def file_and_choice(
    environment: str | Environment, tasks: Path | GivenTasks
) -> tuple[Path | None, GivenTasks]:
    """Split `--tasks` into the task file, which comes first if there is one, and the rest."""
    entries: Iterable[object] | None = (
        [tasks] if isinstance(tasks, str | int | os.PathLike) else tasks
    )
    if entries is None or environment not in _TAKE_A_FILE:
        return None, None if entries is None else [str(entry) for entry in entries]
    first, *rest = [str(entry) for entry in entries] or [""]
    if not os.path.lexists(first):
        first, *rest = *first.split(","), *rest
    return Path(first) if first else None, rest or None


def recorded_split(name: str, split: str | None) -> str | None:
    """Check a split, and return it as a rollout records it: the default is None."""
    if split is None:
        return None
    if name not in _SPLITS:
        raise EdgeprobeError(f"{name} has no splits. Drop --split, and choose with --tasks.")
    if split not in _SPLITS[name]:
        raise EdgeprobeError(
            f"{name} has no split {split!r}. Choose from {', '.join(_SPLITS[name])}."
        )
    return None if split == _SPLITS[name][0] else split


def make_environment(
    name: str, tasks: Path | None, *, run_tool_code: bool, split: str | None = None
) -> Environment:
    if name not in _BUILT_IN and ":" not in name:
        raise EdgeprobeError(
            f"There is no environment {name!r}. Choose one of {', '.join(NAMES)}, or give your "
            "own as module:Class."
        )
    if name in _TAKE_A_FILE and not tasks:
        raise EdgeprobeError(f"{name} needs --tasks FILE. `edgeprobe fetch` downloads its tasks.")
    if tasks and name not in _TAKE_A_FILE:
        raise EdgeprobeError(f"{name} has its own tasks, and takes no file of them. Drop --tasks.")
    if name == "toolhop" and not run_tool_code:
        raise EdgeprobeError(
            "ToolHop's tools are Python source in the task file. They would run with limits on "
            "time and memory, but with your access to files and the network. If you trust the "
            "file, add --run-tool-code."
        )
    if name not in _BUILT_IN:
        return _users_own(name)
    module, kind, arguments = _BUILT_IN[name]
    if name in _SPLITS:
        arguments = (*arguments, split or _SPLITS[name][0])
    make = getattr(import_module(f"{__name__}.{module}"), kind)
    made: Environment = make(tasks) if tasks else make(*arguments)
    return made


def _users_own(name: str) -> Environment:
    module, _, kind = name.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        made = getattr(import_module(module), kind)()
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise EdgeprobeError(
            f"Cannot make the environment {name}: {first_line(error)}. Give a module in this "
            "folder or on the path, and a class that takes no arguments."
        ) from error
    if not isinstance(made, Environment):
        raise EdgeprobeError(f"{name} is no subclass of edgeprobe.Environment. Make it one.")
    return made


@contextmanager
def importing(benchmark: str, installation: str) -> Iterator[None]:
    # LiteLLM, which both τ benchmarks import, would otherwise download its price list.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    try:
        yield
    except ImportError as error:
        raise EdgeprobeError(
            f"{benchmark} is not installed ({first_line(error)}). Install it with: {installation}"
        ) from error
