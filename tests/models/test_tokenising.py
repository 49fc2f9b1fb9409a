"""Tokenising from the last shared special token, against tokenising the whole text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SMOLLM2
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from edgeprobe.models.templates.quoting import structure_tokens
from edgeprobe.models.templates.tokenising import Tokeniser

WORDS = [
    "<|im_start|>",
    "<|im_end|>",
    "<|im_",
    "<|im_end|>!",
    " ",
    "\n",
    "the",
    " cat",
    "é",
    "😀",
    "1",
]
TEXTS = st.lists(st.sampled_from(WORDS), max_size=25).map("".join)


@pytest.fixture(scope="module", params=["bytes", "first space", "stripping"])
def tokenizer(request):
    if request.param == "bytes":
        return AutoTokenizer.from_pretrained(SMOLLM2)
    core = Tokenizer(models.BPE(unk_token="?"))
    core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    core.train_from_iterator(WORDS, trainers.BpeTrainer(special_tokens=["?"], show_progress=False))
    strips = dict.fromkeys(("lstrip", "rstrip"), request.param == "stripping")
    core.add_special_tokens([AddedToken(word, **strips) for word in (*WORDS[:2], WORDS[3])])
    return PreTrainedTokenizerFast(tokenizer_object=core)


@settings(max_examples=300, deadline=None)
@given(TEXTS, st.lists(TEXTS, min_size=2, max_size=4))
def test_ids_and_offsets_equal_the_whole_texts(tokenizer, opening, endings):
    tokenise = Tokeniser(tokenizer, structure_tokens(tokenizer, ""))
    for text in (opening + ending for ending in endings):
        plain = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        ids, offsets = tokenise(text)
        assert ids.tolist() == plain["input_ids"]
        assert list(map(tuple, offsets.tolist())) == plain["offset_mapping"]
