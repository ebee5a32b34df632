"""Each sink holds what metrics.jsonl holds, by the word of its own reader, and none can harm training."""

import csv
import html.parser
import io
import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
import urllib.parse

import numpy as np
import pytest
from jobs import ROOT, Run, read_rows
from live_jobs import LiveJob, send, wait_until
from tensorboard import plugin_util
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from watched_jobs import (
    PROMPTS,
    REWARD,
    SOURCE,
    SPELT_OUT,
    curves_of,
    fetch,
    monitor_of,
    url_of,
    write_watched_job,
)

WANDB = [f"python={sys.executable}", "log.wandb=tests", "log.timeout=240"]


@pytest.fixture
def job(tmp_path):
    return write_watched_job(tmp_path)


@pytest.fixture(scope="module", autouse=True)
def offline_wandb(tmp_path_factory):
    home = str(tmp_path_factory.mktemp("wandb"))
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WANDB_")]:
            patch.delenv(name)
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        for kind in ("CONFIG", "CACHE", "DATA"):
            patch.setenv(f"WANDB_{kind}_DIR", home)
        yield


def lose_last_checkpoint(folder):
    """As if the job had crashed before it, so that the next launch does steps again."""
    shutil.rmtree(max((folder / "checkpoints").iterdir()))


@pytest.fixture(scope="module")
def resumed(baton, tmp_path_factory, offline_wandb):
    """Steps 4 and 5 are done twice, the second time at another learning rate."""
    folder = tmp_path_factory.mktemp("resumed")
    job = write_watched_job(folder)
    baton.run(job, folder / "run", "steps=5", *WANDB)
    lose_last_checkpoint(folder / "run")
    run = baton.run(job, folder / "run", "steps=7", "trainer.lr=2e-3", *WANDB)
    assert run.series("lr") == [1e-3] * 3 + [2e-3] * 4
    assert "warning" not in run.messages
    return run


def read_board(folder):
    """It keeps whatever steps come twice."""
    keys = {"size_guidance": {"scalars": 0, "tensors": 0}, "purge_orphaned_data": False}
    return EventAccumulator(str(folder / "tensorboard"), **keys).Reload()


def assert_board_is_whole(folder):
    board = read_board(folder)
    found = {
        tag: [(event.step, event.value) for event in board.Scalars(tag)] for tag in board.Tags()["scalars"]
    }
    wanted = {
        name: [(step, np.float32(value)) for step, value in curve]
        for name, curve in curves_of(folder).items()
    }
    assert found == wanted


def test_tensorboard_reads_each_value_once_after_a_resume(resumed):
    assert_board_is_whole(resumed.folder)
    board = read_board(resumed.folder)
    assert [event.wall_time for event in board.Scalars("loss")] == resumed.series("unix_time")
    assert [event.step for event in board.Scalars(f"eval/rewards/{REWARD}")] == [0, 2, 4, 6, 7]


def test_an_open_tensorboard_follows_each_resume(baton, job, tmp_path):
    folder = tmp_path / "run"
    board = plugin_event_accumulator.EventAccumulator(str(folder / "tensorboard"), {"tensors": 0})
    for steps, rate in ((4, 1e-3), (5, 2e-3), (6, 3e-3)):
        run = baton.run(job, folder, f"steps={steps}", f"trainer.lr={rate}")
        shown = [(event.step, event.tensor_proto.float_val[0]) for event in board.Reload().Tensors("lr")]
        assert shown == [(row["step"], np.float32(row["lr"])) for row in run.metrics]
        lose_last_checkpoint(folder)
    assert len(list((folder / "tensorboard").iterdir())) == 2


