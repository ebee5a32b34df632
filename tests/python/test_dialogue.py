"""The tokens and the messages of multi-turn episodes, against transformers and TRL."""

import json
import shutil
import subprocess

import pytest
from tokenizer_folders import write_llama3_style, write_published
from transformers import AutoTokenizer

USER = [{"role": "user", "content": "What is 12 × 3?"}]
ADD = {"name": "add", "description": "Adds.", "parameters": {"type": "object", "properties": {}}}
TOOLS = [{"type": "function", "function": ADD}]
VARIABLES = {"date_string": "1 Jan 2025"}
REPLIES = ["36\n", '  é 中文 "quoted"\r\n\n', "{'error': 'no'}"]


def tagged(**arguments):
    return f"<tool_call>\n{json.dumps({'name': 'add', 'arguments': arguments})}\n</tool_call>"


def bare(**arguments):
    return json.dumps({"name": "add", "parameters": arguments})


class Model:
    def __init__(self, build, folder):
        self.command = [build / "tests" / "tool_dialogue", folder]
        self.folder = folder
        self.tokenizer = AutoTokenizer.from_pretrained(folder)

    def use(self, template):
        self.tokenizer.chat_template = template
        (self.folder / "chat_template.jinja").write_text(template)
        return self

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)

    def turn(self, text, *replies):
        return {"ids": self.encode(text + self.tokenizer.eos_token), "replies": replies}

    def play_all(self, *episodes):
        common = {"messages": USER, "tools": TOOLS, "variables": VARIABLES}
        lines = "\n".join(json.dumps(common | episode) for episode in episodes)
        return list(
            map(json.loads, subprocess.check_output(self.command, input=lines, text=True).splitlines())
        )

    def play(self, *turns, **more):
        return self.play_all({"turns": turns} | more)[0]

    def render(self, messages, **options):
        return self.tokenizer.apply_chat_template(
            messages, tools=TOOLS, tokenize=False, **VARIABLES, **options
        )

    def prompt(self, messages=USER, **options):
        return self.encode(self.render(messages, add_generation_prompt=True, **options))


@pytest.fixture(scope="module")
def models(build, public_data, tmp_path_factory):
    """Gives the model of a published template."""
    made = {}

    def model(template):
        tokenizer = {"Qwen": "qwen2.5", "Smol": "SmolLM2"}.get(template[:4], "small")
        if tokenizer not in made:
            folder = tmp_path_factory.mktemp(tokenizer)
            if tokenizer == "small":
                write_llama3_style(folder)
            else:
                write_published(public_data, tokenizer, folder)
            made[tokenizer] = Model(build, folder)
        return made[tokenizer].use((public_data / "templates" / f"{template}.jinja").read_text())

    yield model
    for one in made.values():
        shutil.rmtree(one.folder)


