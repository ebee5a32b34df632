"""What tensor parallelism sends for a layer, as `comm/tp_bytes` counts it."""

import os

import pytest
from jobs import DEVICE, MODEL, write_small_job

HIDDEN, OPERAND_BYTES = 128, 4 if DEVICE == "cpu" else 2
GROUP = 8

long = pytest.mark.skipif(not os.environ.get("BATON_TEST_LONG"), reason="set BATON_TEST_LONG=1 to run it")


def second_step(baton, folder, role, tp, **model_keys):
    """The bytes that a step sends where one role is cut, and the rows of that role's passes.

    The first step also tries a micro-batch for the gradient's ranges.
    """
    folder.mkdir()
    job = write_small_job(
        folder,
        model=MODEL
        | {"hidden_size": HIDDEN, "intermediate_size": 128, "num_attention_heads": 8}
        | model_keys,
        steps=2,
        placement="colocated",
        rollout={"prompts": 4, "group": GROUP, "max_new_tokens": 12, "ignore_eos": True, "tp": 1},
        trainer={"micro_tokens": 512, "tp": 1, "recompute": False},
        algorithm={"kl": 0, "entropy": 0.01},  # so that every sample has a gradient
    )
    run = baton.run(job, folder / "run", f"{role}.tp={tp}", ranks=tp)
    step = run.metrics[1]
    assert step["repeated_updates"] == 0
    shared_prompts = sum(len(sample["prompt_ids"]) - 1 for sample in run.samples_of(2)[::GROUP])
    return step["comm/tp_bytes"], shared_prompts + step["tokens"]


@pytest.mark.parametrize(
    ("role", "tp", "kv_heads"),
    [
        ("rollout", 2, 2),
        pytest.param("rollout", 4, 2, marks=long),
        pytest.param("rollout", 8, 2, marks=long),
        pytest.param("trainer", 2, 2, marks=long),
        pytest.param("trainer", 2, 1, marks=long),
        pytest.param("trainer", 4, 2, marks=long),
        pytest.param("trainer", 8, 8, marks=long),
        ("trainer", 8, 1),
    ],
)
def test_a_layer_sends_about_what_megatron_does(baton, tmp_path, role, tp, kv_heads):
    """Megatron all-reduces [rows, hidden] round a ring, twice a layer forward and twice backward."""
    (shallow, rows), (deep, _) = (
        second_step(
            baton, tmp_path / str(layers), role, tp, num_hidden_layers=layers, num_key_value_heads=kv_heads
        )
        for layers in (1, 2)
    )
    all_reduces = 2 if role == "rollout" else 4
    ratio = (deep - shallow) / (all_reduces * rows * HIDDEN * OPERAND_BYTES * 2 * (tp - 1) / tp)
    print(f"{role} at TP {tp}, with {kv_heads} KV heads: {ratio:.3f} times Megatron's bytes")
    assert 0.95 < ratio <= 1.25
