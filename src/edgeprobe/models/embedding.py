"""Sentence embeddings of short texts, for a baseline."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer
from transformers.utils.hub import cached_file

from edgeprobe.errors import Untestable, first_line
from edgeprobe.utils.arrays import Floats

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_BATCH = 32


@torch.inference_mode()
def embed(texts: Sequence[str], device: torch.device) -> tuple[Floats, str]:
    """Return unit vectors, (texts, 384), and the model's revision. It reads 512 tokens of each."""
    try:
        revision = Path(str(cached_file(MODEL, "config.json"))).parent.name
        tokenizer = AutoTokenizer.from_pretrained(
            MODEL, revision=revision, split_special_tokens=True
        )
        model = AutoModel.from_pretrained(MODEL, revision=revision, use_safetensors=True).to(device)
    except OSError as error:
        raise Untestable(f"{MODEL} cannot be loaded: {first_line(error)}") from error
    distinct, vectors = sorted(dict.fromkeys(texts), key=len), dict[str, Floats]()
    for start in range(0, len(distinct), _BATCH):
        batch = distinct[start : start + _BATCH]
        inputs = tokenizer(batch, padding=True, truncation=True, return_tensors="pt").to(device)
        sums = (model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1)
        vectors.update(zip(batch, torch.nn.functional.normalize(sums).cpu().numpy(), strict=True))
    return np.array([vectors[text] for text in texts]), revision
