"""Chat templates give the text that transformers gives, and fail where it fails."""

import itertools
import json
import os
import random
import struct
import subprocess
from datetime import UTC, datetime

import pytest
from tokenizer_folders import trl_template, trl_templates
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from transformers import PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

NOW = datetime(2024, 2, 29, 23, 59, 7, tzinfo=UTC)

TOOL = {
    "type": "function",
    "function": {
        "name": "météo",
        "description": 'It\'s <b>a/b</b> & "so" on:\n天気 🌦 \\ \x00\x1f\x7f\u2028',
        "parameters": {
            "type": "object",
            "properties": {"zone": {"type": "array", "items": {}}, "at": {"minimum": 1e-07, "default": 2.0}},
            "required": [],
            "additionalProperties": False,
            "default": None,
        },
    },
}

VARIABLES = {
    "s": " Héllo, wörld 天気 \n",
    "nums": [3, 1, 2],
    "d": {"b": 1, "a": [True, None, 2.5], "items": "shadowed", "pop": 1},
    "people": [
        {"name": "bo", "age": 3, "pet": {"kind": "cat"}},
        {"name": "Al", "age": 3},
        {"name": "Cy", "age": 1},
    ],
    "tool": TOOL,
}

# Each is printed inside a list, which shows its type.
EXPRESSIONS = r"""
1 + 2 * 3 - 4, 7 // 2, -7 // 2, -7 % 3, 7 % -3, 7 / 2, 4 / 2, 2 ** 10, 2 ** -1, 2 ** 3 ** 2, -2 ** 2
7.5 // 2, -7.5 % 2, 1 // 0.1, true + true, +true, - -1
-0.0, 1_000, 1e3, 1.5E-7, 1e16, 1e15, 0.0001, 0.1 + 0.2
'a' ~ 1 ~ none ~ missing, 'a' 'b', 'ab' * 2, 2 * [1], 'a' * -1, [1] + [2], (1,) + (2,), (), 1 ~ 2 * 3
1 < 2 < 3, 1 < 3 < 2, 1 == 1.0, true == 1, [1] == (1,), 'a' < 'é', [1, 2] <= [1, 3], 2 >= 2, 2 > 2
{'a': 1, 'b': 2} == {'b': 2, 'a': 1}, missing == missing, missing == none, none != 0
'' or 'x', 0 and 1, [] or {}, not 1 == 2, 1 if 0 else 2 if 0 else 3, 1 if 0, not missing
'él' in s, 2 in nums, 'a' in d, 'z' not in d, 1 in missing, 'b' in d.keys()
'\n\t\\\'\"\x41\u00e9\U0001F600\101\q', "it's", '"', '\x00\x7f\xa0\xad\u200b\U000e0001', '}}', {'a': {'b': 1}}
s[2], s[-3], s[99], s[1:4], s[::-1], s[-4:], s[:-20], s[5:1:-2], s[::3], s[4:2], s|length
nums[-1], nums[3], nums[1:], nums[::-1], nums[-9:9]
nums[9:-9:-1], nums.0, [[1, 2]].0.1, nums['x'], nums[none:2]
d.b, d['items'], d.items is callable, d.pop, d['pop'], d.z, d['get']('b'), none.x, d[0], nums.append
d.get('z'), d.get('z', 1), d.keys()|list, d.values()|list, d.items()|list, d.items()|length, d.copy()
nums.index(1), nums.count(2), dict(d, b=2), dict([('a', 1)]), namespace(a=1), namespace({'a': 1})['a']
range(3)|list, range(1, 9, 3)|list, range(3, 0, -1)|list, range(0)|list, range(5)[2], range(4)|length
s.strip(), s.lstrip(), s.rstrip(), s.strip(' \nH気'), '\x1c\x85\xa0\u3000a\u200b'.strip(), s.strip(none)
s.split(), s.split(' '), s.split(none, 1), s.rsplit(none, 1), s.rsplit('l', 1), ''.split(), ''.split('a')
'aaa'.rsplit('aa'), 'a b'.split(maxsplit=0), s.partition('l')
s.rpartition('l'), s.partition('?'), s.rpartition('?')
'a\r\nb\n\nc\u2028d\n'.splitlines(), 'a\r\nb'.splitlines(true), ''.splitlines()
s.startswith(' H'), s.endswith(('x', '\n')), s.startswith('él', 2), s.removeprefix(' H'), s.removesuffix('x')
s.find('l'), s.rfind('l'), s.find('l', 5), s.find('?')
s.index('天'), s.rindex('l', 0, 6), s.count('l'), s.count('')
s.replace('l', 'LL'), s.replace('l', '', 2), 'aé'.replace('', '-'), ''.replace('', '-'), '-'.join(['a', 'b'])
s.upper(), s.lower(), 'ßﬁİ'.upper(), 'İ ΟΔΟΣ ΣΑ'.lower(), "it's a-b ßx".title(), 'éA B'.capitalize()
'a1'.islower(), '1'.islower(), 'A'.isupper(), ' \n'.isspace(), ''.isspace()
'{} {{}} {}'.format(1, 'a'), '{1}{0}{x}'.format(1, 2, x=[3])
'%s %d%% %r' % ('a', 1, 'b'), '%.2f'|format(2.675)
s|trim, 'xax'|trim('x'), none|trim, missing|trim, s|upper, s|lower, "it's a-b (cD"|title, 'aB'|capitalize
missing|default('x'), none|default('x'), ''|d('x', true), missing|default, nums|string, 12|replace(1, 3)
'a\n\nb\n'|indent, 'a\n\nb'|indent(2, true), 'a\n\nb'|indent('>', blank=true), ''|indent(first=true)
' 12 '|int, '1.9'|int, 'x'|int, 'x'|int(7), -1.9|int, none|int, '0x1'|int, '1e3'|float, 2|float, 'x'|float
-3|abs, -2.5|abs, 2.5|round, 3.5|round, 2.675|round(2), 3|round
'<a>'|e, '<'|e|e, '<' + '>'|safe, '<' ~ '>'|safe, ('<'|safe|trim) + '&', ('<b'|safe)[0]
nums|first, nums|last, []|first, []|last, s|first, d|last
nums|reverse|list, s|reverse, 'ab'|list, missing|list
nums|join, nums|join(', '), people|join('/', attribute='name'), nums|sum, people|sum('age', 1), missing|count
nums|sort, nums|sort(true), people|sort(attribute='name'), people|sort(attribute='age', reverse=true)
['b', 'a', 'B']|sort(case_sensitive=true), nums|min, nums|max, people|max(attribute='age'), []|min
d|dictsort, {'a': 2, 'b': 1}|dictsort(by='value'), d|items|list
missing|items|list, ['a', 'A', 1, 1.0]|unique|list
people|map(attribute='name')|map('upper')|list
people|map(attribute='pet', default=0)|list, none|map('trim')|list
people[:1]|map(attribute='pet.kind')|list
[[1, 2]]|map(attribute='1')|list, ['ab']|map('replace', 'a', 'c')|list
nums|select('odd')|list, nums|reject('>', 1)|list, [0, 1, '']|select|list, nums|select('in', [1])|list
people|selectattr('age', 'equalto', 3)|list
people|rejectattr('pet')|list, people|selectattr('pet', 'defined')|first
not []|select, nums|select is sequence, nums|select is iterable
9 is divisibleby 3, 2 is even, 1 is not odd, 1 is eq(1), 1 is in nums, none is sameas none, 0 is sameas false
'a' is lower, 'aB' is upper, 1 is true, true is true, 0 is false, not missing is defined
tool|tojson, tool|tojson(indent=4), tool|tojson(indent=0), tool|tojson(indent='\t', sort_keys=true)
tool|tojson(ensure_ascii=true), tool|tojson(true), tool|tojson(separators=(',', ':')), tool, tool|string
{1: (), none: 2, 1.5: {}, false: 3}|tojson, ['inf'|float, '-inf'|float, 'nan'|float]|tojson, 'nan'|float
strftime_now('%d %b %Y'), strftime_now('%A %-d %B %H:%M:%S.%f%z%Z %%z é')
strftime_now(''), strftime_now is defined
dict(d, **{'b': 2}), dict(c=1, **d), range(*nums[1:])|list, range(1, *(9, 4),)|list, '{}{x}'.format(*'a', x=1)
s|replace(*['l', 'L'], **{'count': 1}), 9 is divisibleby(*[3]), dict(*missing), '{}{}{b}'.format(*d, **d)
tools, documents, bos_token, add_generation_prompt
""".strip().splitlines()

