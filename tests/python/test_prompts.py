"""Prompts, from a JSONL row to ids, against transformers."""

import inspect
import json
import shutil
import subprocess

import pytest
from jobs import MODEL, write_json, write_rows, write_small_job
from tokenizer_folders import (
    BOS,
    edit_json,
    trl_template,
    write_byte_tokenizer,
    write_llama3_style,
    write_published,
)
from transformers import AutoTokenizer

QUESTION = "What is  12 × 3?\nIt's easy."
USER = {"role": "user", "content": QUESTION}
SYSTEM = {"role": "system", "content": "Be brief."}
ADD = {"name": "add", "description": "Adds.", "parameters": {"type": "object", "properties": {}}}
TOOLS = [{"type": "function", "function": ADD}]
TEMPLATE = "{{ bos_token }}{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"


@pytest.fixture
def prompts(build, tmp_path):
    def run(rows, **settings):
        data = tmp_path / "rows.jsonl"
        data.write_text("\n".join(map(json.dumps, rows)))
        command = [
            build / "tests" / "tool_prompt",
            tmp_path,
            data,
            json.dumps({"prompt_key": "q"} | settings),
        ]
        return [json.loads(line) for line in subprocess.check_output(command).splitlines()]

    return run


@pytest.fixture
def small(tmp_path):
    write_llama3_style(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("template", "tokenizer"),
    [
        ("SmolLM2-Instruct", "SmolLM2"),
        ("Qwen2.5-Instruct", "qwen2.5"),
        ("Qwen3", "qwen2.5"),
        ("Llama-3.1-Instruct", None),
        ("Llama-3.2-Instruct", None),
        ("DeepSeek-R1-Distill-Qwen-32B", None),
    ],
)
def test_chat_and_plain_ids_match(prompts, public_data, tmp_path, template, tokenizer):
    if tokenizer:
        write_published(public_data, tokenizer, tmp_path)
    else:
        write_llama3_style(tmp_path)
    shutil.copyfile(public_data / "templates" / f"{template}.jinja", tmp_path / "chat_template.jinja")
    reference = AutoTokenizer.from_pretrained(tmp_path)
    variables = {"enable_thinking": False, "date_string": "1 Jan 2025"}
    rows = [
        {"q": [USER]},
        {"q": [SYSTEM, USER, {"role": "assistant", "content": "36"}, USER], "tools": None},
        {"q": [USER], "tools": TOOLS},
    ]
    plain, *chats = prompts([{"q": QUESTION}, *rows], template_variables=variables)
    assert plain["ids"] == reference(QUESTION).input_ids
    for row, chat in zip(rows, chats, strict=True):
        expected = reference.apply_chat_template(
            row["q"], tools=row.get("tools"), add_generation_prompt=True, **variables
        )
        assert chat["ids"] == expected["input_ids"]


def test_bos_comes_once_in_chat_and_plain_prompts(prompts, small):
    edit_json(small / "tokenizer_config.json", chat_template=TEMPLATE)
    bos = AutoTokenizer.from_pretrained(small).bos_token_id
    for chat in (False, True):
        [prompt] = prompts([{"q": QUESTION}], chat=chat)
        assert prompt["text"] == (f"{BOS}[user]{QUESTION}" if chat else QUESTION)
        assert prompt["ids"][0] == bos
        assert prompt["ids"].count(bos) == 1


def test_the_system_message_yields_to_that_of_the_row(prompts, small):
    edit_json(small / "tokenizer_config.json", chat_template=TEMPLATE)
    built = prompts([{"q": QUESTION}, {"q": [USER]}, {"q": [SYSTEM, USER]}], system="Think.")
    systems = ["Think.", "Think.", "Be brief."]
    assert [p["text"] for p in built] == [f"{BOS}[system]{system}[user]{QUESTION}" for system in systems]


@pytest.mark.usefixtures("small")
def test_a_template_fills_fields_and_leaves_other_braces(prompts):
    rest = r' \boxed{} \boxed{answer} \frac{a}{b} x^{n} {"a": 1} {1, 2} {'
    row = {"q": "{answer}", "info": {"n": 3}, "answer": "secret"}
    assert prompts([row], template="{q}{info.n}" + rest)[0]["text"] == "{answer}3" + rest
    assert 'no "qq"; it has: q, info, answer' in prompts([row], template="{qq}")[0]["error"]
    assert "no {column} field" in prompts([row], template="Solve it.")[0]["error"]


