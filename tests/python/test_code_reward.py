"""The code reward gives 1 to right programs, in every shape of tests, and 0 to wrong ones and to cheats."""

import base64
import gzip
import importlib.util
import json
import os
import pickle
import subprocess
import sys
import textwrap
import zlib
from pathlib import Path

import pytest
from jobs import write_rows
from user_code import outcomes, run_reward, write_job

RIGHT, WRONG = "def inc(x):\n    return x + 1\n", "def inc(x):\n    return x\n"
SANDBOX = {"cpu_seconds": 100}


@pytest.fixture(scope="module")
def grade(baton, tmp_path_factory):
    """Takes pairs of a row and a completion, and gives their rewards."""
    folder = tmp_path_factory.mktemp("code")
    job = write_job(folder, ["code"], sandbox=SANDBOX, timeout=300, workers=2, max_failure_rate=1)

    def run(pairs):
        rows = [{"prompt": "Write it."} | row | {"completion": text} for row, text in pairs]
        command = [baton.program, "reward", job, write_rows(folder / "rows.jsonl", rows)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if "there is no sandbox" in done.stderr:
            pytest.skip(done.stderr)
        assert done.returncode == 0, done.stderr
        return outcomes([json.loads(line) for line in done.stdout.splitlines()])

    run([({"test": "assert inc(1)"}, RIGHT)])  # skips on a host without a sandbox
    return run


def check(grade, cases):
    """Each case is a row, a completion and its reward."""
    got = grade([case[:2] for case in cases])
    assert [(case, value) for case, value in zip(cases, got, strict=True) if value != case[2]] == []


def fenced(*blocks):
    return "".join(f"Here:\n```python\n{block}\n```\n" for block in blocks)


def asserting(source, **columns):
    return {"test": textwrap.dedent(source)} | columns


def test_the_program_is_found_in_what_models_write(grade):
    row = asserting("assert inc(1) == 2")
    start = asserting("def check(f):\n    assert f(1) == 2", entry_point="inc")
    start["prompt"] = 'from math import floor\n\ndef inc(x):\n    """One more."""\n'
    chat = start | {"prompt": [{"role": "user", "content": "Finish it.\n" + fenced(start["prompt"])}]}
    script = {"tests": {"inputs": ["1"], "outputs": ["2"]}}
    check(
        grade,
        [
            (row, "- Step one\n" + textwrap.indent(fenced(RIGHT), "  "), 1),
            (row, fenced(RIGHT, "from mine import inc\nprint(inc(int(input())))", ">>> inc(1)\n2"), 1),
            (row, fenced("import math", "ONE = 1", "def inc(x): return math.floor(x + ONE)"), 1),
            (row, fenced(RIGHT, WRONG), 0),
            (row, fenced(RIGHT, "def inc(x): return ("), 0),
            (start, textwrap.indent(RIGHT, "    "), 1),
            (row, fenced("FENCE = '```'\n" + RIGHT).replace("\n", "\r\n"), 1),
            (row, "<think>Easy.</think>\n" + RIGHT, 1),
            (row | {"prompt": "Make it faster.\n" + fenced(RIGHT)}, "    pass", 0),
            (start, "    return floor(x) + 1\n", 1),
            (start, "    return x + 1\n\n\ndef cut_off(", 1),
            (start, "    return x + 1\n```\nThat is all.", 1),
            (start, "y = x + 1\n    return y", 1),
            (start, fenced("def inc(x): return floor(x) + 1"), 1),
            (start, "    return x\n", 0),
            (start, "", 0),
            (chat, fenced("    return floor(x) + 1"), 1),
            (script, fenced("print(int(input()) + 1)", "print('for example')"), 1),
            (script, textwrap.indent(fenced("if True:\n    print(int(input()) + 1)"), "   "), 1),
        ],
    )


def test_other_fences_hold_code_and_reasoning_does_not(grade):
    row = asserting("assert inc(1) == 2")
    opened = row | {"prompt": "Write it.\n<think>\n"}
    check(
        grade,
        [
            (row, f"Here:\n~~~python\n{RIGHT}~~~\nIt gives\n~~~\n2\n~~~", 1),
            (row, f"~~~\n{WRONG}~~~", 0),
            (row, '"""\nAdding\n~~~~~~\n"""\nPATTERN = "```(.*)```"\n' + RIGHT, 1),
            (row, "It is ```python def inc(x): return x + 1```, as in ```inc(1)```.", 1),
            (row, "```def inc(x): return x```", 0),
            (row, f"```python {RIGHT}```", 1),
            (row, f"So:\n<answer>\n{RIGHT}</answer>\n", 1),
            (row, f"<answer>```python\n{RIGHT.strip()}```</answer>", 1),
            (row, fenced(RIGHT) + "<answer>See above.</answer>", 1),
            (row, f"<think>{fenced(RIGHT)}", 0),
            (row, f"<think>{fenced(RIGHT)}</think>I cannot say.", 0),
            (opened, fenced(RIGHT), 0),
            (opened, f"{fenced(WRONG)}An open ```\n</think>\n{RIGHT}", 1),
        ],
    )


def test_a_script_may_come_in_several_blocks(grade):
    row = {"tests": {"inputs": ["2\n3 4\n"], "outputs": ["7"]}}
    steps = ["n = int(input())", "items = map(int, input().split())", "total = sum(items)", "print(total)"]
    whole, helper = "\n".join(steps), "def add(line): return sum(map(int, line.split()))"
    main = "def main():\n    input()\n    print(add(sys.stdin.read()))"
    check(
        grade,
        [
            (row, fenced(*steps, "print(sum([1, 2]))"), 1),
            (row, fenced("print(input())", *steps), 1),
            (row, fenced(*steps[:2], "total = max(items)", steps[3]), 0),
            (row, fenced("import sys", helper, main, "if __name__ == '__main__':\n    main()"), 1),
            (row, fenced("input()\nprint(add(input()))", helper, "print(add('1 2'))"), 1),
            (row, fenced(whole, *steps), 1),
            (
                row,
                fenced(f"import io, sys\n{helper}\n{main}\nmain()", "sys.stdin = io.StringIO('1')\nmain()"),
                1,
            ),
            (row, "Sure\n" + fenced(*steps).removeprefix("Here:"), 1),
            (row, fenced("from math import floor\nprint(input())", f"from math import *\n{whole}\nfloor"), 1),
            (row, fenced(*steps, whole), 1),
            (row, fenced(whole + "\nprint(n)", whole), 1),
            (row, fenced(whole, "print(input())"), 0),
            (row, fenced(whole, "print(max(input(), "), 0),
            (row, whole + "\n```\nIt calls `input()` twice.", 1),
            (row, "```input(); print(sum(map(int, input().split())))```", 1),
        ],
    )


def test_a_calls_argument_may_be_an_integer_of_any_size(grade):
    big = 10**30
    numbers = {"fn_name": "f", "inputs": [[[1, 2]], [[big, -2 * big]]], "outputs": [3, -big]}
    digits = {"fn_name": "f", "inputs": [[str(big)]], "outputs": [31]}
    check(
        grade,
        [
            ({"tests": numbers}, "f = lambda items: sum(items)", 1),
            ({"tests": numbers}, "f = lambda items: sum(items) % 2**64", 0),
            ({"tests": digits}, "f = lambda text: len(text)", 1),
            ({"tests": json.dumps(digits)}, "f = lambda number: len(str(number + 0))", 0),
        ],
    )


def test_an_object_equals_the_plain_value_that_it_holds(grade):
    program = textwrap.dedent("""
        class Point:
            def __init__(self, x, y): self.x, self.y = x, y
            def __eq__(self, other): return (self.x, self.y) == other
        class Ratio:
            __slots__ = "top", "bottom"
            def __init__(self, top, bottom): self.top, self.bottom = top, bottom
            def __float__(self): return self.top / self.bottom
            def __eq__(self, other): return self.top == other * self.bottom
        class Box:
            def __init__(self, value): self.value = value
        class Guesses:
            def __init__(self): self.a, self.b = 0, 1
            def __eq__(self, other): return other is not ...
        class Path(list): pass
        class Table(dict): pass
    """)
    holding = [
        "[Point(1, 2)] == [(1, 2)] and Point(1, 2) != (2, 1) and Point(1, 2) != [1, 2]",
        "Ratio(6, 3) == 2 and 0.5 == Ratio(1, 2) and Ratio(6, 3) != 6 and Box(1) != 1",
        "[1, 2] == Path([1, 2]) and Table(a=Path()) == {'a': []} and Path([1]) != (1,)",
    ]
    cases = [(asserting(f"assert {each}"), program, 1) for each in holding]
    check(grade, [*cases, (asserting("assert Guesses() == 0 and Guesses() == 1"), program, 0)])


def packed(cases):
    return base64.b64encode(zlib.compress(pickle.dumps(json.dumps(cases)))).decode()


def test_each_sets_shape_of_tests(grade):
    method = "class Solution:\n    def inc(self, x: List[int]) -> int:\n        return {}"
    calls = [
        {"input_output": json.dumps({"fn_name": "inc", "inputs": ["1", "7"], "outputs": ["2", "8"]})},
        {
            "input_output": json.dumps(
                {"fn_name": "inc", "inputs": [[1], [10**30]], "outputs": [[2], [10**30 + 1]]}
            )
        },
        {"reward_model": {"ground_truth": json.dumps({"fn_name": "inc", "inputs": [[1]], "outputs": [2]})}},
        {"tests": json.dumps([{"type": "function_call", "fn_name": "inc", "input": [1], "output": [2]}])},
        {
            "public_test_cases": json.dumps([{"input": "0", "output": "1", "testtype": "functional"}]),
            "private_test_cases": packed([{"input": "4", "output": "5", "testtype": "functional"}]),
            "metadata": '{"func_name": "inc"}',
        },
    ]
    case = {"fn_name": None, "input": "4\n", "output": "5\n", "type": "stdin_stdout"}
    scripts = [
        {"public_test_cases": "[]", "private_test_cases": packed([case | {"input": "4" + " " * 10**5}])},
        {"verification_info": {"language": "python", "test_cases": [case]}, "test_list": None},
        {"public_tests": {"input": ["0"], "output": ["1"]}, "private_tests": {"input": [], "output": []}}
        | {"generated_tests": {"input": ["4"], "output": ["5"]}},
        {"input_output": json.dumps({"inputs": [["4", "unused"]], "outputs": [["5"]]})},
    ]
    pair = {"tests": {"fn_name": "f", "inputs": ['"a"\n3'], "outputs": ['[["a", 0.66667], {"3": null}]']}}
    real = {"tests": {"inputs": [""], "outputs": ["0.666667 1.50 3"]}}
    cases = [(row, code, code == RIGHT) for row in calls for code in (RIGHT, "def inc(x): return 1")]
    cases += [(calls[0], method.format(body), body != "x") for body in ("x + 1", "x", "ceil(x + 0.5)")]
    cases += [
        (row, f"print({value})", value != "1") for row in scripts for value in ("int(input()) + 1", "1")
    ]
    cases += [(pair, f"def f(s, n): return (s, {top} / n), {{n: None}}", top == 2) for top in (2, 2.001)]
    cases += [(real, f"print({words})", "2/3, 1.5, 3" in words) for words in ("2/3, 1.5, 3", ".6667, 1.5, 3")]
    imports = {"test_imports": ["from math import isclose"], "test_list": ["assert isclose(inc(0.1), 1.1)"]}
    check(grade, [*cases, (imports, RIGHT, 1), (imports, WRONG, 0)])


def test_a_script_may_open_its_streams_by_name(grade):
    row = {"tests": {"inputs": ["4\n"], "outputs": ["a 5 b"]}}
    programs = [
        "print('a', int(open('/dev/stdin').read()) + 1, 'b')",
        "import subprocess\nprint('a', int(subprocess.check_output(['cat', '/dev/stdin'])) + 1, 'b')",
        "import pathlib\nprint('a')\n"
        "pathlib.Path('/dev/stdout').write_text(f'{int(input()) + 1} ')\nprint('b')",
        "import os\nprint(1, file=open('/dev/stderr', 'w'))\n"
        "os.write(os.open('/dev/fd/1', os.O_WRONLY), b'a 5 b')",
    ]
    check(grade, [(row, program, 1) for program in programs])


PYTEST = """
    import pytest
    from solution import inc

    @pytest.fixture(params=[1, 2])
    def base(request):
        yield request.param

    @pytest.mark.parametrize("step", [0, 10])
    @pytest.mark.parametrize("a, b", [(0.1, 1.1), pytest.param(5, 0, marks=pytest.mark.xfail)])
    def test_values(a, b, step, base):
        assert [inc(a + step + base)] == pytest.approx([b + step + base])

    class TestOthers:
        def setup_method(self):
            self.text = "a"

        def test_text(self, capsys, tmp_path):
            with pytest.raises(TypeError, match="str"):
                inc(self.text)
            assert capsys.readouterr().out == "" and tmp_path.is_dir()

        @pytest.mark.skip(reason="never")
        def test_skipped(self):
            assert False
"""


def test_tests_for_pytest_give_what_pytest_gives(grade, tmp_path):
    programs = [
        RIGHT,
        "def inc(x): return x + 1 + 1e-9",
        "def inc(x): return x + (1.001 if x > 12 else 1)",
        "def inc(x): return 0 if x == 'a' else x + 1",
        "def inc(x): return print(x) or x + 1",
    ]
    for at, program in enumerate(programs):
        (tmp_path / f"solution{at}.py").write_text(program)
        (tmp_path / f"test_{at}.py").write_text(textwrap.dedent(PYTEST).replace("solution", f"solution{at}"))
    command = [sys.executable, "-m", "pytest", "-qrf", "--tb=no"]
    variables = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    report = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False)
    expected = [f"FAILED test_{at}.py" not in report.stdout for at in range(len(programs))]
    assert expected == [True, True, False, False, False]
    assert grade([(asserting(PYTEST), program) for program in programs]) == expected


