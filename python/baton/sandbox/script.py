"""Makes one script, which reads its input and prints, of a completion's blocks of code."""

from __future__ import annotations

from baton.sandbox.assembly import BUILTINS, DEFINITIONS, Code, drawn_on, parse, walk


def _reads(block: str) -> bool:
    return any(sign in block for sign in ("input(", "stdin", "open(0"))


def _prints(codes: list[Code]) -> bool:
    """Within a function, it counts only if something calls that."""
    definitions = {node.name: node for code in codes for node in code.nodes if isinstance(node, DEFINITIONS)}
    nodes = list(walk([code.tree for code in codes], enters_definitions=False))
    while nodes:
        node = nodes.pop()
        name = getattr(node, "id", None) or getattr(node, "attr", None)
        if name in ("print", "stdout", "write"):
            return True
        if name in definitions:
            nodes += walk(definitions.pop(name))
    return False


def _is_whole(code: Code) -> bool:
    return _reads(code.source) and _prints([code])


def _is_remark(block: str, code: Code | None, earlier: list[str]) -> bool:
    """Prose, a quote of an earlier block, or an example of its use that brings an input of its own."""
    if not earlier:  # it precedes the first fence, so it is code only if the prompt opened one
        return not (code and (_reads(block) or _prints([code])))
    is_quote = any("".join(block.split()) in "".join(each.split()) for each in earlier)
    if not code:
        return is_quote or "`" in block
    if _is_whole(code) and code.free <= BUILTINS:
        return False
    return is_quote or (
        "StringIO(" in block and any(f"def {name}(" in "".join(earlier) for name in code.free)
    )


def assemble_script(blocks: list[str]) -> list[str]:
    """The last block that reads the input, with those that it draws on. A later one is an example of use.

    If they print nothing, the script is told in steps: from after any earlier attempt, until it prints.
    """
    parsed = []
    for at, block in enumerate(blocks):
        if block.strip() and not _is_remark(block, code := parse(block), blocks[:at]):
            parsed.append((block, code))
    readers = [code for block, code in parsed if _reads(block)] or [code for _, code in parsed]
    if not readers or (root := readers[-1]) is None:
        raise SyntaxError("the script is not Python")
    codes = [code for _, code in parsed if code]
    chosen = drawn_on([root], [code for code in codes if not _is_whole(code)], set())
    if not _prints(chosen):
        at = codes.index(root)
        first = max((each + 1 for each in range(at) if _prints([codes[each]])), default=0)
        steps = (codes[first : last + 1] for last in range(at, len(codes)))
        if told := next(filter(_prints, steps), None):
            return [code.source for code in told]
    return [code.source for code in codes if code in chosen[1:]] + [root.source]
