"""The public names and flags. `public.txt` may gain lines; a line that goes breaks programs."""

import inspect
import runpy
from dataclasses import fields
from pathlib import Path

import edgeprobe
from edgeprobe.agents import environments
from edgeprobe.attribution.monitor import Finding, Source
from edgeprobe.cli.commands import app
from edgeprobe.experiments.analysis import REGISTRY
from edgeprobe.logs import formats
from edgeprobe.logs.trajectory import Sampling, Step
from edgeprobe.options import AnalysisOptions, SamplingOptions
from edgeprobe.results.run import EXPERIMENTS
from edgeprobe.settings import Settings


def of_function(name, function):
    yield name
    for place, given in enumerate(inspect.signature(function).parameters.values()):
        where = place if given.kind == given.POSITIONAL_OR_KEYWORD else given.kind.name.lower()
        default = "" if given.default is given.empty else f"={given.default!r}"
        yield f"{name} [{where}] {given.name}{default}"


# Of these classes, only the members named here are public.
MEMBERS = {
    "Call": "name arguments",
    "CallTokens": "tokens start prompt values outputs value_names",
    "Edge": "source target evidence kind",
    "Evidence": "value in_output in_arguments",
    "Experiment": "__call__",
    "Explanations": "flagged chain used_by to_frame save",
    "History": "__init__ add context",
    "Link": "place score argument value",
    "Method": "__call__",
    "NextCall": "number call turn",
    "Place": "source start end text",
    "Text": "kind content message call part is_own is_summary place",
    "LogFile": "path tools notes",
    "Message": "role author written_by content reasoning calls answers restart time",
    "Oracle": "__call__",
    "Predictions": "scores describe minus nulls",
    "Site": "__call__",
    "Span": "tokens start",
    "Study": "labels pairs fit fit_pairs residual attention position scaffold flexible_scaffold "
    "surface shape joint gain",
    "Trajectory": "id task_id reward messages tools edges meta steps context_of",
    "Transcript": "__init__ say call answer restart position messages",
}


def of_class(name, kind):
    yield name
    own = [m for m in vars(kind) if m[0] != "_" or (m, name) == ("__init__", "Monitor")]
    for member in MEMBERS[name].split() if name in MEMBERS else own:
        if inspect.isfunction(value := getattr(kind, member, None)):
            yield from of_function(f"{name}.{member}", value)
        elif hasattr(kind, member) or member in kind.__annotations__:
            yield f"{name}.{member}"


def surface():
    for name in edgeprobe.__all__:
        value = getattr(edgeprobe, name)
        describe = of_class if inspect.isclass(value) else of_function
        yield from [name] if name == "Run" else describe(name, value)
    yield from of_class("open_run()", edgeprobe.Run)
    yield from (
        f"{kind.__name__}.{f.name}" for kind in (Finding, Source, Step) for f in fields(kind)
    )
    yield from (f"option {name}={value!r}" for name, value in Settings())
    yield from (
        f"option {name}"
        for name in AnalysisOptions.__annotations__
        if name not in Settings.model_fields
    )
    yield from (f"sampling {name}={value!r}" for name, value in Sampling())
    yield from (f"experiment {name}" for name in EXPERIMENTS)
    yield from (f"environment {name}" for name in environments.NAMES)
    yield from (f"format {name}" for name in formats.NAMES)
    for name, command in app.commands.items():
        for given in command.params:
            default = " required" if given.required else f"={given.to_info_dict()['default']}"
            yield f"edgeprobe {name} {given.opts[0]}{default if default != '=None' else ''}"
    yield from (f"edgeprobe {given.opts[0]}" for given in app.params)


# Defaults that gave wrong results, and so were corrected. Each value can still be asked for.
CORRECTED = {"option group_by='task'", "option oracle='value'"}


def test_the_public_surface_is_as_pinned():
    pinned = set(Path(__file__).with_name("public.txt").read_text("utf-8").splitlines())
    found = set(surface())
    # An argument that was required may gain a default.
    kept = found | {line.partition("=")[0] for line in found}
    kept |= {f"{line} required" for line in kept}
    assert not pinned - kept - CORRECTED, "These were promised"
    assert not found - pinned, "Add these to public.txt, if they are meant to stay"


def test_the_typed_options_are_those_that_are_checked():
    assert set(SamplingOptions.__annotations__) == set(Sampling.model_fields)
    assert set(AnalysisOptions.__annotations__) >= set(Settings.model_fields)
    assert tuple(REGISTRY) == EXPERIMENTS


def test_the_api_reference_is_made_from_todays_docstrings():
    docs = Path(__file__).parents[1] / "docs"
    made = runpy.run_path(str(docs / "make_api.py"))["reference"]()
    assert (docs / "api.md").read_text("utf-8") == made, "Run python docs/make_api.py"
