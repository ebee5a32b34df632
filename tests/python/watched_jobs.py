"""A job whose every text is hostile to whatever shows it, and ways to reach its server."""

import http.client
import re
import urllib.parse

from jobs import MODEL, read_rows, write_rows, write_small_job
from live_jobs import read_proc, wait_until

MARKUP = (
    "</script><script>window.hacked=1</script><img src=x onerror='window.hacked=1'><!-- "
    '**bold** ![a](x.png)\n```\n# "one",two &lt; \x1b[2J\r\x9b é'
)
SPELT_OUT = MARKUP.replace("\x1b", "\\u001b").replace("\r", "\\u000d").replace("\x9b", "\\u009b")
PROMPTS = [MARKUP, "=1+1", "@SUM(A1)"]
REWARD = "has-letter"
SOURCE = '<b>the "hard"/set\\'


def write_watched_job(folder, **settings):
    write_rows(folder / "rows.jsonl", [{"prompt": text, "data_source": SOURCE} for text in PROMPTS])
    job = {
        "model": MODEL | {"num_hidden_layers": 1},
        "data": {"train": "rows.jsonl", "eval": "rows.jsonl"},
        "env": {"rewards": [{"type": "regex", "pattern": "[a-z]", "name": REWARD}]},
        "trainer": {"lr": 1e-3},
        "algorithm": {"kl": 0.1},
        "placement": "colocated",
        "eval": {"every": 2},
        "checkpoint": {"every": 3},
        "export": {"dtype": "none"},
    }
    return write_small_job(folder, **job | settings)


def curves_of(folder):
    """For each name, the steps and values that every sink should hold."""
    curves = {}
    for row in read_rows(folder / "eval.jsonl")[:1] + read_rows(folder / "metrics.jsonl"):
        for name, value in row.items():
            if isinstance(value, int | float) and name not in ("step", "unix_time"):
                curves.setdefault(name, []).append((row["step"], value))
    return curves


def url_of(live):
    """The address that the job's latest launch has printed."""

    def printed():
        assert live.process.poll() is None
        found = re.findall(r"watch the run at (\S+)\n", live.messages)
        return found and (live.folder / "logs/page.url").exists() and found[-1]

    return wait_until(printed, "the page's address")


def monitor_of(live):
    (pid,) = (pid for pid in live.processes() if read_proc(pid, "comm") == b"baton-monitor\n")
    return pid


def fetch(url, path, method="GET", **headers):
    """The status and the text. The path goes as it is."""
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc, timeout=120)
    try:
        connection.request(method, path, headers=headers)
        answer = connection.getresponse()
        return answer.status, answer.read().decode()
    finally:
        connection.close()