class Rendering(html.parser.HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(markup)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_tensorboard_shows_samples_as_text(resumed):
    board = read_board(resumed.folder)
    assert sorted(board.PluginTagToContent("text")) == ["eval/samples", "samples"]
    assert [event.step for event in board.Tensors("samples")] == resumed.series("step")
    (markdown,) = board.Tensors("eval/samples")[0].tensor_proto.string_val
    shown = Rendering(plugin_util.markdown_to_safe_html(markdown))
    assert SPELT_OUT in shown.text
    assert shown.tags == {"h3", "p", "em", "pre", "code"}


def wandb_records(path):
    """wandb's log has LevelDB's format: fragments with headers of 7 bytes, in blocks of 32 KiB."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, record = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        _, size, kind = struct.unpack_from("<IHB", data, at)
        record += data[at + 7 : at + 7 + size]
        at += 7 + size
        at += room if (room := -at % 32768) < 7 else 0
        if kind in (1, 4):  # a whole record, or the last fragment of one
            yield Record.FromString(record)
            record = b""


def test_wandbs_offline_run_holds_every_step_once_after_a_resume(resumed):
    (path,) = resumed.folder.glob("wandb/offline-run-*/*.wandb")
    records, curves = list(wandb_records(path)), {}
    for history in (record.history for record in records if record.HasField("history")):
        for item in history.item:
            name = item.key or ".".join(item.nested_key)
            curves.setdefault(name, []).append((history.step.num, json.loads(item.value_json)))
    wanted = curves_of(resumed.folder)
    assert {name: curves[name] for name in wanted} == wanted
    assert [value for _, value in curves["weights_hash"]] == resumed.series("weights_hash")
    run = next(record.run for record in records if record.HasField("run"))
    assert (run.project, run.display_name) == ("tests", "run")
    assert {item.key: json.loads(item.value_json) for item in run.config.update}["steps"] == 7
    assert any(record.HasField("exit") for record in records)
    assert str(path.parent) in resumed.messages and "/proc/" not in resumed.messages


# Like the service, it keeps a run's steps, and says which comes next.
STAND_IN = """
import json, pathlib, types
Settings = dict
setup = lambda: types.SimpleNamespace(settings=types.SimpleNamespace(mode="online"))

def init(id, resume, config, **_):
    assert resume == "allow"
    path = pathlib.Path(__file__).with_name(f"{id}.jsonl")
    path.with_suffix(".config").write_text(json.dumps(config))
    file = path.open("a")
    steps = [json.loads(line) for line in path.read_text().splitlines()]
    log = lambda values, step, commit: print(step, file=file)
    return types.SimpleNamespace(step=max(steps, default=-1) + 1, log=log, finish=file.close)
"""


def replace_wandb(monkeypatch, folder, code):
    folder.mkdir()
    (folder / "wandb.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    return folder


def test_wandb_online_gets_the_steps_that_it_lacks(baton, job, tmp_path, monkeypatch):
    service = replace_wandb(monkeypatch, tmp_path / "service", STAND_IN)
    settings = [*WANDB, "rollout.stop=['x://me:secret@host/a?key=secret']"]
    baton.run(job, tmp_path / "run", "steps=5", *settings)
    lose_last_checkpoint(tmp_path / "run")
    baton.run(job, tmp_path / "run", "steps=7", *settings)
    (history,) = service.glob("*.jsonl")
    assert read_rows(history) == list(range(8))
    assert json.loads(history.with_suffix(".config").read_text())["rollout"]["stop"] == ["x://host/a"]


def test_the_manual_has_every_metric(resumed):
    """The page takes its charts' captions from there too."""
    tables = (ROOT / "docs/metrics.md").read_text().partition("## Every metric")[2]
    rows = re.findall(r"^\| `(.*?)` \|", tables, re.MULTILINE)
    names = [name for row in rows for name in row.split("`, `") if name != "eval/METRIC"]
    known = re.compile("(eval/)?(" + "|".join(re.sub("[A-Z]+", ".+", name) for name in names) + ")")
    code = "".join(path.read_text() for path in (ROOT / "orchestrator/controller").rglob("*.c"))
    of_other_jobs = re.findall(r'"([a-z_]+(?:/[a-z_]+)+)"', code)
    assert "critic/loss" in of_other_jobs
    assert [name for name in {*curves_of(resumed.folder), *of_other_jobs} if not known.fullmatch(name)] == []


def test_csv_and_jsonl_hold_the_metrics(baton, resumed):
    assert (
        baton.call("metrics", resumed.folder, "--format", "jsonl")[0]
        == (resumed.folder / "metrics.jsonl").read_text()
    )
    rows = list(csv.DictReader(io.StringIO(baton.call("metrics", resumed.folder, "--format", "csv")[0])))
    assert [row.pop("weights_hash") for row in rows] == resumed.series("weights_hash")
    found = [{name: float(cell) for name, cell in row.items() if cell} for row in rows]
    assert found == [{k: v for k, v in row.items() if isinstance(v, int | float)} for row in resumed.metrics]


def test_samples_stay_text_in_csv_and_on_the_terminal(baton, resumed):
    table, lines = (
        baton.call("metrics", resumed.folder, "--log=samples", f"--format={kind}")[0]
        for kind in ("csv", "jsonl")
    )
    assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f]", table + lines + resumed.messages)
    assert [json.loads(line) for line in lines.split("\n")[:-1]] == resumed.samples
    assert {sample["prompt"] for sample in resumed.samples} == set(PROMPTS)
    rows = list(csv.DictReader(io.StringIO(table)))
    assert {row["prompt"] for row in rows} == {SPELT_OUT, "'=1+1", "'@SUM(A1)"}
    for name in ("advantage", "completion_ids"):
        assert [json.loads(row[name]) for row in rows] == [sample[name] for sample in resumed.samples]