@pytest.mark.usefixtures("small")
def test_answers_become_text(prompts):
    answers = ["x", 72, 0.1, 0.1 + 0.2, True, ["a", 1]]
    built = prompts([{"q": "?", "gold": {"a": answer}} for answer in answers], answer_key="gold.a")
    assert [p["answer"] for p in built] == [a if isinstance(a, str) else json.dumps(a) for a in answers]
    assert prompts([{"q": "?"}])[0]["answer"] is None


@pytest.mark.usefixtures("small")
def test_bad_rows_name_their_cause(prompts):
    cases = [
        ({"question": "?"}, 'no "q"; it has: question'),
        ({"q": ""}, "empty"),
        ({"q": []}, "empty"),
        ({"q": [{"role": "user", "content": ""}]}, "empty"),
        ({"q": 3}, "neither text nor a list"),
        ({"q": ["hello"]}, 'no "role"'),
        ({"q": [{"role": "user"}]}, 'no "content"'),
        ({"q": [USER], "a": 1}, "no chat template"),
        ({"q": "a\0b"}, "NUL"),
        ({"q": "?"}, 'no "a"'),
        ({"q": "?", "a": None}, '"a" is null'),
        ({"q": "?", "a": ""}, '"a" is empty'),
    ]
    for (_, cause), prompt in zip(cases, prompts([row for row, _ in cases], answer_key="a"), strict=True):
        assert cause in prompt["error"]


def test_the_tools_of_the_job_replace_those_of_the_row(prompts, small):
    edit_json(small / "tokenizer_config.json", chat_template="{{ tools | tojson }}" + TEMPLATE)
    rows = [{"q": "?", "tools": [1]}, {"q": [USER], "tools": "[2]"}]
    assert [p["text"].split(BOS)[0] for p in prompts(rows, tools=TOOLS)] == [json.dumps(TOOLS)] * 2
    assert [p["text"].split(BOS)[0] for p in prompts(rows)] == ["?", "[2]"]


def assert_trl_trains_the_same(prompts, folder, rows):
    from datasets import Dataset
    from transformers import LlamaConfig, LlamaForCausalLM
    from trl import SFTConfig, SFTTrainer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **shape))
    settings = SFTConfig(folder / "trl", use_cpu=True, bf16=False, report_to="none")
    trainer = SFTTrainer(model, settings, train_dataset=Dataset.from_list(rows), processing_class=tokenizer)
    built = prompts(rows, prompt_key="prompt", completion_key="completion")
    for ours, theirs in zip(built, trainer.train_dataset, strict=True):
        trained = trainer.data_collator([theirs])["labels"][0].tolist()
        assert ours["ids"] + ours["completion_ids"] == theirs["input_ids"]
        assert [-100] * len(ours["ids"]) + ours["completion_ids"] == trained
        assert ours["text"] == tokenizer.decode(ours["ids"])
    return built


def test_completions_are_those_that_trl_trains(prompts, public_data, tmp_path):
    write_published(public_data, "SmolLM2", tmp_path)
    shutil.copyfile(public_data / "templates" / "SmolLM2-Instruct.jinja", tmp_path / "chat_template.jinja")
    reply = {"role": "assistant", "content": "It is 36."}
    plain = [(QUESTION, " 36"), ("The sky is ", "blue"), ("1 a", "b<|im_end|>")]
    chats = [([USER], [reply]), ([SYSTEM, USER, reply, USER], [reply])]
    for pairs in (plain, chats):
        rows = [{"prompt": prompt, "completion": completion} for prompt, completion in pairs]
        built = assert_trl_trains_the_same(prompts, tmp_path, rows)
    assert prompts([{"q": [USER, reply]}], completion_key="q") == built[:1]
    assert prompts([{"q": QUESTION, "a": reply["content"]}], completion_key="a", chat=True) == built[:1]
    assert "no tokens" in prompts([{"q": "a", "a": "b"}], completion_key="a")[0]["error"]  # they merge
    assert "not the assistant's" in prompts([{"q": [SYSTEM, USER]}], completion_key="q")[0]["error"]


# The EOS is not the template's end of turn, as in a base model.
BASE_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<think>", "</think>"]
ANSWER = {"role": "assistant", "content": "36"}


@pytest.mark.parametrize("template", ["qwen3", "qwen3_thinking_2507", "qwen3_5_think"])
def test_reasoning_templates_are_trained_as_trl_trains_them(prompts, tmp_path, template):
    """Fault 41."""
    write_byte_tokenizer(tmp_path, BASE_TOKENS, trl_template(template))
    completions = [[ANSWER], [ANSWER | {"content": "<think>\nHm.\n</think>\n\n36"}], [ANSWER, USER, ANSWER]]
    rows = [
        {"prompt": [USER], "completion": completion, "chat_template_kwargs": {"enable_thinking": thinks}}
        for completion in completions
        for thinks in (False, True)
    ]
    assert_trl_trains_the_same(prompts, tmp_path, rows)


