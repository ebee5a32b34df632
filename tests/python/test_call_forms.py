"""Calls in the forms that real templates write, against TRL's parse_response."""

import json
import subprocess

import pytest
from jobs import MODEL, write_json, write_small_job
from tokenizer_folders import trl_template, write_byte_tokenizer
from transformers import AutoTokenizer
from trl.chat_template_utils import add_response_schema, parse_response

USER = [{"role": "user", "content": "Reason after <think>, then look it up."}]
TYPES = {
    "text": {"type": "string"},
    "count": {"type": "integer"},
    "size": {"type": "number"},
    "flag": {"type": "boolean"},
    "items": {"type": "array"},
    "where": {"type": "object"},
    "maybe": {"type": "integer", "nullable": True},
    "either": {"anyOf": [{"type": "integer"}, {"type": ["boolean", "string"]}]},
}
PARAMETERS = {
    "type": "object",
    "properties": {name: kind | {"description": name} for name, kind in TYPES.items()},
}
TOOLS = [
    {"type": "function", "function": {"name": "find", "description": "Finds.", "parameters": PARAMETERS}}
]
ARGUMENTS = [
    {},
    {"text": "75001", "count": 75001, "size": 2.5, "flag": False, "unknown": "1"},
    {"text": 'é "a"\n  <b>\\n', "items": [1, "two"], "where": {"a": {"b": None}}, "maybe": None},
    {"text": "true", "count": "-07", "size": "1e3", "flag": "1", "either": "3", "maybe": "null"},
    {"text": "", "count": "1.0", "size": "nan", "flag": "yes", "items": "{}", "where": "{", "either": "x"},
    {"size": "3.0", "either": "True", "count": "0x10"},
]
CHATML = ["<|im_end|>", "<|im_start|>"]
GLM = ["<|observation|>", "<|user|>", "<|assistant|>"]
# A template's special tokens. The first ends a turn of calls.
TEMPLATES = {
    "qwen2_5": CHATML,
    "qwen3": CHATML,
    "qwen3_thinking_2507": CHATML,
    "qwen3_coder": CHATML,
    "qwen3_5_think": CHATML,
    "qwen3_5_nothink": CHATML,
    "nemotron_3_nano": CHATML,
    "llama3_1": ["<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"],
    "glm4moe": GLM,
    "glm4_7": GLM,
}


class Model:
    def __init__(self, build, folder, template, special=CHATML):
        write_byte_tokenizer(folder, special, template)
        self.command = [build / "tests" / "tool_dialogue", folder]
        self.tokenizer = AutoTokenizer.from_pretrained(folder)

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)

    def render(self, messages, **options):
        return self.tokenizer.apply_chat_template(messages, tools=TOOLS, tokenize=False, **options)

    def play(self, texts, replies=(), **episode):
        """An episode of one turn for each text."""
        turns = [{"ids": self.encode(text + self.tokenizer.eos_token), "replies": replies} for text in texts]
        lines = [json.dumps({"messages": USER, "tools": TOOLS, "turns": [turn]} | episode) for turn in turns]
        output = subprocess.check_output(self.command, input="\n".join(lines), text=True)
        return list(map(json.loads, output.splitlines()))

    def read(self, *texts, **episode):
        return [played["messages"][0] for played in self.play(texts, **episode)]

    def written(self, *arguments, content=""):
        """What the model would write for these calls, without reasoning."""
        calls = [{"type": "function", "function": {"name": "find", "arguments": each}} for each in arguments]
        whole = self.render([*USER, {"role": "assistant", "content": "@" + content, "tool_calls": calls}])
        turn = whole[whole.rindex("@") + 1 :] if "@" in whole else whole[whole.rindex('{"name": "find"') :]
        return turn.rstrip().removesuffix(self.tokenizer.eos_token)


@pytest.mark.parametrize("name", TEMPLATES)
def test_calls_are_read_as_trl_reads_them(build, tmp_path, name):
    model = Model(build, tmp_path, trl_template(name), TEMPLATES[name])
    add_response_schema(model.tokenizer)
    prompt = model.render(USER, add_generation_prompt=True)
    texts = [*map(model.written, ARGUMENTS), "Just an answer."]
    if name != "llama3_1":  # which allows one call, and no content
        texts.append(model.written(*ARGUMENTS[1:3], content="Two, then."))
    opener = "" if prompt.rstrip().endswith("<think>") else "<think>"
    if not opener or name in ("qwen3", "glm4moe"):
        texts = [f"{opener}Perhaps {texts[1]}\n</think>\n\n{text}" for text in texts]
    ours = model.read(*texts)
    for text, message in zip(texts, ours, strict=True):
        ids = model.encode(text + model.tokenizer.eos_token)
        assert message == parse_response(model.tokenizer, ids, prefix=model.encode(prompt), tools=TOOLS)
    assert [len(message.get("tool_calls", [])) for message in ours[:7]] == [1] * 6 + [0]


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_reply_follows_as_in_the_full_rendering(build, tmp_path, name):
    model = Model(build, tmp_path, trl_template(name), TEMPLATES[name])
    thinks = model.render(USER, add_generation_prompt=True).rstrip().endswith("<think>")
    [played] = model.play(["</think>" * thinks + model.written({"text": "LAST"})], ["36"])
    full = model.render(USER + played["messages"], add_generation_prompt=True)
    assert model.tokenizer.decode(played["ids"]).split("LAST")[1] == full.split("LAST")[1]


