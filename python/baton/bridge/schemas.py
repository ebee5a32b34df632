"""Describes a function to the model, in the form that transformers gives it: prompts must not differ."""

from __future__ import annotations

import inspect
import json
import re
import types
import typing
from collections.abc import Callable
from typing import Any

from baton.bridge.loading import Refusal

Schema = dict[str, Any]

_NAMES: dict[Any, str] = {int: "integer", float: "number", str: "string", bool: "boolean", type(None): "null"}
_UNIONS = (typing.Union, getattr(types, "UnionType", typing.Union))


def _of_union(members: tuple[Any, ...]) -> Schema:
    choices = [_of_hint(member) for member in members if member is not type(None)]
    names = [choice["type"] for choice in choices if isinstance(choice.get("type"), str)]
    schema = choices[0]
    if len(choices) > 1:
        schema = {"type": sorted(names)} if len(names) == len(choices) else {"anyOf": choices}
    return {**schema, "nullable": True} if len(choices) < len(members) else schema


def _of_literal(values: tuple[Any, ...]) -> Schema:
    if any(type(value) not in _NAMES for value in values):
        raise Refusal("a Literal may hold only numbers, text, True, False and None")
    names = list(dict.fromkeys(_NAMES[type(value)] for value in values))
    return {"type": names if len(names) > 1 else names[0], "enum": list(values)}


def _of_hint(hint: Any) -> Schema:
    kind, members = typing.get_origin(hint), typing.get_args(hint)
    if kind is None:
        return {} if hint is Any else {"type": _NAMES.get(hint, "object")}
    if kind in _UNIONS:
        return _of_union(members)
    if kind is typing.Literal:
        return _of_literal(members)
    if kind in (list, tuple, dict) and not members:
        return {"type": "object" if kind is dict else "array"}
    if kind is list:
        return {"type": "array", "items": _of_hint(members[0])}
    if kind is dict and len(members) == 2:
        return {"type": "object", "additionalProperties": _of_hint(members[1])}
    if kind is tuple and len(members) > 1 and ... not in members:
        return {"type": "array", "prefixItems": [_of_hint(member) for member in members]}
    raise Refusal(f"the type {hint} has no JSON schema")


def _before(text: str, *headings: str) -> str:
    for heading in headings:
        text = text.partition(f"{heading}:")[0]
    return text.strip()


def _section(doc: str, heading: str, *later: str) -> str | None:
    start = re.search(rf"\n\s*{heading}:\n", doc)
    return _before(doc[start.end() :], *later) if start else None


def _argument_texts(doc: str) -> dict[str, str]:
    """A line that begins with a name and a colon begins an argument, and any other goes on with one."""
    lines: dict[str, list[str]] = {}
    current: list[str] = []
    for line in (_section(doc, "Args", "Returns", "Raises") or "").split("\n"):
        name, colon, rest = line.strip().partition(":")
        if colon and re.fullmatch(r"\w+", name):
            current = lines[name] = [rest.strip()]
        else:
            current.append(line.strip())
    return {name: " ".join(filter(None, parts)) for name, parts in lines.items()}


def _of_argument(hint: Any, text: str) -> Schema:
    schema = _of_hint(hint)
    mark = re.search(r"(?i)\(choices:", text)
    if mark and text.endswith(")"):
        choices = json.loads(text[mark.end() : -1])
        schema["enum"] = [choice.strip() if isinstance(choice, str) else choice for choice in choices]
        text = text[: mark.start()].strip()
    return {**schema, "description": text}


def _of_parameters(function: Callable[..., Any], hints: dict[str, Any], doc: str) -> Schema:
    texts = _argument_texts(doc)
    parameters = inspect.signature(function).parameters
    for name in parameters:
        if name not in hints:
            raise Refusal(f"its argument {name} has no type hint")
        if name not in texts:
            raise Refusal(f'its docstring has no line "{name}: ..." under "Args:"')
    properties = {name: _of_argument(hint, texts[name]) for name, hint in hints.items() if name in parameters}
    required = [name for name, parameter in parameters.items() if parameter.default is parameter.empty]
    return {"type": "object", "properties": properties, **({"required": required} if required else {})}


def schema_of(function: Callable[..., Any]) -> Schema:
    """From its type hints and its docstring, which is in Google's style."""
    name = getattr(function, "__name__", "operation")
    doc = (inspect.getdoc(function) or "").strip()
    try:
        if not doc:
            raise Refusal("it has no docstring, which is what the model reads of it")
        hints = typing.get_type_hints(function)
        described = {
            "name": name,
            "description": _before(doc, "Args", "Returns", "Raises"),
            "parameters": _of_parameters(function, hints, doc),
        }
        if "return" in hints:
            text = _section(doc, "Returns", "Raises")
            described["return"] = {
                **_of_hint(hints["return"]),
                **({} if text is None else {"description": text}),
            }
    except Refusal as refusal:
        code = getattr(function, "__code__", None)
        place = f"{code.co_filename}:{code.co_firstlineno}: " if code else ""
        raise Refusal(f"{place}{name} cannot be a tool: {refusal}") from None
    return {"type": "function", "function": described}
