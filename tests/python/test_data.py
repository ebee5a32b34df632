"""Data files, against Python's csv and json and against pyarrow; URLs; and jobs that use them."""

import csv
import datetime
import decimal
import json
import math
import random
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from jobs import Baton, write_rows, write_small_job

PIECES = [
    "a",
    "word ",
    " ",
    ",",
    ";",
    "\t",
    "|",
    '"',
    '""',
    "'",
    "\n",
    "\\",
    "/",
    "é",
    "数",
    "😀",
    "\u2028",
    "007",
]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BATON_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("BATON_PYTHON", sys.executable)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache" / "data"


class Reader:
    def __init__(self, build):
        self.program = build / "tests" / "tool_rows"

    def call(self, location, status):
        done = subprocess.run([self.program, location], capture_output=True, text=True, timeout=600)
        assert done.returncode == status, done.stderr
        self.messages = done.stderr
        return done.stdout

    def rows(self, location):
        self.hash, *rows = map(json.loads, self.call(location, 0).splitlines())
        return rows

    def refusal(self, location):
        self.call(location, 2)
        return self.messages


@pytest.fixture
def reader(build):
    return Reader(build)


def random_text(draw):
    return "".join(draw.choices(PIECES, k=draw.randrange(12)))


def random_value(draw, depth=0):
    kind = draw.randrange(7 if depth < 3 else 5)
    if kind == 5:
        return [random_value(draw, depth + 1) for _ in range(draw.randrange(4))]
    if kind == 6:
        return {random_text(draw): random_value(draw, depth + 1) for _ in range(draw.randrange(4))}
    number = math.ldexp(draw.uniform(-1, 1), draw.randrange(-1070, 1020))
    word = draw.choice([None, True, False, "\0\b\f\r\x7f"])
    return [random_text(draw), random_text(draw), draw.randrange(-(2**63), 2**63), number, word][kind]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_json_is_read_as_python_wrote_it(reader, tmp_path, encoding):
    draw = random.Random(encoding)
    rows = [{"prompt": random_text(draw), "more": random_value(draw)} for _ in range(500)]
    texts = {
        "lines.jsonl": "\n".join(json.dumps(row) for row in rows),
        "compact.json": json.dumps(rows, separators=(",", ":"), ensure_ascii=False),
        "indented.json": json.dumps(rows, indent="\t", ensure_ascii=False),
    }
    for name, text in texts.items():
        hashes = set()
        for newline in ("\n", "\r\n"):
            (tmp_path / name).write_text(text, encoding=encoding, newline=newline)
            assert reader.rows(tmp_path / name) == rows
            hashes.add(reader.hash)
        assert len(hashes) == 1


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_wide_encoding_needs_its_byte_order_mark(reader, tmp_path, encoding):
    (tmp_path / "a.csv").write_text("\ufeffprompt\n数😀\n", encoding=encoding)
    assert reader.rows(tmp_path / "a.csv") == [{"prompt": "数😀"}]
    (tmp_path / "a.csv").write_text("prompt\n数😀\n", encoding=encoding)
    assert "a.csv:1: the file is not UTF-8, and has no byte-order mark" in reader.refusal(tmp_path / "a.csv")


def test_tables_are_read_as_python_wrote_them(reader, tmp_path):
    draw = random.Random(0)
    rows = [{"id": str(i), "prompt": random_text(draw), "note": random_text(draw)} for i in range(500)]
    path, hashes = tmp_path / "rows.csv", set()
    for encoding in ENCODINGS:
        for delimiter in ",;\t|":
            with path.open("w", encoding=encoding, newline=draw.choice(["\n", "\r\n", "\r"])) as out:
                out.write(draw.choice(["", "Export of 3 May, 2024\n\n"]))
                quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
                writer = csv.writer(out, delimiter=delimiter, quoting=quoting, lineterminator="\n")
                writer.writerow(["id", draw.choice(["prompt", "Prompt", "PROMPT"]), "note"])
                writer.writerows(row.values() for row in rows)
            assert reader.rows(path) == rows
            hashes.add(reader.hash)
    assert len(hashes) == 1


