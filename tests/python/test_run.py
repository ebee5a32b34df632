"""Whole jobs: they learn, they are exact on any layout, and their folders say what happened."""

import json
import math
import os
import re
from itertools import pairwise
from pathlib import Path
from statistics import mean

import pytest
from jobs import DEVICE, MODEL, ROOT, Baton, write_json, write_rows, write_small_job


def test_the_quickstart_learns_and_shows_it(baton, tmp_path):
    run = baton.run(ROOT / "configs" / "quickstart.yaml", tmp_path / "run")
    rewards = run.series("reward/mean")
    assert mean(rewards[:3]) < 0.4 and mean(rewards[-3:]) > 0.8
    assert set(run.series("logprob_gap/max")) == {0}
    shown = run.messages.split("samples from before and after training:")[1]
    before, after = (re.findall(rf"{when} .*\(reward (\S+)\)", shown) for when in ("before", "after"))
    assert len(before) == len(after) > 0
    assert mean(map(float, before)) < mean(map(float, after))


# Long and uneven texts, on several layouts.

PROMPT_LENGTHS = [1, 300, 17, 1, 250, 64, 257]


@pytest.fixture(scope="module")
def long_job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    rows = [{"prompt": (f"{i} times {i * i}, " * 40)[:length]} for i, length in enumerate(PROMPT_LENGTHS)]
    write_rows(folder / "rows.jsonl", rows)
    job = {
        "model": MODEL,
        "steps": 3,
        "data": {"train": "rows.jsonl", "eval": "rows.jsonl"},
        "rollout": {"prompts": 5, "group": 4, "max_new_tokens": 280},
        "eval": {"prompts": 2, "temperature": 1},
        "env": {"rewards": [{"type": "regex", "pattern": "^.?[a-z]"}, {"type": "regex", "pattern": "Q"}]},
        "algorithm": {"kl": 0.1},
        "trainer": {"lr": 1e-3, "updates": 2, "micro_tokens": 600, "recompute": False},
        "log": {"samples": "all"},
    }
    return write_json(folder / "job.yaml", job)


@pytest.fixture(scope="module")
def alone(baton, long_job):
    return baton.run(long_job, long_job.parent / "alone")


def test_sampler_and_trainer_agree_exactly_on_long_texts(alone):
    spans = [(len(s["prompt_ids"]), len(s["prompt_ids"]) + len(s["completion_ids"])) for s in alone.samples]
    assert {start for start, _ in spans} == set(PROMPT_LENGTHS)
    for position in (256, 512):
        assert any(start < position < end for start, end in spans)
    assert alone.series("logprob_gap/max") == [0, 0, 0]
    assert len(set(alone.series("weights_hash"))) == 3
    assert min(alone.series("kl")) > 0 and min(alone.series("grad_norm")) > 0


@pytest.mark.parametrize(("ranks", "workers"), [(2, 2), (3, 3), (3, 2)])
def test_the_number_of_ranks_changes_no_result(baton, long_job, alone, tmp_path, ranks, workers):
    run = baton.run(long_job, tmp_path / "run", f"workers={workers}", ranks=ranks)
    assert run.series("workers") == [workers] * 3
    run.assert_same_results(alone)
    assert run.log("eval_samples") == alone.log("eval_samples")
    exports = [(each.folder / "model" / "model.safetensors").read_bytes() for each in (run, alone)]
    assert exports[0] == exports[1]


def test_preemptions_change_no_result(baton, long_job, alone, tmp_path):
    run = baton.run(long_job, tmp_path / "run", "rollout.kv_tokens=1024", "rollout.prefill_tokens=100")
    assert min(run.series("rollout/preemptions")) > 0
    run.assert_same_results(alone)


def test_the_users_own_mpirun_changes_no_result(baton, long_job, alone, tmp_path):
    run = baton.run_under_mpirun(long_job, tmp_path / "run", ranks=2)
    assert run.series("workers") == [2] * 3
    run.assert_same_results(alone)