TYPE_TESTS = "defined undefined none boolean integer float number string mapping sequence iterable callable"

STATEMENTS = [
    "",
    "a\n\n",
    "a\r\nb\rc{{ 'd\r\ne' }}\r\n",
    "  {% if 1 %}\n  a\n\t{% endif %}\n\nb  {% if 1 %} c{% endif %}  {% if 1 %}{% endif %}",
    "a \n {%- if 1 -%} \n b \n  {%+ if 1 +%}\nc{% endif %}{% endif %}\n  {{ 1 }}\n {{- 2 -}} \n {{+ 3 }}",
    "  {# a\nb #}\nc {#- {{ -#} d\n  {#+ e +#}\nf{##}{ g } {",
    "a\n  {% raw %}\n{{ b }}{% if %}\n  {% endraw %}\nc {%- raw -%} d {%- endraw -%} e",
    "{% for n in [0, 1, 2] %}{% if n == 0 %}a{% elif n == 1 %}b{% else %}c{% endif %}{% endfor %}",
    "{% for n in nums %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last,"
    " loop.length, loop.previtem, loop.nextitem, loop.depth, loop.cycle('a', 'b') }}{% endfor %}",
    "{% for n in nums if n > 1 %}{{ n, loop.last, loop.length }}{% else %}no{% endfor %}",
    "{% for n in missing %}a{% else %}b{% endfor %}{% for n in nums %}{% break %}{% else %}c{% endfor %}",
    "{% for k, v in d.items() %}{{ k }}={{ v }}{% endfor %}{% for k in d %}{{ k }}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xé')] %}{{ c, b, a }}{% endfor %}{% for c in 'a', 'b' %}{{ c }}{% endfor %}",
    "{% for a in nums %}{% for b in nums %}{% if b == 1 %}{% continue %}{% elif a == 1 %}{% break %}"
    "{% endif %}{{ loop.index }}{% endfor %}{{ loop.index }};{% endfor %}",
    "{% set x = 1 %}{% for n in nums %}{{ x }}{% set x = n %}{{ x }}{% endfor %}{{ x }}{{ n }}",
    "{% if 1 %}{% set x, y = 1, 2 %}{% endif %}{{ x }}{{ y }}{% set nums = nums[1:] %}{{ nums }}",
    "{% set ns = namespace(n=0) %}{% for n in nums if ns.n < 4 %}{% set ns.n = ns.n + n %}"
    "{% endfor %}{{ ns.n }}",
    "{% set x %} a{% set y = 1 %}{{ y }} {% endset %}[{{ x }}{{ y }}]"
    "{% set z | trim | upper %} b {% endset %}{{ z }}",
    "{% filter upper | replace('A', 'x') %}ab{% endfilter %}",
    "{% macro m(a, b=a ~ '!', c=3) %}{{ a, b, c }}{% endmacro %}{{ m(1) }}{{ m(1, c=2)|length }}{{ m() }}",
    "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{{ late }}{% set s = 0 %}{% endmacro %}"
    "{% set late = '.' %}{{ f(3) ~ s }}",
    "{% macro m() %}[{{ n }}]{% endmacro %}{% for n in nums %}{{ m() }}{% endfor %}",
    "a\n{% generation %}\nb{% set x = 1 %}{% endgeneration %}\n{{ x }}",
    "{% set g = nums|select %}{{ g|first }}{{ g|list }}{{ g|list }}",
    "{% if 0 %}{{ 1|no_such_filter }}{% endif %}{{ missing }}{{ none }}",
    "{% for v in [missing, none, true, 1, 1.5, s, nums, (), d, d.keys(), range(1), namespace(), range] %}"
    + "".join(f"{{{{ v is {test} }}}}" for test in TYPE_TESTS.split())
    + ";{% endfor %}",
]

