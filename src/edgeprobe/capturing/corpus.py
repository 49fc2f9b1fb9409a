"""The capture stage: start a run folder or go on with one."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from edgeprobe.capturing.cluster import open_cluster
from edgeprobe.capturing.cost import empty_model
from edgeprobe.capturing.packing import pack_argument_names, pack_layouts, pack_tokens
from edgeprobe.capturing.repeating import check_repeats, machine_of
from edgeprobe.capturing.runner import Local
from edgeprobe.capturing.shards import fill
from edgeprobe.capturing.shares import divide
from edgeprobe.capturing.sites import CallSpans, Site, site_spans
from edgeprobe.errors import EdgeprobeError, OtherInput, OtherRun
from edgeprobe.logs.corpus import Corpus
from edgeprobe.logs.trajectory import to_json_lines, trajectories_sha256
from edgeprobe.models.choice import ModelChoice, TemplateChoice
from edgeprobe.models.loading import Checkpoint, TrainedWeights, find_checkpoint
from edgeprobe.models.templates.render import render_calls
from edgeprobe.models.templates.template import chosen_template
from edgeprobe.store.folder import RunFolder
from edgeprobe.store.layout import (
    ARGUMENT_NAMES,
    LAYOUTS,
    MANIFEST,
    MODEL_CONFIG,
    SHARD_KEYS,
    SITES,
    TOKENS,
    TRAJECTORIES,
)
from edgeprobe.store.manifest import Manifest, Part, manifest_or_none, read_manifest, write_manifest
from edgeprobe.store.writer import writing
from edgeprobe.utils.files import sha256, write_atomically
from edgeprobe.utils.memory import memory_advice
from edgeprobe.utils.progress import log
from edgeprobe.utils.text import name_of


@memory_advice()
def capture_corpus(
    corpus: Corpus,
    choice: ModelChoice,
    folder: Path,
    *,
    relational: bool = True,
    site: Site | None = None,
    part: Part | None = None,
    scheduler: str | None = None,
) -> None:
    if scheduler and choice.loaded is not None:
        raise EdgeprobeError("A cluster's workers load the model themselves. Give its name.")
    if (folder / MANIFEST).exists():
        made = read_manifest(folder).model
        choice = choice.pinned(made.name, made.revision)
    with open_cluster(scheduler) as cluster:
        checkpoint = find_checkpoint(choice)
        dtype = cluster.dtype(choice.dtype, choice.device) if cluster else checkpoint.dtype(choice)
        # A bad template or argument is refused before the folder is made.
        chosen_template(checkpoint.tokenizer, choice.template)
        with writing(folder):
            stored = manifest_or_none(folder)
            if stored and choice.dtype == "auto" and choice.loaded is None:
                dtype = stored.model.dtype
            manifest, calls = _prepare(
                corpus, checkpoint, choice.template, dtype, folder, stored, relational, site, part
            )
            check_repeats(RunFolder(folder, manifest), checkpoint, choice.device)
            if checkpoint.loaded is not None and not manifest.loaded_on:
                # It is stored with the next shard, which is the first that this model makes.
                machine = machine_of(checkpoint.loaded.device)
                manifest = manifest.model_copy(update={"loaded_on": machine})
            # A worker has a working directory of its own.
            name = str(path.resolve()) if (path := Path(choice.name)).is_dir() else choice.name
            weights = TrainedWeights(name, manifest.model.revision, dtype, choice.device)
            local = Local(replace(weights, checkpoint=checkpoint))
            runner = cluster.runner(weights, manifest.model.revision) if cluster else local
            fill(folder, manifest, calls, runner)


def _prepare(
    corpus: Corpus,
    checkpoint: Checkpoint,
    template: TemplateChoice,
    dtype: str,
    folder: Path,
    stored: Manifest | None,
    relational: bool,
    site: Site | None,
    part: Part | None,
) -> tuple[Manifest, CallSpans]:
    """Render the calls and write all but the residuals, unless the folder holds another run."""
    model = checkpoint.describe(dtype, checkpoint.revision)
    input_sha256 = trajectories_sha256(corpus.trajectories)
    sites = (*SITES, name_of(site, SHARD_KEYS)) if site else SITES
    if stored:
        if stored.sites != sites:
            raise _mixing(folder, f"set of sites ({', '.join(stored.sites)})")
        if stored.model.revision != model.revision:
            raise _mixing(folder, f"model ({stored.model.name}, revision {stored.model.revision})")
        if stored.model.dtype != dtype:
            raise _mixing(folder, f"dtype ({stored.model.dtype})")
        if stored.trajectories_sha256 != input_sha256:
            raise _mixing(folder, "input (other logs, tool schemas or limit)", OtherInput)

    rendering = render_calls(checkpoint.tokenizer, corpus.trajectories, template, model.revision)
    calls = site_spans(rendering.calls, model.context_length, site)
    left_out = tuple(call for call in range(len(rendering.calls)) if call not in calls)
    rendering.notes["calls beyond the model's context length (left out)"] = len(left_out)
    tokens, layouts = pack_tokens(calls, len(rendering.calls), len(sites)), pack_layouts(calls)
    for adaptation in rendering.template.adaptations:
        log.info("Template: %s", adaptation)
    for note, count in (+rendering.notes).items():
        log.warning("%s: %s", note, count)

    if stored:
        if stored.template.sha256 != rendering.template.sha256:
            raise _mixing(folder, "chat template")
        if stored.template.arguments != rendering.template.arguments:
            raise _mixing(folder, f"set of template arguments ({stored.template.arguments})")
        same_layouts = stored.layouts_sha256 in (None, sha256(layouts))
        if stored.tokens_sha256 != sha256(tokens) or not same_layouts:
            raise _mixing(folder, "tokenizer or rendering" + " (or code of the site)" * bool(site))
        manifest = stored.model_copy(update={"inputs": tuple(corpus.files)})
    else:
        if part:
            own = divide(calls, corpus.trajectories, part.of)[part.number - 1]
            part = part.model_copy(update={"calls": len(own)})
        manifest = Manifest(
            software={name: version(name) for name in ("edgeprobe", "torch", "transformers")},
            model=model,
            template=rendering.template,
            inputs=tuple(corpus.files),
            trajectories_sha256=input_sha256,
            tokens_sha256=sha256(tokens),
            layouts_sha256=sha256(layouts) if relational else None,
            has_edge_sites=relational,
            calls=len(rendering.calls),
            left_out=left_out,
            on_policy=rendering.on_policy,
            sites=sites,
            notes={**corpus.notes, **+rendering.notes},
            part=part,
        )
    sized = empty_model(checkpoint.config) if checkpoint.loaded is None else checkpoint.loaded
    manifest = manifest.model_copy(update={"parameters": sized.num_parameters()})
    # The manifest goes first: it is what marks the folder as ours.
    write_manifest(folder, manifest)
    write_atomically(folder / TRAJECTORIES, to_json_lines(corpus.trajectories))
    write_atomically(folder / TOKENS, tokens)
    if manifest.layouts_sha256:
        write_atomically(folder / LAYOUTS, layouts)
    if manifest.has_edge_sites:
        write_atomically(folder / ARGUMENT_NAMES, pack_argument_names(rendering.calls))
    write_atomically(folder / MODEL_CONFIG, checkpoint.config.to_json_string().encode())
    return manifest, calls


def _mixing(folder: Path, what: str, error: type[OtherRun] = OtherRun) -> OtherRun:
    return error(
        f"{folder} holds a run with a different {what}. It is unchanged. Repeat the original "
        "command to go on with it, or choose another --out folder."
    )
