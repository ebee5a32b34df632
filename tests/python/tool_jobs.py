"""Jobs in which a model with random weights calls tools often: many of its tokens are whole calls."""

import json
import sys

from jobs import MODEL, write_json, write_rows

# As Qwen3's does, it opens each new turn in a way that it leaves out of past turns.
TEMPLATE = (
    "{% if tools %}<|start|>{{ tools | map(attribute='function.name') | join(' ') }}<|end|>\n{% endif %}"
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\nHm. {% endif %}"
)
START, END = 256, 257
OTHER_ENDS = 30

# As the TRL manual has users write them, but for the report of progress.
USER = '''
import baton


def multiply(a: int, b: int) -> int:
    """
    Multiplies two integers.

    Args:
        a: The first integer.
        b: The second integer.

    Returns:
        The product of the two integers.
    """
    return a * b


async def shout(text: str) -> str:
    """
    Repeats a text in capitals.

    Args:
        text: What to repeat.
    """
    baton.progress(len(text))
    return text.upper() * 8


class Counter:
    def reset(self, start, **kwargs):
        self.count = start
        return f" Count on from {start}." if start else None

    def increment(self, step: int) -> int:
        """
        Increments the counter.

        Args:
            step: Value to add.
        """
        self.count += step
        return self.count

    def get_reward(self):
        return float(self.count)


def replies(completions, **kwargs):
    assert all(turns[0]["role"] == turns[-1]["role"] == "assistant" for turns in completions)
    return [sum(message["role"] == "tool" for message in turns) for turns in completions]


def prompt_length(prompts, **kwargs):
    return [len(prompt[-1]["content"]) for prompt in prompts]
'''


def call(name, /, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


CALLS = {call("multiply", a=6, b=7): 35, call("shout", text="é, é"): 35}
COUNTER = {"type": "environment", "path": "user.py", "class": "Counter"}
COUNTER_CALLS = {call("increment", step=1): 50, call("multiply", a=2, b=3): 10, call("shout", text="a"): 10}
COUNTER_ROWS = [
    {"prompt": [{"role": "user", "content": "Go. " * (1 + start)}], "start": start}
    for start in (0, 5, 10, 15)
]


def python(*functions):
    return [{"type": "python", "path": "user.py", "function": function} for function in functions]


def byte_vocabulary():
    """Each byte's id is its value."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    return {chr(byte): byte for byte in printable} | {chr(256 + i): byte for i, byte in enumerate(others)}


def write_caller(folder, calls):
    """Returns each token's bytes. `calls` gives the number of tokens that spell each text."""
    special = ["<|start|>", "<|end|>", *(f"<|end{i}|>" for i in range(OTHER_ENDS))]
    words = [text + " " * i for text, count in calls.items() for i in range(count)]
    flags = dict.fromkeys(("normalized", "single_word", "lstrip", "rstrip"), False)
    added = [
        {"id": START + i, "content": text, "special": text in special} | flags
        for i, text in enumerate(special + words)
    ]
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    model = {"type": "BPE", "vocab": byte_vocabulary(), "merges": []}
    write_json(
        folder / "tokenizer.json",
        {"added_tokens": added, "pre_tokenizer": level, "decoder": level, "model": model},
    )
    write_json(
        folder / "tokenizer_config.json",
        {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|end|>", "chat_template": TEMPLATE},
    )
    ends = list(range(END, END + 1 + OTHER_ENDS))
    shape = {"vocab_size": START + len(added), "eos_token_id": ends, "num_key_value_heads": 2}
    write_json(folder / "config.json", MODEL | shape)
    return [bytes([byte]) for byte in range(256)] + [token["content"].encode() for token in added]


def write_tool_job(folder, calls, code, tools, rewards=(), rows=None, **env):
    """Returns the job, and each token's bytes. `code` becomes user.py."""
    pieces = write_caller(folder / "model", calls)
    (folder / "user.py").write_text(code)
    rows = rows or [
        {"prompt": [{"role": "user", "content": f"Question {i}? " * (1 + 3 * i)}]} for i in range(4)
    ]
    write_rows(folder / "train.jsonl", rows)
    rewards = list(rewards) or [{"type": "regex", "pattern": "[a-z]"}]
    job = {
        "model": "model",
        "weights": "random",
        "python": sys.executable,
        "steps": 3,
        "data": {"train": "train.jsonl"},
        "rollout": {"prompts": 4, "group": 4, "max_new_tokens": 200},
        "env": {"tools": tools, "rewards": rewards, "max_turns": 4, "workers": 2} | env,
        "algorithm": {"kl": 0.1},
        "trainer": {"lr": 1e-3},
        "log": {"samples": "all"},
        "export": {"dtype": "fp32"},
    }
    return write_json(folder / "job.yaml", job), pieces


def write_counter_job(folder, code=USER, **env):
    """Functions beside an environment, whose rows differ in length and in what `reset` returns."""
    tools = [*python("multiply", "shout"), COUNTER]
    return write_tool_job(
        folder,
        COUNTER_CALLS,
        code,
        tools,
        ["environment"],
        COUNTER_ROWS,
        **{"max_observation_tokens": 30} | env,
    )


def assert_counters_are_apart(samples):
    """Each episode of that job has had an object to itself, from its reset to its reward."""
    for sample in samples:
        start = sample["prompt"].count("Go. ") - 1
        counts = [int(reply["content"]) for reply in replies_of(sample) if reply["name"] == "increment"]
        assert counts == list(range(start + 1, start + 1 + len(counts)))
        if "tool_calls" not in sample["messages"][-1]:  # or else calls may have run whose replies had no room
            assert sample["reward"] == start + len(counts)
    assert any(len(runs_of(sample)) > 3 for sample in samples)


def total(run, name):
    return sum(run.series(name))


def runs_of(sample):
    """A completion's ids, cut where the mask changes: a turn, what was given, a turn..."""
    runs = []
    for i, token in enumerate(sample["completion_ids"]):
        if i == 0 or sample["mask"][i] != sample["mask"][i - 1]:
            runs.append([])
        runs[-1].append(token)
    return runs


def replies_of(sample):
    return [message for message in sample["messages"] if message["role"] == "tool"]


def calls_of(sample):
    return [call["function"] for message in sample["messages"] for call in message.get("tool_calls", [])]
