"""Arguments and flags that several commands share."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import rich_click as click

from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs import formats
from edgeprobe.logs.json_text import parse_embedded
from edgeprobe.results.run import EXPERIMENTS
from edgeprobe.settings import Settings

Command = TypeVar("Command", bound=Callable[..., None])
PATH = click.Path(path_type=Path, readable=False)


def flag(help: str, metavar: str | None = None, type: Any = None, **more: Any) -> dict[str, Any]:
    return {"help": help, "metavar": metavar, "type": type, "show_default": True, **more}


def switch(help: str) -> dict[str, Any]:
    return {"help": help, "is_flag": True, "default": False}


class Flags:
    """A decorator that adds flags to a command, in one panel of its help."""

    def __init__(self, panel: str = "Options", /, **flags: dict[str, Any]) -> None:
        self.panel, self.flags = panel, flags

    def __call__(self, command: Command) -> Command:
        for name, settings in reversed(self.flags.items()):
            spelt = "--" + name.replace("_", "-")
            click.option(spelt, name, panel=self.panel, **settings)(command)
        return command


def _template_arguments(_: object, __: object, texts: Sequence[str]) -> dict[str, Any]:
    arguments = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise EdgeprobeError(f"--template-arg takes NAME=VALUE, not {text!r}.")
        # As text, Python's "False" would count as true.
        parsed = parse_embedded(value.lower() if value.lower() in ("true", "false") else value)
        arguments[name] = value if parsed is None and value != "null" else parsed
    return arguments


def _setting(name: str, help: str, type: Any = None) -> dict[str, Any]:
    """Declare a flag that arrives as None if not given, so that a folder's setting stands."""
    default = getattr(Settings(), name)
    shown = ",".join(default) if isinstance(default, tuple) else str(default)
    return flag(help, None, type, show_default=shown)


_PATHS = partial(click.argument, nargs=-1, required=True, type=PATH)
LOGS = _PATHS("logs", metavar="LOG...", help="Log files, or folders of them.")
FOLDER = click.argument("folder", type=PATH, metavar="DIR", help="A run folder.")
FOLDERS = partial(_PATHS, "folders", metavar="DIR...")
OUT_FILE = flag("The JSON Lines file to write.", "FILE", PATH, required=True)
JSON = switch("Print one JSON object.")
MODEL_NAME = partial(flag, "A Hugging Face causal language model.", "NAME_OR_DIR")
DEVICE = flag("auto, cpu, cuda, cuda:N or mps. auto uses every GPU.", default="auto")
DTYPE = flag("auto, float32, bfloat16 or float16.", default="auto")
VERBOSE = Flags(verbose=switch("Print the main tables, and not only the finding."))
FORCE = Flags(force=switch("Replace other results, and files that edgeprobe did not write."))
SHOW_SECRETS = Flags(show_secrets=switch("Do not mask credentials."))
TASKS = flag("Only these tasks, as in 148,197 or 0-119 or 'Cross-*'.", "IDS")
READING = Flags(
    "Reading",
    tasks=TASKS,
    tools=flag("The tool schemas that the agent had.", "FILE", PATH),
    edges=flag("Your own edges, by trajectory id.", "FILE", PATH),
    limit=flag("Read only the first N trajectories.", "N", int),
    format=flag(f"In place of recognising it: {', '.join(formats.NAMES)}.", "NAME"),
    skip_bad=switch("Count bad records and go on without them."),
)
MODEL = Flags(
    "Model",
    device=DEVICE,
    dtype=DTYPE,
    revision=flag(
        "A branch, tag or commit on the hub.", "NAME", show_default="main, or a stored run's"
    ),
    chat_template=flag("A Jinja file, in place of the model's template.", "FILE", PATH),
    template_arg=flag("Such as enable_thinking=false. May be repeated.", "NAME=VALUE")
    | {"multiple": True, "default": [], "callback": _template_arguments},
)
RECORDED_MODEL = Flags(
    "Model",
    model=flag("The run's model, if it has moved.", "NAME_OR_DIR"),
    chat_template=flag("The template file that the run had, if any.", "FILE", PATH),
    device=DEVICE,
)
CAPTURE = Flags(
    model=MODEL_NAME(required=True),
    out=flag("The run folder to write.", "DIR", PATH),
    dry_run=switch("Show what the run would be. Loads no weights, writes nothing."),
    show=flag("A dry run that also prints this trajectory, sites marked.", "ID"),
    shard=flag("Capture part K of N, from 1, and stop. `merge` joins them.", "K/N"),
)
ANALYSIS = Flags(
    "Analysis",
    only=flag(f"Run only these, of {', '.join(EXPERIMENTS)}.", multiple=True, default=[]),
    skip=flag("Leave these experiments out.", multiple=True, default=[]),
    oracle=_setting("oracle", "value, origin, substring, typed, provided or causal."),
    id_keys=_setting("id_keys", "The typed oracle's id keys: patterns, with commas between."),
    site=_setting("site", "call-end, decision or call-mean."),
    layers=flag("The layers to pool, such as 0,20,60.", "N,N", show_default="the paper's depths"),
    group_by=_setting("group_by", "entity, task (the paper's), or a field such as user_id."),
    folds=_setting("folds", "logo, or a number of folds. auto is logo up to 200 groups, then 20."),
    mlp_folds=_setting("mlp_folds", "Grouped folds for the MLP.", int),
    C=_setting("C", "The probe's inverse penalty.", float),
    permutations=_setting("permutations", "For the direct probe. Others get at most 200.", int),
    resamples=_setting("resamples", "For each interval.", int),
    seed=_setting("seed", "For resamples, shuffles, the MLP and random weights.", int),
    scheduler=flag("Run the model on a Dask cluster's workers.", "ADDRESS"),
)
