"""Quantised checkpoints: which can be loaded, and how large they are."""

from copy import deepcopy
from typing import Any

from transformers import PreTrainedConfig
from transformers.quantizers.auto import AUTO_QUANTIZATION_CONFIG_MAPPING

from edgeprobe.errors import EdgeprobeError
from edgeprobe.models.location import Location


def quantization_method(config: PreTrainedConfig) -> str | None:
    if not (settings := _settings(config)):
        return None
    for bits in (4, 8):
        if settings.get(f"load_in_{bits}bit"):
            return f"bitsandbytes_{bits}bit"
    method = settings.get("quant_method") or "an unnamed method"
    return str(getattr(method, "value", method))


def check_quantization(config: PreTrainedConfig, files: Location) -> None:
    """Refuse a method that transformers does not know: it would load the bytes as weights."""
    method = quantization_method(config) or (files.file("hf_quant_config.json") and "modelopt")
    if method and method not in AUTO_QUANTIZATION_CONFIG_MAPPING:
        raise unknown_method(files.name, str(method))


def unknown_method(name: str, method: str) -> EdgeprobeError:
    return EdgeprobeError(
        f"{name} is quantised with {method}, which transformers cannot load. Give an unquantised "
        f"checkpoint, or one in {', '.join(sorted(AUTO_QUANTIZATION_CONFIG_MAPPING))}."
    )


def weight_bits(config: PreTrainedConfig) -> int | None:
    """Return the bits of one quantised weight, without its share of the scales."""
    if not (method := quantization_method(config)):
        return None
    settings = _settings(config)
    groups = (settings.get("config_groups") or {}).values()
    stated = [settings.get("bits"), *((g.get("weights") or {}).get("num_bits") for g in groups)]
    return int(next(filter(None, stated), 4 if "4" in method else 8))


def unquantised(config: PreTrainedConfig) -> PreTrainedConfig:
    plain = deepcopy(config)
    for part in (plain, plain.get_text_config()):
        vars(part).pop("quantization_config", None)
    return plain


def _settings(config: PreTrainedConfig) -> dict[str, Any]:
    configs = (getattr(c, "quantization_config", None) for c in (config, config.get_text_config()))
    settings: Any = next(filter(None, configs), {})
    return dict(settings if isinstance(settings, dict) else settings.to_dict())
