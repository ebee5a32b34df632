"""Prompts, from a JSONL row to ids, against transformers."""

import json
import shutil
import subprocess

import pytest
from tokenizer_folders import BOS, edit_json, write_llama3_style, write_published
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


def test_completions_are_those_that_trl_trains(prompts, public_data, tmp_path):
    from datasets import Dataset
    from transformers import LlamaConfig, LlamaForCausalLM
    from trl import SFTConfig, SFTTrainer

    write_published(public_data, "SmolLM2", tmp_path)
    shutil.copyfile(public_data / "templates" / "SmolLM2-Instruct.jinja", tmp_path / "chat_template.jinja")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **shape))
    settings = SFTConfig(tmp_path / "trl", use_cpu=True, bf16=False, report_to="none")
    reply = {"role": "assistant", "content": "It is 36."}
    plain = [(QUESTION, " 36"), ("The sky is ", "blue"), ("1 a", "b" + tokenizer.eos_token)]
    chats = [([USER], [reply]), ([SYSTEM, USER, reply, USER], [reply])]
    for pairs in (plain, chats):
        rows = [{"prompt": prompt, "completion": completion} for prompt, completion in pairs]
        trainer = SFTTrainer(
            model, settings, train_dataset=Dataset.from_list(rows), processing_class=tokenizer
        )
        built = prompts(rows, prompt_key="prompt", completion_key="completion")
        for ours, theirs in zip(built, trainer.train_dataset, strict=True):
            trained = trainer.data_collator([theirs])["labels"][0].tolist()
            unsampled = tokenizer("\n").input_ids if pairs is chats else []
            assert ours["ids"] + ours["completion_ids"] + unsampled == theirs["input_ids"]
            assert [-100] * len(ours["ids"]) + ours["completion_ids"] + unsampled == trained
            assert ours["completion_ids"][-1] == tokenizer.eos_token_id
    assert prompts([{"q": [USER, reply]}], completion_key="q") == built[:1]
    assert prompts([{"q": QUESTION, "a": reply["content"]}], completion_key="a", chat=True) == built[:1]
    assert "no tokens" in prompts([{"q": "a", "a": "b"}], completion_key="a")[0]["error"]  # they merge
    assert "not the assistant's" in prompts([{"q": [SYSTEM, USER]}], completion_key="q")[0]["error"]
