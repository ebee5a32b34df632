"""Jobs that mix tasks: each row gets the rewards that are meant for it."""

import json

import pytest
from jobs import write_rows
from user_code import outcomes, python_item, run_reward, score, write_job

LETTER, ANYTHING = {"type": "regex", "pattern": "[a-z]"}, {"type": "regex", "pattern": "^"}
SUM = {"prompt": "3 + 4", "answer": "7", "completion": "#### 7"}
PUZZLE = {"prompt": "Reach 6", "nums": [2, 3], "target": 6, "completion": "<answer>2 * 3</answer>"}
PROGRAM = {"prompt": "Negate", "tests": "assert minus(1) == -1", "completion": "minus = lambda x: -x"}


def test_every_type_of_reward_keeps_to_its_sources(baton, tmp_path):
    source = """
        def single(solution_str, data_source):
            assert data_source == "essays"
            return 2

        def grouped(completions, words):
            return [count / 10 for count in words]
    """
    rewards = [
        {"type": "math", "sources": ["sums", "absent"]},
        {"type": "countdown", "sources": "puzzles", "weight": 3},
        python_item(tmp_path, source, function="single", sources=["essays"]),
        python_item(tmp_path, source, function="grouped", sources=["essays"]),
        {"type": "http", "url": "http://127.0.0.1:9/", "sources": ["absent"]},
        ANYTHING | {"weight": 0.25},
    ]
    essay = {"prompt": "Write", "completion": "Hm", "words": 5, "data_source": "essays"}
    rows = [SUM | {"data_source": "sums"}, PUZZLE | {"data_source": "puzzles", "answer": "6"}, essay]
    lines = score(baton, tmp_path, rewards, rows)
    assert outcomes(lines) == [1.25, 3.25, 2.75]
    assert lines[1]["rewards"]["math"] is None


@pytest.mark.parametrize(
    "blank", [{}, dict.fromkeys(["answer", "tests", "nums"]), {"answer": "", "tests": ""}]
)
def test_with_no_sources_a_row_goes_to_the_task_whose_columns_it_has(baton, tmp_path, blank):
    rows = [blank | row for row in (SUM, PROGRAM, PUZZLE, SUM | PROGRAM)]
    lines = score(baton, tmp_path, ["math", "code", "countdown"], rows, sandbox={"isolation": "none"})
    given = [[name for name, value in line["rewards"].items() if value is not None] for line in lines]
    assert given == [["math"], ["code"], ["countdown"], ["math", "code"]]
    assert outcomes(lines) == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("rewards", "row", "cause"),
    [
        (["math", "countdown"], {}, 'rows.jsonl:1: the row has no "answer"'),
        ([{"type": "math", "sources": "a"}, "countdown"], PUZZLE | {"data_source": "a"}, 'has no "answer"'),
        ([LETTER | {"sources": "a"}, "length"], {"data_source": "b"}, 'list its data_source "b" or its set'),
    ],
)
def test_a_row_that_cannot_be_judged_is_refused(baton, tmp_path, rewards, row, cause):
    rows = [{"prompt": "p", "completion": "c"} | row]
    assert cause in run_reward(baton, tmp_path, rewards, rows, status=2)[1]


def write_mixed_job(folder):
    write_rows(folder / "sums.jsonl", [SUM | {"data_source": "school"}] * 2)
    write_rows(folder / "free.jsonl", [{"prompt": "Say"}] * 2)
    exam = [{"prompt": "Also", "data_source": "exam", "completion": ""}, {"prompt": "?", "completion": ""}]
    write_rows(folder / "held.jsonl", exam)
    rewards = [
        {"type": "math", "sources": ["sums"]},
        ANYTHING | {"name": "free", "weight": 2, "sources": ["free", "late"]},
        ANYTHING | {"name": "exam", "weight": 4, "sources": ["exam"]},
    ]
    data = {"train": ["sums.jsonl", "free.jsonl"], "eval": [{"path": "held.jsonl", "name": "late"}]}
    return write_job(folder, rewards, {"steps": 1, "data": data})


def test_a_run_gives_each_set_its_rewards(baton, tmp_path):
    job = write_mixed_job(tmp_path)
    run = baton.run(job, tmp_path / "run")
    seen = {
        (s["prompt"], *(name for name, value in s["rewards"].items() if value is not None))
        for s in run.samples
    }
    assert seen == {("3 + 4", "math"), ("Say", "free")}
    last = run.log("eval")[-1]
    assert (last["eval/sources/exam/reward/mean"], last["eval/sources/late/reward/mean"]) == (6, 2)
    assert last["eval/pass@1"] == 1
    output, _ = baton.call("reward", run.folder / "job.yaml", tmp_path / "held.jsonl")
    assert [json.loads(line)["reward"] for line in output.splitlines()] == [6, 2]


@pytest.mark.parametrize("prompts", [0, 1])
def test_a_source_counts_though_no_evaluation_reaches_its_rows(baton, tmp_path, prompts):
    job = write_mixed_job(tmp_path)
    write_rows(tmp_path / "held.jsonl", [{"prompt": "?"}, {"prompt": "Also", "data_source": "exam"}])
    assert baton.run(job, tmp_path / "run", f"eval.prompts={prompts}").series("step") == [1]


def test_rows_with_no_reward_are_fine_where_rewards_are_only_measured(baton, tmp_path):
    job = write_job(tmp_path, [LETTER | {"sources": "a"}], {"algorithm": {"name": "sft"}, "rollout": {}})
    rows = write_rows(tmp_path / "rows.jsonl", [{"prompt": "p", "completion": "c"}])
    assert json.loads(baton.call("reward", job, rows)[0])["reward"] is None
