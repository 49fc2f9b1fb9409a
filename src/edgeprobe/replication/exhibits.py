"""Our figure for each of the paper's. A line's key names the paper's value, which comes later."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import mean, stdev

from edgeprobe.replication.outcomes import Outcomes, Part, at, estimate, lacking, reason_of
from edgeprobe.replication.plan import RunSteps
from edgeprobe.results.replication import Exhibit, Line
from edgeprobe.utils.layers import PAPER_DEPTHS

_SCORE, _GAP, _D, _SHIFT, _SHARE, _COUNT = ".3f", "+.3f", "+.2f", "+.2g", ".0%", "count"
GAIN = "position.transitive.residual_minus_baseline"
# Each is a label, the path in results.json, and the form.
_Lines = tuple[tuple[str, str, str], ...]
_TABLE_1: _Lines = (
    ("Edge probe", "direct", _SCORE),
    ("Random labels: mean", "random_label.uniform.mean", _SCORE),
    ("Random labels: maximum", "random_label.uniform.max", _SCORE),
    ("Against a scrambled oracle: d", "decoded.in_sample.scrambled.cohens_d", _D),
    ("Against another task's oracle: d", "decoded.in_sample.other_task.cohens_d", _D),
    ("Position only", "position", _SCORE),
    ("Probe + position", "position.joint", _SCORE),
    ("… its gain over position", "position.contribution", "+.4f"),
    ("Random init + position", "random_init.joint", _SCORE),
    ("… its gain over position", "random_init.contribution", _GAP),
    ("Surface form", "surface", _SCORE),
    ("… the probe's lead over it", "surface.residual_minus_baseline", _GAP),
    ("Scaffold", "scaffold", _SCORE),
    ("… what the probe adds to it", "scaffold.contribution", _GAP),
    ("MLP probe", "mlp", _SCORE),
    ("… its lead over the linear probe", "mlp.mlp_minus_linear", _GAP),
)
_CONTROLS: _Lines = (
    ("Trajectories with a pair", "about.counts.trajectories_with_pairs", _COUNT),
    ("Pairs", "about.counts.pairs", _COUNT),
    ("Direct edges", "about.counts.direct", _COUNT),
    ("Within tool pairs", "direct.within_tool_pair", _SCORE),
    ("Variant V0", "ablations.variants.V0", _SCORE),
    ("MLP on position", "mlp.position", _SCORE),
    ("Surface form, added to the probe", "surface.joint_minus_residual", _GAP),
    ("Gap that training makes", "random_init.training_gap", _GAP),
    ("Random init alone", "random_init", _SCORE),
    ("Random init, all layers", "random_init.all_layers", _SCORE),
    ("Random init, layer 0", "random_init.layer_0", _SCORE),
    ("Decoded graphs: median distance", "decoded.in_sample.median_distance", ".1f"),
    ("Typed oracle: precision against the run's", "typed_oracle.agreement.precision", _SCORE),
    ("Typed oracle: recall", "typed_oracle.agreement.recall", _SCORE),
    ("Typed oracle: edge probe", "typed_oracle.direct", _SCORE),
    ("Typed oracle: position only", "typed_oracle.position", _SCORE),
    ("Typed oracle: gain over position", "typed_oracle.position.contribution", _GAP),
)
_CHAINS: _Lines = (
    ("Transitive-only edges", "about.counts.transitive", _COUNT),
    ("Transitive probe", "transitive", _SCORE),
    ("Direct − transitive", "transitive.direct_minus_transitive", _GAP),
    ("Position only", "position.transitive", _SCORE),
    ("Probe − position", GAIN, _GAP),
    ("2 hops", "strata.hops.1.score", _SCORE),
    ("3+ hops", "strata.hops.2.score", _SCORE),
    # The strata of direct edges come first.
    ("2–3 calls", "strata.length.3.score", _SCORE),
    ("4–6 calls", "strata.length.4.score", _SCORE),
    ("7+ calls", "strata.length.5.score", _SCORE),
    ("Direct probe on reversed pairs", "ablations.reversed", _SCORE),
    ("Transitive consistency", "decoded.consistency_per_trajectory.observed", _SCORE),
    ("… if edges were independent", "decoded.consistency_per_trajectory.independent", _SCORE),
)
_USES: _Lines = (
    ("Failure from two calls: edges", "early_failure.horizons.2.edge", _SCORE),
    ("… position", "early_failure.horizons.2.position", _SCORE),
    ("… edges − position", "early_failure.horizons.2.position.edge_minus_this", _GAP),
    ("… each call's residual", "early_failure.horizons.2.per_call", _SCORE),
    ("Is an output used later", "used_later", _SCORE),
)
_OF_A_RUN: _Lines = (
    ("direct", "direct", _SCORE),
    ("transitive", "transitive", _SCORE),
    ("position only", "position.transitive", _SCORE),
    ("probe − position", GAIN, _GAP),
)
# The layers that the paper patches, and the number of blocks of its model, by the model's role.
_PATCHED: dict[str, dict[str, Sequence[int]]] = {
    "first": {"feature": PAPER_DEPTHS, "forward.layers": (0, 14, 41, 57)},
    "second": {"feature": (0, 20, 60, 78), "forward.layers": (0, 20, 60, 78)},
}
_BLOCKS = {"first": 64, "second": 80}


def exhibits(outcomes: Outcomes) -> list[Exhibit]:
    main, runs = outcomes.main, outcomes.plan.runs[outcomes.recipe.main]
    second = next((run for run in runs if run.is_second_model), None)
    seeds = [run for run in runs if not run.is_second_model]
    both = _analyses(outcomes, main)
    by_seed = "The seeds are matched to the paper's by their number."
    by_layer = "At the same share of each model's depth. The paper flips an AUROC under 0.5."
    perturbed = (
        "The paper sets a change in the distance from the oracle (for values) against a distance "
        "from the clean graph (for an emptied output). Our control takes off what an unchanged "
        "output moves, and sets the two on one measure."
    )
    return [
        _exhibit("table_1", "Table 1: direct edges", _lines(_TABLE_1, both)),
        _exhibit(
            "controls",
            "Further controls (§4.1, Appendices B and C)",
            [*_lines(_CONTROLS, both), *_other_oracles(outcomes, main)],
        ),
        _exhibit("table_4", "Table 4: layer by layer", _layers(both), by_layer),
        _exhibit("chains", "Transitive edges (§4.2.1, Appendix D)", _lines(_CHAINS, both)),
        _exhibit("table_3", "Table 3: rollout seeds", _seeds(outcomes, seeds), by_seed),
        _exhibit(
            "second_model",
            "The second model (Appendix D)",
            _lines(_OF_A_RUN, _analyses(outcomes, second), "second.", "Second model: "),
        ),
        _exhibit("uses", "Uses (Appendix D)", [*_lines(_USES, both), *_transfers(outcomes)]),
        _exhibit("perturbed", "Changed outputs (§4.1.2)", _perturbed(outcomes), perturbed, False),
        *_patch_tables(outcomes, main, "first", (5, 6)),
        *_patch_tables(outcomes, second, "second", (7, 8)),
    ]


def _exhibit(
    name: str, title: str, lines: Iterable[Line], note: str = "", is_reanalysed: bool = True
) -> Exhibit:
    return Exhibit(
        name=name, title=title, note=note, has_strict_analysis=is_reanalysed, lines=list(lines)
    )


def _line(key: str, label: str, form: str, ours: Part, strict: Part = None, *more: str) -> Line:
    """Make a line of parts of results. A part is None where its column has no such figure."""
    reasons = [reason_of(part) for part in (ours, strict) if part is not None]
    remarks = dict.fromkeys(filter(None, reasons if all(reasons) else [*reasons, *more]))
    return Line(
        key=key,
        label=label,
        form=form,
        paper=None,
        ours=estimate(ours),
        strict=estimate(strict),
        remark="; ".join(remarks),
    )


def _analyses(outcomes: Outcomes, run: RunSteps | None) -> list[Part]:
    return [outcomes.of(run.analyses[kind] if run else None) for kind in ("paper", "strict")]


def _power(ours: Part, strict: Part = None) -> str:
    """Say which of two results is underpowered, if any."""
    is_weak, is_strict_weak = (
        part is not None and bool(part.get("status") == "underpowered" or part.get("underpowered"))
        for part in (ours, strict)
    )
    return "underpowered" if is_weak else "the stricter is underpowered" * is_strict_weak


def _lines(lines: _Lines, analyses: list[Part], key: str = "", label: str = "") -> Iterator[Line]:
    for name, path, form in lines:
        ours, strict = (at(results, path) for results in analyses)
        target = "transitive" if "transitive" in path else "direct"
        power = "" if form == _COUNT else _power(*(at(results, target) for results in analyses))
        yield _line(key + path, label + name, form, ours, strict, power)


def _other_oracles(outcomes: Outcomes, run: RunSteps) -> Iterator[Line]:
    for oracle in outcomes.recipe.benchmarks[outcomes.recipe.main].other_oracles:
        results = outcomes.of(run.analyses[oracle])
        for label, path, form in (
            ("direct edges", "about.counts.direct", _COUNT),
            ("edge probe", "direct", _SCORE),
            ("gain over position", "position.contribution", _GAP),
        ):
            label = f"{oracle.capitalize()} oracle: {label}"
            yield _line(f"{oracle}.{path}", label, form, at(results, path))


def _nearest(entries: Part, depth: float, blocks: Part) -> Part:
    """Return the entry, of some by layer, that is nearest to a share of the model's depth."""
    if reason_of(entries):
        return entries
    return min(entries, key=lambda entry: abs(entry["layer"] - round(depth * blocks)))


