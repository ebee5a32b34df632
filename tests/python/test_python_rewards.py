"""Reward functions that were written for verl, TRL and OpenRLHF run as they are."""

import importlib.util
import json
import os
import runpy
import sys

import pytest
from jobs import MODEL, read_rows, write_rows
from user_code import EXAMPLES, outcomes, python_item, refusal, run_reward, score, write_job


def chat(role, content):
    return [{"role": role, "content": content}]


def test_the_example_gives_each_style_its_reward(baton):
    output, _ = baton.call(
        "reward", EXAMPLES / "rewards.yaml", EXAMPLES / "rows.jsonl", f"python={sys.executable}"
    )
    lines = [json.loads(line) for line in output.splitlines()]
    assert [line["reward"] for line in lines] == [1.75, 0.5, 1]
    assert lines[1]["rewards"] == {"right": 0, "work": 0, "mention": 1}
    assert lines[1]["extras"]["right"] == {"has_answer": True}


def compare_with_trl(baton, folder, cases, rows):
    """`cases` holds, by name in trl.rewards, the options of a factory, or None for a plain function."""
    trl = pytest.importorskip("trl.rewards")
    rewards = [
        {"type": "python", "name": name, "function": f"trl.rewards.{name}", "options": options or {}}
        for name, options in cases.items()
    ]
    lines = score(baton, folder, rewards, rows, workers=1, timeout=300)
    columns = {key: [row[key] for row in rows] for key in ("solution", "completion_ids")}
    completions = [chat("assistant", row["completion"]) for row in rows]
    for name, options in cases.items():
        function = getattr(trl, name)(**options) if options else getattr(trl, name)
        expected = function(completions=completions, **columns)
        assert len(set(expected)) > 1
        assert [line["rewards"][name] for line in lines] == pytest.approx(expected)
    assert not any("failures" in line for line in lines)
    return lines


TRL_ROWS = [
    {"prompt": chat("user", "Halve it."), "solution": solution, "completion": text, "completion_ids": ids}
    for solution, text, ids in [
        (r"\frac{1}{2}", r"<think>Easy.</think> \boxed{0.5}", [1, 2, 3]),
        (r"\frac{1}{2}", r"<think>Hm. \boxed{\frac{1}{2}}", [1, 2, 1, 2, 1, 2, 1]),
        (r"\frac{1}{2}", r"<think>So.</think> \boxed{\frac{1}{3}}", [70000] * 9),
        ("no number", r"\boxed{2}", [5]),
    ]
]


def test_trls_own_format_and_length_rewards(baton, tmp_path):
    cases = {
        "think_format_reward": None,
        "get_repetition_penalty_reward": {"ngram_size": 2},
        "get_soft_overlong_punishment": {"max_completion_len": 8, "soft_punish_cache": 4},
    }
    compare_with_trl(baton, tmp_path, cases, TRL_ROWS)


@pytest.mark.skipif(not os.environ.get("BATON_TEST_LONG"), reason="set BATON_TEST_LONG=1 to run it")
@pytest.mark.skipif(not importlib.util.find_spec("math_verify"), reason="needs math-verify")
def test_trls_own_accuracy_rewards(baton, tmp_path):
    cases = {
        "accuracy_reward": None,
        "reasoning_accuracy_reward": None,
        "get_cosine_scaled_reward": {"max_len": 16},
    }
    lines = compare_with_trl(baton, tmp_path, cases, TRL_ROWS)
    assert lines[0]["extras"]["accuracy_reward"]["gold_parsed"]
    assert lines[3]["rewards"]["accuracy_reward"] is None


def write_verl_file(path, problems, **columns):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    rows = [
        {
            "data_source": "openai/gsm8k",
            "prompt": chat("user", problem["question"]),
            "ability": "math",
            "reward_model": {
                "style": "rule",
                "ground_truth": problem["answer"].split("#### ")[1].replace(",", ""),
            },
            "extra_info": {"split": "test", "index": index, **problem},
        }
        | {name: values[index] for name, values in columns.items()}
        for index, problem in enumerate(problems)
    ]
    parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return rows


