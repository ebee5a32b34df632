"""Small tokenizers that are built as those of Gemma, Mistral, Phi, gpt-oss, GLM and Qwen3.5 are."""

import functools
import json
import random

from jobs import write_json
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from tokenizers.trainers import BpeTrainer
from transformers.models.qwen3_5.tokenization_qwen3_5 import PRETOKENIZE_REGEX as QWEN3_5_PATTERN

WORDS = [
    *["the", "The", "THE", "zebra", "a", "aa", "word", "It's", "we'LL", "find", "text", "12", "345"],
    *["é", "e\u0301", "中文", "कि", "</", ".,", "\n", "\n\n", "\t"],
]
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LEAD, SUFFIX = r"[^\r\n\p{L}\p{N}]?", "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
REST = r" ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
O200K_PATTERN = rf"{LEAD}{UPPER}*{LOWER}+{SUFFIX}?|{LEAD}{UPPER}+{LOWER}*{SUFFIX}?|\p{{N}}{{1,3}}|{REST}"
TEKKEN_PATTERN = rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}|{REST}"
CL100K_PATTERN = rf"{SUFFIX}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{REST.replace('/', '')}"
HARMONY = ["<|call|>", "<|return|>", "<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"]
MISTRAL = ["[INST]", "[/INST]", "[TOOL_CALLS]", "[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[ARGS]", "[CALL_ID]"]


@functools.cache
def trained(byte_level):
    """Its merges cross the ends of words, so a wrong split gives other ids."""
    rng = random.Random(0)
    lines = ["".join(rng.choice(WORDS) + " " * rng.randrange(3) for _ in range(6)) for _ in range(400)]
    tokenizer = Tokenizer(models.BPE())
    if byte_level:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    else:
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
    alphabet = pre_tokenizers.ByteLevel.alphabet() if byte_level else list("<>|s")
    tokenizer.train_from_iterator(
        lines, BpeTrainer(vocab_size=500, initial_alphabet=alphabet, show_progress=False)
    )
    model = json.loads(tokenizer.to_str())["model"]
    return list(model["vocab"]), list(map(tuple, model["merges"]))


def save(folder, tokenizer, model_type, **settings):
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    added = json.loads(tokenizer.to_str())["added_tokens"]
    by_id = {token.pop("id"): token for token in added}
    write_json(folder / "tokenizer_config.json", {"added_tokens_decoder": by_id} | settings)
    write_json(folder / "config.json", {"model_type": model_type})


def sentencepiece(controls, strips=True, byte_tokens=range(256), fuse_unk=True):
    """The second of its control tokens is the BOS."""
    pieces, merges = trained(byte_level=False)
    tokens = [*controls, *(f"<0x{byte:02X}>" for byte in byte_tokens), *pieces]
    vocabulary = {token: i for i, token in enumerate(tokens)}
    tokenizer = Tokenizer(
        models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=fuse_unk, byte_fallback=True)
    )
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", left=1)] * strips)
    tokenizer.add_special_tokens(controls)
    tokenizer.post_processor = processors.TemplateProcessing(
        f"{controls[1]} $A", special_tokens=[(controls[1], 1)]
    )
    return tokenizer


def write_gemma(folder, model_type="gemma3_text", tokenizer_class="GemmaTokenizer", **options):
    tokenizer = sentencepiece(["<unk>", "<bos>", "<eos>", "<pad>"], strips=False, **options)
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.add_special_tokens(["<start_of_turn>", "<end_of_turn>"])
    plain = ["\n", "\n\n", "▁▁", "<l>", "<r>", "<r>>", *(f"<unused{i}>" for i in range(20))]
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in plain])
    save(folder, tokenizer, model_type, tokenizer_class=tokenizer_class, eos_token="<eos>", bos_token="<bos>")


def write_llama2_style(folder, model_type, metaspace=None, decoder=None, **settings):
    """Phi-3's and Mistral's first files have a normaliser. Mistral's later ones have `metaspace`."""
    tokenizer = sentencepiece(["<unk>", "<s>", "</s>"])
    if metaspace:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(**metaspace)
    else:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.decoder = decoder or tokenizer.decoder
    turns = ["<|endoftext|>", "<|user|>", "<|assistant|>", "<|end|>", "<r>"]
    tokenizer.add_special_tokens([*(AddedToken(token, rstrip=True) for token in turns), *MISTRAL])
    tokenizer.add_tokens([AddedToken("<l>", lstrip=True, normalized=False), "<think>", "<a b>"])
    named = {"tokenizer_class": "LlamaTokenizer", "bos_token": "<s>", "eos_token": "</s>"}
    save(folder, tokenizer, model_type, **named | settings)


def write_byte_level(folder, model_type, split, special, padding=0, **settings):
    pieces, merges = trained(byte_level=True)
    tokens = [*pieces, *(f"unreached{i}" for i in range(padding))]
    tokenizer = Tokenizer(
        models.BPE({token: i for i, token in enumerate(tokens)}, merges, ignore_merges=True)
    )
    level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(split[0]), *split[1:]), level]
    )
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(special)
    named = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": special[0]}
    save(folder, tokenizer, model_type, **named | settings)


def llama2(model_type, scheme=None, split=False, **settings):
    metaspace = scheme and {"prepend_scheme": scheme, "split": split}
    return functools.partial(write_llama2_style, model_type=model_type, metaspace=metaspace, **settings)


def byte_level(model_type, *split, special=("<|endoftext|>",), **settings):
    return functools.partial(
        write_byte_level, model_type=model_type, split=split, special=list(special), **settings
    )


FAMILIES = {
    "gemma3": write_gemma,
    "mistral_v1": llama2("mistral", legacy=True),
    "mistral_v3": llama2("mistral", "first", legacy=False, add_prefix_space=True),
    "tekken": byte_level("mistral", TEKKEN_PATTERN, "isolated", special=["</s>", "<s>", *MISTRAL]),
    "phi3": llama2("phi3", legacy=False, eos_token="<|endoftext|>"),
    "phi4": byte_level("phi3", CL100K_PATTERN, "removed", True, tokenizer_class="GPT2Tokenizer"),
    "gpt_oss": byte_level("gpt_oss", O200K_PATTERN, "isolated", special=HARMONY, eos_token="<|return|>"),
    "glm4_moe": byte_level("glm4_moe", CL100K_PATTERN, "isolated", tokenizer_class="PreTrainedTokenizer"),
    "qwen3_5": byte_level("qwen3_5", QWEN3_5_PATTERN, "isolated", tokenizer_class="Qwen2Tokenizer"),
    "qwen3_5_moe": byte_level("qwen3_5_moe", CL100K_PATTERN, "isolated", tokenizer_class=None),
    "qwen3_moe": byte_level("qwen3_moe", CL100K_PATTERN, "isolated", tokenizer_class="Qwen2Tokenizer"),
}