def test_mistrals_calls_are_read_back(build, tmp_path):
    """TRL has no parser for them."""
    model = Model(build, tmp_path, trl_template("mistral_medium_3_5"), ["</s>", "[TOOL_CALLS]", "[ARGS]"])
    arguments = [ARGUMENTS[0], ARGUMENTS[2]]
    [played] = model.play([model.written(*arguments, content="Two.")], ["1", "2"])
    assert [call["function"]["arguments"] for call in played["messages"][0]["tool_calls"]] == arguments
    assert played["ids"] == model.encode(model.render(USER + played["messages"], add_generation_prompt=True))


@pytest.mark.parametrize("name", ["qwen3_coder", "glm4moe"])
def test_a_broken_call_makes_none(build, tmp_path, name):
    model = Model(build, tmp_path, trl_template(name), TEMPLATES[name])
    good = model.written({"text": "a"}).strip()
    broken = [
        good.removesuffix("</tool_call>"),
        good.replace("</parameter>", "").replace("</arg_value>", ""),
        good + '<tool_call>{"name": "find", "arguments": {}}</tool_call>',
        model.written({"count": 2**70}),
        model.written({"items": json.loads("[" * 20 + "]" * 20)}),
    ]
    assert model.read(*broken) == [{"role": "assistant", "content": text} for text in broken]


def test_no_call_is_made_within_reasoning(build, tmp_path):
    model = Model(build, tmp_path / "open", trl_template("qwen3_thinking_2507"))
    call = model.written({}).strip()
    assert model.read(call) == [{"role": "assistant", "reasoning_content": call, "content": ""}]
    model = Model(build, tmp_path / "closed", trl_template("qwen3"))
    thought = {"role": "assistant", "reasoning_content": call, "content": "Yes."}
    assert model.read(f"Yes<think>{call}</think>.") == [thought]
    model = Model(build, tmp_path / "plain", trl_template("qwen2_5"))
    for start, is_open in (("<think>\nSo", True), ("<think>a</think>So", False)):
        prefill = [*USER, {"role": "assistant", "content": start}]
        options = {"messages": prefill, "variables": {"continue_final_message": True}}
        [message] = model.read(f"{call}</think>Yes.", **options)
        assert (message == thought, "tool_calls" in message) == (is_open, not is_open)


def test_a_prefill_and_its_turn_are_one_message(build, tmp_path):
    model = Model(build, tmp_path, trl_template("qwen2_5"))
    prefill = [*USER, {"role": "assistant", "content": "Let me"}]
    turn = model.written({"count": 1}, content=" look.")
    [played] = model.play([turn], ["36"], messages=prefill, variables={"continue_final_message": True})
    call, reply = played["messages"]
    full = model.render([*USER, call | {"content": "Let me look."}, reply], add_generation_prompt=True)
    assert played["ids"] == model.encode(full)


@pytest.mark.parametrize(
    ("name", "form"),
    [("olmo3_instruct", "<function_calls>"), ("lfm2_v2", "<|tool_call_start|>")],
)
def test_a_form_that_cannot_be_read_is_refused_and_shown(build, tmp_path, name, form):
    [played] = Model(build, tmp_path, trl_template(name)).play([""])
    assert "cannot read" in played["error"]
    assert form in played["error"]


def test_a_template_may_insist_on_tools_and_expect_json_text(build, tmp_path):
    template = (
        "{% for tool in tools %}{{ tool.function.name }};{% endfor %}{% for m in messages %}{{ m.content }}"
        '{% for c in m.tool_calls %}<tool_call>{"name": "{{ c.function.name }}", "arguments": '
        "{{ c.function.arguments }}}</tool_call>{% endfor %}<|im_end|>{% endfor %}"
    )
    [played] = Model(build, tmp_path, template).play(['<tool_call>{"name": "find"}</tool_call>'], ["36"])
    assert "error" not in played
    assert [message["role"] for message in played["messages"]] == ["assistant", "tool"]


def test_a_job_is_refused_before_it_starts(baton, tmp_path):
    write_byte_tokenizer(tmp_path / "model", CHATML, trl_template("olmo3_instruct"))
    write_json(tmp_path / "model" / "config.json", MODEL)
    job = write_small_job(tmp_path, model="model", weights="random")
    run = baton.run(job, tmp_path / "run", "env.tools=[calculator]", status=2)
    assert "env.tools: the chat template writes calls in a form that Baton cannot read" in run.messages