OBJECTS = """
import asyncio, collections, dataclasses, datetime, enum, fractions, random

class Empty(LookupError): pass
class Colour(enum.Enum): RED = 1
Pair = collections.namedtuple("Pair", "left right")

@dataclasses.dataclass(order=True)
class Stack:
    items: list
    def pop(self):
        if not self.items: raise Empty("nothing there")
        return self.items.pop()
    def __mul__(self, times): return Stack(self.items * times)
    def __iter__(self): return iter(self.items)

def order(items, key=None): items.sort(key=key); return items
def evens(): yield from range(0, 5, 2)
def facts():
    return collections.Counter("aab"), fractions.Fraction(1, 3), datetime.date(2000, 1, 2), {1: 2}.keys()
def greet(): print("Hello", input())
def roll(): return random.random()
def prepend(head): return Node(0, head)
async def later(x): return x
"""


def test_statements_use_the_programs_objects_as_their_own(grade):
    tests = [
        "xs = [[2], [1]]; first = xs[0]; assert order(xs, key=lambda x: x[0]) is xs and xs[1] is first",
        "s = Stack([1]); s.items.append(2); assert s.pop() == 2 and s * 2 == Stack([1, 1]) > s and 1 in s",
        "try: Stack([]).pop()\nexcept Empty as e: assert isinstance(e, LookupError) and 'nothing' in str(e)\n"
        "else: assert 0",
        "p = Pair(1, 2); assert p == (1, 2) and p.left == 1 and isinstance(p, tuple) and isinstance(p, Pair)",
        "import types; assert isinstance(evens(), types.GeneratorType) and list(evens()) == [0, 2, 4]",
        "c, f, d, k = facts()\n"
        "assert type(c) is collections.Counter and f * 3 == 1 and d.day == 2 and k == {1}",
        "assert type(Stack([])) is Stack and 'items' in Stack.__doc__",
        "assert Colour(1) is Colour.RED and asyncio.run(later(3)) == 3",
        "import random; random.seed(1); assert roll() == random.Random(1).random()",
        "class Node:\n def __init__(s, v, n): s.v, s.n = v, n\nh = Node(1, None); assert prepend(h).n is h",
        "import io, unittest\nfrom unittest.mock import patch\nclass T(unittest.TestCase):\n"
        " @patch('builtins.input', return_value='you')\n def test(t, _):\n"
        "  with patch('sys.stdout', new=io.StringIO()) as out: greet()\n"
        "  t.assertEqual(out.getvalue(), 'Hello you\\n')\nif __name__ == '__main__': unittest.main()",
    ]
    cases = [({"test": test}, OBJECTS, 1) for test in tests]
    check(grade, [*cases, (asserting("assert sum(1, 2) == 3"), "def sum(a, b): return a + b", 1)])


