"""Tokenizer folders for the tests: the published ones, and a small one in Llama 3's style."""

import json
import shutil
from pathlib import Path

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers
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
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(LLAMA3_PATTERN), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=700, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([Path(__file__).read_text(), "12345 67890 é 中文 aaaaaaaa"], trainer)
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