FAILING_EXPRESSIONS = (
    """
missing.x; missing[0]; missing[1:]; missing + 1; missing(); missing < 1; missing|int; missing|tojson; 'a' + 1
'a' + none; [1] + (1,); 1 / 0; 1 % 0; 1 < 'a'; 1 in 'a'; 1 in none; none|length; tools[1:]; nums[::0]; 1()
dict(**nums); dict(b=1, **d); dict(**{1: 2}); range(*1); range(*nums, 1); dict(**d, a=1); range(*[1], *[2])
nums|select|length; nums|select|tojson; d.keys()|tojson
nums.append(1); d.update({}); s.split(''); s.index('?')
s.nothing(); s|nothing; s is nothing; s|trim(1, 2); s|trim(x=1); s|replace('a'); range(100001); {[]: 1}
'%s %s' % 1; '{'.format(); ''.join(nums); raise_exception('no'); 1 +; (1; [1 2]; 'a; $; f(a=1, 2); '\\x4'
""".strip()
    .replace("\n", "; ")
    .split("; ")
)

FAILING_STATEMENTS = [
    "{% if 1 %}",
    "{% endif %}",
    "{% if 1 %}{% endfor %}",
    "{% nothing %}",
    "{# a",
    "{% raw %}a",
    "{% break %}",
    "{% for n in none %}{% endfor %}",
    "{% set a, b = nums %}",
    "{% set d.b = 2 %}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(b=2) }}",
    "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
]


