"""Running a model over the calls that a folder still lacks, and storing them as they finish."""

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgeprobe.capturing.plan import plan_passes
from edgeprobe.capturing.runner import Runner
from edgeprobe.capturing.shares import divide
from edgeprobe.capturing.sites import CallSpans, flatten, span_names, spans_to_read
from edgeprobe.capturing.spans import SpanValues
from edgeprobe.errors import EdgeprobeError
from edgeprobe.models.loading import hub_kernels
from edgeprobe.store import checkpoints
from edgeprobe.store.folder import RunFolder
from edgeprobe.store.layout import ARGUMENT_SITE, ATTENTION, OUTPUT_SITE, POOLED_SPANS, Tensors
from edgeprobe.store.manifest import Manifest
from edgeprobe.store.writer import add_shard
from edgeprobe.utils.files import is_intact
from edgeprobe.utils.layers import pool
from edgeprobe.utils.progress import log, progress

SHARD_BYTES = 64 << 20


def fill(folder: Path, manifest: Manifest, calls: CallSpans, runner: Runner) -> None:
    manifest = _without_damaged_shards(folder, manifest)
    run, part = RunFolder(folder, manifest), manifest.part
    wanted = divide(calls, run.trajectories, part.of)[part.number - 1] if part else list(calls)
    done = {call for shard in manifest.shards for call in shard.calls}
    if done:
        log.info("%s of %s calls are already stored in %s", len(done), len(wanted), folder)
    if remaining := [call for call in wanted if call not in done]:
        calls = spans_to_read(calls, manifest)
        with _Writer(folder, manifest) as writer:
            for call, reads in _read_calls(run, calls, remaining, runner):
                writer.add(call, reads)


def _without_damaged_shards(folder: Path, manifest: Manifest) -> Manifest:
    intact = []
    for shard in manifest.shards:
        if is_intact(folder / shard.file, shard.sha256):
            intact.append(shard)
        else:
            log.warning("%s is missing or damaged; its calls are redone", folder / shard.file)
    return manifest.model_copy(update={"shards": tuple(intact)})


def _read_calls(
    run: RunFolder, calls: CallSpans, wanted: list[int], runner: Runner
) -> Iterator[tuple[int, dict[str, SpanValues]]]:
    names, spans, dtype = span_names(calls), flatten(calls), run.manifest.model.dtype

    def spans_of(share: list[int]) -> set[int]:
        chosen = set(share)
        return {index for index, (call, _) in enumerate(names) if call in chosen}

    plans = [plan_passes(spans, runner.limits).only(spans_of(wanted))]
    if not runner.limits.shares:
        log.warning(
            "This model's cache cannot be branched, so each context gets a slower full pass"
        )
    log.info("Capturing %s calls: %s tokens in %s", len(wanted), f"{plans[0].tokens:,}", dtype)
    if (count := runner.task_count(plans[0].tokens)) > 1:
        shares = divide({call: calls[call] for call in wanted}, run.trajectories, count)
        plans = [plans[0].only(spans_of(share)) for share in shares if share]

    partial: dict[int, dict[str, SpanValues]] = {}
    with progress("Capturing", sum(plan.tokens for plan in plans)) as advance:
        for index, read in runner.read(plans, advance):
            call, name = names[index]
            _check_finite(read.vectors, call, dtype)
            partial.setdefault(call, {})[name] = read
            if len(partial[call]) == len(calls[call]):
                reads = partial.pop(call)
                yield call, {name: reads[name] for name in calls[call]}


class _Writer:
    """Hashes and writes a shard while the model goes on. An error or Ctrl-C stores what is done."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._folder, self._manifest = folder, manifest
        self._finished: dict[int, Tensors] = {}
        self._heads = manifest.heads
        self._size, self._last_write = 0, time.monotonic()
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def __enter__(self) -> "_Writer":
        return self

    def __exit__(self, *_: object) -> None:
        with self._thread:
            self._flush()
            self._wait()

    def add(self, call: int, reads: Mapping[str, SpanValues]) -> None:
        self._finished[call], self._heads = _tensors_of(reads), reads["call-mean"].heads
        self._size += sum(tensor.nbytes for tensor in self._finished[call].values())
        if self._size >= SHARD_BYTES or time.monotonic() - self._last_write >= checkpoints.SECONDS:
            self._flush()

    def _flush(self) -> None:
        self._wait()
        finished, self._finished = self._finished, {}
        if finished:
            self._writing = self._thread.submit(self._write, finished)
        self._size, self._last_write = 0, time.monotonic()

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    def _write(self, finished: dict[int, Tensors]) -> None:
        software = self._manifest.software | hub_kernels()
        manifest = self._manifest.model_copy(update={"heads": self._heads, "software": software})
        self._manifest = add_shard(self._folder, manifest, finished)


def _tensors_of(reads: Mapping[str, SpanValues]) -> Tensors:
    """Return one call's rows of a shard."""
    tensors: Tensors = {name: read.vectors[None] for name, read in reads.items()}
    if values := [tensors.pop(name) for name in reads if name.startswith(f"{ARGUMENT_SITE}/")]:
        tensors |= {OUTPUT_SITE: tensors["output"], ARGUMENT_SITE: np.vstack(values)}
    if (attention := reads["call-mean"].attention) is not None:
        tensors |= {ATTENTION: attention, **{name: pool(tensors[name]) for name in POOLED_SPANS}}
    return tensors


def _check_finite(vectors: NDArray[np.float32], call: int, dtype: str) -> None:
    if not np.isfinite(vectors).all():
        raise EdgeprobeError(
            f"The model's residuals at call {call} are not finite in {dtype}. "
            "Capture into a new folder with --dtype bfloat16 or float32, or check the weights."
        )