def test_several_ranks_pass_the_sanitizers(long_job, tmp_path, monkeypatch):
    if "BATON_SANITIZED_BUILD" not in os.environ or DEVICE != "cpu":
        pytest.skip("needs the CPU, and BATON_SANITIZED_BUILD")
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # Open MPI leaks
    baton = Baton(Path(os.environ["BATON_SANITIZED_BUILD"]))
    for steps, ranks in ((1, 3), (2, 2)):
        overrides = [f"steps={steps}", "rollout.max_new_tokens=20", "rollout.kv_tokens=400"]
        run = baton.run(long_job, tmp_path / "run", *overrides, ranks=ranks)
        assert run.series("logprob_gap/max") == [0] * steps


@pytest.mark.parametrize(
    "overrides",
    [
        ["rollout.max_sequences=1", "trainer.recompute=true"],
        ["rollout.max_sequences=3", "rollout.prefill_tokens=7"],
    ],
    ids=" ".join,
)
def test_a_sample_does_not_depend_on_its_batch(baton, long_job, alone, tmp_path, overrides):
    baton.run(long_job, tmp_path / "run", *overrides).assert_same_results(alone)


def test_preemption_changes_no_sample(baton, long_job, alone, tmp_path):
    run = baton.run(long_job, tmp_path / "run", "rollout.kv_tokens=800")
    assert sum(alone.series("rollout/preemptions")) == 0 < sum(run.series("rollout/preemptions"))
    run.assert_same_results(alone)


def test_members_of_a_group_differ_and_so_do_seeds(baton, long_job, alone, tmp_path):
    # Both runs load the same weights and meet the same prompts, so only the draws can differ.
    same = [f"model={alone.folder / 'model'}", "data.shuffle=false", "steps=1", "eval.prompts=0"]
    runs = [baton.run(long_job, tmp_path / str(seed), *same, f"seed={seed}") for seed in (0, 1)]
    assert [s["prompt"] for s in runs[0].samples] == [s["prompt"] for s in runs[1].samples]
    starts = [tuple(s["completion_ids"][:8]) for run in runs for s in run.samples]
    long_starts = [start for start in starts if len(start) == 8]
    assert len(set(long_starts)) == len(long_starts) > 30


def test_no_role_keeps_logits_for_a_whole_sequence(baton, tmp_path):
    """If one did, twice the vocabulary would cost more at each greater length."""
    model = MODEL | {"max_position_embeddings": 1 << 16}
    job = write_small_job(tmp_path, model=model, trainer={}, algorithm={"name": "ppo", "kl": 0.1})

    def planned_bytes(vocab, tokens):
        settings = [f"model.vocab_size={vocab}", f"rollout.max_new_tokens={tokens}", "device=cuda"]
        plan = baton.call(
            "plan", job, "--json", "--cluster", ROOT / "configs/clusters/h100-1.yaml", *settings
        )
        return json.loads(plan[0])["memory"]["device_bytes"]

    short, long = (planned_bytes(300000, tokens) - planned_bytes(150000, tokens) for tokens in (4096, 32768))
    assert long == pytest.approx(short, abs=1 << 20)


def test_the_folder_holds_the_documented_files_and_names(alone):
    for name in ("job.yaml", "checkpoints/step-3", "logs", "model/config.json", "model/tokenizer.json"):
        assert (alone.folder / name).exists(), name
    assert "top_p: 1" in (alone.folder / "job.yaml").read_text()
    assert alone.series("step") == [1, 2, 3]
    numbers = ["reward/mean", "kl", "entropy", "loss", "grad_norm", "workers", "rollout/tp", "trainer/tp"]
    numbers += [f"time/{phase}" for phase in ("step", "rollout", "reference", "train", "sync")]
    for name in numbers:
        assert all(map(math.isfinite, alone.series(name))), name
    for sample in alone.samples:
        assert sample.keys() >= {"step", "prompt", "completion", "reward", "advantage"}
        assert sample["prompt_ids"] == list(sample["prompt"].encode())
        assert len(sample["logprobs"]) == len(sample["completion_ids"])