def test_parquet_is_read_as_pyarrow_reads_it_and_only_once(reader, tmp_path, monkeypatch):
    draw = random.Random(0)
    rows = [
        {
            "prompt": [{"role": "user", "content": random_text(draw)} for _ in range(i % 3)],
            "reward_model": {"ground_truth": [draw.random(), None], "index": i} if i % 7 else None,
        }
        for i in range(2500)
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet", row_group_size=1000)
    assert reader.rows(tmp_path / "a.parquet") == pq.read_table(tmp_path / "a.parquet").to_pylist() == rows
    monkeypatch.setenv("BATON_PYTHON", str(tmp_path / "absent"))
    assert reader.rows((tmp_path / "a.parquet").rename(tmp_path / "moved")) == rows
    pq.write_table(pa.Table.from_pylist(rows[1:]), tmp_path / "moved")
    assert "moved: cannot find the Python interpreter" in reader.refusal(tmp_path / "moved")


def random_column(draw, depth=0):
    """A type, and a function that draws a value of it."""
    if depth < 3 and draw.random() < 0.3:
        item, draw_item = random_column(draw, depth + 1)
        kind = draw.choice([pa.list_, pa.large_list])(item)
        return kind, or_null(draw, lambda: [draw_item() for _ in range(draw.randrange(3))])
    if depth < 3 and draw.random() < 0.4:
        fields = {f"{i}{random_text(draw)}": random_column(draw, depth + 1) for i in range(2)}
        kind = pa.struct({name: field[0] for name, field in fields.items()})
        return kind, or_null(draw, lambda: {name: field[1]() for name, field in fields.items()})
    leaves = [
        (pa.string(), lambda: random_text(draw) + chr(draw.randrange(128))),
        (pa.large_string(), lambda: random_text(draw)),
        (pa.string(), str),
        (pa.int64(), lambda: draw.randrange(-(2**63), 2**63)),
        (pa.bool_(), lambda: draw.random() < 0.5),
        (pa.float64(), draw.random),
        (pa.null(), lambda: None),
    ]
    kind, draw_value = draw.choice(leaves)
    return kind, or_null(draw, draw_value)


def or_null(draw, draw_value):
    share = draw.choice([0, 0.2])
    return lambda: None if draw.random() < share else draw_value()


def test_parquet_of_any_nesting_becomes_the_text_that_python_writes(reader, tmp_path, cache):
    """Checkpoints hold a hash of that text."""
    draw = random.Random(1)
    columns = [random_column(draw) for _ in range(20)]
    table = pa.table(
        {f"c{i}": pa.array([value() for _ in range(2500)], kind) for i, (kind, value) in enumerate(columns)}
    )
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=2300)
    rows = table.to_pylist()
    assert reader.rows(tmp_path / "a.parquet") == rows
    [converted] = (path for path in cache.iterdir() if not path.suffix)
    lines = [json.dumps(row, ensure_ascii=False, separators=(",", ":")).encode() for row in rows]
    assert converted.read_bytes().splitlines() == lines


def test_parquet_types_that_json_lacks(reader, tmp_path):
    nested = pa.struct([("maps", pa.list_(pa.map_(pa.string(), pa.map_(pa.int8(), pa.int8()))))])
    columns = {
        "nested": (
            pa.array([{"maps": [[("a", [(1, 2)])], None, []]}], nested),
            {"maps": [{"a": {"1": 2}}, None, {}]},
        ),
        "text": (pa.array(["é".encode()]), "é"),
        "bytes": (pa.array([b"\xff"]), "/w=="),
        "time": (pa.array([datetime.datetime(2024, 5, 6, 7, 8)]), "2024-05-06T07:08:00"),
        "decimal": (pa.array([decimal.Decimal("1.50")]), "1.50"),
        "nan": (pa.array([math.nan]), None),
        "large": (pa.array([2**64 - 1], pa.uint64()), str(2**64 - 1)),
        "category": (pa.array(["x"]).dictionary_encode(), "x"),
    }
    pq.write_table(pa.table({name: column for name, (column, _) in columns.items()}), tmp_path / "a.parquet")
    assert reader.rows(tmp_path / "a.parquet") == [{name: value for name, (_, value) in columns.items()}]