def _layer_label(layer: int, entry: Part) -> str:
    is_other = not reason_of(entry) and entry["layer"] != layer
    return f"layer {layer} (here {entry['layer']})" if is_other else f"layer {layer}"


def _layers(analyses: list[Part]) -> Iterator[Line]:
    for target in ("direct", "transitive"):
        power = _power(*(at(results, target) for results in analyses))
        for layer in PAPER_DEPTHS:
            ours, strict = (
                _nearest(
                    at(results, "layers.profile"), layer / 64, at(results, "about.model.blocks")
                )
                for results in analyses
            )
            label = f"{target.capitalize()}, {_layer_label(layer, ours)}"
            scores = at(ours, target), at(strict, target)
            yield _line(f"layers.{target}.{layer}", label, _SCORE, *scores, power)


def _seeds(outcomes: Outcomes, runs: list[RunSteps]) -> Iterator[Line]:
    by_run = [_analyses(outcomes, run) for run in runs]
    for run, analyses in zip(runs, by_run, strict=True):
        if run.seed is not None:
            yield from _lines(_OF_A_RUN[1:], analyses, f"seed {run.seed}.", f"Seed {run.seed}: ")

    def over_seeds(parts: list[Part]) -> tuple[Part, Part]:
        """All seeds must have the figure, since a mean of the testable ones would flatter."""
        values = [figure["value"] for figure in map(estimate, parts) if figure]
        if len(values) == len(parts) > 1:
            return mean(values), stdev(values)
        reason = lacking(next(filter(None, map(reason_of, parts)), "it takes two rollout seeds"))
        return reason, reason

    for name, path, form in (*_OF_A_RUN[:2], _OF_A_RUN[3]):
        ours, strict = (over_seeds([at(both[side], path) for both in by_run]) for side in (0, 1))
        yield _line(f"mean.{path}", f"Mean: {name}", form, ours[0], strict[0])
        yield _line(f"sd.{path}", "… its SD", _SCORE, ours[1], strict[1])


