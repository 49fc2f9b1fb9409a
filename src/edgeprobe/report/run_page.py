"""The report stage: a run's page."""

from pathlib import Path

from edgeprobe.graphs.pairs import TARGETS
from edgeprobe.report.explorer import best_scorer, scored_explorer
from edgeprobe.report.limits import limits_table
from edgeprobe.report.overview import overview
from edgeprobe.report.page import Sections, write_page
from edgeprobe.report.sections import (
    arcs,
    charts,
    claims,
    counterfactual,
    details,
    finding,
    own,
    patching,
    provenance,
    relational,
    sources,
    steering,
)
from edgeprobe.report.sections.headline import headline
from edgeprobe.results.files import read_graphs, read_results
from edgeprobe.results.run import probe_of
from edgeprobe.utils.progress import log


def write_report(folder: Path) -> Path:
    results = read_results(folder)
    about = results["about"]
    graphs = read_graphs(folder, about)
    if graphs is None and probe_of(results, "direct"):
        log.warning("%s holds no graphs for these results, so the report has no explorer", folder)
    sections: Sections = {
        "The ladder": [
            *charts.ladder(results),
            finding.ladder(results),
            finding.baselines(results),
            finding.oracles(results),
        ],
        "The probe and its baselines": [
            "The paper's main comparison: its probe, against scorers that need no trained model.",
            *charts.scorers(results),
            headline(results, "direct"),
            *charts.nulls(results),
            details.controls(results),
            details.ablations(results),
        ],
        "Naming the source": [
            "Where one tool was called several times, can a scorer tell which call was the source?",
            *relational.scorers(results),
            sources.sources(results),
            sources.kinds(results),
            sources.bilinear(results),
            *relational.heads(results),
            sources.saved_probe(results),
        ],
        "Layer by layer": [
            "The paper's probe, trained on one layer at a time, shows where edges can be read.",
            *charts.layer_profile(results),
            details.layers(results),
        ],
        "Chains of calls": [
            "If call A feeds B, and B feeds C, the pair A and C is a transitive-only edge.",
            *claims.saved(results, "transitive"),
            headline(results, "transitive"),
            *(arcs.closure(graphs) if graphs else ()),
            details.strata(results, "hops", "By number of hops"),
            details.strata(results, "length", "By trajectory length"),
            details.strata(results, "tool_pair", "By tool pair"),
        ],
        "Whole graphs": [
            "A decoded graph has an edge wherever the probe's score reaches a threshold.",
            *claims.decoded(results),
            details.decoded(results),
            *(arcs.decoded(results, graphs) if graphs else ()),
            details.alternatives(results),
            details.consistency(results),
        ],
        "Matching ids only": [
            "The main tables again, under a stricter oracle: an edge is an id that is passed on.",
            *claims.saved(results, "typed_oracle"),
            *(details.typed_oracle(results, target) for target in TARGETS),
        ],
        "Predicting ahead": [
            *claims.saved(results, "early_failure"),
            details.early_failure(results),
            details.used_later(results),
        ],
        "Changed outputs": [
            counterfactual.CHANGED_OUTPUTS,
            *claims.counterfactuals(results),
            *counterfactual.distances(results),
            *counterfactual.counterfactual_tables(results),
            *arcs.perturbed(results),
        ],
        "Patching": [
            patching.PATCHING,
            *claims.patching(results),
            *patching.patch_profile(results),
            *patching.patching_tables(results),
        ],
        "Steering": [
            steering.STEERING,
            *claims.steering(results),
            *steering.steering_map(results),
            steering.steering_table(results),
            steering.knockout_table(results),
        ],
        "Your own": [*own.findings(results), own.scorers(results), *own.experiments(results)],
        "Limits": [limits_table(results)],
        "What was left out": [provenance.skipped(results)],
        "Repeating this run": [provenance.record(results)],
    }
    explorer = (
        scored_explorer(graphs, best_scorer(results)) if graphs and graphs["scores"] else None
    )
    opening, commands = overview(results), provenance.commands(results)
    title = about["model"]["name"]
    return write_page(folder, sections, title, [opening.scope], (), explorer, opening, commands)
