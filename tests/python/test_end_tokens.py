"""A sample stops on the generation config's ids, the tokenizer's EOS and the template's end of turn."""

import json
import subprocess
import sys

import pytest
from jobs import MODEL, read_rows, write_json, write_rows, write_small_job
from tokenizer_folders import edit_json, trl_template, trl_templates, write_byte_tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig, set_seed

SPECIAL = ["<|eos|>", "<|im_end|>", "<|im_start|>", "<|configured|>", "<|teacher|>"]
EOS, TURN_END, START, CONFIGURED, TEACHERS = range(256, 261)
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SAMPLING = ["steps=1", "data.chat=true", "rollout.group=32", "rollout.max_new_tokens=100"]


def write_job(folder, generation=None):
    write_byte_tokenizer(folder / "model", SPECIAL, TEMPLATE)
    write_json(folder / "model" / "config.json", MODEL | {"eos_token_id": CONFIGURED})
    if generation:
        write_json(folder / "model" / "generation_config.json", generation)
    return write_small_job(folder, model="model", weights="random", trainer={})


def ends_of(run):
    """The ids that samples stopped on. None of them stands within a sample."""
    ends = {sample["completion_ids"][-1] for sample in run.samples if sample["ending"] == "eos"}
    assert not any(ends & set(sample["completion_ids"][:-1]) for sample in run.samples)
    return ends


@pytest.mark.parametrize("generation", [None, {"eos_token_id": CONFIGURED, "max_new_tokens": 7}])
def test_samples_and_exports_stop_on_all_three(baton, tmp_path, generation):
    run = baton.run(write_job(tmp_path, generation), tmp_path / "run", *SAMPLING)
    assert ends_of(run) == {CONFIGURED, EOS, TURN_END}
    baton.call("export", run.folder, "--to", tmp_path / "again")
    for export in (run.folder / "model", tmp_path / "again"):
        name = "generation_config.json" if generation else "config.json"
        config = GenerationConfig.from_pretrained(export, name)
        assert config.eos_token_id == [CONFIGURED, EOS, TURN_END]
        assert config.max_new_tokens == (7 if generation else None)


def test_built_in_rewards_see_the_tags_of_reasoning_though_they_are_special(baton, tmp_path):
    write_byte_tokenizer(tmp_path / "model", [*SPECIAL[:3], "<think>", "</think>"], TEMPLATE + "<think>")
    write_json(tmp_path / "model" / "config.json", MODEL | {"eos_token_id": EOS})
    rewards = [{"type": "exact", "pattern": "(7)"}]
    job = write_small_job(tmp_path, model="model", weights="random", trainer={}, env={"rewards": rewards})
    write_rows(tmp_path / "train.jsonl", [{"prompt": f"{i} + {7 - i} =", "answer": "7"} for i in range(3)])
    samples = baton.run(job, tmp_path / "run", *SAMPLING).samples
    rewarded = [sample["completion"] for sample in samples if sample["reward"] == 1]
    assert rewarded
    assert all("7" in text.partition("</think>")[2] for text in rewarded)
    assert not any("<|im_start|>" in sample["completion"] for sample in samples)


RECORDER = """
import json, pathlib
def record(completions, completion_ids, **kwargs):
    with open(pathlib.Path(__file__).with_name("seen.jsonl"), "a") as file:
        file.writelines(json.dumps(ids) + "\\n" for ids in completion_ids)
    return [1.0] * len(completions)
"""