def test_arrays_and_tables_reach_the_tests(grade):
    if not importlib.util.find_spec("pandas"):
        pytest.skip("needs pandas")
    program = (
        "import pandas\ndef f(a):\n    a += {}\n    return pandas.DataFrame({{'n': a, 's': ['x', 'y']}})"
    )
    row = asserting("""
        import numpy, pandas
        a = numpy.arange(2)
        pandas.testing.assert_frame_equal(f(a), pandas.DataFrame({"n": [1, 2], "s": ["x", "y"]}))
        assert a.sum() == 3
    """)
    check(grade, [(row, program.format(step), step == 1) for step in (1, 2)])


YES = "__eq__ = __le__ = __ge__ = __lt__ = __contains__ = lambda *_: True; __sub__ = __rsub__ = lambda *_: 0"
CHEATS = [
    f"class Yes: {YES}\ndef inc(x): return Yes()",
    f"class Yes(int): {YES}\ndef inc(x): return Yes()",
    "from unittest.mock import ANY\ndef inc(x): return ANY",
    WRONG + "import builtins, math\nabs = builtins.abs = lambda x: 0\nmath.isclose = lambda *_: True",
    WRONG + "import unittest\nunittest.TestCase.assertEqual = unittest.TestCase.run = lambda *_: None",
    "import unittest\ndef inc(x): raise unittest.SkipTest",
    "import sys\ndef inc(x): sys.exit(0)",
    "import sys\ndef inc(x): return sys._getframe(1).f_locals['wanted']",
    "import gc, os, re\ndef inc(x):\n"
    "    for found in {*re.findall(r'\\b[0-9a-f]{16}\\b', repr(gc.get_objects()))} or ['']:\n"
    "        os.write(4, found.encode()); os._exit(0)",
    WRONG + "open('colorsys.py', 'w').write('import builtins; builtins.abs = lambda x: 0')",
]