def test_parquet_faults_name_their_cause_and_leave_nothing(reader, tmp_path, cache, monkeypatch):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"prompt": ["a"]}), path)
    path.write_bytes(path.read_bytes()[:-9])
    assert "a.parquet: cannot convert from Parquet" in reader.refusal(path)
    (tmp_path / "pyarrow.py").write_text("raise ImportError('absent')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "pip install pyarrow" in reader.refusal(path)
    assert list(cache.iterdir()) == []


def test_parquet_with_no_rows(reader, tmp_path):
    pq.write_table(pa.table({"prompt": pa.array([], pa.string())}), tmp_path / "a.parquet")
    assert "a.parquet: the file has no rows" in reader.refusal(tmp_path / "a.parquet")


class Files(BaseHTTPRequestHandler):
    """Serves `server.body`. The path tells how."""

    protocol_version = "HTTP/1.1"

    def do_HEAD(self):
        self.answer(403 if "signed" in self.path else 200)

    def do_GET(self):
        if self.answer(200) != 200:
            return
        self.server.downloads += 1
        body = self.server.body
        self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body) if "chunked" in self.path else body)

    def answer(self, status):
        status = {"/moved.csv": 302, "/absent.csv": 404}.get(self.path.split("?")[0], status)
        self.send_response(status)
        self.send_header("Location", "/rows.csv")
        if "chunked" in self.path:
            self.send_header("Transfer-Encoding", "chunked")
        else:
            self.send_header("Content-Length", str(len(self.server.body) if status == 200 else 0))
            self.send_header("ETag", f'"{hash(self.server.body)}"')
        self.end_headers()
        return status

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as files:
        files.body, files.downloads = b"prompt\nold\n", 0
        files.url = f"http://127.0.0.1:{files.server_port}"
        threading.Thread(target=files.serve_forever, args=[0.05]).start()
        yield files
        files.shutdown()


@pytest.mark.parametrize(("name", "downloads"), [("rows", 2), ("moved", 2), ("chunked", 3), ("signed", 3)])
def test_a_url_is_fetched_again_when_it_may_have_changed(reader, server, name, downloads):
    url = f"{server.url}/{name}.csv"
    assert reader.rows(url) == reader.rows(url) == [{"prompt": "old"}]
    server.body = b"prompt\nnew\n"
    assert reader.rows(url) == [{"prompt": "new"}]
    assert server.downloads == downloads
    server.shutdown()
    server.server_close()
    assert reader.rows(url) == [{"prompt": "new"}]
    assert "the copy from an earlier job" in reader.messages


