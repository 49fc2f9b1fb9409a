"""The fields of a request that make a server sample as the local policy does.

That is: temperature, then top-k, then top-p, and nothing else. Each server fills in what a request
leaves out with defaults of its own or of the model's, so the neutral values are sent too.
"""

import json
import re
from typing import Any

from edgeprobe.logs.trajectory import Sampling

# How `transformers serve` refuses a field. It reads top_k from `generation_config` instead.
_UNEXPECTED = "Unexpected fields in the request"


def extra_fields(sampling: Sampling) -> dict[str, Any]:
    """Return the fields of all servers at once. Most servers ignore those that are not theirs."""
    generation_config = {
        # A temperature alone leaves it greedy, unless the model's own settings ask for sampling.
        "do_sample": sampling.temperature > 0,
        "top_k": sampling.top_k,
        "min_p": None,
        "repetition_penalty": 1.0,
    }
    return {
        # SGLang refuses 0 for no limit.
        "top_k": sampling.top_k or -1,
        "min_p": 0,
        "frequency_penalty": 0,
        "presence_penalty": 0,
        "repetition_penalty": 1,
        # llama.cpp's own chain has six more samplers, and applies the temperature last.
        "samplers": ["temperature", "top_k", "top_p"],
        # For `transformers serve`.
        "generation_config": json.dumps(generation_config),
    }


def without_refused(fields: dict[str, Any], refusal: str) -> dict[str, Any]:
    """Drop the fields that a refusal names, but for a top_k that would then not be applied."""
    refused = set(re.findall(r"\w+", refusal))
    has_other_way = _UNEXPECTED in refusal and "generation_config" in fields.keys() - refused
    if fields.get("top_k", -1) > 0 and not has_other_way:
        refused.discard("top_k")
    return {name: value for name, value in fields.items() if name not in refused}
