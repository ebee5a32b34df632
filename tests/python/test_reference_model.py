"""`reference.model`: a KL term that measures from another model than the job's."""

import pytest
import torch
from jobs import contents, write_small_job
from tiny_models import PRECISIONS, assert_agrees, load, token_scores, write_model


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return write_model(folder / "policy", "llama"), write_model(folder / "reference", "qwen3")


@pytest.fixture
def job(models, tmp_path):
    settings = {"algorithm": {"kl": 0.1, "kl_estimator": "k2"}, "reference": {"model": str(models[1])}}
    return write_small_job(tmp_path, model=str(models[0]), steps=2, **settings)


@pytest.mark.parametrize("overrides", [[], ["lora.rank=4", "reference.offload=true"]], ids=["whole", "lora"])
def test_the_kl_is_that_between_the_two_models(baton, models, job, tmp_path, overrides):
    run = baton.run(job, tmp_path / "run", *overrides)

    def kl(dtype):
        policy, reference = (token_scores(load(model, dtype), run.samples_of(1))[0] for model in models)
        return ((policy - reference).square() / 2).mean()

    with torch.no_grad():
        assert_agrees("kl", run.series("kl")[0], [kl(dtype) for dtype in PRECISIONS], 1e-4, slack=30)


def test_a_run_keeps_its_reference(baton, models, job, tmp_path):
    unbroken = baton.run(job, tmp_path / "unbroken")
    before = contents(baton.run(job, tmp_path / "run", "steps=1").folder / "checkpoints")
    refused = baton.run(job, tmp_path / "run", f"reference.model={models[0]}", status=2)
    assert "reference.model" in refused.messages and contents(tmp_path / "run/checkpoints") == before
    baton.run(job, tmp_path / "run", ranks=2).assert_same_results(unbroken)


def test_a_reference_that_nothing_would_use_is_refused(baton, job, tmp_path):
    assert (
        "nothing would use the reference"
        in baton.run(job, tmp_path / "run", "algorithm.kl=0", status=2).messages
    )
