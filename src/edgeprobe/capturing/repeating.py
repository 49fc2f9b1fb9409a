"""Checking that a model still gives the vectors that a run folder holds.

A loaded model can be changed in ways that its weights do not show, as by a forward hook.
"""

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from edgeprobe.capturing.packing import unpack
from edgeprobe.capturing.plan import plan_passes
from edgeprobe.capturing.sites import flatten, span_names, spans_to_read
from edgeprobe.capturing.spans import read_spans
from edgeprobe.errors import EdgeprobeError
from edgeprobe.models.engine import Engine
from edgeprobe.models.loading import Checkpoint
from edgeprobe.store.folder import RunFolder
from edgeprobe.store.layout import SITES
from edgeprobe.utils.files import is_intact

# Relative errors. On one machine the same passes give the same bits, in any dtype. Between
# machines, float32 stays within the first bound, and 16-bit numbers within the second.
_SAME, _ROUNDED = 3e-4, 0.1


def machine_of(device: torch.device) -> str:
    """Name what decides how a model's sums are rounded."""
    processor = f"{torch.backends.cpu.get_cpu_capability()} on {torch.get_num_threads()} threads"
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else processor
    versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
    return f"{device.type} ({name}), {versions}"


def check_repeats(run: RunFolder, checkpoint: Checkpoint, device: str) -> None:
    """Refuse a model that gives other vectors for the stored call with the longest context.

    Where both the run and this command load the model by name, its revision says all.
    """
    manifest, dtype = run.manifest, run.manifest.model.dtype
    if checkpoint.loaded is None and manifest.loaded_on is None:
        return
    shards = (
        shard for shard in manifest.shards if is_intact(run.folder / shard.file, shard.sha256)
    )
    if not (calls := [call for shard in shards for call in shard.calls]):
        return
    call = max(calls, key=lambda call: len(run.span(call, "call-end")[0]))
    engine = checkpoint.engine(device, dtype)
    has_moved = manifest.loaded_on not in (None, machine_of(engine.model.device))
    vectors = _read_again(run, call, engine)
    error = _relative_error(vectors, np.stack([run.call_vectors(call, site) for site in SITES]))
    if error <= (_ROUNDED if has_moved and dtype != "float32" else _SAME):
        return
    # Some kernels round differently each time.
    if error <= min(3 * _relative_error(vectors, _read_again(run, call, engine)), _ROUNDED):
        return
    remedy = "give the model as it was" if manifest.loaded_on else "give the model by its name"
    raise EdgeprobeError(
        f"{run.folder} holds a run of a model that behaves differently: the vectors of call {call} "
        f"differ by {error:.2%}. The weights are the same, so the cause may be a hook, a changed "
        f"module or another device. Choose another folder for this model, or {remedy}."
    )


def _read_again(run: RunFolder, call: int, engine: Engine) -> NDArray[np.float32]:
    """Return a call's vectors, (sites, L+1, d), from the very passes that the capture ran."""
    calls = spans_to_read(unpack(run), run.manifest)
    names = span_names(calls)
    wanted = [names.index((call, site)) for site in SITES]
    reads = dict(read_spans(engine, plan_passes(flatten(calls), engine.limits).only(wanted)))
    return np.stack([reads[index].vectors for index in wanted])


def _relative_error(vectors: NDArray[np.float32], stored: NDArray[np.float32]) -> float:
    """Return the largest over sites and layers."""
    errors, sizes = (np.linalg.norm(some, axis=-1) for some in (vectors - stored, stored))
    return float((errors / np.maximum(sizes, np.finfo(np.float32).tiny)).max())
