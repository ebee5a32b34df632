"""Rows that went through Arrow, as Parquet or as JSONL, give what their source gives. And limits on JSON."""

import csv
import json
import resource
import subprocess
import sys

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from jobs import write_rows

LIMIT = 2**20


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BATON_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("BATON_PYTHON", sys.executable)


@pytest.fixture
def read(build):
    def run(path, *keys, refused=False, **options):
        done = subprocess.run(
            [build / "tests" / "tool_rows", path, *keys],
            capture_output=True,
            text=True,
            timeout=600,
            **options,
        )
        assert done.returncode in ((1, 2) if refused else (0,)), done.stderr
        return done.stderr if refused else [json.loads(line) for line in done.stdout.splitlines()[1:]]

    return run


def tool(name, **properties):
    parameters = {"type": "object", "properties": properties}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def call(name, **arguments):
    return {"role": "assistant", "tool_calls": [{"function": {"name": name, "arguments": arguments}}]}


def user(text):
    return {"role": "user", "content": text}


ROWS = [
    {
        "prompt": [
            user("Boil it."),
            call("heat", litres=2.0),
            {"role": "tool", "content": "ok", "name": "heat"},
        ],
        "tools": [
            tool("heat", litres={"type": "number", "default": 1.0}, lid={"type": "null", "default": None})
        ],
    },
    {
        "prompt": [user("Pour some."), call("pour", litres=0.5, cup="blue")],
        "tools": [
            tool(
                "pour", litres={"type": "number", "default": 0.25}, cup={"type": "string", "enum": ["blue"]}
            ),
            tool("drain", litres={"type": "number"}),
        ],
    },
    {"prompt": [user("Wait.")], "tools": [tool("wait")]},
]


def texts(rows):
    """Unlike equality, the text shows the order of keys, and tells 1 from 1.0."""
    return [json.dumps(row) for row in rows]


def by_pyarrow(rows, folder):
    pq.write_table(pa.Table.from_pylist(rows), folder / "rows.parquet")
    return folder / "rows.parquet"


def by_pyarrow_as_jsonl(rows, folder):
    return write_rows(folder / "rows.jsonl", pa.Table.from_pylist(rows).to_pylist())


def loaded(rows, folder):
    source = write_rows(folder / "source.jsonl", rows)
    return datasets.Dataset.from_json(str(source), cache_dir=str(folder / "datasets"))


def by_datasets(rows, folder):
    loaded(rows, folder).to_parquet(folder / "rows.parquet")
    return folder / "rows.parquet"


def by_datasets_as_jsonl(rows, folder):
    loaded(rows, folder).to_json(folder / "rows.jsonl")
    return folder / "rows.jsonl"


@pytest.mark.parametrize("write", [by_pyarrow, by_pyarrow_as_jsonl, by_datasets, by_datasets_as_jsonl])
def test_messages_and_tools_are_those_of_the_source(read, tmp_path, write):
    assert texts(read(write(ROWS, tmp_path))) == texts(ROWS)


@pytest.mark.parametrize("name", ["rows.parquet", "rows.jsonl"])
def test_a_split_loses_the_padding_of_rows_that_it_lacks(read, tmp_path, name):
    split = pa.Table.from_pylist(ROWS)[2:]
    pq.write_table(split, tmp_path / "rows.parquet")
    write_rows(tmp_path / "rows.jsonl", split.to_pylist())
    assert texts(read(tmp_path / name)) == texts(ROWS[2:])


def test_padded_files_may_be_joined(read, tmp_path):
    other = [{"prompt": [user("Hi.")], "tools": [tool(name, **{name: {"type": "string"}})]} for name in "ab"]
    padded = pa.Table.from_pylist(ROWS[2:] + other).to_pylist() + pa.Table.from_pylist(ROWS).to_pylist()[2:]
    assert texts(read(write_rows(tmp_path / "rows.jsonl", padded))) == texts(ROWS[2:] + other + ROWS[2:])


def test_a_column_that_the_job_names_loses_its_padding(read, tmp_path):
    rows = [{"input": {"chat": row["prompt"]}} for row in ROWS]
    assert texts(read(by_pyarrow(rows, tmp_path), "input.chat")) == texts(rows)


@pytest.mark.parametrize(
    "rows",
    [
        [{"tools": [tool("a", x={"default": default})]} for default in (None, 1.0, 2.5)],
        [{"tools": [tool("a", x={"type": "string"}) | {"strict": None}]}],
        [{"completion": [call("f", x=None) | {"content": None, "refusal": None}]}],
        [{"tools": [tool("a", x={"title": None})]}, {"tools": [tool("b", y={"title": "Y"})]}],
        [
            {"prompt": [user("a"), call("f", x=None) | {"content": None}]},
            {"prompt": [user("b"), call("f", x=1)]},
        ],
    ],
)
def test_nulls_that_people_write_in_jsonl_stay(read, tmp_path, rows):
    assert texts(read(write_rows(tmp_path / "rows.jsonl", rows))) == texts(rows)


