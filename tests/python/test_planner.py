"""`baton plan`, and the planner within real runs."""

import json
import re
import signal
import time

import pytest
import yaml
from jobs import DEVICE, MODEL, ROOT, read_rows, steps_logged, write_json, write_small_job
from live_jobs import LiveJob, read_proc, send, wait_until, write_live_job

CLUSTERS, BENCH = ROOT / "configs/clusters", ROOT / "configs/bench"

on_cpu = pytest.mark.skipif(DEVICE != "cpu", reason="it looks at the host's memory and cores")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BATON_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/calibration"


def plan(baton, job, *arguments):
    return json.loads(baton.call("plan", job, "--json", *arguments)[0])


def on(cluster):
    return f"--cluster={CLUSTERS / cluster}.yaml"


def test_a_plan_names_its_batch_time_memory_and_price(baton):
    found = plan(baton, BENCH / "main.yaml", on("h100-8"), "steps=100")
    phases = sum(found[f"time/{phase}"] for phase in ("rollout", "reference", "train", "sync"))
    assert found["time/step"] == pytest.approx(phases)
    assert found["run"]["price"] == pytest.approx(100 * found["time/step"] / 3600 * 24)
    assert found["batch"]["trained_tokens"] == 32 * (255 + 8 * 512)
    text = baton.call("plan", BENCH / "main.yaml", on("h100-8"))[0]
    assert "32 prompts x 8 samples a prompt = 256 samples a step" in text
    assert re.search(r"trainer +0-7 +1 +8 +[\d.]+ m?s +[\d.]+ GiB", text)


def test_the_plan_leaves_nccl_its_buffers_for_each_peer(baton):
    """A rank of TP 2 x DP 4 talks to one shard and three replicas. The group of all carries nothing."""

    def memory(cluster, *overrides):
        return plan(baton, BENCH / "7b.yaml", on(cluster), "placement=colocated", *overrides)["memory"]

    def peers(*overrides):
        return memory("h100-8", *overrides)["nccl_bytes"] // (464 << 20)

    assert memory("h100-1")["nccl_bytes"] == 0
    assert peers("rollout.tp=1", "trainer.tp=1") == 7
    assert peers("rollout.tp=2", "trainer.tp=2") == 4
    assert peers("rollout.tp=1", "trainer.tp=2") == 4 + 7  # with the sync's group


def test_a_teachers_gate_takes_as_long_as_a_rollout_of_its_size(baton, tmp_path):
    job = yaml.safe_load((BENCH / "main.yaml").read_text())
    job |= {"algorithm": {"name": "distill"}, "teacher": {"model": job["model"]}}
    path = write_json(tmp_path / "job.yaml", job)
    plain, gated = (plan(baton, path, on("h100-1"), f"teacher.gate_samples={count}") for count in (0, 8))
    assert gated["time/step"] - plain["time/step"] == pytest.approx(plain["time/rollout"], rel=0.02)


def test_a_run_has_no_price_unless_all_of_its_hosts_have_one(baton, tmp_path):
    hosts = [{"device": "h100", "price_per_hour": 3}, {"device": "a100"}]
    cluster = write_json(tmp_path / "cluster.yaml", {"hosts": hosts})
    assert plan(baton, BENCH / "small.yaml", "--cluster", cluster)["run"]["price"] is None


def test_shorter_samples_and_faster_rewards_give_shorter_steps(baton):
    options = [["--completion-tokens=100"], [], ["--env-seconds=2"]]
    steps = [plan(baton, BENCH / "main.yaml", on("h100-1"), *more)["time/step"] for more in options]
    assert steps[0] < steps[1] < steps[2]


def test_a_cpu_decodes_a_few_samples_in_the_time_that_it_reads_its_weights(baton, tmp_path):
    cluster = write_json(tmp_path / "cluster.yaml", {"hosts": [{"device": "cpu", "memory_gib": 64}]})
    arguments = [BENCH / "cpu.yaml", "--cluster", cluster, "rollout.prompts=1"]
    one, few, many = (plan(baton, *arguments, f"rollout.group={n}")["time/rollout"] for n in (2, 8, 128))
    assert few < 1.05 * one and many > 4 * one


def test_a_large_model_needs_only_its_config_and_no_setting(baton, public_data, tmp_path):
    job = write_json(tmp_path / "job.yaml", {"task": {"name": "random"}, "algorithm": {"kl": 0.04}})
    for name, cluster in [("Llama-3.1-8B", "h100-8"), ("Llama-3.1-70B", "h100-1024")]:
        found = plan(baton, job, f"model={public_data / 'configs' / name}", on(cluster))
        assert found["memory"]["device_bytes"] <= found["devices"][0]["bytes"]


