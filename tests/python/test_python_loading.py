"""Files within packages load, and TRL's functions get the columns and messages that TRL gives them."""

import textwrap

import pytest
from jobs import write_rows
from test_python_tools import contents, turn
from tool_jobs import call, calls_of, python, write_tool_job
from user_code import outcomes, python_item, score, write_job

MEMBER = '''
    {imports}

    def compute_score(solution_str): return VALUE

    def ask():
        """Tells it."""
        return VALUE

    class Room:
        def reset(self, **row): return str(VALUE)
'''


def write_package(folder, value, is_regular):
    (folder / "inner").mkdir(parents=True)
    (folder / "limits.py").write_text(f"VALUE = {value}")
    for each in (folder, folder / "inner") if is_regular else ():
        (each / "__init__.py").touch()


@pytest.mark.parametrize(
    ("package", "file", "imports", "is_regular"),
    [
        ("lib/grading", "inner/user.py", "from ..limits import VALUE", True),
        ("lib/grading", "user.py", "from grading.limits import VALUE", True),
        ("lib/grading", "__init__.py", "from .limits import VALUE", True),
        ("my-rewards", "inner/user.py", "from .. import limits; VALUE = limits.VALUE", False),
        ("json", "user.py", "from .limits import VALUE", True),
    ],
)
def test_a_file_may_import_from_its_package(baton, tmp_path, package, file, imports, is_regular):
    write_package(tmp_path / package, 7, is_regular)
    item = python_item(tmp_path, MEMBER.format(imports=imports), f"{package}/{file}")
    tools = [item | {"function": "ask"}, item | {"type": "environment", "class": "Room"}]
    (line,) = score(baton, tmp_path, [item], [[turn(("ask", {}))]], tools=tools)
    assert line["reward"] == 7 and contents(line) == ["7", "7"]


def test_packages_of_one_name_stay_apart_and_load_only_if_needed(baton, tmp_path):
    rewards = []
    for value, imports in (
        (1, "from .limits import VALUE"),
        (10, "from .limits import VALUE"),
        (100, "VALUE = 100"),
    ):
        write_package(tmp_path / str(value) / "grading", value, True)
        rewards.append(python_item(tmp_path, MEMBER.format(imports=imports), f"{value}/grading/user.py"))
    (tmp_path / "100" / "grading" / "__init__.py").write_text("import not_installed")
    assert outcomes(score(baton, tmp_path, rewards, ["a"])) == [111]


COLUMNS = """
    def f(completions, log_extra, **columns):
        del columns["prompts"], columns["completion_ids"], columns["trainer_state"], columns["log_metric"]
        log_extra("seen", [{name: each[0] for name, each in columns.items()}] * len(completions))
        return [1] * len(completions)
"""


def test_a_row_has_every_column_of_the_sets_as_in_datasets(baton, tmp_path):
    datasets = pytest.importorskip("datasets")
    files = [
        write_rows(tmp_path / "a.jsonl", [{"prompt": "1", "size": 4}, {"prompt": "2", "tags": ["x"]}]),
        write_rows(tmp_path / "b.jsonl", [{"prompt": "3", "word": "y"}]),
    ]
    parts = [datasets.Dataset.from_json(str(file), cache_dir=str(tmp_path / "cache")) for file in files]
    expected = {row.pop("prompt"): row for row in datasets.concatenate_datasets(parts)}
    settings = {"steps": 1, "data": {"train": ["a.jsonl", "b.jsonl"]}}
    run = baton.run(
        write_job(tmp_path, [python_item(tmp_path, COLUMNS, function="f")], settings), tmp_path / "run"
    )
    assert {sample["prompt"]: sample["extras"]["python"]["seen"] for sample in run.samples} == expected


def test_given_rows_have_every_column_too(baton, tmp_path):
    source = """
        class Room:
            def reset(self, prompt, completion, size): return repr(size)

        def f(completions, word): return [word[0] is None]
    """
    tools = [python_item(tmp_path, source, type="environment", **{"class": "Room"})]
    rows = [{"prompt": "1", "completion": "a", "size": 4}, {"prompt": "2", "completion": "a"}]
    rows.append({"prompt": "3", "completion": "a", "word": None})
    lines = score(baton, tmp_path, [python_item(tmp_path, source, function="f")], rows, tools=tools)
    assert outcomes(lines) == [1, 1, 1] and [contents(line) for line in lines] == [["4"], ["None"], ["None"]]


LISTS = '''
    VALUES = [[1.5, "a"], [("row", 1), {2: None}], [{"type": "text", "text": "hi"}], [], "[1]", {"a": [1]}]

    def give(which: int):
        """Gives one.

        Args:
            which: Its place.
        """
        return VALUES[which]

    def f(completions, log_extra, **columns):
        log_extra("seen", [[repr(each) for each in turns if each["role"] == "tool"] for turns in completions])
        return [1] * len(completions)
'''


def test_a_list_that_a_tool_returns_reaches_a_reward_as_in_trl(baton, tmp_path):
    """TRL's trainer keeps a list, and makes a text of anything else."""
    contents = [
        [1.5, "a"],
        [("row", 1), {2: None}],
        [{"type": "text", "text": "hi"}],
        [],
        "[1]",
        "{'a': [1]}",
    ]
    calls = {call("give", which=which): 12 for which in range(len(contents))}
    job, _ = write_tool_job(tmp_path, calls, textwrap.dedent(LISTS), python("give"), python("f"))
    seen = set()
    for sample in baton.run(job, tmp_path / "run", "steps=1").samples:
        for made, reply in zip(calls_of(sample), sample["extras"]["python"]["seen"], strict=False):
            which = made["arguments"]["which"]
            assert reply == repr({"role": "tool", "name": "give", "content": contents[which]})
            seen.add(which)
    assert len(seen) == len(contents)