def test_other_columns_keep_their_padding_as_under_datasets(read, tmp_path):
    path = by_pyarrow([{"extra_info": {"a": 1}}, {"extra_info": {"b": 2}}], tmp_path)
    theirs = datasets.Dataset.from_parquet(str(path), cache_dir=str(tmp_path / "datasets"))
    assert read(path) == list(theirs) and theirs[0]["extra_info"]["b"] is None


def test_uneven_values_for_rewards_are_those_of_the_source(read, tmp_path):
    rows = [
        {"extra_info": {"a": [1, "x", None]}, "gold": 7},
        {"extra_info": {"b": {"c": None}}, "gold": "seven"},
    ]
    assert texts(read(by_datasets(rows, tmp_path))) == texts(rows)


def test_json_within_maps_and_broken_json(read, tmp_path):
    def write(text):
        values = pa.array([text], pa.json_())
        pq.write_table(
            pa.table({"m": pa.MapArray.from_arrays([0, 1], ["k"], values)}), tmp_path / "a.parquet"
        )
        return tmp_path / "a.parquet"

    assert read(write('{"a": null}')) == [{"m": {"k": {"a": None}}}]
    assert 'a.parquet:1: "m": "k": broken JSON' in read(write("{} {}"), refused=True)


def test_numbers_are_those_that_datasets_gives(read, tmp_path):
    rows = [
        {"answer": x, "tools": [tool("a", x={"default": x})], "gap": y} for x, y in [(3.0, 1), (0.5, None)]
    ]
    pa.Table.from_pylist(rows).to_pandas().to_parquet(tmp_path / "pandas.parquet")
    for path in (by_pyarrow(rows, tmp_path), tmp_path / "pandas.parquet"):
        theirs = datasets.Dataset.from_parquet(str(path), cache_dir=str(tmp_path / "datasets"))
        assert texts(read(path)) == texts(theirs) and repr(theirs[0]["answer"]) == "3.0"


def test_tools_as_json_text(read, tmp_path):
    whole = [{"tools": json.dumps(row["tools"])} for row in ROWS]
    assert read(by_pyarrow(whole, tmp_path)) == whole
    each = [{"tools": [json.dumps(item) for item in row["tools"]]} for row in ROWS]
    assert texts(read(by_pyarrow(each, tmp_path))) == texts({"tools": row["tools"]} for row in ROWS)


def test_the_hash_of_the_rows_is_what_version_0_1_0_stored(build, tmp_path):
    """A run resumes only if it is."""
    table = pa.Table.from_pylist(ROWS).append_column("x", pa.array(["[1]", "{}", None], pa.json_()))
    pq.write_table(table, tmp_path / "a.parquet")
    output = subprocess.check_output([build / "tests" / "tool_rows", tmp_path / "a.parquet"], text=True)
    assert output.splitlines()[0] == '"fcf550684cd9d52b"'


def empty_objects(count):
    return "[" + "{}," * (count - 1) + "{}]"


def little_memory(build):
    """Options for a process that could not build the row. A sanitizer reserves far more addresses."""
    if "BATON_SANITIZE:BOOL=ON" in (build / "CMakeCache.txt").read_text():
        return {}
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))}


@pytest.mark.parametrize("count", [LIMIT - 1, 20_000_000])
def test_a_row_of_too_many_values_is_refused(build, read, tmp_path, count):
    (tmp_path / "rows.jsonl").write_text(f'{{}}\n{{"x": {empty_objects(count)}}}\n')
    message = read(tmp_path / "rows.jsonl", refused=True, **little_memory(build))
    assert f"rows.jsonl:2: the row holds more than {LIMIT} JSON values" in message


def test_a_row_at_the_limit_is_read_and_text_does_not_count(read, tmp_path):
    rows = [{"x": [0] * (LIMIT - 3), "text": '\\",[{' * LIMIT}]
    assert read(write_rows(tmp_path / "rows.jsonl", rows)) == rows


def test_the_limit_holds_for_json_within_cells(read, tmp_path):
    half = '[{"role": "user", "x": ' + empty_objects(LIMIT // 2) + "}]"
    with open(tmp_path / "rows.csv", "w", newline="") as file:
        csv.writer(file).writerows([["prompt", "completion"], [half, half]])
    column = pa.array([half], pa.json_())
    pq.write_table(pa.table({"a": column, "b": column}), tmp_path / "json.parquet")
    write_rows(tmp_path / "tools.jsonl", [{"tools": empty_objects(LIMIT)}])
    for name in ["rows.csv", "json.parquet", "tools.jsonl"]:
        assert f"more than {LIMIT} JSON values" in read(tmp_path / name, refused=True)


@pytest.mark.parametrize(("small_rows", "row"), [(0, "a row"), (99, "row 100")])
def test_the_limit_holds_for_parquet(read, tmp_path, small_rows, row):
    lists = pa.ListArray.from_arrays([0] * (small_rows + 1) + [5 * LIMIT], pa.nulls(5 * LIMIT))
    pq.write_table(pa.table({"x": lists}), tmp_path / "a.parquet")
    assert f"a.parquet: {row} holds more than {LIMIT}" in read(tmp_path / "a.parquet", refused=True)