def test_score_reads_rows_with_and_without_a_completion(baton, alone, tmp_path):
    rows = [
        {"prompt": "ab", "completion": "cde"},
        {"prompt": "no completion"},
        {"prompt": "abc", "completion": "de"},
        {"prompt": "a", "completion": ""},
    ]
    file = write_rows(tmp_path / "rows.jsonl", rows)
    output, _ = baton.call("score", alone.folder / "model", file, "--device", DEVICE)
    scored = [json.loads(line) for line in output.splitlines()]
    for row, line in zip(rows, scored, strict=True):
        assert line["prompt_ids"] == list(row["prompt"].encode())
        assert line["completion_ids"] == list(row.get("completion", "").encode())
        assert len(line["logprobs"]) == len(line["completion_ids"])
        assert all(-12 < logprob < 0 for logprob in line["logprobs"])
    # Where a prompt ends changes the rounding of a GPU's attention.
    rounding = 1e-2 if DEVICE == "cuda" else 0
    assert scored[0]["logprobs"][1:] == pytest.approx(scored[2]["logprobs"], rel=0, abs=rounding)


def test_score_gives_the_bits_of_a_sampler_at_any_tp(baton, tmp_path):
    model = MODEL | {"num_attention_heads": 8, "head_dim": 16, "intermediate_size": 64}
    rollout = {"prompts": 7, "group": 8, "max_new_tokens": 2, "tp": 2}
    job = write_small_job(tmp_path, model=model, steps=1, rollout=rollout, placement="colocated")
    run = baton.run(job, tmp_path / "run", "trainer.lr=0", ranks=2)
    plain = [each for each in run.samples if list(each["completion"].encode()) == each["completion_ids"]]
    rows = [{key: sample[key] for key in ("prompt", "completion")} for sample in plain]
    file = write_rows(tmp_path / "rows.jsonl", rows)
    output, _ = baton.call("score", run.folder / "model", file, "--device", DEVICE)
    scored = [json.loads(line)["logprobs"] for line in output.splitlines()]
    assert len(plain) > 5 and scored == [sample["logprobs"] for sample in plain]


# Short texts over a small alphabet, so that every kind of ending is common.

ALPHABET = "0123456789 #"
END, VOCAB = len(ALPHABET), 24  # the tokenizer knows no id above END
ROWS, LIMIT, STEPS = 12, 4, 5
SHORT_JOBS = {
    "several-ends": {"ends": [END, 10, 20], "rollout": {"temperature": 0.5, "top_p": 0.8}},
    "one-end": {"ends": 11, "rollout": {"temperature": 1.5, "top_k": 20}},
    "stop-strings": {"ends": None, "rollout": {"stop": ["#", *(f"{a}{b}" for a in "1234" for b in "5678")]}},
}


def text_of(ids):
    return "".join(ALPHABET[token] for token in ids if token < END)


@pytest.fixture(scope="module", params=SHORT_JOBS)
def case(request):
    return SHORT_JOBS[request.param]


@pytest.fixture(scope="module")
def short(baton, case, tmp_path_factory):
    folder = tmp_path_factory.mktemp("short")
    config = MODEL | {"vocab_size": VOCAB, "eos_token_id": END, "pad_token_id": END}
    write_json(folder / "shape" / "config.json", config)
    if case["ends"] is not None:
        write_json(folder / "shape" / "generation_config.json", {"eos_token_id": case["ends"]})
    write_rows(folder / "train.jsonl", [{"prompt": f"{i} ", "answer": i % 10} for i in range(ROWS)])
    write_rows(folder / "eval.jsonl", [{"prompt": f"# {i}", "answer": i} for i in range(3)])
    job = {
        "model": "./shape",
        "weights": "random",
        "alphabet": ALPHABET,
        "steps": STEPS,
        "data": {"train": "train.jsonl", "eval": "eval.jsonl"},
        "rollout": {"prompts": 8, "group": 24, "max_new_tokens": LIMIT} | case["rollout"],
        "eval": {"every": 2, "temperature": 1e-40},
        "env": {"rewards": ["math", {"type": "regex", "pattern": "^[0-4]", "weight": 0.25}]},
        "algorithm": {"kl": 0.1},
        "trainer": {"lr": 1e-3},
        "log": {"samples": "all"},
    }
    return baton.run(write_json(folder / "job.yaml", job), folder / "run")


