"""Tokenizers of SentencePiece's kind, and the split patterns of newer families, against transformers."""

import functools
import random
import subprocess

import pytest
import test_tokenizer
from family_tokenizers import (
    CL100K_PATTERN,
    FAMILIES,
    HARMONY,
    MISTRAL,
    WORDS,
    byte_level,
    llama2,
    write_gemma,
)
from test_tokenizer import TEXTS, assert_same
from tokenizer_folders import edit_json
from tokenizers import decoders

ask = test_tokenizer.ask

PIECES = [
    *WORDS,
    *"   ▁▁😀ſ/'",
    *[
        "<s>",
        "</s>",
        "<bos>",
        "<end_of_turn>",
        "<|end|>",
        "<|user|>",
        "<0x41>",
        "<unk>",
        "<unused1>",
        "<unused12",
    ],
    *["<l>", "<r>", "<r>>", "<think>", "<a b>", "<a▁b>", *HARMONY[:2], *MISTRAL[:2]],
]
RNG = random.Random(3)
MIXED = ["".join(RNG.choices(PIECES, k=RNG.randrange(12))) for _ in range(250)]
SOME_BYTES = [*range(128), 0xC2, 0xA0, 0xB2]
VARIANTS = {
    "gemma3 with no class": functools.partial(write_gemma, model_type="gemma3", tokenizer_class=None),
    "gemma3 by its file": functools.partial(write_gemma, tokenizer_class="PreTrainedTokenizerFast"),
    "unknowns fused": functools.partial(write_gemma, byte_tokens=SOME_BYTES),
    "unknowns apart": functools.partial(
        write_gemma, tokenizer_class="TokenizersBackend", byte_tokens=SOME_BYTES, fuse_unk=False
    ),
    "always": llama2("mistral", "always"),
    "never": llama2("mistral", "never"),
    "split": llama2("mistral", "first", split=True),
    "metaspace decoder": llama2("mistral", "always", decoder=decoders.Metaspace()),
    "the class overrules the file": llama2("llama"),
    "legacy": llama2("llama", "first", legacy=True),
    "no prefix": llama2("llama", "always", add_prefix_space=False),
    "fixed tekken": byte_level(
        "mistral", CL100K_PATTERN, "isolated", padding=100_000, fix_mistral_regex=True
    ),
    "gaps removed": byte_level("phi3", r" ?\p{L}+", "removed", True),
}


@pytest.mark.parametrize("name", FAMILIES | VARIANTS)
def test_ids_and_texts_are_those_of_transformers(ask, tmp_path, name):
    (FAMILIES | VARIANTS)[name](tmp_path)
    assert_same(ask, tmp_path, [*MIXED, *TEXTS[:100], "A" * 5000, "the zebra " * 3000])


def test_a_byte_level_file_that_names_llamas_class_is_read_as_it_is(ask, tmp_path):
    """DeepSeek's distilled Llamas do. transformers makes an exception of them by their names on the hub."""
    requests = [{}, *({"text": text} for text in MIXED)]
    byte_level("llama", CL100K_PATTERN, "isolated")(tmp_path)
    expected = ask([tmp_path], requests)
    edit_json(tmp_path / "tokenizer_config.json", tokenizer_class="LlamaTokenizerFast")
    assert ask([tmp_path], requests) == expected


def refusal(ask, folder):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        ask([folder], [])
    assert failure.value.returncode == 2
    return failure.value.stderr


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"normalizer": {"type": "Precompiled"}}, "Precompiled"),
        ({"normalizer": {"type": "Replace", "pattern": {"Regex": " +"}, "content": "▁"}}, "Replace"),
        ({"normalizer": {"type": "Prepend", "prepend": "_"}}, "Prepend"),
        ({"pre_tokenizer": {"type": "Metaspace", "replacement": "_"}}, "Metaspace"),
        ({"pre_tokenizer": {"type": "ByteLevel"}}, "no ByteLevel decoder"),
        ({"decoder": {"type": "Sequence", "decoders": [{"type": "Fuse"}]}}, '"Fuse"'),
        ({"model": {"vocab": {"▁": 0, "a": 1}, "merges": [], "unk_token": "?"}}, 'unk_token "?"'),
        ({"model": {"vocab": {"a": 0, "b": 1}, "merges": []}}, "lacks ▁"),
    ],
)
def test_other_pipelines_are_refused_by_name(ask, tmp_path, changes, cause):
    FAMILIES["mistral_v1"](tmp_path)
    edit_json(tmp_path / "tokenizer.json", **changes)
    assert cause in refusal(ask, tmp_path)


def test_other_classes_and_files_are_refused_by_name(ask, tmp_path):
    llama2("llama", tokenizer_class="CodeLlamaTokenizer")(tmp_path)
    assert "CodeLlamaTokenizer is not supported" in refusal(ask, tmp_path)
    (tmp_path / "tokenizer.json").rename(tmp_path / "tokenizer.model")
    assert "tokenizer.model is not supported" in refusal(ask, tmp_path)
