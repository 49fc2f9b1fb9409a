"""The steps that a recipe stands for. Each calls a public function, which can resume."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from edgeprobe.agents.environments import make_environment
from edgeprobe.api import agents, results, runs
from edgeprobe.errors import EdgeprobeError
from edgeprobe.experiments.comparison.compare import COMPARISON
from edgeprobe.replication.progress import Step
from edgeprobe.replication.recipe import Benchmark, ModelEntry, Patch, Recipe
from edgeprobe.replication.sources import Sources
from edgeprobe.replication.twin import capture_mark, make_twin
from edgeprobe.results.run import EXPERIMENTS
from edgeprobe.settings import Settings
from edgeprobe.store.layout import MANIFEST, RESULTS
from edgeprobe.utils.files import file_sha256
from edgeprobe.utils.progress import log

# Every run has a row like those of the paper's Table 2. Only the main run has these besides.
_ROW = ("direct", "transitive", "position")
_DETAILS = (
    "scaffold", "surface", "oracles", "layers", "ablations", "strata", "decoded", "typed_oracle",
    "early_failure", "used_later", "mlp",
)  # fmt: skip
_FINDING = tuple(name for name in EXPERIMENTS if name not in _DETAILS)


@dataclass(frozen=True)
class Machine:
    """Where the work is done, and what it may do. None of it changes a result."""

    out: Path
    device: str = "auto"
    server: str | None = None
    second_server: str | None = None
    concurrency: int | None = None
    scheduler: str | None = None
    run_tool_code: bool = False
    force: bool = False


@dataclass
class RunSteps:
    """One model on one set of trajectories, and all that is done with its capture."""

    model: ModelEntry
    is_second_model: bool
    # None for recorded runs.
    seed: int | None
    capture: Step
    # By "paper", "strict", or the name of a further oracle.
    analyses: dict[str, Step] = field(default_factory=dict)
    perturb: Step | None = None
    # By the oracle, where None is the run's own.
    patches: dict[str | None, Step] = field(default_factory=dict)


class Plan:
    def __init__(self, recipe: Recipe, sources: Mapping[str, Sources], machine: Machine) -> None:
        self.recipe, self.sources, self.machine = recipe, sources, machine
        self._steps: list[Step] = []
        # By benchmark. The first of each is the first model's, with the first seed.
        self.runs = {name: self._runs_of(name) for name in recipe.benchmarks}
        # By source and target, and then by "paper" or "strict".
        self.transfers = {
            (name, target): {
                kind: self._transfer(name, target, kind) for kind in ("paper", "strict")
            }
            for name, benchmark in recipe.benchmarks.items()
            if (target := benchmark.transfer_to)
        }

    def steps(self, benchmarks: Collection[str]) -> list[Step]:
        return [step for step in self._steps if step.benchmark in benchmarks]

    def _add(self, step: Step) -> Step:
        self._steps.append(step)
        return step

    def _folder(self, run: str) -> Path:
        return self.machine.out / "runs" / run

    def _runs_of(self, name: str) -> list[RunSteps]:
        benchmark, second = self.recipe.benchmarks[name], self.recipe.second_model
        seed, *others = benchmark.seeds if benchmark.environment else [None]
        first = self._run(name, name, self.recipe.model, seed)
        for oracle in benchmark.other_oracles:
            settings = self._settings(benchmark, self.recipe.paper).changed(oracle=oracle)
            first.analyses[oracle] = self._analysis(first.capture, settings, _ROW, oracle)
        if benchmark.perturb:
            first.perturb = self._perturb(first.analyses["paper"])
        self._patch(first, benchmark.patch)
        made = [first, *(self._run(name, f"{name}.seed-{s}", first.model, s) for s in others)]
        if second and benchmark.second_model:
            made.append(self._run(name, f"{name}.second-model", second, seed, is_second=True))
            self._patch(made[-1], tuple(patch for patch in benchmark.patch if not patch.oracle))
        return made

    def _run(
        self, name: str, run: str, model: ModelEntry, seed: int | None, is_second: bool = False
    ) -> RunSteps:
        recipe, benchmark = self.recipe, self.recipe.benchmarks[name]
        server = self.machine.second_server if is_second else self.machine.server
        rollout = None if seed is None else self._rollout(name, run, model, seed, server)
        steps = RunSteps(model, is_second, seed, self._capture(name, run, model, rollout))
        paper, strict = (self._settings(benchmark, s) for s in (recipe.paper, recipe.strict))
        finding = _FINDING if run == name else [e for e in _FINDING if e != "random_init"]
        is_main = run == recipe.main
        steps.analyses["paper"] = self._analysis(
            steps.capture, paper, EXPERIMENTS if is_main else _ROW
        )
        steps.analyses["strict"] = self._analysis(
            steps.capture, strict, EXPERIMENTS if is_main else finding, "strict"
        )
        return steps

    def _settings(self, benchmark: Benchmark, settings: Settings) -> Settings:
        return settings.changed(site=benchmark.site, oracle=benchmark.oracle)

    def _check_sources(self, name: str) -> None:
        if lack := self.sources[name].lack:
            raise EdgeprobeError(lack)

    def _check_environment(self, name: str) -> None:
        self._check_sources(name)
        benchmark, files = self.recipe.benchmarks[name], self.sources[name].files
        make_environment(
            str(benchmark.environment),
            files[0] if files else None,
            run_tool_code=self.machine.run_tool_code,
            split=benchmark.split,
        )

    def _rollout(
        self, name: str, run: str, model: ModelEntry, seed: int, server: str | None
    ) -> Step:
        benchmark, sources, machine = self.recipe.benchmarks[name], self.sources[name], self.machine
        path = machine.out / "rollouts" / f"{run}.jsonl"
        arguments = {
            **benchmark.model_dump(include={"environment", "split", "limit"}),
            **self.recipe.sampling.model_dump(),
            **{"model": model.name, "seed": seed},
        }

        def perform() -> str:
            tasks = [*map(str, sources.files), *filter(None, [benchmark.tasks])]
            played = agents.rollout(
                **arguments,
                out=path,
                tasks=tasks or None,
                # A server runs the revision that it was started with.
                revision=None if server else model.revision,
                server=server,
                concurrency=machine.concurrency if server else None,
                scheduler=machine.scheduler,
                run_tool_code=machine.run_tool_code,
                device=machine.device,
                force=machine.force,
            )
            if not played["calls"]:
                raise EdgeprobeError(
                    f"{model.name} made no tool call in {path}. Try a larger model with --model."
                )
            if played["failures"]:
                log.warning("Here they stay failed, since new runs would need a new capture")
            return file_sha256(path)

        recorded = {**arguments, "tasks": benchmark.tasks, "revision": model.revision}
        check = partial(self._check_environment, name)
        inputs: dict[str, Any] = {"checksums": sources.checksums, "check": check}
        return self._add(Step("rollout", name, run, path, recorded, perform, **inputs))

    def _capture(self, name: str, run: str, model: ModelEntry, rollout: Step | None) -> Step:
        benchmark, sources, machine = self.recipe.benchmarks[name], self.sources[name], self.machine
        folder, settings = self._folder(run), self._settings(benchmark, self.recipe.paper)
        arguments: dict[str, Any] = {
            # A rollout holds only the tasks that were chosen.
            **{"tasks": None if rollout else benchmark.tasks, "limit": benchmark.limit},
            **{"model": model.name, "revision": model.revision, **settings.model_dump()},
        }

        def perform() -> str:
            runs.capture(
                rollout.product if rollout else sources.files,
                **arguments,
                tools=sources.tools,
                out=folder,
                device=machine.device,
                scheduler=machine.scheduler,
                force=machine.force,
            )
            return capture_mark(folder)

        inputs: dict[str, Any] = (
            {"needs": (rollout,)}
            if rollout
            else {"checksums": sources.checksums, "check": partial(self._check_sources, name)}
        )
        return self._add(
            Step("capture", name, run, folder / MANIFEST, arguments, perform, **inputs)
        )

    def _analysis(
        self, capture: Step, settings: Settings, experiments: Collection[str], twin: str = ""
    ) -> Step:
        """Analyse a capture in its own folder, or in a twin of that with this suffix."""
        name, machine = capture.benchmark, self.machine
        run = f"{capture.run}.{twin}" if twin else capture.run
        folder, skipped = self._folder(run), (*self.recipe.skip, *self.recipe.benchmarks[name].skip)
        arguments = {**settings.model_dump(), "only": [e for e in experiments if e not in skipped]}

        def perform() -> None:
            if twin:
                make_twin(capture.product.parent, folder, settings, machine.force)
            where: dict[str, Any] = {"device": machine.device, "scheduler": machine.scheduler}
            results.analyze(folder, **arguments, **where, force=machine.force)

        return self._add(
            Step("analyze", name, run, folder / RESULTS, arguments, perform, (capture,))
        )

    def _perturb(self, analysis: Step) -> Step:
        name, machine = analysis.benchmark, self.machine
        benchmark, files = self.recipe.benchmarks[name], self.sources[name].files
        assert benchmark.perturb
        options = benchmark.perturb.model_dump(exclude={"live"})
        options |= {"device": machine.device, "force": machine.force}
        if benchmark.perturb.live:
            options |= {"live": benchmark.environment, "split": benchmark.split}
            options |= {"tasks": files[0] if files else None, "server": machine.server}
            options["concurrency"] = machine.concurrency if machine.server else None
            options["run_tool_code"] = machine.run_tool_code
        perform = partial(agents.perturb, analysis.product.parent, **options)
        recorded = benchmark.perturb.model_dump()
        return self._add(
            Step("perturb", name, analysis.run, analysis.product, recorded, perform, (analysis,))
        )

    def _patch(self, run: RunSteps, patches: tuple[Patch, ...]) -> None:
        analysis, machine = run.analyses["paper"], self.machine
        if patches and (layers := run.model.patch_pool):
            benchmark = self.recipe.benchmarks[analysis.benchmark]
            settings = self._settings(benchmark, self.recipe.paper).changed(layers=layers)
            analysis = self._analysis(run.capture, settings, ["direct"], "patched")
        for patch in patches:
            options = {**patch.model_dump(), "patch_layers": run.model.patch_layers}
            where: dict[str, Any] = {"device": machine.device, "force": machine.force}
            # Steering is no part of the paper.
            perform = partial(
                agents.patch, analysis.product.parent, **options, **where, steering_tasks=0
            )
            place = analysis.benchmark, analysis.run, analysis.product
            run.patches[patch.oracle] = self._add(
                Step("patch", *place, options, perform, (analysis,), patch.oracle or "")
            )

    def _transfer(self, source: str, target: str, kind: str) -> Step:
        needs = tuple(self.runs[name][0].analyses[kind] for name in (source, target))
        out, machine = self.machine.out / "transfers" / needs[0].run, self.machine
        folders = [step.product.parent for step in needs]
        perform = partial(
            results.compare, folders, out=out, device=machine.device, force=machine.force
        )
        product, arguments = out / COMPARISON, {"to": target}
        return self._add(Step("transfer", target, needs[0].run, product, arguments, perform, needs))