def test_max_tp_caps_only_what_the_planner_chooses(baton):
    def tps(*settings):
        found = plan(baton, BENCH / "7b.yaml", on("h100-8"), "rollout.prompts=1", *settings)
        return found["placement"]["rollout"]["tp"], found["placement"]["trainer"]["tp"]

    assert tps()[0] == 4
    assert tps("max_tp=3")[0] == 2
    assert tps("max_tp=1", "trainer.tp=4") == (1, 4)


def test_the_search_is_not_lost_among_four_roles_that_barely_fit(baton):
    """A critic adds about one trainer's work. The fastest pools for the first roles leave it no room."""
    arguments = [BENCH / "70b.yaml", on("h100-1024")]
    assert (
        plan(baton, *arguments, "algorithm.name=ppo")["time/step"] < 2 * plan(baton, *arguments)["time/step"]
    )


def test_slower_devices_do_not_set_the_pace(baton):
    arguments = [BENCH / "main.yaml", on("mixed"), "rollout.prompts=512"]
    fast_only = plan(baton, *arguments, "max_workers=8")["time/step"]
    colocated = plan(baton, *arguments, "placement=colocated")["time/step"]
    assert plan(baton, *arguments)["time/step"] < min(fast_only, colocated)


def test_a_job_that_cannot_fit_is_told_by_how_much_and_what_would(baton, tmp_path):
    def cluster(gib):
        hosts = [{"device": "h100", "devices": 2, "memory_gib": gib}]
        return f"--cluster={write_json(tmp_path / 'cluster.yaml', {'hosts': hosts})}"

    job = BENCH / "main.yaml"
    output, message = baton.call("plan", job, cluster(4), status=2)
    assert output == ""
    needed = 4 + float(re.search(r"lacks ([\d.]+) GiB", message)[1])
    baton.call("plan", job, cluster(needed + 0.1))
    message = baton.call("plan", job, cluster(needed - 0.3), status=2)[1]
    remedies = re.findall(r"^  (\S+=[\w.]+)", message, re.MULTILINE)
    assert remedies and "such devices" in message
    for remedy in remedies:
        baton.call("plan", job, cluster(needed - 0.3), remedy)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("hosts: []", "hosts must be a list"),
        ("version: 2\nhosts: [{device: h100}]", "version"),
        ("hosts: [{devices: 8}]", "need a device"),
        ("hosts: [{device: h100, devicez: 8}]", "devicez"),
        ("hosts: [{device: l40s, tflops: 362}]", "memory_gb_per_second"),
        ("hosts: [{device: h100, link: {gb_per_second: 0}}]", "gb_per_second"),
        ("hosts: [{device: h100, count: 60000, devices: 8}]", "at most"),
        ("hosts: [{device: cpu, memory_gib: 64}]", "has none"),
    ],
)
def test_a_bad_cluster_file_is_refused(baton, tmp_path, text, complaint):
    (tmp_path / "bad.yaml").write_text(text)
    message = baton.call("plan", BENCH / "main.yaml", "--cluster", tmp_path / "bad.yaml", status=2)[1]
    assert complaint in message and "bad.yaml" in message


@pytest.mark.parametrize("option", ["--cluster", "--completion-tokens=0", "--env-seconds=soon", "--fast"])
def test_a_bad_option_is_refused(baton, option):
    assert option.partition("=")[0] in baton.call("plan", BENCH / "main.yaml", option, status=2)[1]


def test_a_calibration_is_kept_and_a_damaged_one_is_made_again(baton, cache):
    first = plan(baton, BENCH / "cpu.yaml")
    assert first["devices"][0]["speeds"] == "calibrated"
    assert plan(baton, BENCH / "cpu.yaml")["time/step"] == first["time/step"]
    (entry,) = cache.iterdir()
    rates = json.loads(entry.read_text())
    write_json(entry, rates | {"matrix_flops": rates["matrix_flops"] / 10})
    assert plan(baton, BENCH / "cpu.yaml")["time/step"] > 3 * first["time/step"]
    write_json(entry, rates | {"matrix_flops": -1})
    plan(baton, BENCH / "cpu.yaml")
    assert json.loads(entry.read_text())["matrix_flops"] > 0


def peak_resident_bytes(pid):
    return 1024 * int(re.search(rb"VmHWM:\s*(\d+)", read_proc(pid, "status"))[1])