def test_the_log_shows_what_was_trained(baton, tmp_path):
    """Fault 41: the template leaves the empty reasoning of the prompt out of all but the last turn."""
    write_byte_tokenizer(tmp_path / "model", BASE_TOKENS, trl_template("qwen3"))
    write_json(tmp_path / "model" / "config.json", MODEL)
    data = {"train": "train.jsonl", "template_variables": {"enable_thinking": False}}
    settings = {"algorithm": {"name": "sft"}, "rollout": {"prompts": 1}, "env": {}, "trainer": {}}
    job = write_small_job(tmp_path, model="model", weights="random", steps=1, data=data, **settings)
    write_rows(tmp_path / "train.jsonl", [{"prompt": [USER], "completion": [ANSWER, USER, ANSWER]}])
    [sample] = baton.run(job, tmp_path / "run").samples
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "model")
    whole = tokenizer.apply_chat_template([USER, ANSWER] * 2, tokenize=False, enable_thinking=False)
    assert tokenizer.decode(sample["prompt_ids"] + sample["completion_ids"]) == whole
    assert tokenizer.decode(sample["prompt_ids"]) == sample["prompt"]
    assert sample["prompt"] + sample["completion"] + "<|im_end|>\n" == whole


def test_an_end_token_is_added_where_the_template_writes_none(prompts, tmp_path):
    write_byte_tokenizer(tmp_path, BASE_TOKENS, TEMPLATE)
    [built] = prompts([{"q": [USER, ANSWER]}], completion_key="q")
    assert built["completion_ids"] == [*b"[assistant]36", 256]


@pytest.mark.parametrize(
    ("template", "key"),
    [
        ("qwen2_5", True),
        ("qwen3", True),
        ("llama3_1", True),
        ("gemma3", True),
        ("qwen3", "reasoning_content"),
    ],
)
def test_a_last_message_is_continued_as_in_transformers(prompts, tmp_path, template, key):
    write_byte_tokenizer(tmp_path, BASE_TOKENS, trl_template(template))
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    starts = ["Step by step: <think>", " So \n\u3000", "", "<think>\nSo", "<think>a</think>b", QUESTION]
    if template == "gemma3":
        starts.append([{"type": "text", "text": "In "}, {"type": "text", "text": "parts "}])
    field = "content" if key is True else key
    chats = [[USER, ANSWER | {field: start}] for start in starts] + [[USER]]
    variables = {"continue_final_message": key, "add_generation_prompt": False, "date_string": "1 May"}
    built = prompts([{"q": chat} for chat in chats], template_variables=variables)
    for chat, ours in zip(chats, built, strict=True):
        try:
            theirs = tokenizer.apply_chat_template(chat, tokenize=False, **variables)
        except ValueError:
            theirs = None
        assert ours.get("text") == theirs
        assert theirs or "continue_final_message" in ours["error"]
    assert "text" in built[0]


def test_a_completion_goes_on_from_a_prefill(prompts, tmp_path):
    write_byte_tokenizer(tmp_path, BASE_TOKENS, trl_template("qwen2_5"))
    rows = [{"q": [USER, ANSWER | {"content": "It is "}], "a": answer} for answer in ("36", [ANSWER])]
    for built in prompts(rows, completion_key="a", template_variables={"continue_final_message": True}):
        assert built["text"].endswith("assistant\nIt is ")
        assert built["completion_ids"] == [*b"36", 258, *b"\n"]


def test_each_keyword_of_apply_chat_template_works_or_is_refused(prompts, tmp_path):
    write_byte_tokenizer(tmp_path, BASE_TOKENS, "{{ documents }}" + TEMPLATE)
    keywords = set(inspect.signature(AutoTokenizer.from_pretrained(tmp_path).apply_chat_template).parameters)
    values = {"documents": [{"text": "A page."}], "add_generation_prompt": False, "continue_final_message": 1}
    for keyword in keywords - {"kwargs"}:
        [built] = prompts([{"q": [USER]}], template_variables={keyword: values.get(keyword, True)})
        if keyword == "documents":
            assert "A page." in built["text"]
        else:
            assert f"data.template_variables: `{keyword}`" in built["error"]
