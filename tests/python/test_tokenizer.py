"""Baton's tokenizer against that of transformers."""

import json
import random
import subprocess
import unicodedata

import pytest
from tokenizer_folders import edit_json, write_llama3_style, write_published
from transformers import AutoTokenizer

PIECES = [
    *" \t\n\r\x00\x04\x0b\x1c\x85\xa0\xad\u180e\u2003\u2028\u200d\u3000\ufeff",
    *"aaeZ019_.,<|>²½٣é中文ſ\u0301\u0323\u212b\u1100\u1161\u11a7\u11a8가😀",
    *["  ", "\r\n", "'s", "'LL", " zebra", " the", "12345", "<|im_end|>", "<|im_", "<|eot_id|>"],
    *["<|endoftext|>", "<tool_call>", "<think>", "<l>", "<r>", "<r>>", "word", "e\u0301!", "<new>"],
]
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}


def random_texts(count):
    rng = random.Random(1)
    # Libraries know different versions of Unicode, so keep to characters that all of them have.
    old = [c for c in map(chr, range(0x10000)) if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs", "Co")]
    return [
        "".join(rng.choice(PIECES if rng.random() < 0.8 else old) for _ in range(rng.randrange(40)))
        for _ in range(count)
    ]


TEXTS = [*random_texts(1500), "a" * 30_000, " " * 10_000 + "x", "ab" * 33, "가\u11a7", "x  1"]


@pytest.fixture(scope="module")
def ask(build):
    def run(arguments, requests):
        lines = "\n".join(map(json.dumps, requests))
        command = [build / "tests" / "tool_tokenizer", *arguments]
        done = subprocess.run(command, input=lines, capture_output=True, text=True, check=True)
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def assert_same(ask, folder, texts, arguments=None):
    """Compares ids, and the decoding of those and of random ids, some past the last token."""
    reference = AutoTokenizer.from_pretrained(folder)
    size, rng = len(reference), random.Random(2)
    pools = [range(size + 20), range(min(size, 300)), range(max(size - 30, 0), size + 20)]
    noise = [[rng.choice(rng.choice(pools)) for _ in range(12)] for _ in range(500)]
    cases = [({}, {"size": size, "eos": reference.eos_token_id})]
    for special in (False, True):
        encoded = reference(texts, add_special_tokens=special).input_ids
        cases += [({"text": text, "special": special}, ids) for text, ids in zip(texts, encoded, strict=True)]
        for ids in encoded[:200] + noise:
            cases.append(({"ids": ids, "special": special}, reference.decode(ids, not special)))
    replies = ask(arguments or [folder], [request for request, _ in cases])
    for (request, expected), reply in zip(cases, replies, strict=True):
        assert reply == expected, request


@pytest.mark.parametrize("name", ["SmolLM2", "qwen2.5"])
def test_published_tokenizers_match(ask, public_data, tmp_path, name):
    write_published(public_data, name, tmp_path)
    texts = list(TEXTS)
    for path in ("gsm8k/test.jsonl", "math500/test.jsonl", "mbpp/mbpp.jsonl"):
        for line in (public_data / path).read_text().split("\n")[:300]:
            texts.append("\n".join(v for v in json.loads(line).values() if isinstance(v, str)))
    assert_same(ask, tmp_path, texts)


@pytest.fixture
def small(tmp_path):
    write_llama3_style(tmp_path)
    return tmp_path


def sequence(*stages):
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": stages}}


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("tokenizer.json", {}),
        ("tokenizer.json", {"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}]}}),
        ("tokenizer.json", sequence({"type": "Digits", "individual_digits": True}, BYTE_LEVEL)),
        ("tokenizer.json", sequence({"type": "Digits", "individual_digits": False}, BYTE_LEVEL)),
        ("tokenizer.json", sequence(BYTE_LEVEL | {"add_prefix_space": True})),
        ("tokenizer_config.json", {"tokenizer_class": "GPT2Tokenizer", "unk_token": "<|endoftext|>"}),
        ("tokenizer_config.json", {"tokenizer_class": "Qwen2Tokenizer", "unk_token": "<|endoftext|>"}),
    ],
)
def test_small_tokenizers_match(ask, small, name, changes):
    edit_json(small / name, **changes)
    assert_same(ask, small, TEXTS)


def test_tokens_that_only_the_config_adds_keep_their_flags(ask, small):
    size = ask([small], [{}])[0]["size"]
    tokens = [
        {"content": "<think>"},
        {"content": "<l>", "lstrip": True},
        {"content": "<r>", "rstrip": True, "special": True},
        {"content": "<r>>"},
        {"content": "word", "single_word": True},
        {"content": "é!", "normalized": True},
    ]
    added = {size + i: {"normalized": False, "special": False} | token for i, token in enumerate(tokens)}
    edit_json(small / "tokenizer.json", normalizer={"type": "NFC"})
    edit_json(small / "tokenizer_config.json", added_tokens_decoder=added, pad_token="<new>")
    assert_same(ask, small, TEXTS)


@pytest.mark.parametrize("model_type", ["llama", "qwen2", "qwen3"])
@pytest.mark.parametrize("alphabet", [None, "9876543210+= \n"])
def test_transformers_loads_the_builtin_tokenizer(ask, tmp_path, model_type, alphabet):
    arguments = ["--builtin", tmp_path, *([alphabet] if alphabet else [])]
    size = len(alphabet) if alphabet else 256
    assert ask(arguments, [{}]) == [{"size": size + 1, "eos": size}]
    edit_json(tmp_path / "config.json", model_type=model_type)
    texts = ["12 + 30=\n42<|endoftext|>"] if alphabet else TEXTS[:200]
    assert_same(ask, tmp_path, texts, arguments)
    assert_same(ask, tmp_path, texts)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"normalizer": {"type": "NFKC"}}, "NFKC"),
        ({"pre_tokenizer": {"type": "Metaspace"}}, "Metaspace"),
        ({"pre_tokenizer": None}, "no ByteLevel"),
        (sequence({"type": "Split", "pattern": {"Regex": "a"}, "behavior": "Removed"}), "Removed"),
        (sequence({"type": "Split", "pattern": {"Regex": "("}, "behavior": "Isolated"}), "parenthesis"),
        ({"post_processor": {"type": "BertProcessing"}}, "BertProcessing"),
        ({"decoder": {"type": "WordPiece"}}, "WordPiece"),
        ({"model": {"type": "Unigram"}}, "Unigram"),
        ({"model": {"vocab": {"a": 0}, "merges": [], "byte_fallback": True}}, "byte_fallback"),
        ({"model": {"vocab": {"a": 0}, "merges": ["a b"]}}, "merge 1"),
        ({"model": {"vocab": {"a": 0, "b": 0}, "merges": []}}, "as another token"),
        ({"model": {"vocab": {"a": 2**40}, "merges": []}}, 'the id of "a"'),
    ],
)
def test_what_is_not_known_is_refused_by_name(ask, small, changes, cause):
    edit_json(small / "tokenizer.json", **changes)
    with pytest.raises(subprocess.CalledProcessError) as failure:
        ask([small], [])
    assert failure.value.returncode == 2
    assert str(small / "tokenizer.json") in failure.value.stderr
    assert cause in failure.value.stderr