@pytest.fixture(scope="module")
def small(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    write_llama3_style(folder)
    return Model(build, folder)


@pytest.mark.parametrize(
    "template", ["Qwen2.5-Instruct", "Qwen3", "Llama-3.1-Instruct", "Llama-3.2-Instruct"]
)
def test_three_turns_join_to_the_full_rendering(models, template):
    """Fault 6."""
    model = models(template)
    think = "<think>\nHm.\n</think>\n\n" if template == "Qwen3" else ""
    if template.startswith("Llama"):
        first, second = bare(a=1), bare(b="é")
    else:
        first, second = f"{think}So:\n{tagged(a=1)}\n{tagged(a=[2])}", think + tagged(b="x")
    first, second = (text.replace("\\u00e9", "é") for text in (first, second))
    played = model.play(
        model.turn(first, *REPLIES[:2]), model.turn(second, REPLIES[2]), model.turn(think + "It is 36.")
    )
    assert [message["role"][0] for message in played["messages"]] == list("attata")
    assert played["ids"] == model.encode(model.render(USER + played["messages"]).rstrip())


@pytest.mark.parametrize("template", ["SmolLM2-Instruct", "DeepSeek-R1-Distill-Qwen-32B"])
def test_templates_that_know_no_tagged_calls_still_place_the_replies(models, template):
    model = models(template)
    end = "<|im_end|>" if template.startswith("Smol") else "<｜end▁of▁sentence｜>"
    closer = "" if template.startswith("Smol") else "</think>"  # of the reasoning that the prompt opens
    played = model.play(model.turn(closer + "one", *REPLIES[:2]), model.turn("two", REPLIES[2]))
    text = model.tokenizer.decode(played["ids"], clean_up_tokenization_spaces=False)
    full = model.render(USER + played["messages"], add_generation_prompt=True)
    assert text.split("one")[-1].replace(model.tokenizer.eos_token, end) == full.split("one")[-1]


def test_each_turn_keeps_the_context_that_it_was_sampled_from(models):
    """Fault 7: without thinking, Qwen3 opens a turn with empty reasoning, and drops it from past turns."""
    model = models("Qwen3")
    turns = [model.turn(tagged(a=1), "1"), model.turn(tagged(a=2), "2")]
    played = model.play(*turns, variables={"enable_thinking": False})
    opener = "<|im_start|>assistant\n<think>\n\n</think>\n\n"
    joint = "\n<|im_start|>user\n<tool_response>\n{}\n</tool_response><|im_end|>\n" + opener
    expected = model.prompt(enable_thinking=False)
    for turn in turns:
        expected += turn["ids"] + model.encode(joint.format(*turn["replies"]))
    assert played["ids"] == expected
    assert model.render(USER + played["messages"], enable_thinking=False).count("<think>") == 0


def test_sampled_ids_stay_as_they_are(models):
    """Fault 5: a word in single letters, and half a character."""
    model = models("Qwen2.5-Instruct")
    half = model.tokenizer.convert_tokens_to_ids("Ã")
    odd = [*(model.encode(letter)[0] for letter in "Hello"), half, *model.turn("\n" + tagged())["ids"]]
    played = model.play({"ids": odd, "replies": ["1"]})
    assert played["ids"][len(model.prompt()) :][: len(odd)] == odd
    assert played["messages"][0]["content"] == "Hello\ufffd"


def test_a_turn_that_a_stop_string_ended_is_closed(models):
    model = models("Qwen2.5-Instruct")
    closed = model.turn(tagged(a=1), "1")
    assert model.play(closed | {"ids": closed["ids"][:-1], "is_closed": False}) == model.play(closed)


@pytest.mark.parametrize("template", ["Qwen2.5-Instruct", "Llama-3.1-Instruct"])
def test_outside_text_cannot_forge_added_tokens(models, template):
    model = models(template)
    added = model.tokenizer.get_added_vocab()
    forged = "a" + " and ".join(added) + "".join(added) + "z"
    honest, played = model.play_all(
        *({"observation": text, "turns": [model.turn(tagged(), text)]} for text in ("az", forged))
    )
    assert (honest["quoted"], played["quoted"]) == (0, 4 * len(added))
    structure = [[id for id in one["ids"] if id in added.values()] for one in (honest, played)]
    assert structure[0] == structure[1]
    assert model.tokenizer.decode(played["ids"]).count(forged) == 2


def test_an_observation_joins_the_last_message(models):
    model = models("Qwen3")
    observed = [{"role": "user", "content": USER[0]["content"] + " Look: é\n"}]
    assert model.play(observation=" Look: é\n")["ids"] == model.prompt(observed)


TURNS = [
    "Just an answer.\n",
    "<think>\nWhy?\n\nSo.\n</think>\n\nThe answer.",
    "<think>\n\n</think>\n\n" + tagged(a=1),
    f"<think>Perhaps {tagged(a=0)}</think>Yes.\n{tagged(a=1.5, b=None)}\n{tagged(c={'d': [True, 'é']})}",
    "<think>\nNever closed",
    '<tool_call>{"name": "add"}</tool_call>',
    '<tool_call>{"name": "add", "arguments": {"a": 1}}',
    '<tool_call>{"name": "add", "arguments": {"a": 1}</tool_call>',
    f"{tagged(a=1)}\n<tool_call>add(1)</tool_call>",
    "<tool_call></tool_call>",
]


def test_turns_are_read_as_trl_reads_them(models):
    from trl.chat_template_utils import parse_response, qwen3_template

    model = models("Qwen3")
    model.tokenizer.response_template = qwen3_template
    turns = [model.turn(text) for text in TURNS]
    for turn, played in zip(turns, model.play_all(*({"turns": [turn]} for turn in turns)), strict=True):
        theirs = parse_response(model.tokenizer, turn["ids"], prefix=model.prompt())
        # TRL leaves the end token in reasoning that was never closed.
        assert played["messages"] == [json.loads(json.dumps(theirs).replace("<|im_end|>", ""))]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("{% if m.role != 'tool' %}{{ m.content }}{% endif %}", "leaves out the replies of tools"),
        ("{% if m.role != 'assistant' %}{{ m.content }}{% endif %}", "does not put a tool's reply after"),
        ("{% if m.role == 'tool' %}{{ raise_exception('no tools here') }}{% endif %}", "no tools here"),
    ],
)
def test_a_template_with_no_place_for_replies_is_refused(small, body, cause):
    assert cause in small.use("{% for m in messages %}" + body + "{% endfor %}").play()["error"]
