"""No secret reaches a run's folder, a message or a command line."""

import base64
import json
import os
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from jobs import Baton, contents, write_small_job
from live_jobs import LiveJob, read_proc
from user_code import python_item, write_job

# Every secret here holds this.
MARK = "s3cr3t"
ROWS = "".join(json.dumps({"prompt": f"{i} + {i} ="}) + "\n" for i in range(7)).encode()


@pytest.fixture(scope="module")
def baton(build):
    return Baton(build, "cpu")


class Handler(BaseHTTPRequestHandler):
    def answer(self, body):
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        is_known = login == f"me:{self.server.password}" and self.path.endswith(f"?key={MARK}-query")
        self.send_response(200 if is_known else 401)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        self.answer(ROWS)

    do_HEAD = do_GET

    def do_POST(self):
        queries = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["query"]
        self.answer(json.dumps({"rewards": [len(set(query)) for query in queries]}).encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64
    password = f"{MARK}-first"

    def url(self, name):
        return f"http://me:{self.password}@127.0.0.1:{self.server_port}/{name}?key={MARK}-query"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("BATON_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def assert_clean(folder, *texts):
    assert [path for path, data in contents(folder).items() if MARK.encode() in data] == []
    assert [text for text in texts if MARK in text] == []


def remote(server):
    return [
        f"data.train={server.url('rows.jsonl')}",
        f"env.rewards=[{{type: http, url: '{server.url('score')}'}}]",
    ]


def test_a_job_keeps_its_secrets_through_a_relaunch_and_shows_them_nowhere(baton, server, tmp_path):
    checks_key = f"""
        def compute_score(solution_str, api_key, **_):
            assert api_key == "{MARK}-option"
            return 1
    """
    reward = python_item(tmp_path, checks_key, options={"api_key": f"{MARK}-option"})
    job, folder = write_job(tmp_path, [reward], on_failure="stop"), tmp_path / "run"
    settings = [remote(server)[0], f"env.rewards.1={{type: http, url: '{server.url('score')}'}}"]
    with LiveJob(baton, job, folder, *settings, "checkpoint.every=2") as live:
        for _ in range(2):
            pid = live.pid_of(0)
            assert (folder / "control/launch.yaml").exists()
            assert MARK not in (folder / "control/launch.yaml").read_text()
            assert [
                line for p in live.processes() if MARK.encode() in (line := read_proc(p, "cmdline"))
            ] == []
            if "restart 1" not in live.messages:
                os.kill(pid, signal.SIGKILL)
                live.running(without=pid)
        run = live.stop()
    assert set(run.series("env/failures")) == {0} and min(run.series("rewards/http")) > 0
    baton.call("report", folder, "--to", folder / "report.html")
    assert_clean(folder, run.messages)


def test_data_is_compared_by_content_and_a_stored_job_says_what_it_lacks(baton, server, tmp_path):
    job, folder = write_small_job(tmp_path), tmp_path / "run"
    baton.run(job, folder, *remote(server), "steps=1")
    server.password = f"{MARK}-second"
    renewed = baton.run(job, folder, *remote(server), "steps=2")
    assert "change of data" not in renewed.messages and "change of env" not in renewed.messages

    for command in ("run", "plan"):
        assert "`data.train` lacks its secret" in baton.call(command, folder / "job.yaml", status=2)[1]
    (tmp_path / "local.jsonl").write_bytes(ROWS)
    local = f"data.train={tmp_path / 'local.jsonl'}"
    lacking = baton.run(folder / "job.yaml", folder, local, status=2)
    assert "`env.rewards.0.url` lacks its secret" in lacking.messages
    baton.call("export", folder, "--to", tmp_path / "exported")
    moved = baton.run(folder / "job.yaml", folder, local, remote(server)[1], "steps=3")
    assert moved.series("step") == [1, 2, 3]
    assert_clean(folder, renewed.messages, moved.messages)


@pytest.mark.parametrize("steps", [2, 3])
def test_a_job_that_was_stored_with_its_password_resumes_and_loses_it(baton, server, tmp_path, steps):
    """Version 0.1.0 wrote whole URLs, and neither a history nor an id."""
    job, folder = write_small_job(tmp_path), tmp_path / "run"
    baton.run(job, folder, *remote(server), "steps=2")
    old = yaml.safe_load((folder / "job.yaml").read_text())
    old["data"]["train"], old["env"]["rewards"][0]["url"] = server.url("rows.jsonl"), server.url("score")
    (folder / "job.yaml").write_text(json.dumps(old))
    (folder / "history.jsonl").unlink()
    (folder / "run.id").unlink()
    run = baton.run(folder / "job.yaml", folder, f"steps={steps}")
    assert len(run.metrics) == steps
    assert_clean(folder, run.messages)


@pytest.mark.parametrize(
    "override",
    [
        f"data.train=ftp://me:{MARK}@127.0.0.1/rows.jsonl",
        f"data.trian=http://127.0.0.1/rows.jsonl?sig={MARK}",
        f"steps=http://me:{'x' * 60}{MARK}{'x' * 60}@127.0.0.1/",
        f"http://me:{MARK}@127.0.0.1/rows.jsonl",
        f"env.rewards.0.optons.api_key={MARK}",
        f"env.rewards=[{{type: program, args: [--token, {MARK}]}}]",
        f"env.rewards=[{{type: python, options: {{password: {MARK}}}",
    ],
)
def test_an_error_quotes_no_secret(baton, tmp_path, override):
    assert MARK not in baton.run(write_small_job(tmp_path), tmp_path / "run", override, status=2).messages


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("HF_ENDPOINT", "http://me:{mark}-hub@127.0.0.1:{port}"),
        ("http_proxy", "me:{mark}-proxy@127.0.0.1:{port}"),
        ("http_proxy", "http://me:{mark}-proxy@127.0.0.1:{port}"),
    ],
)
def test_a_failed_download_quotes_no_secret(baton, server, tmp_path, monkeypatch, variable, value):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv(variable, value.format(mark=MARK, port=server.server_port))
    if variable == "http_proxy":
        monkeypatch.setenv("no_proxy", "")
    run = baton.run(write_small_job(tmp_path), tmp_path / "run", "model=owner/model", status=2)
    assert "HTTP 401" in run.messages and MARK not in run.messages


def test_a_reward_that_quotes_its_key_does_not_spread_it(baton, tmp_path):
    source = """
        def compute_score(solution_str, token, **_):
            raise ValueError(f"{token} was refused")
    """
    reward = python_item(tmp_path, source, options={"token": f"{MARK}-option"})
    run = baton.run(write_job(tmp_path, [reward], max_failure_rate=1), tmp_path / "run", "steps=1")
    assert "was refused" in run.samples[0]["failures"]["python"]
    assert "was refused" in run.messages
    assert_clean(run.folder, run.messages)
