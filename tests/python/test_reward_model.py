"""Reward models against the sequence classifiers of transformers, called as TRL calls them."""

import json
import math
import shutil

import pytest
import torch
from algorithm_jobs import REWARDS, run_job
from jobs import write_json, write_rows
from safetensors.torch import load_file, save_file
from tiny_models import DEVICE, ON_GPU, PRECISIONS, assert_agrees, write_model
from transformers import AutoModelForSequenceClassification, AutoTokenizer

TEMPLATE = "{% for m in messages %}[{{ m.role }}] {{ m.content }}{{ eos_token }}{% endfor %}"


def set_keys(path, **keys):
    write_json(path, json.loads(path.read_text()) | keys)


def their_scores(folder, texts, last=None):
    """In each precision."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = [tokenizer(text, add_special_tokens=False).input_ids[-last if last else 0 :] for text in texts]
    models = (
        AutoModelForSequenceClassification.from_pretrained(folder, dtype=t).to(DEVICE) for t in PRECISIONS
    )
    with torch.no_grad():
        return [[model(torch.tensor([row], device=DEVICE)).logits.item() for row in ids] for model in models]


def judged_job(workshop, judge, **keys):
    job = workshop.job("grpo", steps=1, reward_model={"model": str(judge), **keys}, trainer={"epochs": 1})
    return job | {"env": {}}


@pytest.mark.parametrize("family", ["llama_tied", "qwen2", "qwen3"])
def test_scores_equal_those_of_transformers(baton, workshop, tmp_path, family):
    judge = write_model(tmp_path / "judge", family, classifier=True)
    run = run_job(baton, tmp_path, judged_job(workshop, judge))
    theirs = their_scores(judge, [sample["prompt"] + sample["completion"] for sample in run.samples])
    rewards = [sample["reward"] for sample in run.samples]
    assert_agrees("scores", rewards, theirs, 1e-5, slack=2)
    assert run.series("reward_model/score") == pytest.approx([sum(rewards) / len(rewards)])


@pytest.mark.parametrize("pads_with_its_end", [False, True])
def test_a_conversation_goes_through_the_judge_s_own_template(baton, workshop, tmp_path, pads_with_its_end):
    """transformers reads the last token that is not padding, even where the template wrote that."""
    policy, judge = (
        shutil.copytree(getattr(workshop, name), tmp_path / name) for name in ("policy", "judge")
    )
    (policy / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}\n{% endfor %}")
    (judge / "chat_template.jinja").write_text(TEMPLATE)
    tokenizer = AutoTokenizer.from_pretrained(judge)
    set_keys(judge / "config.json", pad_token_id=tokenizer.eos_token_id if pads_with_its_end else None)
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    rows = write_rows(tmp_path / "rows.jsonl", [{"prompt": messages}] * 4)
    run = run_job(baton, tmp_path, judged_job(workshop, judge), f"model={policy}", f"data.train={rows}")
    replies = ([{"role": "assistant", "content": sample["completion"]}] for sample in run.samples)
    texts = [tokenizer.apply_chat_template(messages + reply, tokenize=False) for reply in replies]
    assert any("\ufffd" in text for text in texts)  # a sample that is not UTF-8 is judged too
    assert_agrees("scores", [sample["reward"] for sample in run.samples], their_scores(judge, texts), 1e-5, 2)


def test_a_reply_that_the_prompt_began_is_judged_whole(baton, workshop, tmp_path):
    policy, judge = (
        shutil.copytree(getattr(workshop, name), tmp_path / name) for name in ("policy", "judge")
    )
    for folder in (policy, judge):
        (folder / "chat_template.jinja").write_text(TEMPLATE)
    messages = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "Because"}]
    rows = write_rows(tmp_path / "rows.jsonl", [{"prompt": messages}] * 4)
    settings = [
        f"model={policy}",
        f"data.train={rows}",
        "data.template_variables={continue_final_message: true}",
    ]
    run = run_job(baton, tmp_path, judged_job(workshop, judge), *settings)
    end = AutoTokenizer.from_pretrained(judge).eos_token
    texts = [f"[user] Why?{end}[assistant] Because{sample['completion']}{end}" for sample in run.samples]
    assert_agrees("scores", [sample["reward"] for sample in run.samples], their_scores(judge, texts), 1e-5, 2)


def test_the_score_of_a_text_s_end_adds_to_other_rewards_by_its_weight(baton, workshop, tmp_path):
    job = judged_job(workshop, workshop.judge, weight=-0.5, max_tokens=12) | {"env": {"rewards": REWARDS[:1]}}
    run = run_job(baton, tmp_path, job)
    texts = [sample["prompt"] + sample["completion"] for sample in run.samples]
    scores = [(sample["reward"] - sample["rewards"]["regex"]) / -0.5 for sample in run.samples]
    assert 0 < run.series("rewards/regex")[0] < 1
    assert_agrees("scores", scores, their_scores(workshop.judge, texts, last=12), 1e-5, slack=2)


def test_a_batch_that_threads_share_gives_each_sample_its_own_score(baton, workshop, tmp_path):
    run = run_job(baton, tmp_path, judged_job(workshop, workshop.judge), "rollout.group=100")
    assert len(run.samples) > 256
    samples = run.samples[::13]
    theirs = their_scores(workshop.judge, [sample["prompt"] + sample["completion"] for sample in samples])
    assert_agrees("scores", [sample["reward"] for sample in samples], theirs, 1e-5, slack=2)


def test_prompts_that_are_only_ids_are_judged(baton, workshop, tmp_path):
    job = judged_job(workshop, workshop.judge) | {"data": {}, "task": "random", "eval": {"prompts": 2}}
    (step,) = run_job(baton, tmp_path, job).metrics
    assert step["reward/mean"] == pytest.approx(step["rewards/task"] + step["reward_model/score"])
    assert step["eval/reward_model/score"] != 0


def test_a_score_that_is_not_finite_is_a_failure(baton, workshop, tmp_path):
    judge = shutil.copytree(workshop.judge, tmp_path / "judge")
    weights = load_file(judge / "model.safetensors")
    weights["model.embed_tokens.weight"][AutoTokenizer.from_pretrained(judge).encode("1")[-1]] = math.nan
    save_file(weights, judge / "model.safetensors", {"format": "pt"})
    job = judged_job(workshop, judge)
    run = run_job(baton, tmp_path, job, "env.max_failure_rate=1")
    theirs = their_scores(judge, [sample["prompt"] + sample["completion"] for sample in run.samples])[0]
    finite = [score for score in theirs if math.isfinite(score)]
    assert 0 < run.series("env/failures")[0] == len(theirs) - len(finite) < len(theirs)
    assert run.series("reward_model/score") == pytest.approx([sum(finite) / len(finite)], abs=0.05)
    assert all(s["advantage"] <= 0 for s, score in zip(run.samples, theirs, strict=True) if math.isnan(score))
    assert run.series("skipped_updates") == [0]
    for at, setting in enumerate(["on_failure=stop", "max_failure_rate=0.1"]):
        ended = run_job(baton, tmp_path / str(at), job, f"env.{setting}", status=1)
        assert "score was not finite" in ended.messages and setting.partition("=")[0] in ended.messages


@pytest.mark.skipif(ON_GPU, reason="these are refused before any device is opened")
def test_a_model_of_the_wrong_kind_is_refused(baton, workshop, tmp_path):
    two_labels = shutil.copytree(workshop.judge, tmp_path / "two")
    set_keys(two_labels / "config.json", id2label={"0": "bad", "1": "good"})
    narrow = json.loads((two_labels.parent / workshop.teacher / "config.json").read_text()) | {
        "vocab_size": 700
    }
    other_tokens = shutil.copytree(workshop.teacher, tmp_path / "other")
    tokenizer = json.loads((other_tokens / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]
    write_json(other_tokens / "tokenizer.json", tokenizer)
    for job, reason in [
        (judged_job(workshop, workshop.policy), "reward_model.model: it is a language model"),
        (judged_job(workshop, two_labels), "with 2 labels is not supported"),
        (workshop.job("grpo", model=workshop.judge), "classifier"),
        (workshop.job("distill", teacher={"model": workshop.judge}), "a teacher must be a language model"),
        (workshop.job("distill", teacher={"model": str(other_tokens)}), "its tokenizer is not the job's"),
        (workshop.job("ppo", critic={"model": narrow}), "critic.model: its vocab_size is 700"),
    ]:
        assert reason in run_job(baton, tmp_path, job, status=2).messages