def test_the_ratio_is_1_and_the_kl_0_before_any_update(short):
    assert short.series("logprob_gap/max") == short.series("clip_fraction") == [0] * STEPS
    first, *later = short.series("kl")
    assert first == 0 < min(later)


def test_a_sample_ends_at_its_first_reason_to(short, case):
    ends = case["ends"] if isinstance(case["ends"], list) else [case["ends"] or END]
    stops = case["rollout"].get("stop", [])

    def ending_of(ids):
        if ids[-1] in ends:
            return "eos"
        if any(stop in text_of(ids) for stop in stops):
            return "stop"
        return "length" if len(ids) == LIMIT else None

    for sample in short.samples:
        ids = sample["completion_ids"]
        assert [ending_of(ids[: i + 1]) for i in range(len(ids))] == [None] * (len(ids) - 1) + [
            sample["ending"]
        ]
        assert sample["completion"] == text_of(ids[:-1] if sample["ending"] == "eos" else ids)
    finished = [s["completion_ids"] for s in short.samples if s["ending"] == "eos"]
    assert {ids[-1] for ids in finished} == set(ends)
    assert any(len(ids) == LIMIT for ids in finished)
    stopped = [s["completion"] for s in short.samples if s["ending"] == "stop"]
    assert {text.endswith("#") for text in stopped} == ({True, False} if stops else set())


def test_ids_that_the_tokenizer_lacks_are_sampled_and_kept(short):
    assert END < max(token for sample in short.samples for token in sample["completion_ids"]) < VOCAB


def test_every_sampled_token_is_trained_and_counted(short):
    samples, metrics = short.samples_of(1), short.metrics[0]
    tokens = sum(len(s["completion_ids"]) for s in samples)
    assert metrics["tokens"] == tokens
    assert metrics["length/cut_fraction"] == pytest.approx(mean(s["ending"] == "length" for s in samples))
    # With a ratio of 1 and no KL, a token's loss is minus its advantage.
    loss = -sum(s["advantage"] * len(s["completion_ids"]) for s in samples) / tokens
    assert abs(loss) > 1e-4 and metrics["loss"] == pytest.approx(loss, abs=1e-6)


def test_every_epoch_meets_each_row_once_in_a_new_order(short):
    prompts = [sample["prompt"] for sample in short.samples[::24]]
    epochs = [prompts[start : start + ROWS] for start in range(0, 3 * ROWS, ROWS)]
    assert all(sorted(epoch) == sorted(f"{i} " for i in range(ROWS)) for epoch in epochs)
    assert all(earlier != later for earlier, later in pairwise(epochs))


def test_each_reward_is_reported_apart(short):
    for metrics in short.metrics:
        samples = short.samples_of(metrics["step"])
        matched = [bool(re.match("[0-4]", s["completion"])) for s in samples]
        right = [s["reward"] - 0.25 * match for s, match in zip(samples, matched, strict=True)]
        assert set(right) <= {0, 1}
        assert metrics["rewards/regex"] == pytest.approx(mean(matched))
        assert metrics["rewards/math"] == pytest.approx(mean(right))
        assert metrics["reward/mean"] == pytest.approx(mean(s["reward"] for s in samples))
    bare = [s for s in short.samples if re.fullmatch("[0-9]", s["completion"])]
    assert {s["reward"] >= 1 for s in bare} == {True, False}
    assert all((s["reward"] >= 1) == (int(s["completion"]) == int(s["prompt"]) % 10) for s in bare)


def test_held_out_rows_are_evaluated_before_during_and_after_training(short):
    evaluations, samples = short.log("eval"), short.log("eval_samples")
    assert [evaluation["step"] for evaluation in evaluations] == [0, 2, 4, 5]
    assert [step["step"] for step in short.metrics if "eval/reward/mean" in step] == [2, 4, 5]
    for evaluation in evaluations:
        own = [sample for sample in samples if sample["step"] == evaluation["step"]]
        assert [sample["prompt"] for sample in own] == ["# 0", "# 1", "# 2"]
        assert all(-math.log(VOCAB) <= logprob <= 0 for sample in own for logprob in sample["logprobs"])
        assert evaluation["eval/reward/mean"] == pytest.approx(mean(sample["reward"] for sample in own))
