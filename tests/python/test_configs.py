"""Every file in configs/ is run, or planned if it is too large for that. None needs the network."""

import json

import pytest
from jobs import ROOT, write_rows
from tiny_models import write_model

CONFIGS = ROOT / "configs"
CLUSTERS, BENCHMARKS = (sorted(CONFIGS.glob(f"{folder}/*.yaml")) for folder in ("clusters", "bench"))
EXAMPLES = sorted(set(CONFIGS.rglob("*.yaml")) - {*CLUSTERS, *BENCHMARKS})
TEMPLATE = "{% for message in messages %}{{ message.content }}\n{% endfor %}"


def name_of(path):
    return path.stem


def write_chat_model(folder, **keys):
    (write_model(folder, "llama", num_hidden_layers=1, **keys) / "chat_template.jinja").write_text(TEMPLATE)
    return folder


def stand_ins(baton, name, folder):
    """For what a job takes from the hub, from its user or from another job."""
    rows = write_rows(folder / "rows.jsonl", [{"prompt": "1 + 1?", "question": "1 + 1?", "answer": "#### 2"}])
    if name == "distill":
        teacher = baton.run(CONFIGS / "algorithms/sft.yaml", folder / "sft", "steps=0", "eval.prompts=0")
        return [f"teacher.model={teacher.folder / 'model'}"]
    if name == "gsm8k":
        return [f"model={write_chat_model(folder / 'model')}", f"data.train={rows}", f"data.eval={rows}"]
    if name == "reward_model":
        model, judge = write_chat_model(folder / "model"), write_chat_model(folder / "judge", classifier=True)
        return [f"model={model}", f"reward_model.model={judge}", f"data.train={rows}", "rollout.prompts=1"]
    return []


@pytest.mark.parametrize("path", EXAMPLES, ids=name_of)
def test_an_example_does_a_step(baton, tmp_path, path):
    run = baton.run(path, tmp_path / "run", "steps=1", *stand_ins(baton, path.stem, tmp_path), ranks="auto")
    (step,) = run.metrics
    assert step["tokens"] > 0 and step["skipped_updates"] == step["logprob_gap/max"] == 0


def fits(baton, job, cluster, *overrides):
    plan = json.loads(baton.call("plan", job, "--json", "--cluster", cluster, "device=auto", *overrides)[0])
    return plan["time/step"] > 0 and plan["memory"]["device_bytes"] <= max(
        device["bytes"] for device in plan["devices"]
    )


@pytest.mark.parametrize("path", BENCHMARKS, ids=name_of)
def test_a_benchmark_fits_its_gpus(baton, path, tmp_path):
    cluster = (
        CONFIGS / "clusters" / {"70b": "h100-1024.yaml", "32b": "h100-32.yaml"}.get(path.stem, "h100-1.yaml")
    )
    assert fits(baton, path, cluster, *stand_ins(baton, path.stem, tmp_path))


@pytest.mark.parametrize("path", CLUSTERS, ids=name_of)
def test_a_cluster_takes_a_job(baton, path):
    assert fits(baton, CONFIGS / "bench/small.yaml", path)


def test_a_stop_text_is_followed_by_the_end_of_turn_in_a_small_alphabet_too(baton, tmp_path):
    run = baton.run(CONFIGS / "lookup.yaml", tmp_path / "run", "steps=1", "log.samples=all", "eval.prompts=0")
    end, tool = 13, 12
    given = [
        [id for id, own in zip(s["completion_ids"], s["mask"], strict=True) if not own] for s in run.samples
    ]
    assert any(given) and all(ids[:2] == [end, tool] for ids in given if ids)
