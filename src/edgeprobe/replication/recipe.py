"""A recipe: the models, benchmarks and settings of a replication (docs/paper.md)."""

import tomllib
from collections.abc import Collection, Iterable
from importlib.resources import files
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from edgeprobe.agents.environments import NAMES as ENVIRONMENTS
from edgeprobe.errors import EdgeprobeError
from edgeprobe.graphs.oracles import ORACLES
from edgeprobe.logs.checks import cause
from edgeprobe.logs.downloads import DOWNLOADS
from edgeprobe.logs.trajectory import Sampling
from edgeprobe.results.interventions import Kind
from edgeprobe.results.run import EXPERIMENTS
from edgeprobe.settings import Settings
from edgeprobe.store.layout import SITES
from edgeprobe.utils.files import StrPath
from edgeprobe.utils.records import Record
from edgeprobe.utils.text import choose

BUNDLED = ("paper", "laptop")


def _among(known: Collection[str]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in known:
            raise ValueError(f"{name!r} is none of {', '.join(known)}")
        return name

    return AfterValidator(check)


def _inside(pattern: str) -> str:
    path = PurePosixPath(pattern)
    if not path.parts or path.is_absolute() or any(s in pattern for s in ("..", "**", "\\", ":")):
        raise ValueError(f"{pattern!r} must be a name or pattern within --data, with no .. or **")
    return pattern


_Oracle = Annotated[str, _among(ORACLES)]
_Experiments = tuple[Annotated[str, _among(EXPERIMENTS)], ...]
_Patterns = tuple[Annotated[str, AfterValidator(_inside)], ...]
# It becomes a folder's name, to which a dot joins those of its further runs.
_Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_]{0,39}$")]


class ModelEntry(Record):
    name: str
    revision: str | None = None
    # The layers to patch, if they are not the paper's depths, and those that the probe then pools.
    patch_layers: tuple[NonNegativeInt, ...] | None = None
    patch_pool: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] | None = None


class Perturb(Record):
    kinds: tuple[Kind, ...] = ("swap", "empty")
    limit: PositiveInt | None = None
    live: bool = False


class Patch(Record):
    oracle: _Oracle | None = None
    limit: PositiveInt = 80


class Guess(Record):
    """For a dry run that has no trajectories to count: the tasks, and what one of them takes."""

    tasks: PositiveInt
    calls: PositiveInt
    tokens: PositiveInt


class Benchmark(Record):
    title: str | None = None
    # Where the model acts. Without one, the files are recorded runs, which it reads.
    # An environment of the user's is code, so a recipe cannot name one.
    environment: Annotated[str, _among(ENVIRONMENTS)] | None = None
    split: str | None = None
    seeds: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] = (42,)
    download: Annotated[str, _among(DOWNLOADS)] | None = None
    files: _Patterns = ()
    tools: _Patterns = ()
    tasks: str | None = None
    limit: PositiveInt | None = None
    site: Annotated[str, _among(SITES)] | None = None
    oracle: _Oracle | None = None
    other_oracles: tuple[_Oracle, ...] = ()
    skip: _Experiments = ()
    # What the paper's third claim predicts here.
    expect: Literal["gain", "no gain"] | None = None
    second_model: bool = False
    transfer_to: str | None = None
    perturb: Perturb | None = None
    patch: tuple[Patch, ...] = ()
    guess: Guess | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        is_live = self.perturb is not None and self.perturb.live
        if not (self.environment or self.download or self.files):
            raise ValueError("it needs an environment, a download or files")
        if not self.environment and (is_live or self.split or "seeds" in self.model_fields_set):
            raise ValueError("seeds, a split and a live perturbation need an environment")
        for key, values in (
            ("seeds", self.seeds),
            ("other_oracles", self.other_oracles),
            ("patch", [patch.oracle for patch in self.patch]),
        ):
            if len(set(values)) < len(values):
                raise ValueError(f"{key} lists the same one twice")
        return self