def test_gsm8k_in_verls_layout_with_a_compute_score_file(baton, tmp_path, public_data, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    problems = read_rows(public_data / "gsm8k" / "test.jsonl")
    completions = [problems[index - index % 2]["answer"] for index in range(len(problems))]
    rows = write_verl_file(tmp_path / "test.parquet", problems, completion=completions)
    job = write_job(tmp_path, [{"type": "python", "path": str(EXAMPLES / "verl_reward.py")}])
    output, _ = baton.call("reward", job, tmp_path / "test.parquet")
    rewards = [json.loads(line)["reward"] for line in output.splitlines()]
    compute_score = runpy.run_path(str(EXAMPLES / "verl_reward.py"))["compute_score"]
    assert rewards == [
        compute_score("", row["completion"], row["reward_model"]["ground_truth"])["score"] for row in rows
    ]
    assert all(rewards[::2]) and sum(rewards[1::2]) < 20


def test_a_job_trains_on_verls_parquet_and_passes_what_verl_does(baton, tmp_path, public_data, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    rows = write_verl_file(tmp_path / "train.parquet", read_rows(public_data / "gsm8k" / "train.jsonl")[:6])
    source = """
        def compute_score(data_source, solution_str, ground_truth, extra_info):
            return {"score": len(solution_str), "seen": [data_source, solution_str, ground_truth, extra_info]}
    """
    model = tmp_path / "model"
    model.mkdir()
    (model / "config.json").write_text(json.dumps(MODEL | {"vocab_size": 49152, "tie_word_embeddings": True}))
    for file in (public_data / "tokenizers" / "SmolLM2").iterdir():
        (model / file.name).symlink_to(file)
    (model / "chat_template.jinja").symlink_to(public_data / "templates" / "SmolLM2-Instruct.jinja")
    settings = {"model": "model", "weights": "random", "steps": 2, "trainer": {"lr": 1e-3}}
    settings["data"] = {"train": "train.parquet", "shuffle": False}
    run = baton.run(write_job(tmp_path, [python_item(tmp_path, source)], settings), tmp_path / "run")
    assert len(run.samples) == 24 and all(norm > 0 for norm in run.series("grad_norm"))
    for sample in run.samples:
        row = rows[sample["episode"] // 4]
        extra = row["extra_info"] | {"num_turns": 2, "rollout_reward_scores": {}}
        truth = row["reward_model"]["ground_truth"]
        assert sample["extras"]["python"]["seen"] == ["openai/gsm8k", sample["completion"], truth, extra]
        assert sample["reward"] == len(sample["completion"])


def test_a_job_passes_what_trl_and_openrlhf_do_in_any_layout(baton, tmp_path):
    source = """
        import random, time

        def place_in_batch(prompts, completions, completion_ids, trainer_state, log_metric, log_extra, level):
            log_metric("step", trainer_state.global_step)
            log_metric("epoch", trainer_state.epoch)
            log_extra("seen", [list(each) for each in zip(prompts, completions, completion_ids, level)])
            return [place + len(completions[place - 1]) for place in range(len(completions))]

        def reward_func(queries, prompts, labels):
            time.sleep(random.random() / 200)
            return {"rewards": [0.1], "extra_logs": {"query": queries[0], "label": labels[0]}}
    """
    rewards = [python_item(tmp_path, source, name="trl", function="place_in_batch")]
    job = write_job(tmp_path, [*rewards, python_item(tmp_path, source, name="open"), "length"])
    write_rows(tmp_path / "train.jsonl", [{"prompt": f"{i}?", "answer": i, "level": [i]} for i in range(7)])
    run = baton.run(job, tmp_path / "one", "env.workers=1")
    assert run.series("rewards/trl/step") == [0, 1, 2, 3]
    assert run.series("rewards/trl/epoch") == pytest.approx([0, 3 / 7, 6 / 7, 9 / 7])
    for index, sample in enumerate(run.samples):
        prompt, completion = sample["prompt"], sample["completion"]
        assert sample["extras"]["trl"]["seen"] == [
            prompt,
            completion,
            sample["completion_ids"],
            [int(prompt[0])],
        ]
        assert sample["extras"]["open"]["query"].startswith(prompt + completion)
        assert sample["extras"]["open"]["label"] == prompt[0]
        before = run.samples[index - index % 4 + (index - 1) % 4]
        assert sample["rewards"]["trl"] == index % 4 + len(before["completion"])
    means = [sum(sample["rewards"]["trl"] for sample in run.samples_of(step)) / 12 for step in range(1, 5)]
    assert run.series("rewards/trl") == pytest.approx(means)
    other = baton.run(job, tmp_path / "three", "env.workers=4", ranks=3)
    assert other.samples == run.samples and other.series("weights_hash") == run.series("weights_hash")
    assert other.series("env/workers") == [4] * 4


def test_the_length_penalty_is_trls_at_the_jobs_limit(baton, tmp_path):
    options = {"max_completion_len": 8, "soft_punish_cache": 4}
    theirs = {"function": "trl.rewards.get_soft_overlong_punishment", "options": options}
    rewards = [{"type": "length", "buffer_tokens": 4}, {"type": "python", "name": "trl"} | theirs]
    rows = [{"prompt": "p", "completion": "c", "completion_ids": [1] * count} for count in (4, 5, 8)]
    lines = score(baton, tmp_path, rewards, rows, settings={"rollout": {"max_new_tokens": 8}})
    assert [line["rewards"] for line in lines] == [
        {"length": value, "trl": value} for value in (0, -0.25, -1)
    ]


def test_other_forms_of_function(baton, tmp_path):
    source = """
        import asyncio, threading
        from neighbour import HALF

        async def awaited(completions, **columns):
            await asyncio.sleep(0)
            return [HALF * len(each) for each in completions]

        def batched(data_sources, solution_strs, ground_truths, extra_infos, bonus):
            return [len(solution_strs) + bonus] * len(solution_strs)

        class Scaled:
            def __init__(self, by): self.by = by
            def __call__(self, solution_str, **rest): return self.by * len(solution_str)

        class Tensor:
            def tolist(self): return [0.25]

        def unnamed(a, b, c): return {"rewards": Tensor()}

        def on_main(solution_str): return threading.current_thread() is threading.main_thread()
    """
    (tmp_path / "neighbour.py").write_text("HALF = 0.5")
    keys = {
        "awaited": {},
        "batched": {"options": {"bonus": 10}},
        "Scaled": {"options": {"by": 3}},
        "unnamed": {"style": "openrlhf"},
        "on_main": {},
    }
    rewards = [python_item(tmp_path, source, name=name, function=name, **more) for name, more in keys.items()]
    rewards.append(python_item(tmp_path, source, name="threaded", function="on_main", threads=True))
    lines = score(baton, tmp_path, rewards, ["a", "é\0"])
    assert [list(line["rewards"].values()) for line in lines] == [
        [0.5, 12, 3, 0.25, 1, 0],
        [1, 12, 6, 0.25, 1, 0],
    ]


def test_the_usual_name_tells_the_style_where_a_decorator_hides_the_parameters(baton, tmp_path):
    source = """
        def guarded(function):
            return lambda *arguments, **keywords: function(*arguments, **keywords)

        @guarded
        def compute_score(data_source, solution_str, ground_truth, extra_info): return len(solution_str)

        @guarded
        def reward_func(queries, prompts, labels): return {"rewards": [len(queries[0])]}

        @guarded
        def other(completions, **columns): return [5]
    """
    named = [python_item(tmp_path, source, function=name) for name in ("reward_func", "other")]
    (line,) = score(baton, tmp_path, [python_item(tmp_path, source), *named], ["abc"])
    assert list(line["rewards"].values()) == [3, 4, 5]


@pytest.mark.parametrize(
    ("source", "keys", "cause"),
    [
        ("def f(:\n", {}, "user.py:1: SyntaxError"),
        ("\nimport no_such_package", {}, "user.py:2: ModuleNotFoundError: No module named 'no_such_package'"),
        ("def score(solution_str): pass", {}, "has no compute_score or reward_func; it defines score"),
        ("def f(a, b): pass", {"function": "f"}, "f(a, b) takes neither solution_str (verl), completions"),
        ("def compute_score(solution_str, key): pass", {}, "needs key, which verl does not pass"),
        ("def compute_score(solution_str): pass", {"options": {"k": 1}}, "does not take the option k"),
        ("import os; os._exit(3)", {}, "exited with status 3 before it was ready"),
        ("", {"path": "absent.py"}, "absent.py: there is no such file"),
    ],
)
def test_code_that_cannot_be_a_reward_is_refused_with_its_cause(baton, tmp_path, source, keys, cause):
    assert cause in refusal(baton, tmp_path, [python_item(tmp_path, source, **keys)])


def test_a_file_never_gets_another_folders_module_for_its_neighbour(baton, tmp_path):
    rewards = []
    for folder in (tmp_path / "a", tmp_path / "b"):
        folder.mkdir()
        (folder / "utils.py").write_text(f"VALUE = {ord(folder.name)}")
        source = "def compute_score(solution_str):\n from utils import VALUE\n return VALUE"
        rewards.append(python_item(folder, source, path=str(folder / "user.py")))
    clash = f"imports utils, which may be {tmp_path}/b/utils.py or {tmp_path}/a/utils.py"
    assert clash in refusal(baton, tmp_path, rewards)
    (tmp_path / "b" / "user.py").write_text("def compute_score(solution_str): return 0.5")
    assert outcomes(score(baton, tmp_path, rewards, ["a"])) == [97.5]


def test_a_job_is_refused_once_when_its_reward_does_not_load(baton, tmp_path):
    job = write_job(tmp_path, [python_item(tmp_path, "import time; time.sleep(600)")], start_timeout=0.2)
    run = baton.run(job, tmp_path / "run", ranks=2, status=2)
    assert run.messages.count("the Python worker was not ready in 0.2 s") == 1


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"prompt": "p"}, "needs a `completion`"),
        ({"completion": [{"content": "a"}]}, "needs a `role`"),
        ({"completion": "a", "completion_ids": ["a"]}, "whole numbers"),
    ],
)
def test_a_bad_row_is_named_before_any_is_scored(baton, tmp_path, row, cause):
    lines, messages = run_reward(baton, tmp_path, [{"type": "regex", "pattern": "a"}], ["a", row], status=2)
    assert not lines and "rows.jsonl:2: " in messages and cause in messages