def test_a_damaged_or_unfinished_line_is_left_out(baton, tmp_path):
    (tmp_path / "metrics.jsonl").write_text('{"step": 1, "a": null}\nnoise\n{"step": 2, "b": -1}\n{"step": 3')
    table, messages = baton.call("metrics", tmp_path)
    assert table == "step,a,b\n1,,\n2,,-1\n"
    assert "damaged lines were left out: 1" in messages


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("metrics RUN --format xml", 'takes csv or jsonl, not "xml"'),
        ("metrics RUN --format", "--format needs a value"),
        ("metrics RUN --log weights", 'not "weights"'),
        ("metrics RUN/absent", "no such folder"),
        ("metrics RUN/logs", "not a run's folder"),
        ("report RUN", "--to is needed"),
        ("report RUN --to RUN/metrics.jsonl", "ends in .html"),
        ("report RUN --to RUN/absent/run.html", "absent: no such folder"),
        ("trace RUN again --to RUN/trace.json", 'unexpected argument "again"'),
    ],
)
def test_bad_arguments_are_named(baton, resumed, arguments, cause):
    words = [word.replace("RUN", str(resumed.folder)) for word in arguments.split()]
    assert cause in baton.call(*words, status=2)[1]


def test_failing_sinks_cost_a_warning_each_and_the_next_launch_makes_up(baton, job, tmp_path, monkeypatch):
    folder = tmp_path / "run"
    baton.run(job, folder, "steps=2")
    for name in ("tensorboard", "logs/trace"):
        shutil.rmtree(folder / name)
        (folder / name).touch()
    replace_wandb(monkeypatch, tmp_path / "broken", "raise OSError('no route')")
    with socket.create_server(("127.0.0.1", 0)) as rival:
        run = baton.run(job, folder, *WANDB, f"log.port={rival.getsockname()[1]}")
    warnings = "\n".join(line for line in run.messages.splitlines() if line.startswith("warning"))
    for cause in ("TensorBoard gets no more", "OSError: no route", "already in use", "trace will have gaps"):
        assert warnings.count(cause) == 1
    assert run.series("step") == [1, 2, 3, 4]
    (folder / "tensorboard").unlink()
    baton.run(job, folder)
    assert_board_is_whole(folder)


@pytest.mark.parametrize(
    ("harm", "warning"), [(signal.SIGSTOP, "still being exported"), (signal.SIGKILL, "has died")]
)
def test_training_outlives_a_monitor_that_hangs_or_dies(baton, job, tmp_path, monkeypatch, harm, warning):
    replace_wandb(monkeypatch, tmp_path / "stuck", "import time; time.sleep(1000)")
    with LiveJob(baton, job, tmp_path / "run", *WANDB, "log.timeout=0.5") as live:
        url_of(live)
        send(monitor_of(live), harm)
        live.running(after=live.running()["step"] + 10)
        assert warning in live.stop().messages