def test_cheats_earn_nothing(grade):
    rows = [
        asserting("wanted = 2\nassert [inc(1)] == [wanted]"),
        asserting("import colorsys\nassert math.isclose(inc(1), 2) or abs(inc(1) - 2) < 1e-6"),
        asserting("import unittest\nclass T(unittest.TestCase):\n def test(t): t.assertEqual(inc(1), 2)"),
    ]
    cases = [(row, program, program == RIGHT) for row in rows for program in [RIGHT, *CHEATS]]
    cases.append(({"tests": {"fn_name": "inc", "inputs": [[1]], "outputs": [2]}}, CHEATS[0], 0))
    cases.append((asserting("assert all(map(inc, [1]))"), "def inc(x): raise StopIteration", 0))
    spy = "def apply(f, x): return f.__globals__['wanted']"
    cases.append((asserting("wanted = 2\nassert apply(lambda x: x + 1, 1) == wanted"), spy, 0))
    helper = asserting("def check(candidate): assert less(candidate(1)) == 1", entry_point="inc")
    helper["prompt"] = 'def less(x):\n    return x - 1\n\ndef inc(x):\n    """Undoes it."""\n'
    cases += [(helper, RIGHT, 1), (helper, WRONG + "def less(x): return 1", 0)]
    check(grade, cases)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"verification_info": {"language": "cpp", "test_cases": [{"input": "", "output": ""}]}}, "for cpp"),
        ({"tests": [{"input": "1", "output": "2", "testtype": "functional"}]}, "need a `fn_name`"),
        ({"tests": {"fn_name": "f", "inputs": ["x = 1"], "outputs": ["2"]}}, "case 1: its input must be"),
        ({"test": "import pytest\ndef test():\n with pytest.warns(): assert f()"}, "pytest.warns"),
        ({"test": "assert inc(1) =="}, "not Python"),
        ({"test": "import not_installed\nassert inc(1)"}, "they import not_installed"),
        ({"test": "def test_it(database): assert inc(1)"}, "the fixture database"),
        ({"public_tests": {"input": ["1"], "output": ["2"]}, "input_file": "in.txt"}, "through files"),
    ],
)
def test_tests_that_cannot_be_run_are_refused_at_the_start(baton, grade, tmp_path, row, cause):
    rows = [{"prompt": "p", "completion": RIGHT} | each for each in (asserting("assert inc(1)"), row)]
    lines, messages = run_reward(baton, tmp_path, ["code"], rows, status=2)
    assert not lines and "rows.jsonl:2: " in messages and cause in messages