@pytest.fixture(autouse=True)
def pinned_time(monkeypatch):
    class Pinned(datetime):
        @classmethod
        def now(cls, tz=None):
            return NOW.replace(tzinfo=tz)

    monkeypatch.setattr(chat_template_utils, "datetime", Pinned)


@pytest.fixture
def compare(build, tmp_path):
    """Writes a model folder, checks that both renderers agree on each request, and gives the texts."""

    def run(files, requests):
        Tokenizer(WordLevel({"a": 0}, "a")).save(str(tmp_path / "tokenizer.json"))
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(
                (content if isinstance(content, str) else json.dumps(content)).encode()
            )
        replies = subprocess.run(
            [build / "tests" / "tool_chat"],
            input=json.dumps([{"folder": str(tmp_path), **request} for request in requests]).encode(),
            env={**os.environ, "SOURCE_DATE_EPOCH": str(int(NOW.timestamp())), "TZ": "JST-9"},
            stdout=subprocess.PIPE,
            check=True,
        ).stdout
        tokenizer = PreTrainedTokenizerFast.from_pretrained(tmp_path)
        texts = [reference_text(tokenizer, request) for request in requests]
        for request, reply, text in zip(requests, json.loads(replies), texts, strict=True):
            assert reply.get("text") == text, (reply.get("error"), request)
        return texts

    return run


def reference_text(tokenizer, request):
    """None where transformers fails, which it does with whatever the template's Python raises."""
    try:
        return tokenizer.apply_chat_template(
            request["messages"],
            tools=request.get("tools"),
            add_generation_prompt=request.get("add_generation_prompt", False),
            tokenize=False,
            **request.get("variables", {}),
        )
    except Exception:
        return None


def says(role, content, **more):
    return {"role": role, "content": content, **more}


