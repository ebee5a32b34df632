"""Work counts as progress, and a command that comes too late is told why."""

import json
import os
import socket

import pytest
from jobs import MODEL, Baton, write_rows, write_small_job
from live_jobs import LiveJob
from user_code import python_item, write_job


@pytest.mark.skipif(not os.environ.get("BATON_TEST_LONG"), reason="it needs BATON_TEST_LONG")
def test_one_long_pass_is_no_hang_for_its_rank_or_for_one_that_waits(build, tmp_path):
    """The long prompt goes to one of two replicas, whose backward pass is meant to outlast `timeout`."""
    model = MODEL | {
        "hidden_size": 128,
        "num_attention_heads": 8,
        "num_hidden_layers": 1,
        "max_position_embeddings": 1 << 15,
    }
    job = write_small_job(
        tmp_path,
        model=model,
        steps=1,
        placement="colocated",
        data={"train": "long.jsonl"},
        rollout={"prompts": 2, "group": 2, "max_new_tokens": 2, "prefill_tokens": 1 << 15},
        algorithm={"kl": 0, "entropy": 0.1},
        trainer={},
        log={"samples": 0},
    )
    write_rows(tmp_path / "long.jsonl", [{"prompt": "ab" * 7000}, {"prompt": "ab"}])
    run = Baton(build, "cpu").run(job, tmp_path / "run", "timeout=2", "max_restarts=0", "workers=2", ranks=2)
    assert run.series("grad_norm")[0] > 0


def test_a_rescale_during_a_stop_is_told_of_the_stop(baton, tmp_path, monkeypatch):
    gate = tmp_path / "gate"
    source = f"""
        import os, time
        def compute_score(solution_str, **_):
            while not os.path.exists({str(gate)!r}):
                time.sleep(0.01)
            return 0
    """
    job = write_job(tmp_path, [python_item(tmp_path, source)])
    with LiveJob(baton, job, tmp_path / "run") as live:
        live.running(after=-1)
        monkeypatch.chdir(live.folder / "control")
        with socket.socket(socket.AF_UNIX) as stop, socket.socket(socket.AF_UNIX) as rescale:
            for line, request in (
                (stop, {"command": "stop"}),
                (rescale, {"command": "rescale", "workers": 1}),
            ):
                line.connect("socket")
                line.sendall(json.dumps({"protocol": 1} | request).encode() + b"\n")
                live.status()  # by its answer, the job has the request
            gate.touch()
            assert "the job is stopping after step 1" in json.load(rescale.makefile())["error"]
        live.end(75)