class Recipe(Record):
    # What the page says at its top, and what was chosen where the paper is silent.
    about: str = ""
    choices: tuple[str, ...] = ()
    model: ModelEntry
    second_model: ModelEntry | None = None
    sampling: Sampling = Sampling()
    paper: Settings = Settings(oracle="value", group_by="task", folds="logo")
    strict: Settings = Settings()
    skip: _Experiments = ()
    # The first is the main one, which gets every experiment.
    benchmarks: Annotated[dict[_Name, Benchmark], Field(min_length=1)]

    @model_validator(mode="before")
    @classmethod
    def _keep_the_papers_settings(cls, given: dict[str, object]) -> dict[str, object]:
        """A table [paper] changes only the settings that it names."""
        if isinstance(paper := given.get("paper"), dict):
            return given | {"paper": cls.model_fields["paper"].default.model_dump() | paper}
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        for table, settings in (("paper", self.paper), ("strict", self.strict)):
            if settings.oracle not in ORACLES or settings.site not in SITES:
                raise ValueError(
                    f"[{table}] takes an oracle of {', '.join(ORACLES)}, and a site of "
                    f"{', '.join(SITES)}"
                )
        if "seed" in self.sampling.model_fields_set:
            raise ValueError("[sampling] takes no seed, since each benchmark lists its seeds")
        for name, benchmark in self.benchmarks.items():
            if benchmark.transfer_to not in {None, *self.benchmarks} - {name}:
                raise ValueError(f"the transfer_to of {name} must name another benchmark")
            if benchmark.second_model and not self.second_model:
                raise ValueError(f"{name} asks for the second model, but there is none")
            if "direct" in (*self.skip, *benchmark.skip):
                raise ValueError("the experiment direct cannot be skipped")
        return self

    @property
    def main(self) -> str:
        return next(iter(self.benchmarks))

    def title_of(self, benchmark: str) -> str:
        return self.benchmarks[benchmark].title or benchmark

    def with_models(self, model: StrPath | None, second_model: StrPath | None) -> "Recipe":
        """Put other models in. The recipe's revision and layers are not for those."""
        if second_model and not self.second_model:
            raise EdgeprobeError("This recipe has no second model. Drop --second-model.")
        given = {"model": model, "second_model": second_model}
        return self.model_copy(
            update={
                role: ModelEntry(name=str(name))
                for role, name in given.items()
                if name and str(name) != getattr(self, role).name
            }
        )

    def with_limit(self, limit: int | None) -> "Recipe":
        if limit is None:
            return self
        if limit < 1:
            raise EdgeprobeError("Nothing to run. Give a limit of 1 or more.")
        limited = {
            name: benchmark.model_copy(update={"limit": min(limit, benchmark.limit or limit)})
            for name, benchmark in self.benchmarks.items()
        }
        return self.model_copy(update={"benchmarks": limited})

    def choose(self, given: Iterable[str]) -> list[str]:
        """Return the benchmarks that are named, in a list or with commas between, or else all."""
        return choose(given, list(self.benchmarks), "benchmark") or list(self.benchmarks)


def read_recipe(recipe: StrPath) -> Recipe:
    """Read a bundled recipe by its name, or a TOML file."""
    is_bundled = isinstance(recipe, str) and recipe in BUNDLED
    source = (
        files("edgeprobe.replication") / "recipes" / f"{recipe}.toml"
        if is_bundled
        else Path(recipe)
    )
    try:
        return Recipe.model_validate(tomllib.loads(source.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise EdgeprobeError(
            f"Cannot read the recipe {recipe}: {error.strerror}. Give {', '.join(BUNDLED)} or a "
            "TOML file."
        ) from error
    except (ValueError, RecursionError) as error:
        raise EdgeprobeError(
            f"{recipe} is no sound recipe: {cause(error)}. docs/paper.md lists a recipe's keys."
        ) from error
