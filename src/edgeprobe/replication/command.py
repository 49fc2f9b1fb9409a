"""The `replicate` command as a function."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from edgeprobe import pipeline
from edgeprobe.errors import EdgeprobeError
from edgeprobe.replication.costs import costs
from edgeprobe.replication.outcomes import Outcomes, reason_of
from edgeprobe.replication.paper import beside_paper
from edgeprobe.replication.plan import Machine, Plan
from edgeprobe.replication.progress import Progress
from edgeprobe.replication.recipe import read_recipe
from edgeprobe.replication.sources import find_sources
from edgeprobe.replication.summary import summarise
from edgeprobe.results.files import as_saved, read_graphs, write_json
from edgeprobe.results.replication import Replication
from edgeprobe.store.identity import Identity
from edgeprobe.store.result_folder import ResultFolder
from edgeprobe.utils.files import StrPath
from edgeprobe.utils.masking import masking
from edgeprobe.utils.output import output

REPLICATION = "replication.json"


def replicate(
    recipe: StrPath,
    *,
    out: StrPath,
    model: StrPath | None = None,
    second_model: StrPath | None = None,
    data: StrPath | None = None,
    benchmarks: Iterable[str] = (),
    limit: int | None = None,
    server: str | None = None,
    second_server: str | None = None,
    concurrency: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    run_tool_code: bool = False,
    dry_run: bool = False,
    force: bool = False,
    show_secrets: bool = False,
) -> Any:
    """Run the paper's experiments as a recipe says, and write one page beside the paper's figures.

    The same call again goes on from what `out` holds. A benchmark that cannot be run is reported
    with its remedy, and the others go on.

    Args:
        recipe: "paper", "laptop", or a TOML file (docs/paper.md).
        model: A name on the hub or a folder, in place of the recipe's model.
        second_model: The same for the recipe's model of another family.
        data: A folder that holds the benchmarks' files. Nothing is then downloaded but models.
        benchmarks: Run only these. The page still shows what earlier calls finished.
        limit: At most so many tasks of each benchmark.
        server: An OpenAI-compatible server that runs the model for rollouts.
        second_server: One that runs the second model.
        concurrency: How many tasks are played at once against a server.
        scheduler: A Dask cluster, whose workers do the rollouts and the captures.
        run_tool_code: Allow ToolHop's Python functions to run.
        dry_run: Only list the steps. It loads no weights, and writes nothing to `out`.
        force: Replace runs in `out` that were made with other models or tasks.

    Returns:
        What `replication.json` holds. A dry run gives each step's tokens, memory and disk.

    Example:
        >>> replicate("laptop", out="runs/laptop")["claims"]
    """
    chosen = read_recipe(recipe).with_models(model, second_model).with_limit(limit)
    names, folder = chosen.choose(benchmarks), Path(data) if data else None
    if folder and not folder.is_dir():
        raise EdgeprobeError(f"{folder} is no folder. Give --data one that holds the benchmarks.")
    elsewhere = server, second_server, concurrency, scheduler
    machine = Machine(Path(out), device, *elsewhere, run_tool_code, force)
    name = Path(recipe).stem
    identity = Identity([[name]], {name})
    with masking(show_secrets):
        if not dry_run:
            # The folder is refused now, and not after hours of work.
            with output(machine.out, force=force):
                ResultFolder(machine.out, REPLICATION, identity)
        sources = {
            key: find_sources(benchmark, folder, may_download=key in names)
            for key, benchmark in chosen.benchmarks.items()
        }
        plan, progress = Plan(chosen, sources, machine), Progress(machine.out)
        progress.check(plan.steps(names))
        if dry_run:
            return costs(plan, progress, names)
        progress.perform(plan.steps(names))
        return _save(name, plan, progress, identity, show_secrets)


def _save(
    name: str, plan: Plan, progress: Progress, identity: Identity, show_secrets: bool
) -> Replication:
    from edgeprobe.report.replication import write_replication

    outcomes, machine = Outcomes(plan, progress), plan.machine
    ours = summarise(name, outcomes, progress)
    if not ours["runs"]:
        failures = filter(None, map(progress.failure, plan.steps(plan.recipe.benchmarks)))
        raise EdgeprobeError(
            f"No benchmark could be run, so there is no page. {next(failures, '')}"
        )
    replication = as_saved(beside_paper(ours))
    step = outcomes.main.analyses["paper"]
    main = None if reason_of(outcomes.of(step)) else outcomes.of(step)
    graphs = main and read_graphs(step.product.parent, main["about"])
    folders = [machine.out / run["folder"] for run in replication["runs"]]
    with pipeline.using_runs(folders, machine.out, machine.force, show_secrets):
        results = ResultFolder(machine.out, REPLICATION, identity)
        with results.saving():
            write_json(results.results, replication)
            write_replication(machine.out, replication, main, graphs)
    return replication
