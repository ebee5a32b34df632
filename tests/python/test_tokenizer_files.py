"""A tokenizer that is spread over a model's files in any way gives the ids of AutoTokenizer."""

import json
import os
import random
import subprocess

import pytest
from jobs import write_json
from tool_jobs import byte_vocabulary
from transformers import AutoTokenizer

MERGES = ["a b", "Ġ ab", "# #", "1 2"]
NAMES = ["<one>", "<two>", "<three>", "<four>", "<|endoftext|>", "ab"]
TEXT = " ".join(NAMES) + "x" + "".join(NAMES) + " ab ## 12 e\u0301 कि"
TEMPLATE = "{{ bos_token }},{{ eos_token }},{{ unk_token }},{{ pad_token }},{{ image_token }}"
LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}


def vocabulary():
    return byte_vocabulary() | {merge.replace(" ", ""): 256 + i for i, merge in enumerate(MERGES)}


def write_older_files(folder, line_end="\n"):
    write_json(folder / "vocab.json", vocabulary())
    (folder / "merges.txt").write_bytes(line_end.join(["#version: 0.2", *MERGES, ""]).encode())


def write_random_folder(folder, rng):
    """Tokens get their ids from one table, with a gap, and each file knows only some of them."""
    ids = dict(zip(rng.sample(NAMES[:-1], 5), [260, 261, 262, 264, 265], strict=True)) | {"ab": 256}
    described = {
        name: {"content": name, "single_word": False, "lstrip": rng.random() < 0.3, "rstrip": False}
        | {"normalized": False, "special": rng.random() < 0.5}
        for name in NAMES
    }

    def some(items):
        return [item for item in items if rng.random() < 0.4]

    def special_tokens():
        tokens = {key: rng.choice(NAMES) for key in some(["bos_token", "eos_token", "pad_token"])}
        return tokens | {key: some(NAMES) for key in some(["additional_special_tokens"])}

    model_type, named = rng.choice(
        [
            ("llama", "PreTrainedTokenizerFast"),
            ("llama", "GPT2Tokenizer"),
            ("qwen2", "PreTrainedTokenizerFast"),
            ("qwen3", "Qwen2TokenizerFast"),
            ("qwen3", None),
            ("qwen3_5", None),
        ]
    )
    config = special_tokens() | {"chat_template": TEMPLATE} | ({"tokenizer_class": named} if named else {})
    options = {
        "added_tokens_decoder": {ids[name]: described[name] for name in some(NAMES)},
        "add_bos_token": True,
        "unk_token": None,
        "image_token": "<four>",
        "extra_special_tokens": rng.choice([{}, ["<three>"]]),
    }
    write_json(folder / "tokenizer_config.json", config | {key: options[key] for key in some(options)})
    write_json(folder / "config.json", {"model_type": model_type, "vocab_size": 300})
    if rng.random() < 0.6:
        write_json(folder / "added_tokens.json", {name: ids[name] for name in some(NAMES)})
    if rng.random() < 0.6:
        write_json(folder / "special_tokens_map.json", special_tokens())
    if (model_type in ("qwen2", "qwen3") or named == "GPT2Tokenizer") and rng.random() < 0.5:
        write_older_files(folder, rng.choice(["\n", "\r\n"]))
        return
    added = [{"id": ids[name]} | described[name] for name in sorted(some(NAMES), key=ids.get)]
    model = {"type": "BPE", "vocab": vocabulary(), "merges": MERGES}
    write_json(
        folder / "tokenizer.json",
        {"added_tokens": added, "pre_tokenizer": LEVEL, "decoder": LEVEL, "model": model},
    )


def ask(build, folder, *requests):
    lines = "\n".join(map(json.dumps, requests))
    command = [build / "tests" / "tool_tokenizer", folder]
    return subprocess.run(command, input=lines, capture_output=True, text=True, check=False)


def test_tokens_from_any_of_the_files_are_those_of_transformers(build, tmp_path):
    question = [{"role": "user", "content": "?"}]
    requests, renderings = [], []
    for seed in range(1500 if os.environ.get("BATON_TEST_LONG") else 120):
        folder = tmp_path / str(seed)
        write_random_folder(folder, random.Random(seed))
        theirs = AutoTokenizer.from_pretrained(folder)
        ids = list(range(256, 270))
        done = ask(build, folder, {}, {"text": TEXT, "special": True}, {"ids": ids, "special": False})
        assert list(map(json.loads, done.stdout.splitlines())) == [
            {"size": len(theirs), "eos": -1 if theirs.eos_token is None else theirs.eos_token_id},
            theirs(TEXT).input_ids,
            theirs.decode(ids, skip_special_tokens=True),
        ], (folder, done.stderr)
        requests.append({"folder": str(folder), "messages": question})
        renderings.append({"text": theirs.apply_chat_template(question, tokenize=False)})
    replies = subprocess.check_output([build / "tests" / "tool_chat"], input=json.dumps(requests), text=True)
    assert json.loads(replies) == renderings


def test_qwen_is_read_from_its_vocabulary_and_merges(build, public_data):
    folder = public_data / "tokenizers" / "qwen2.5"
    text = TEXT + "<|im_start|><tool_call>" + (public_data / "gsm8k" / "test.jsonl").read_text()[:20_000]
    assert not (folder / "tokenizer.json").exists()
    ours = json.loads(ask(build, folder, {"text": text}).stdout)
    assert ours == AutoTokenizer.from_pretrained(folder)(text).input_ids


def test_a_default_token_with_no_embedding_stays_text(build, tmp_path):
    write_older_files(tmp_path)
    write_json(tmp_path / "config.json", {"model_type": "qwen2", "vocab_size": 260})
    assert json.loads(ask(build, tmp_path, {}).stdout) == {"size": 260, "eos": -1}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("vocab.json", None, "tokenizer.json: No such file, nor a vocab.json"),
        ("merges.txt", None, "merges.txt: cannot open"),
        ("merges.txt", b"a b\nx y\n", "merge 2"),
        ("merges.txt", b"a \xff\n", "not valid UTF-8"),
        ("config.json", b'{"model_type": "llama"}', "needs a tokenizer_class"),
        ("added_tokens.json", b'{"<a>": "one"}', '"<a>" is not a whole number'),
        ("special_tokens_map.json", b"{\n,", "special_tokens_map.json:2"),
    ],
)
def test_a_bad_file_is_named(build, tmp_path, name, content, cause):
    write_older_files(tmp_path)
    write_json(tmp_path / "config.json", {"model_type": "qwen2"})
    (tmp_path / name).write_bytes(content or b"")
    if content is None:
        (tmp_path / name).unlink()
    done = ask(build, tmp_path)
    assert done.returncode == 2
    assert cause in done.stderr