def test_a_teacher_stops_on_its_own_ids_and_on_the_policys(baton, tmp_path):
    job, teacher = write_job(tmp_path), tmp_path / "teacher"
    write_byte_tokenizer(teacher, SPECIAL, "{{ messages[-1].content }}<|teacher|>")
    write_json(teacher / "config.json", MODEL | {"eos_token_id": START})
    set_seed(0)
    AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(teacher)).save_pretrained(teacher)
    (tmp_path / "record.py").write_text(RECORDER)
    reward = {"type": "python", "path": str(tmp_path / "record.py"), "function": "record"}
    rewarding = [f"env.rewards={json.dumps([reward])}", "env.workers=1", f"python={sys.executable}"]
    teaching = ["algorithm.name=distill", f"teacher.model={teacher}", "teacher.gate_samples=32"]
    baton.run(job, tmp_path / "run", *SAMPLING, "rollout.group=2", *rewarding, *teaching)
    seen = read_rows(tmp_path / "seen.jsonl")
    assert {ids[-1] for ids in seen if len(ids) < 100} == {CONFIGURED, EOS, TURN_END, START, TEACHERS}
    assert not any({CONFIGURED, EOS, TURN_END} & set(ids[:-1]) for ids in seen)


def turn_end(build, folder):
    output = subprocess.check_output(
        [build / "tests" / "tool_tokenizer", folder], input=json.dumps({"turn_end": str(folder)}), text=True
    )
    return json.loads(output)


def test_the_end_of_turn_is_the_one_that_trl_finds(build, tmp_path):
    from trl.chat_template_utils import get_chat_template_end_of_turn_token_id

    special = ["</s>", "<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<|end|>", "<|return|>", "<turn|>"]
    write_byte_tokenizer(tmp_path, [*special, "<｜end▁of▁sentence｜>", "<|END_OF_TURN_TOKEN|>"], "")
    edit_json(tmp_path / "tokenizer_config.json", bos_token="<s>")
    tokenizer, found = AutoTokenizer.from_pretrained(tmp_path), set()
    for name in trl_templates():
        if name.startswith(("idefics", "llava", "smolvlm")):  # whose contents are lists
            continue
        (tmp_path / "chat_template.jinja").write_text(trl_template(name))
        theirs = get_chat_template_end_of_turn_token_id(tokenizer, trl_template(name))
        assert turn_end(build, tmp_path) == (-1 if theirs is None else theirs), name
        found.add(theirs)
    assert len(found) > 4


def test_a_template_that_always_opens_a_turn_does_not_end_with_its_opener(build, tmp_path):
    write_byte_tokenizer(
        tmp_path, SPECIAL, "{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}<|im_start|>\n"
    )
    assert turn_end(build, tmp_path) == TURN_END


def test_the_end_of_turn_is_found_though_the_alphabet_lacks_the_rest_of_the_template(build, tmp_path):
    template = "{% for m in messages %}{{ m.content }}<|im_end|>~{% endfor %}<|im_start|>"
    write_byte_tokenizer(tmp_path, SPECIAL, template)
    stored = json.loads((tmp_path / "tokenizer.json").read_text())
    stored["model"]["vocab"]["~~"] = stored["model"]["vocab"].pop("~")
    write_json(tmp_path / "tokenizer.json", stored)
    assert turn_end(build, tmp_path) == TURN_END


def test_a_template_may_insist_on_a_system_message(build, tmp_path):
    check = "{% if messages[0].role != 'system' %}{{ raise_exception('no system message') }}{% endif %}"
    write_byte_tokenizer(tmp_path, SPECIAL, check + TEMPLATE)
    assert turn_end(build, tmp_path) == TURN_END


@pytest.mark.parametrize(("ending", "is_markup"), [("Done", False), ("\n\n", False), ("</turn>", True)])
def test_a_word_or_a_line_end_stops_no_sample(build, tmp_path, ending, is_markup):
    write_byte_tokenizer(tmp_path, SPECIAL, "")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    tokenizer.add_tokens([ending])
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }} " + ending + "{% endfor %}"
    tokenizer.chat_template += "{% if add_generation_prompt %}AI:{% endif %}"
    tokenizer.save_pretrained(tmp_path)
    assert turn_end(build, tmp_path) == (tokenizer.convert_tokens_to_ids(ending) if is_markup else -1)