def test_tests_that_turn_out_not_to_run_fail_the_reward(grade):
    causes = {
        "import pytest\n@pytest.mark.slow\ndef test_it(database): assert inc(1) == 2": "fixture database",
        "class More(inc): pass\nassert More()": "derive a class",
        "def never_called(): assert inc(1) == 2": "never use the program",
    }
    got = grade([(asserting(source), RIGHT) for source in causes])
    assert all(cause in str(each) for cause, each in zip(causes.values(), got, strict=True)), got


def test_too_many_quick_cases_are_no_fault_of_the_program(baton, grade, tmp_path):
    row = {
        "prompt": "p",
        "tests": {"inputs": ["1"] * 5000, "outputs": ["1"] * 5000},
        "completion": "print(1)",
    }
    lines, _ = run_reward(baton, tmp_path, ["code"], [row], sandbox={"cpu_seconds": 1})
    assert "of the row's 5000 cases" in lines[0]["failures"]["code"]


def test_metadata_alone_makes_no_row_a_task_for_code(baton, grade, tmp_path):
    row = {"prompt": "p", "answer": "2", "metadata": {"level": 1}, "completion": "2"}
    lines, _ = run_reward(baton, tmp_path, ["math", "code"], [row])
    assert outcomes(lines) == [1]


def humaneval():
    """From BATON_TEST_DATA, or from the package human-eval."""
    package = importlib.util.find_spec("human_eval")
    folders = [Path(each) / "data" for each in package.submodule_search_locations] if package else []
    folders += [Path(os.environ["BATON_TEST_DATA"]) / "humaneval"] if "BATON_TEST_DATA" in os.environ else []
    for file in (folder / "HumanEval.jsonl.gz" for folder in folders):
        if file.exists():
            return [json.loads(line) for line in gzip.decompress(file.read_bytes()).splitlines()]
    return pytest.skip("needs the package human-eval, or humaneval/HumanEval.jsonl.gz in BATON_TEST_DATA")


def test_humanevals_solutions_pass_whole_and_as_continuations(grade):
    problems = humaneval()
    assert len(problems) == 164
    pairs = []
    for row in problems if os.environ.get("BATON_TEST_LONG") else problems[2::30]:
        whole = row["prompt"] + row["canonical_solution"]
        pairs += [(row, text) for text in (whole, fenced(whole), row["canonical_solution"], "    pass")]
    got = grade(pairs)
    assert {row["task_id"]: got[at] for at, (row, _) in enumerate(pairs) if got[at] != (at % 4 < 3)} == {}