def _transfers(outcomes: Outcomes) -> Iterator[Line]:
    for (source, target), steps in outcomes.plan.transfers.items():
        # The first way leads from the first run to the second.
        ours, strict = (at(outcomes.of(steps[kind]), "transfer.0") for kind in ("paper", "strict"))
        label = f"Transfer from {source} to {target}"
        yield _line(
            f"transfer.{source}.{target}", label, _SCORE, ours, strict, _power(ours, strict)
        )


def _perturbed(outcomes: Outcomes) -> Iterator[Line]:
    recipe = outcomes.recipe
    for name, (run, *_) in outcomes.plan.runs.items():
        if not (perturb := recipe.benchmarks[name].perturb) and name != recipe.main:
            continue
        result, lines = (
            outcomes.counterfactual(run),
            list[tuple[str, str, str | None, str | None]](),
        )
        mode = "live" if perturb and perturb.live else "teacher-forced"
        for kind in perturb.kinds if perturb else ("swap", "empty"):
            own, contrast = f"kinds.{kind}", f"structure_minus_value.{kind}"
            shift = f"{own}.plan_shift"
            lines += [
                (f"{kind}: trajectories, {mode}", _COUNT, f"{own}.trajectories", None),
                (f"{kind}: d, distance from the oracle", _D, f"{own}.oracle_distance", None),
                (f"{kind}: d, distance from the clean graph", _D, f"{shift}_paper", shift),
                (f"{kind}: drift AUROC", _SCORE, f"{own}.drift_auroc", None),
            ]
            if kind not in ("empty", "none"):
                lines.append((f"{kind}: values used later", _COUNT, f"{own}.effective_n", None))
                lines.append((f"empty − {kind}: d", _D, None, contrast))
            if perturb and perturb.live:
                lines.append((f"{kind}: solved before", _COUNT, f"{own}.reward.clean", None))
                lines.append((f"{kind}: solved after", _COUNT, f"{own}.reward.perturbed", None))
        for label, form, path, controlled in lines:
            ours, strict = (at(result, own) if own else None for own in (path, controlled))
            key = f"{name}.{path or controlled}"
            yield _line(key, f"{name}, {label}", form, ours, strict, _power(result))


