"""Tokenizer folders for the tests, published and small, and the templates that come with TRL."""

import importlib.resources
import json
import os
import shutil
from pathlib import Path

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors
from tool_jobs import byte_vocabulary
from transformers import AutoTokenizer

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BOS = "<|begin_of_text|>"


def edit_json(path, **changes):
    old = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(old | changes))


def write_llama3_style(folder):
    # The merges are fixed, since they decide the samples of every tiny model that has this tokenizer.
    lines = Path(__file__).with_name("tiny_merges.txt").read_text(encoding="utf-8").splitlines()
    merges = [tuple(line.split(" ")) for line in lines]
    tokens = dict.fromkeys([*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)])
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(LLAMA3_PATTERN), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    # No merge leads to this word, so only ignore_merges finds it.
    described = json.loads(tokenizer.to_str())
    described["model"]["vocab"]["Ġzebra"] = tokenizer.get_vocab_size()
    described["model"]["ignore_merges"] = True
    tokenizer = Tokenizer.from_str(json.dumps(described))
    tokenizer.add_special_tokens([BOS, "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"])
    template = processors.TemplateProcessing(
        single=f"{BOS} $A", special_tokens=[(BOS, tokenizer.token_to_id(BOS))]
    )
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    described = json.loads(tokenizer.to_str())
    described["model"]["merges"] = [" ".join(pair) for pair in described["model"]["merges"]]
    edit_json(folder / "tokenizer.json", **described)
    edit_json(
        folder / "tokenizer_config.json",
        tokenizer_class="PreTrainedTokenizerFast",
        bos_token=BOS,
        eos_token="<|eot_id|>",
        clean_up_tokenization_spaces=True,
        model_max_length=10**30,
    )


def write_published(public_data, name, folder):
    source = public_data / "tokenizers" / name
    if not (source / "tokenizer.json").exists():
        AutoTokenizer.from_pretrained(source).backend_tokenizer.save(str(folder / "tokenizer.json"))
    for path in source.glob("tokenizer*.json"):
        shutil.copyfile(path, folder / path.name)


def write_byte_tokenizer(folder, special, template):
    """A token for each byte, and then the special ones, of which the first is the EOS."""
    tokenizer = Tokenizer(models.BPE(byte_vocabulary(), []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(special)
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    edit_json(
        folder / "tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast", eos_token=special[0]
    )
    (folder / "chat_template.jinja").write_text(template)


def trl_template(name):
    return (importlib.resources.files("trl") / "chat_templates" / f"{name}.jinja").read_text(encoding="utf-8")


def trl_templates():
    """Their names: all with BATON_TEST_LONG, and otherwise a share."""
    files = (importlib.resources.files("trl") / "chat_templates").iterdir()
    names = sorted(file.name.removesuffix(".jinja") for file in files if file.name.endswith(".jinja"))
    return names if os.environ.get("BATON_TEST_LONG") else sorted({*names[::10], "deepseekv4_1_flash"})