def test_rows_come_out_in_order_however_many_there_are(baton, tmp_path):
    reward = python_item(tmp_path, "def f(completions): return map(int, completions)", function="f")
    rows = [{"prompt": str(i // 3), "completion": str(i)} for i in range(2500)]
    assert outcomes(score(baton, tmp_path, [reward], rows, workers=2)) == list(range(2500))


def test_any_value_crosses_to_a_reward_and_back(baton, tmp_path):
    source = """
        def compute_score(solution_str, extra_info):
            loop = []
            loop.append(loop)
            odd = [float("nan"), -float("inf"), 2**70, b"\\xff", "a\\udc80", {(1, 2): None, "\\0": 1}]
            return dict(score=1, row=repr(extra_info["values"]), text=solution_str, odd=odd, loop=loop)
    """
    values = [1.0, 1, 0.1, 1e300, -(2**63), True, None, "é\0😀", {"b": [], "a": {}}]
    row = {"prompt": "p", "completion": 'a\0"\\\n', "extra_info": {"values": values}}
    extras = score(baton, tmp_path, [python_item(tmp_path, source)], [row])[0]["extras"]["python"]
    assert extras["row"] == repr(values) and extras["text"] == row["completion"]
    assert extras["odd"] == ["nan", "-inf", str(2**70), "b'\\xff'", "a?", {"(1, 2)": None, "": 1}]
    assert "..." in str(extras["loop"])
