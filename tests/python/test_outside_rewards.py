"""Rewards over HTTP, in programs that speak the protocol, and in C plug-ins."""

import collections
import contextlib
import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from jobs import ROOT
from user_code import EXAMPLES, outcomes, program_item, refusal, score


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def answered(*completions):
    return [{"prompt": "6 * 7 is", "answer": "42", "completion": each} for each in completions]


def test_the_example_server(baton, tmp_path):
    command = [sys.executable, "-B", EXAMPLES / "http_reward.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            reward = {"type": "http", "url": server.stdout.readline().strip()}
            lines = score(baton, tmp_path, [reward], answered(" 42", " 41é") * 40)
        finally:
            server.kill()
    assert outcomes(lines) == [1, 0] * 40
    assert lines[1]["extras"]["http"] == {"score": 0, "characters": 4}


@contextlib.contextmanager
def scripted_server():
    """A completion lists the status and body of each attempt's reply. Status 0 hangs up, and 1 hangs."""
    attempts, done = collections.Counter(), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            script = request["query"][0].removeprefix(request["prompts"][0])
            status, body, *repeats = json.loads(script)[attempts[script]]
            attempts[script] += 1
            if status == 1:
                done.wait()
            if status > 1:
                self.send_response(status)
                self.end_headers()
                with contextlib.suppress(OSError):
                    self.wfile.write(body.encode() * max(repeats, default=1))

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", attempts
        done.set()
        server.shutdown()


GOOD = (200, '{"rewards": [0.5]}')


def test_only_what_may_pass_is_tried_again_and_not_forever(baton, tmp_path):
    cases = [
        ([(503, ""), (0, ""), GOOD], 0.5),
        ([(429, ""), (200, '{"rewards": 2, "scores": NaN}')], 2),
        ([(500, "down")] * 3, "attempt 3: HTTP status 500: down"),
        ([(404, "what?")], "attempt 1: HTTP status 404: what?"),
        ([(200, "<html>")], "the reply is not JSON"),
        ([(200, '{"rewards": [NaN]}')], "not one finite number"),
        ([(200, '{"rewards": []}')], "not one finite number"),
        ([(200, " ", 2**21)], "the reply is over"),
    ]
    scripts = [json.dumps(script) for script, _ in cases]
    with scripted_server() as (url, attempts):
        lines = score(baton, tmp_path, [{"type": "http", "url": url, "retries": 2}], scripts)
    assert [attempts[script] for script in scripts] == [len(script) for script, _ in cases]
    for outcome, (_, expected) in zip(outcomes(lines), cases, strict=True):
        assert expected in outcome if isinstance(expected, str) else outcome == expected


def test_a_request_that_hangs_holds_up_no_other(baton, tmp_path):
    with scripted_server() as (url, _):
        scripts = [json.dumps([(1, "")]), json.dumps([GOOD])]
        lines = score(baton, tmp_path, [{"type": "http", "url": url}], scripts, timeout=2, workers=1)
    assert outcomes(lines) == ["attempt 1: timed out", 0.5]


def test_a_server_that_is_down_or_misnamed(baton, tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        lines = score(baton, tmp_path, [{"type": "http", "url": f"http://{address}", "retries": 1}], ["a"])
        assert outcomes(lines)[0].startswith("attempt 2: ") and "connect" in outcomes(lines)[0]
        assert "whole http:// or https://" in refusal(baton, tmp_path, [{"type": "http", "url": address}])


def test_the_example_program_as_a_reward_and_a_tool(baton, tmp_path):
    pytest.importorskip("msgpack")
    program = {"type": "program", "path": sys.executable, "args": [str(EXAMPLES / "program.py")]}
    calls = [{"name": "reverse", "arguments": arguments} for arguments in ({"text": "2é4"}, {})]
    episode = [
        {"role": "assistant", "content": "", "tool_calls": calls},
        {"role": "assistant", "content": "42"},
    ]
    lines = score(baton, tmp_path, [program], answered(" 42", " 41", episode), tools=[program])
    assert outcomes(lines) == [1, 0, 1]
    assert lines[2]["tool_results"] == [
        {"content": "4é2", "failed": False},
        {"content": "{'error': \"KeyError('text')\"}", "failed": True},
    ]


PROGRAM = """
    import os, sys, time, msgpack

    def send(**message):
        body = msgpack.packb(message)
        os.write(1, len(body).to_bytes(4, "big") + body)

    def receive():
        return msgpack.unpackb(sys.stdin.buffer.read(int.from_bytes(sys.stdin.buffer.read(4), "big")))

    exec(receive()["rewards"][0]["options"]["greeting"])
    while request := receive():
        id = request["id"]
        exec(request["samples"][0]["completion"])
"""


def scripted_program(folder, greeting="send(type='ready', version=1)"):
    pytest.importorskip("msgpack")
    return program_item(folder, PROGRAM, options={"greeting": greeting})


def test_a_program_that_breaks_the_protocol_is_replaced(baton, tmp_path):
    good = "send(type='result', id=id, values=[1], unknown=0)"
    cases = {
        "print('debugging', flush=True)": "it must print nothing else to its standard output",
        "send(type='result', id=id + 1, values=[1])": "answers none of its calls",
        "send(type='result', id=id, values=[])": "it gave 0 values for 1 samples",
        "send(type='result', id=id, values=[float('inf')])": "inf",
        "send(type='error', id=id, message='no luck')": "no luck",
        "os.write(1, b'\\0\\0\\0\\5\\xdd\\xff\\xff\\xff\\xff')": "not a frame with a msgpack map",
        "os.write(1, b'\\0\\0\\1'); sys.exit(9)": "exited with status 9",
    }
    rows = [row for case in cases for row in (case, good)]
    found = outcomes(score(baton, tmp_path, [scripted_program(tmp_path)], rows, workers=1))
    assert found[1::2] == [1] * len(cases)
    for outcome, cause in zip(found[::2], cases.values(), strict=True):
        assert cause in outcome


def test_values_cross_as_the_msgpack_package_writes_and_reads_them(baton, tmp_path):
    sizes = [0, 15, 16, 31, 32, 255, 256, 65536]
    numbers = [sign * 2**power + step for sign in (1, -1) for power in range(63) for step in (-1, 0)]
    values = [None, True, False, 0.5, numbers, json.loads("[" * 120 + "]" * 120)]
    values += [
        kind for size in sizes for kind in ("é" * size, [0] * size, dict.fromkeys(map(str, range(size))))
    ]
    echo = (
        "[request['row']['values'], request['samples'][0]['completion_ids'].hex(), b'a\\xff', float('nan')]"
    )
    row = {"prompt": "p", "values": values, "completion_ids": [1, 255]}
    row["completion"] = f"send(type='result', id=id, values=[1], extras={{'echo': [{echo}]}})"
    (line,) = score(baton, tmp_path, [scripted_program(tmp_path)], [row])
    assert line["extras"]["program"]["echo"] == [values, "01000000ff000000", "a\ufffd", "nan"]


def test_a_concurrent_program_may_answer_in_any_order(baton, tmp_path):
    program = scripted_program(tmp_path, "send(type='ready', version=1, rewards=[{'concurrent': True}])")
    rows = ["first = id", "send(type='result', id=id, values=[2]); send(type='result', id=first, values=[1])"]
    assert outcomes(score(baton, tmp_path, [program], rows, workers=1)) == [1, 2]


@pytest.mark.parametrize(
    ("greeting", "cause"),
    [
        ("send(type='ready', version=2)", "it speaks version 2 of the protocol"),
        ("send(type='error', message='no licence')", "no licence"),
        ("sys.exit(5)", "exited with status 5 before it was ready"),
    ],
)
def test_a_program_that_is_not_ready_is_refused(baton, tmp_path, greeting, cause):
    assert cause in refusal(baton, tmp_path, [scripted_program(tmp_path, greeting)])


def test_a_file_that_is_no_program_or_plugin_is_refused(baton, tmp_path):
    assert "cannot run it: Permission denied" in refusal(
        baton, tmp_path, [{"type": "program", "path": "job.yaml"}]
    )
    assert "job.yaml: " in refusal(baton, tmp_path, [{"type": "plugin", "path": "job.yaml"}])


def test_the_example_plugin(baton, build, tmp_path):
    plugin = {"type": "plugin", "path": str(build / "example_plugin.so")}
    lines = score(baton, tmp_path, [plugin | {"options": {"max_words": 2}}], ["", " a  b", "a b\nc d"])
    assert outcomes(lines) == [1, 1, 0.5]
    assert "it needs the option max_words" in refusal(baton, tmp_path, [plugin])


PLUGIN = """
#include <baton/plugin.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static BatonStatus score(void *state, const BatonSample *sample, double *reward, BatonError *error) {
    switch (sample->completion.data[0]) {
    case 'c': raise(SIGKILL);
    case 'h': pause();
    case 'n': return BATON_NOT_APPLICABLE;
    case 'f': memset(error->message, 'x', sizeof error->message); return BATON_FAILED;
    case 'u': return BATON_OK;
    }
    *reward = sample->completion_ids[sample->completion_length - 1];
    *reward += !!strstr(sample->row.data, "\\"level\\":3");
    return BATON_OK;
}

const BatonPlugin baton_plugin = {VERSION, NULL, score};
"""


def compile_plugin(folder, version):
    command = ["cc", "-shared", "-fPIC", f"-I{ROOT}/include", f"-DVERSION={version}", "-xc", "-", "-oown.so"]
    subprocess.run(command, input=PLUGIN, text=True, cwd=folder, check=True)
    return {"type": "plugin", "path": "own.so"}


def test_a_plugin_that_crashes_or_hangs_costs_one_sample(baton, tmp_path):
    rows = [
        "crash",
        "hang",
        "not mine",
        "fail",
        "unset",
        {"completion": "", "completion_ids": [1, 8], "level": 3},
    ]
    assert outcomes(score(baton, tmp_path, [compile_plugin(tmp_path, 1)], rows, timeout=2, workers=1)) == [
        *["the built-in worker died: Killed", "timed out after 2 s", None, "x" * 511],
        *["the plug-in gave no finite number", 9],
    ]
    assert "a plug-in of version 2" in refusal(baton, tmp_path, [compile_plugin(tmp_path, 2)])
