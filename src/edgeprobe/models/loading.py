"""Finding a Hugging Face model, naming it exactly, and loading it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING

from edgeprobe.errors import EdgeprobeError, first_line
from edgeprobe.models.cache_check import start_engine
from edgeprobe.models.choice import ModelChoice
from edgeprobe.models.engine import Engine
from edgeprobe.models.location import WITH_ADAPTER, Location, locate
from edgeprobe.models.quantization import check_quantization, quantization_method, unknown_method
from edgeprobe.models.revision import revision_in_memory, revision_of_adapter, revision_of_folder
from edgeprobe.store.manifest import AdapterInfo, ModelInfo
from edgeprobe.utils.devices import choose_device, choose_dtype
from edgeprobe.utils.memory import memory_advice

# Only quantised checkpoints have weights with these endings.
_SCALES = ("weight_scale", "weight_scale_inv", "input_scale", ".scales", "qweight")


@dataclass(frozen=True)
class Checkpoint:
    """A model's name, configuration and tokenizer. Its weights are loaded by `engine`."""

    name: str
    base: Location
    adapter: Location | None
    config: PreTrainedConfig
    tokenizer: PreTrainedTokenizerBase
    # The user's own, which is used where it is and left as it is.
    loaded: PreTrainedModel | None = None

    @property
    def revision(self) -> str:
        return WITH_ADAPTER.join(self._revisions)

    @cached_property
    def _revisions(self) -> list[str]:
        """The full model's, and then any adapter's."""
        with _loading(self.name):
            if self.loaded is not None:
                return [revision_in_memory(self.loaded)]
            revisions = [self.base.commit or revision_of_folder(Path(self.base.name))]
            if self.adapter:
                revisions.append(
                    self.adapter.commit or revision_of_adapter(Path(self.adapter.name))
                )
            return revisions

    def dtype(self, choice: ModelChoice) -> str:
        if self.loaded is None:
            return choose_dtype(choice.dtype, choose_device(choice.device))
        if choice.dtype not in ("auto", own := str(self.loaded.dtype).removeprefix("torch.")):
            raise EdgeprobeError(f"The model is loaded in {own}. Load it in {choice.dtype}.")
        return own

    def describe(self, dtype: str, revision: str = "") -> ModelInfo:
        text, adapter = self.config.get_text_config(), None
        if self.adapter:
            of_base, _, own = revision.partition(WITH_ADAPTER)
            adapter = AdapterInfo(revision=own, base=self.base.name, base_revision=of_base)
        return ModelInfo(
            name=self.name,
            revision=revision,
            dtype=dtype,
            blocks=text.num_hidden_layers,
            width=text.hidden_size,
            context_length=getattr(text, "max_position_embeddings", None),
            adapter=adapter,
            quantization=quantization_method(self.config),
        )

    def engine(self, device: str, dtype: str, *, with_head: bool = False) -> Engine:
        """Load the model. `auto` spreads it over all GPUs, and the rest over main memory."""
        if self.loaded is not None:
            return start_engine(self.loaded)
        chosen = choose_device(device)
        with _loading(self.name):
            loaded: Any = AutoModelForCausalLM.from_pretrained(
                self.base.name,
                revision=self.base.commit,
                dtype=getattr(torch, dtype),
                device_map="auto" if device == "auto" and chosen.type == "cuda" else chosen,
                use_safetensors=True,
                trust_remote_code=False,
                # On CUDA, transformers would swap in kernels that it downloads from the hub.
                use_kernels=False,
                output_loading_info=True,
                # An adapter that transformers finds by itself replaces the report on the base.
                adapter_kwargs={"subfolder": "no-adapter"} if self.adapter else None,
            )
            model, report = loaded
            self._check_weights(report, with_head)
            if self.adapter:
                where = {"revision": self.adapter.commit}
                report = model.load_adapter(self.adapter.name, adapter_kwargs=where).to_dict()
                self._check_weights(report, with_head)
        return start_engine(model.eval(), owned=True)

    def _check_weights(self, report: dict[str, Any], with_head: bool) -> None:
        """Refuse missing or unused weights, of which transformers only warns."""
        unused = sorted(report["unexpected_keys"])
        if any(key.endswith(_SCALES) for key in unused) and not quantization_method(self.config):
            raise unknown_method(self.name, "a method that its config.json does not name")
        if stray := [key for key in unused if "lora_" in key]:
            raise EdgeprobeError(
                f"The LoRA weights of {self.name}, such as {stray[0]}, fit no part of "
                f"{self.base.name}. Give the adapter with its own base, or merge the two."
            )
        # A capture never runs the head.
        missing = sorted(key for key in report["missing_keys"] if with_head or "lm_head" not in key)
        if missing:
            raise EdgeprobeError(
                f"The model {self.name} lacks {len(missing)} weights, such as {missing[0]}. "
                "Give a complete checkpoint."
            )


