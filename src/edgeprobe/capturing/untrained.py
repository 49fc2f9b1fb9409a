"""The random-init control: a run's own tokens and sites through seeded random weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from accelerate.utils import release_memory
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    PreTrainedConfig,
)

from edgeprobe.capturing.cluster import open_cluster
from edgeprobe.capturing.packing import unpack
from edgeprobe.capturing.runner import Local
from edgeprobe.capturing.shards import fill
from edgeprobe.errors import EdgeprobeError, first_line
from edgeprobe.models.cache_check import start_engine
from edgeprobe.models.engine import Engine
from edgeprobe.models.quantization import unquantised
from edgeprobe.store.folder import RunFolder
from edgeprobe.store.layout import MANIFEST, MODEL_CONFIG, RANDOM_INIT
from edgeprobe.store.manifest import read_manifest, write_manifest
from edgeprobe.store.writer import copy_inputs
from edgeprobe.utils.devices import choose_device
from edgeprobe.utils.files import sha256
from edgeprobe.utils.memory import memory_advice
from edgeprobe.utils.progress import log


@dataclass(frozen=True)
class RandomWeights:
    config: PreTrainedConfig
    seed: int
    dtype: str
    device: str

    def load(self) -> tuple[Engine, Callable[[], str]]:
        # The trained model must be gone before the free memory decides where this one goes.
        release_memory()
        config, device = unquantised(self.config), choose_device(self.device)
        gpus = list(range(torch.cuda.device_count())) if device.type == "cuda" else []
        with torch.random.fork_rng(devices=gpus):
            torch.manual_seed(self.seed)
            if device.type == "cpu":
                model = AutoModelForCausalLM.from_config(
                    config, dtype=self.dtype, trust_remote_code=False
                )
            else:
                model = drawn_in_place(
                    config, self.dtype, "auto" if self.device == "auto" else device
                )
        drawn = (weights for weights in model.parameters() if not weights.is_meta)
        samples = [weights.detach().flatten()[:16].float().cpu() for weights in drawn]
        revision = "random:" + sha256(torch.cat(samples).numpy().tobytes())
        return start_engine(model.eval(), owned=True), lambda: revision


def drawn_in_place(config: PreTrainedConfig, dtype: str, devices: Any) -> Any:
    """Load an empty checkpoint: transformers then draws each weight on the device that gets it."""
    kind: Any = MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
    own = config if isinstance(config, kind.config_class) else config.get_text_config()
    return kind.from_pretrained(
        None, config=own, state_dict={}, dtype=dtype, device_map=devices, use_kernels=False
    )


@memory_advice()
def capture_untrained(
    run: RunFolder, seed: int, device: str, scheduler: str | None = None
) -> RunFolder:
    """Capture the run's tokens with random weights, into a run folder inside the run's."""
    folder, trained = run.folder / RANDOM_INIT.format(seed=seed), run.manifest
    log.info("Random-init control: the same tokens through random weights")
    if whole := run.untrained(seed):
        return whole
    stored = read_manifest(folder) if (folder / MANIFEST).exists() else None
    with open_cluster(scheduler) as cluster:
        weights = RandomWeights(_config(run), seed, trained.model.dtype, device)
        runner = cluster.runner(weights) if cluster else Local(weights)
        if trained.model.quantization:
            log.warning("Random weights are not quantised, and need a full model's memory")
        changes = {"revision": runner.revision, "adapter": None, "quantization": None}
        info = trained.model.model_copy(update=changes)
        manifest = trained.model_copy(update={"model": info, "shards": ()})
        # Another torch may draw other weights from the seed; its vectors must not join the old.
        if stored and (stored.model, stored.tokens_sha256) == (info, manifest.tokens_sha256):
            manifest = stored
        write_manifest(folder, manifest)
        copy_inputs(run.folder, folder)
        fill(folder, manifest, unpack(run), runner)
    return RunFolder(folder)


def _config(run: RunFolder) -> PreTrainedConfig:
    path = run.folder / MODEL_CONFIG
    try:
        config: PreTrainedConfig = AutoConfig.from_pretrained(
            path, trust_remote_code=False, local_files_only=True
        )
    except (OSError, ValueError) as error:
        raise EdgeprobeError(
            f"Cannot read {path}: {first_line(error)} Start the same capture again to restore it."
        ) from error
    return config