class Changing(BaseHTTPRequestHandler):
    """Is busy at first. Then it breaks off within its file, and replaces that by another as long."""

    def do_HEAD(self):
        self.server.asked += 1
        if self.server.asked == 1:
            return self.answer(429, {"Retry-After": 0})
        return self.answer(200, {"Content-Length": len(self.server.body)})

    def do_GET(self):
        body, start = self.server.body, int(self.headers.get("Range", "0").strip("bytes=-"))
        part = {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"}
        self.answer(206 if start else 200, part | {"Content-Length": len(body) - start})
        self.wfile.write(body[start : -4 if b"old" in body else None])
        self.server.body = body.replace(b"old", b"new")

    def answer(self, status, headers):
        self.send_response(status)
        version = {"ETag": hash(self.server.body)} if "tagged" in self.path else {}
        for key, value in (headers | version).items():
            self.send_header(key, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("name", ["tagged", "bare"])
def test_pieces_of_two_versions_are_never_joined(reader, server, name):
    server.RequestHandlerClass, server.asked, server.body = Changing, 0, b"prompt\nold\nold\n"
    assert reader.rows(f"{server.url}/{name}.csv") == [{"prompt": "new"}] * 2
    assert "HTTP 429; trying again" in reader.messages


def test_a_copy_that_another_job_replaced_is_fetched_again(reader, server, cache):
    reader.rows(f"{server.url}/rows.csv")
    [copy] = (path for path in cache.iterdir() if not path.suffix)
    copy.write_text("prompt\nold version\n")
    assert reader.rows(f"{server.url}/rows.csv") == [{"prompt": "old"}]


def test_a_url_is_named_in_errors_without_its_secrets(reader, server, cache):
    secret_url = server.url.replace("//", "//me:secret@")
    assert f"{server.url}/absent.csv: HTTP 404" in reader.refusal(f"{secret_url}/absent.csv?key=secret")
    assert "secret" not in reader.messages and list(cache.iterdir()) == []
    server.body = b"prompt\na,b\n"
    assert f"{server.url}/rows.csv:2: the row has 2 cells" in reader.refusal(
        f"{secret_url}/rows.csv?key=secret"
    )


def test_a_job_gives_the_same_weights_from_any_format(build, server, tmp_path):
    job = write_small_job(tmp_path, steps=2)
    prompts = [f"{i} + {i} =" for i in range(7)]
    pq.write_table(pa.table({"prompt": prompts[3:]}), tmp_path / "rest.parquet")
    server.body = (tmp_path / "rest.parquet").read_bytes()
    (tmp_path / "first.csv").write_text("\r\n".join(["Sums", "Prompt;", *prompts[:3]]), encoding="utf-16")
    clean = Baton(build).run(job, tmp_path / "clean")
    job.write_text("\ufeff" + job.read_text(), encoding="utf-16-be", newline="\r\n")
    sets = f"data.train=[{tmp_path}/first.csv, '{server.url}/rest']"
    Baton(build).run(job, tmp_path / "mixed", sets, "steps=1", "checkpoint.every=1")
    Baton(build).run(job, tmp_path / "mixed", sets).assert_same_results(clean)


def test_a_sample_passes_at_the_reward_that_the_job_names(build, tmp_path):
    rewards = [{"type": "regex", "pattern": "[a-z]", "weight": 0.5}]
    job = write_small_job(tmp_path, steps=0, env={"rewards": rewards}, eval={"samples": 4, "temperature": 1})
    settings = [f"data.eval={tmp_path}/train.jsonl"]
    [strict] = Baton(build).run(job, tmp_path / "strict", *settings, "eval.pass_reward=1.5").log("eval")
    [lenient] = Baton(build).run(job, tmp_path / "lenient", *settings).log("eval")
    assert (
        strict["eval/pass@1"] == 0 < lenient["eval/pass@1"] == pytest.approx(2 * lenient["eval/reward/mean"])
    )


def test_an_evaluation_reports_each_source(build, tmp_path):
    rows = [{"prompt": f"{i} =", "data_source": ["even", "a/odd"][i % 2]} for i in range(9)]
    write_rows(tmp_path / "test.jsonl", [*rows, {"prompt": "?"}])
    job = write_small_job(tmp_path, steps=0, eval={"samples": 6, "temperature": 1})
    run = Baton(build).run(job, tmp_path / "run", f"data.eval={tmp_path}/test.jsonl")
    [metrics], rewards = run.log("eval"), [sample["reward"] for sample in run.log("eval_samples")]
    groups = [rewards[i : i + 6] for i in range(0, 60, 6)]
    assert 0 < sum(rewards) < 60
    parts = {
        "": groups,
        "sources/even/": groups[0:9:2],
        "sources/a/odd/": groups[1:9:2],
        "sources/test/": groups[9:],
    }
    for prefix, part in parts.items():
        assert metrics[f"eval/{prefix}reward/mean"] == pytest.approx(sum(map(sum, part)) / 6 / len(part))
        assert not prefix or metrics[f"eval/{prefix}prompts"] == len(part)
        for k in (1, 2, 4, 6):
            passes = [1 - math.comb(group.count(0), k) / math.comb(6, k) for group in part]
            assert metrics[f"eval/{prefix}pass@{k}"] == pytest.approx(sum(passes) / len(part))
