"""The vocabulary-parallel head in a whole job."""

import pytest
from jobs import MODEL, write_small_job

WIDE = MODEL | {"hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 4}


@pytest.mark.parametrize(("vocab", "tp"), [(264, 4), (1153, 2)], ids=["a shard has no token", "ragged"])
def test_shards_of_the_vocabulary_draw_and_learn_as_one(baton, tmp_path, vocab, tp):
    """Training draws from the whole distribution, and the evaluation is greedy."""
    job = write_small_job(
        tmp_path,
        model=WIDE | {"vocab_size": vocab},
        steps=2,
        data={"train": "train.jsonl", "eval": "train.jsonl"},
        eval={"temperature": 0},
        algorithm={"kl": 0.1, "entropy": 0.01},
    )
    whole = baton.run(job, tmp_path / "whole")
    cut = baton.run(
        job, tmp_path / "cut", f"rollout.tp={tp}", f"trainer.tp={tp}", "placement=colocated", ranks=tp
    )
    assert cut.samples == whole.samples and cut.log("eval_samples") == whole.log("eval_samples")
    for name in ("weights_hash", "entropy", "kl"):
        assert cut.series(name) == whole.series(name)
    assert cut.series("logprob_gap/max") == [0, 0] and min(cut.series("grad_norm")) > 0