def _patch_tables(
    outcomes: Outcomes, run: RunSteps | None, role: str, numbers: tuple[int, int]
) -> Iterator[Exhibit]:
    blocks = at(_analyses(outcomes, run)[0], "about.model.blocks")
    oracles = [None, *filter(None, run.patches if run else ())]

    def lines(path: str) -> Iterator[Line]:
        for oracle in oracles if path == "feature" else [None]:
            patching = outcomes.patching(run, oracle) if run else outcomes.of(None)
            key, power = f"{role}.{oracle or 'own'}.{path}", _power(patching)
            named = f"{oracle.capitalize()} oracle, " if oracle else ""
            counted = at(patching, "patched" if path == "feature" else "forward.pairs")
            yield _line(f"{key}.pairs", f"{named}minimal pairs".capitalize(), _COUNT, counted)
            for layer in _PATCHED[role][path]:
                shift = _nearest(at(patching, path), layer / _BLOCKS[role], blocks)
                label = f"{named}{_layer_label(layer, shift)}".capitalize()
                shifts = at(shift, "donor"), at(shift, "beyond_control")
                yield _line(f"{key}.{layer}", label, _SHIFT, *shifts, power)
                if not oracle:
                    share = at(shift, "share_toward_donor")
                    yield _line(f"{key}.{layer}.share", "… pairs toward the donor", _SHARE, share)
            if path != "feature":
                deepest = _nearest(at(patching, "forward.behaviour"), 1, blocks)
                label = "Calls that move to the donor's edge, at the deepest layer"
                yield _line(f"{key}.moved", label, _COUNT, at(deepest, "moved_toward_donor"))

    note = (
        "The probe's probability, toward the donor's label. Our control takes off what a donor "
        "with the recipient's own label does."
    )
    for number, path, what in zip(
        numbers, _PATCHED[role], ("feature-level", "forward-hook"), strict=True
    ):
        title = f"Table {number}: {what} patching of the {role} model"
        yield _exhibit(f"table_{number}", title, lines(path), note, is_reanalysed=False)