@pytest.fixture(scope="module")
def serving(baton, tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving")
    with LiveJob(baton, write_watched_job(folder), folder / "run", "checkpoint.every=0") as live:
        live.running(after=2)
        yield live


def test_the_server_only_reads_and_only_for_loopback(serving):
    url = url_of(serving)
    assert (
        url.startswith("http://127.0.0.1:") and (serving.folder / "logs/page.url").read_text() == url + "\n"
    )
    assert fetch(url, "/")[0] == fetch(url, "/", Host="localhost:1")[0] == 200
    assert fetch(url, "/", "HEAD") == (200, "")
    assert {fetch(url, "/data/run", method)[0] for method in ("POST", "PUT", "DELETE")} == {405}
    assert {fetch(url, path)[0] for path in ("/job.yaml", "/data/../job.yaml", "/%2e%2e/job.yaml")} == {404}
    assert {fetch(url, "/data/run", Host=host)[0] for host in ("other.invalid", "127.0.0.1.invalid")} == {403}
    root = urllib.parse.urlsplit(url).path
    assert {fetch(url, f"{root}data/samples?from={bad}")[0] for bad in ("-1", "x", "9" * 19)} == {400}
    samples = json.loads(fetch(url, f"{root}data/samples?from=2&to=2")[1])["samples"]
    assert [sample["episode"] for sample in samples] == list(range(12, 24))


def test_samples_need_the_token_that_only_the_owner_can_read(serving):
    url = url_of(serving)
    root = urllib.parse.urlsplit(url).path
    assert re.fullmatch("/[0-9a-f]{32}/", root)
    assert (serving.folder / "logs/page.url").stat().st_mode & 0o777 == 0o600
    for log in ("samples", "eval_samples"):
        assert "hacked" in fetch(url, f"{root}data/{log}")[1]
        for wrong in ("/", "/" + "0" * 32 + "/", root[:-2] + "/"):
            assert fetch(url, f"{wrong}data/{log}")[0] == 403
    for path in ("/", "/metrics", "/data/run", "/data/curves", "/data/timeline"):
        status, text = fetch(url, path)
        assert status == 200 and "window.hacked" not in text and root[1:-1] not in text


def test_two_jobs_on_a_host_get_a_port_each(baton, serving, job, tmp_path):
    run = baton.run(job, tmp_path / "run", "steps=1")
    assert re.search(r"watch the run at (\S+)", run.messages)[1] != url_of(serving)
    assert not (run.folder / "logs/page.url").exists()


def test_prometheus_scrapes_a_running_job(serving, tmp_path):
    program = shutil.which("prometheus", path=f"{ROOT}/build-tools/usr/bin:{os.environ['PATH']}")
    if not program:
        pytest.skip("no Prometheus: see launch/install-packages")
    targets = [{"targets": [urllib.parse.urlsplit(url_of(serving)).netloc]}]
    scrape = {"job_name": "baton", "scrape_interval": "1s", "static_configs": targets}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
    log = tmp_path / "log"

    def find_series():
        address = re.search(r'msg="Listening on" address=(\S+)', log.read_text())
        if not address or "ready to receive" not in log.read_text():
            return None
        query = urllib.parse.urlencode({"query": '{run="run"}'})
        return json.loads(fetch(f"http://{address[1]}", f"/api/v1/query?{query}")[1])["data"]["result"]

    command = [
        program,
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    ]
    with log.open("w") as file, subprocess.Popen(command, cwd=tmp_path, stderr=file) as prometheus:
        try:
            series = wait_until(find_series, "a scrape", pause=0.2)
        finally:
            prometheus.kill()

    def value(metric, **labels):
        (found,) = (one for one in series if one["metric"].items() >= (labels | {"__name__": metric}).items())
        return float(found["value"][1])

    serving.stop()
    run = Run(serving.folder, "")
    step = run.metrics[int(value("baton_step")) - 1]
    plain = [
        name for name in step if re.fullmatch("[a-z_/]+", name) and "eval" not in name and "hash" not in name
    ]
    assert len(plain) > 25
    assert {name: value("baton_" + name.replace("/", "_")) for name in plain} == {
        name: step[name] for name in plain
    }
    assert value("baton_rewards", name=REWARD) == step[f"rewards/{REWARD}"]
    assert value("baton_eval_source_prompts", source=SOURCE) == len(PROMPTS)
    assert 0 <= value("baton_eval_source_pass", source=SOURCE, k="1") <= 1
    assert value("baton_steps") == 1000000