def render(compare, source, variables=VARIABLES):
    return compare(
        {"chat_template.jinja": source}, [{"messages": [says("user", "hi")], "variables": variables}]
    )[0]


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("expressions", EXPRESSIONS)
def test_expressions(compare, expressions):
    assert render(compare, "{{ [" + expressions + "] }}") is not None


@pytest.mark.parametrize("source", STATEMENTS)
def test_statements_and_white_space(compare, source):
    assert render(compare, source) is not None


@pytest.mark.parametrize(
    "source", ["{{ " + text + " }}" for text in FAILING_EXPRESSIONS] + FAILING_STATEMENTS
)
def test_what_jinja_rejects_is_an_error(compare, source):
    assert render(compare, source) is None


def test_floats_print_as_in_python(compare):
    generator = random.Random(1)
    floats = [struct.unpack("d", struct.pack("Q", generator.randrange(0x7FF << 52)))[0] for _ in range(2000)]
    floats += [2.0**power for power in range(-1074, 1024)] + [-(10.0**power) for power in range(-30, 30)]
    assert render(compare, "{{ floats|tojson }}", {"floats": floats}) == json.dumps(floats)


def conversations():
    def calls(*arguments):
        return [{"type": "function", "function": {"name": "météo", "arguments": each}} for each in arguments]

    ask = says("user", " What's 1 < 2 in 東京? {{ x }}\n")
    reply = says("tool", '{"sky": "☀"}')
    arguments = {"zone": "l'été </b>", "at": "noon"}
    return [
        [ask],
        [ask, says("assistant", " Yes. "), says("user", ""), says("assistant", "")],
        [ask, says("assistant", "<think>\nhm\n</think>\n\nYes."), ask],
        [ask, says("assistant", "<think>\nhm\n</think>\n\nYes.")],
        [ask, says("assistant", "Yes.", reasoning_content="\nhm\n")],
        [ask, says("assistant", "", tool_calls=calls(arguments)), reply],
        [ask, says("assistant", "Wait.", tool_calls=calls(arguments, {"at": 0.5})), reply, reply, ask],
        [ask, says("assistant", None, tool_calls=calls('{"at": 1}')), reply, says("assistant", "Sun.")],
        [ask, says("assistant", "<think>a</think>b"), says("user", "<tool_response>c</tool_response>")],
        [ask, says("ipython", {"b": 1, "a": [2]}), says("system", "Late.")],
        [says("user", [{"type": "text", "text": "In parts."}])],
    ]


def chat_requests():
    variables = [
        {},
        {"enable_thinking": False, "tools_in_user_message": False},
        {"enable_thinking": True, "builtin_tools": ["météo", "code_interpreter"], "date_string": "1 May"},
    ]
    return [
        {"messages": system + turns, "tools": tools, "add_generation_prompt": prompt, "variables": extra}
        for system, turns, tools, prompt, extra in itertools.product(
            [[], [says("system", " Be brief.\n")]],
            conversations(),
            [None, [], [TOOL, TOOL]],
            [False, True],
            variables,
        )
    ]


def assert_most_render(texts):
    assert sum(text is not None for text in texts) > len(texts) / 2


def test_published_templates(compare, public_data):
    paths = sorted((public_data / "templates").glob("*.jinja"))
    assert paths
    for path in paths:
        files = {
            "chat_template.jinja": path.read_text(encoding="utf-8"),
            "tokenizer_config.json": {"bos_token": "<s>", "eos_token": "</s>"},
        }
        assert_most_render(compare(files, chat_requests()))