@dataclass(frozen=True)
class TrainedWeights:
    name: str
    revision: str
    dtype: str
    device: str
    # A cluster's workers find their own.
    checkpoint: Checkpoint | None = None

    def load(self) -> tuple[Engine, Callable[[], str]]:
        checkpoint = self.checkpoint or find_checkpoint(
            ModelChoice(self.name, revision=self.revision)
        )
        return checkpoint.engine(self.device, self.dtype), lambda: checkpoint.revision


def find_checkpoint(choice: ModelChoice) -> Checkpoint:
    name, loaded, tokenizer = choice.name, choice.loaded, choice.tokenizer
    if loaded is not None and not (hasattr(loaded, "generate") and tokenizer is not None):
        raise EdgeprobeError(
            "Give a model's name, or a model from AutoModelForCausalLM together with tokenizer=."
        )
    if loaded is not None and hasattr(loaded, "get_base_model"):
        # PEFT's wrapper passes its arguments on to the model, which holds the LoRA layers.
        wrapper: Any = loaded
        if wrapper.active_peft_config.is_prompt_learning:
            raise EdgeprobeError("This adapter adds tokens to each prompt, which is not supported.")
        loaded = wrapper.get_base_model()
    if loaded is not None and choice.revision:
        raise EdgeprobeError("A loaded model is used as it is. Drop revision=.")
    with _loading(name):
        if loaded is None:
            base, adapter = locate(name, choice.revision)
            config = AutoConfig.from_pretrained(
                base.name, revision=base.commit, trust_remote_code=False
            )
            check_quantization(config, base)
        else:
            base, adapter, config = Location(name), None, loaded.config
        is_known = loaded is not None or type(config) in MODEL_FOR_CAUSAL_LM_MAPPING
        if not is_known or config.is_encoder_decoder:
            raise ValueError(f"{config.model_type} is no causal language model")
        if tokenizer is None:
            # A fine-tune may have changed the tokenizer or its template.
            files = adapter if adapter and adapter.file("tokenizer_config.json") else base
            tokenizer = AutoTokenizer.from_pretrained(
                files.name, revision=files.commit, trust_remote_code=False
            )
        if not tokenizer.is_fast or not tokenizer("a call", add_special_tokens=False)["input_ids"]:
            raise ValueError("it has no tokenizer that gives character offsets")
    return Checkpoint(name, base, adapter, config, tokenizer, loaded)


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        with memory_advice():
            yield
    except EdgeprobeError:
        raise
    except ImportError as error:  # A quantisation method's own package.
        raise EdgeprobeError(
            f"Cannot load the model {name}: {' '.join(str(error).split())}"
        ) from error
    except Exception as error:  # The hub client, safetensors and transformers share no base class.
        raise EdgeprobeError(
            f"Cannot load the model {name}: {first_line(error).rstrip('.')}. Give the name of a "
            "causal model on the Hugging Face Hub (after `hf auth login` if it is gated), or a "
            "folder with its config.json, tokenizer and safetensors weights."
        ) from error


def hub_kernels() -> dict[str, str]:
    """Return the revisions of the kernels that this process has taken from the hub.

    Some quantisation methods cannot do without them, and a user's own model may have them.
    """
    loaded: list[Any] = getattr(sys.modules.get("kernels"), "get_loaded_kernels", list)()
    return {k.repo_info.repo_id: str(k.repo_info.revision) for k in loaded if k.repo_info}