@on_cpu
def test_memory_stays_within_the_plan_with_every_sample_at_full_length(baton, tmp_path):
    rollout = {"prompts": 2, "group": 4, "max_new_tokens": 17, "ignore_eos": True}
    job = write_small_job(tmp_path, rollout=rollout, algorithm={"kl": 0.1}, trainer={}, log={})
    planned = plan(baton, job, "device=cpu", "threads=1")
    with LiveJob(baton, job, tmp_path / "run", "max_workers=1", "checkpoint.every=0") as live:
        rank = live.running(after=20)["ranks"][0]["pid"]
        early = peak_resident_bytes(rank)
        late_step = live.status()["step"] + 200
        wait_until(lambda: live.status()["step"] > late_step, "200 steps", pause=0.3)
        late = peak_resident_bytes(rank)
        run = live.stop()
    (launch,) = read_rows(run.folder / "logs/launches.jsonl")
    assert launch["trainer"]["device_bytes"] == planned["memory"]["device_bytes"]
    assert launch["rollout"]["kv_tokens"] == planned["memory"]["kv_tokens"]
    assert late <= min(planned["memory"]["peak_bytes"], early + (2 << 20))
    assert {len(sample["completion_ids"]) for sample in run.samples} == {17}
    assert set(run.series("rollout/preemptions")) == {0}
    assert min(run.series("time/floor/train")) > 0
    last = run.metrics[-1]
    assert last["time/floor_share/train"] == pytest.approx(
        last["time/floor/train"] / last["time/train"], 1e-3
    )


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_job_too_large_is_refused_before_its_first_step(baton, tmp_path, ranks):
    huge = MODEL | {
        "hidden_size": 16384,
        "intermediate_size": 65536,
        "num_hidden_layers": 200,
        "head_dim": 64,
    }
    job = write_small_job(tmp_path, model=huge)
    assert "does not fit" in baton.call("plan", job, f"device={DEVICE}", f"max_workers={ranks}", status=2)[1]
    assert "each worker needs" in baton.run(job, tmp_path / "run", ranks=ranks, status=2).messages
    assert not any(path.stat().st_size for path in tmp_path.glob("run/metrics.jsonl"))


@on_cpu
def test_a_rescale_is_priced_before_it_is_made_and_logged_after(baton, tmp_path):
    with LiveJob(baton, write_live_job(tmp_path), tmp_path / "run", "max_workers=2", "workers=1") as live:
        live.running()
        text = live.call("rescale", "--workers=2", "--dry-run")[0]
        assert re.search(r"a step goes from .* to .*\n.*the move takes .* for communicators", text)
        assert live.status()["workers"] == 1
        live.call("rescale", "--workers=2")
        (move,) = live.stop().log("decisions")
    assert (move["decision"], move["trigger"]) == ("move", "command")
    assert (move["from"]["trainer"]["dp"], move["to"]["trainer"]["dp"]) == (1, 2)
    assert move["price"]["sent_bytes"] == move["cost"]["sent_bytes"] > 0


def hold_back(live, rank, until, what):
    """Pauses the process for nine tenths of the time, until the run's decisions so far satisfy `until`."""

    def pause_and_look():
        send(rank, signal.SIGSTOP)
        time.sleep(0.045)
        send(rank, signal.SIGCONT)
        lines = (live.folder / "decisions.jsonl").read_text().split("\n")[:-1]
        return until([json.loads(line) for line in lines])

    return wait_until(pause_and_look, what, pause=0.005)


@on_cpu
def test_a_job_leaves_a_rank_that_has_become_slow_unless_replan_is_off(baton, tmp_path):
    """A step must be long enough for the planner to heed."""
    model = MODEL | {"hidden_size": 384, "intermediate_size": 1536, "num_attention_heads": 6}
    rollout = {"prompts": 8, "group": 4, "max_new_tokens": 8, "ignore_eos": True}
    job = write_small_job(
        tmp_path, model=model, rollout=rollout, algorithm={"kl": 0.1}, trainer={"micro_tokens": 80}
    )
    settings = ["max_workers=2", "checkpoint.every=0"]

    def moves_off_it(decisions):
        return [line for line in decisions if line["to"]["trainer"]["ranks"] == [0] and "cost" in line]

    with LiveJob(baton, job, tmp_path / "run", *settings) as live:
        status = live.running()
        move = hold_back(live, status["ranks"][1]["pid"], moves_off_it, "a move")[0]
        live.running(after=move["step"])
        first_decision = live.stop().log("decisions")[0]
        live.assert_undisturbed()
    assert f"moved after step {move['step']}" in live.messages
    assert move["price"]["seconds"] / move["saving"] <= move["horizon"] / 2

    patience = first_decision["step"] - status["step"] + 1
    with LiveJob(baton, job, tmp_path / "fixed", *settings, "replan=false") as live:
        status = live.running()
        last = status["step"] + patience
        hold_back(
            live, status["ranks"][1]["pid"], lambda _: steps_logged(live.folder) >= last, "as many steps"
        )
        assert live.stop().log("decisions") == []