def requests_with_reasoning_and_replies():
    properties = {
        "query": {"type": "string", "description": "Text", "enum": ["a", "b"]},
        "limit": {"type": ["integer", "null"], "description": "At most", "default": 3},
        "near": {"type": "array", "items": {"type": "object", "properties": {"x": {"type": "number"}}}},
    }
    parameters = {"type": "object", "properties": properties, "required": ["query"]}
    tool = {
        "type": "function",
        "function": {"name": "find", "description": "Finds.", "parameters": parameters},
    }
    arguments = {"query": "a\n'\"", "limit": None, "near": [{"x": 1.5}]}
    call = {"id": "abcdefghi", "type": "function", "function": {"name": "find", "arguments": arguments}}
    reply = says("tool", "36", name="find", tool_call_id="abcdefghi")
    thought = {"reasoning_content": "Hm.", "thinking": "Hm."}
    turns = [
        says("user", "Hi"),
        says("assistant", "", tool_calls=[call], **thought),
        reply,
        says("assistant", "36", **thought),
    ]
    return [
        {
            "messages": turns[:count],
            "tools": [tool],
            "add_generation_prompt": count % 2 == 1,
            "variables": {"enable_thinking": thinks},
        }
        for count in range(1, 5)
        for thinks in (False, True)
    ]


@pytest.mark.parametrize("name", trl_templates())
def test_the_templates_that_come_with_trl(compare, name):
    files = {
        "chat_template.jinja": trl_template(name),
        "tokenizer_config.json": {"bos_token": "<s>", "eos_token": "</s>"},
    }
    requests = requests_with_reasoning_and_replies() + random.Random(name).sample(chat_requests(), 40)
    requests.append({"messages": [says("user", [{"type": "text", "text": "In parts."}])]})
    assert any(compare(files, requests))


def test_published_tokenizer_configs(compare, public_data):
    configs = [
        path.read_text(encoding="utf-8") for path in sorted(public_data.rglob("tokenizer_config.json"))
    ]
    configs = [config for config in configs if "chat_template" in json.loads(config)]
    assert configs
    for config in configs:
        assert_most_render(compare({"tokenizer_config.json": config}, chat_requests()))


TOKENS = "{{ bos_token }},{{ eos_token }},{{ pad_token }},{{ image_token }}"
NAMED = [{"name": name, "template": name} for name in ("rag", "tool_use", "default")]
OLD_MAP = {"bos_token": {"content": "old"}, "pad_token": "pad"}


@pytest.mark.parametrize(
    ("config", "files", "expected"),
    [
        ({"chat_template": "config"}, {"chat_template.jinja": "file"}, ["file", "file"]),
        ({"chat_template": NAMED}, {}, ["default", "tool_use"]),
        ({"chat_template": NAMED[:2]}, {}, [None, "tool_use"]),
        ({"chat_template": NAMED}, {"chat_template.jinja": "file"}, ["file", "file"]),
        ({}, {"chat_template.jinja": "a", "additional_chat_templates/tool_use.jinja": "b"}, ["a", "b"]),
        (
            {"bos_token": {"__type": "AddedToken", "content": "b"}, "pad_token": None, "image_token": "i"},
            {"chat_template.jinja": TOKENS},
            ["b,,,i"] * 2,
        ),
        (
            {"bos_token": "new", "eos_token": "e", "model_max_length": 10**30},
            {"chat_template.jinja": TOKENS, "special_tokens_map.json": OLD_MAP},
            ["old,e,pad,"] * 2,
        ),
        (
            {"bos_token": "new", "added_tokens_decoder": {}, "extra_special_tokens": {"image_token": "i"}},
            {"chat_template.jinja": TOKENS, "special_tokens_map.json": OLD_MAP},
            ["new,,,i"] * 2,
        ),
    ],
)
def test_which_template_and_tokens_a_folder_gives(compare, config, files, expected):
    requests = [{"messages": [says("user", "hi")], "tools": tools} for tools in (None, [TOOL])]
    assert compare({"tokenizer_config.json": config, **files}, requests) == expected


def test_a_processors_file_is_the_last_place_for_a_template(build, tmp_path):
    def rendering():
        request = [{"folder": str(tmp_path), "messages": []}]
        return json.loads(
            subprocess.check_output([build / "tests" / "tool_chat"], input=json.dumps(request), text=True)
        )

    for name in ("chat_template.json", "tokenizer_config.json"):
        (tmp_path / name).write_text(json.dumps({"chat_template": name}))
        assert rendering() == [{"text": name}]
