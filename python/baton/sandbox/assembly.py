"""Makes one program of a completion's blocks of code, and of the code in its prompt."""

from __future__ import annotations

import _ast
import builtins

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

DEFINITIONS = (_ast.FunctionDef, _ast.AsyncFunctionDef, _ast.ClassDef)
BUILTINS = frozenset(vars(builtins))


def walk(tree: Any, enters_definitions: bool = True) -> Iterator[Any]:
    """As ast.walk, whose module takes longer to import than most tests take to run."""
    nodes = [tree]
    while nodes:
        node = nodes.pop()
        if type(node) is list:
            nodes += node
        elif isinstance(node, _ast.AST) and type(node) is not _ast.Constant:
            yield node
            if enters_definitions or not isinstance(node, DEFINITIONS):
                nodes += vars(node).values()


def _bound_by(node: Any) -> str:
    if type(node) is _ast.Name:
        return "" if type(node.ctx) is _ast.Load else node.id
    if type(node) is _ast.alias:
        return node.asname or node.name.partition(".")[0]
    return node.arg if type(node) is _ast.arg else getattr(node, "name", None) or ""


class Code:
    """Raises SyntaxError, or ValueError, if it is not Python."""

    def __init__(self, source: str, file: str = "program.py") -> None:
        self.source = source
        self.tree: Any = compile(source, file, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
        self.compiled = compile(source, file, "exec", dont_inherit=True)
        self.nodes = list(walk(self.tree))
        outer = list(walk(self.tree, enters_definitions=False))
        self.imported = {_bound_by(node) for node in outer if type(node) is _ast.alias}
        self.defined = {_bound_by(node) for node in outer if type(node) is not _ast.alias} - {""}
        self.used = {
            node.id for node in self.nodes if type(node) is _ast.Name and type(node.ctx) is _ast.Load
        }
        self.called = [getattr(node.func, "id", "") for node in self.nodes if type(node) is _ast.Call]
        self.free = self.used - set(map(_bound_by, self.nodes))

    def stubs(self) -> set[str]:
        """The functions that have no more than a docstring."""
        functions = [node for node in self.tree.body if type(node) is _ast.FunctionDef]
        return {node.name for node in functions if {*map(type, node.body)} <= {_ast.Expr, _ast.Pass}}

    def ends_in_return(self) -> bool:
        node = self.tree
        while getattr(node, "body", None):
            node = node.body[-1]
        return type(node) is _ast.Return


def parse(source: str) -> Code | None:
    try:
        return Code(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _continuations(start: str, block: str) -> Iterator[str]:
    """The ways in which models go on: exactly, or with white space lost, or far past the function's end."""
    lines = block.lstrip("\n").split("\n")
    end = next((at for at, line in enumerate(lines) if at and line[:1].strip()), len(lines))
    head = start.rstrip() + "\n"
    yield start + block
    yield head + block
    yield head + "    " + block.lstrip()
    yield head + "\n".join("    " + line for line in lines)
    yield head + "\n".join(lines[:end])


def _read_block(block: str, starts: list[str], needed: set[str]) -> Code | None:
    whole = parse(block)
    if whole:
        return whole
    indented = parse("if 1:\n" + block)
    if not (indented and indented.defined & needed) and (
        block.lstrip("\r\n")[:1] in " \t" or "return" in block
    ):
        for source in (each for start in starts for each in _continuations(start, block)):
            if (code := parse(source)) and code.defined & needed:
                return code
    return indented


def _read_blocks(blocks: list[str], starts: list[str], needed: set[str]) -> list[Code]:
    """A last attempt that is broken, or cut off, is not made up for by an earlier one."""
    codes: list[Code] = []
    for block in filter(str.strip, blocks):
        if code := _read_block(block, starts, needed):
            codes.append(code)
        elif any(f"def {name}(" in block or f"class {name}" in block for name in needed):
            codes.clear()
    return codes


def drawn_on(roots: list[Code], codes: list[Code], needed: set[str]) -> list[Code]:
    """The roots, and the last of `codes` to define each name that is needed, or that those chosen lack."""
    chosen = list(roots)
    while True:
        known = (BUILTINS - needed).union(*(code.defined | code.imported for code in chosen))
        wanted = needed.union(*(code.free for code in chosen)) - known
        for code in reversed(codes):
            offered = code.defined | (code.imported if chosen else set())
            if code not in chosen and (offered & wanted or (wanted and "*" in offered)):
                chosen.append(code)
                break
        else:
            return chosen


def assemble(blocks: list[str], prompts: list[str], needed: set[str]) -> list[Code]:
    """The last block that defines each needed name, with the blocks that those draw on, in order.

    So an example of use, or a first attempt, does not run. A prompt's code is drawn on too, but never alone.
    """
    given = [parse(prompt) or parse(prompt.rstrip() + "\n    pass") for prompt in prompts]
    starts = [text for text, code in zip(prompts, given, strict=True) if not (code and code.ends_in_return())]
    codes = _read_blocks(blocks, starts, needed)
    chosen = drawn_on([], codes, needed)
    if not chosen:
        return codes[-1:]
    prompted = [code for code in given if code]
    chosen = drawn_on(chosen, prompted, needed)[: len(chosen) + 1]  # the prompts are forms of one text
    return [code for code in prompted + codes if code in chosen]
