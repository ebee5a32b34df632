"""Finds the user's functions and classes, and says where their exceptions came from."""

from __future__ import annotations

import ast
import functools
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
import traceback
import warnings
from types import ModuleType
from typing import Any

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_MAX_PIECE = 1 << 16  # of a traceback: an exception's message may hold anything
_user_files: set[str] = set()
_user_folders: list[str] = []


class Refusal(Exception):
    """A fault that the bridge found itself, so that its message says it all."""


def _search_too(folder: str) -> None:
    """After the standard library, which a neighbour named math.py must not hide, and before packages."""
    if folder not in sys.path:
        packages = [at for at, entry in enumerate(sys.path) if entry.endswith("-packages")]
        sys.path.insert(min(packages, default=len(sys.path)), folder)
        _user_folders.append(folder)


def _imported_names(path: str) -> list[str]:
    """Within functions too. A relative import gives its dots."""
    with open(path, "rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the import gives them
        tree = ast.parse(file.read(), path)
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names.append("." * node.level or node.module or "")
    return [name.partition(".")[0] or name for name in names]


def _origin(name: str, folders: list[str]) -> str | None:
    spec = importlib.machinery.PathFinder.find_spec(name, folders)
    return spec.origin if spec else None


def _check_neighbours(path: str, names: list[str]) -> None:
    """An interpreter has one module of each name, so the file would get the other folder's, unnoticed."""
    for name in names:
        own, first = _origin(name, [os.path.dirname(path)]), _origin(name, _user_folders)
        if own and first and name not in sys.stdlib_module_names and not os.path.samefile(own, first):
            raise Refusal(f"{path} imports {name}, which may be {own} or {first}: rename one of them")


def _is_importable(name: str, path: str) -> bool:
    if not name.isidentifier() or name == "__main__":
        return False
    spec = importlib.util.find_spec(name)
    return spec is not None and spec.origin == path


def _package_root(path: str, levels: int) -> str:
    """The package's outermost folder: `levels` folders up at least, and on while they have __init__.py."""
    root = path
    while levels > 0 or os.path.isfile(os.path.join(os.path.dirname(root), "__init__.py")):
        if os.path.dirname(os.path.dirname(root)) == os.path.dirname(root):
            break
        root, levels = os.path.dirname(root), levels - 1
    return root


@functools.cache
def _load_package(root: str) -> str:
    """Gives the package's name: its own, unless that means another package here."""
    parent, name = os.path.split(root)
    _search_too(parent)
    found = importlib.util.find_spec(name) if name.isidentifier() else None
    if found and any(os.path.samefile(root, each) for each in found.submodule_search_locations or []):
        return name
    name, start = f"_baton_package_{len(_user_files)}", os.path.join(root, "__init__.py")
    loader = importlib.machinery.SourceFileLoader(name, start) if os.path.isfile(start) else None
    spec = importlib.machinery.ModuleSpec(name, loader, origin=start if loader else None)
    spec.submodule_search_locations, spec.has_location = [root], loader is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    if loader:
        loader.exec_module(sys.modules[name])
    return name


def _load_member(path: str, root: str) -> ModuleType:
    """Its neighbours come last on the search path, since they may have the names of installed packages."""
    parts = os.path.relpath(os.path.splitext(path)[0], root).split(os.sep)
    sys.path.append(os.path.dirname(path))
    return importlib.import_module(".".join([_load_package(root), *parts]).removesuffix(".__init__"))


@functools.cache
def _load_file(path: str) -> ModuleType:
    if not os.path.isfile(path):
        raise Refusal(f"{path}: there is no such file")
    _user_files.add(path)
    folder, name = os.path.split(os.path.splitext(path)[0])
    _search_too(os.getcwd())
    imported = _imported_names(path)
    levels = max((each.count(".") for each in imported), default=0)
    root = _package_root(os.path.abspath(path), levels)
    # Only where it needs its package, whose __init__.py may import much that is not installed.
    if levels or (os.path.isdir(root) and os.path.basename(root) in set(imported) - {name}):
        return _load_member(os.path.abspath(path), root)
    _search_too(folder)
    _check_neighbours(path, imported)
    if _is_importable(name, path):  # then its neighbours that import it get the same module
        return importlib.import_module(name)
    loader = importlib.machinery.SourceFileLoader(f"_baton_user_{len(_user_files)}", path)
    spec = importlib.util.spec_from_file_location(loader.name, path, loader=loader)
    assert spec is not None
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _load_module(dotted: str) -> tuple[ModuleType, list[str]]:
    """The longest start of the name that is a module, and the rest."""
    parts = dotted.replace(":", ".").split(".")
    if len(parts) < 2 or not all(parts):
        raise Refusal(f'"{dotted}" needs a path, or its module before it, as in package.module.{dotted}')
    _search_too(os.getcwd())
    module = importlib.import_module(parts[0])
    used = 1
    while used < len(parts) - 1 and hasattr(module, "__path__"):
        name = ".".join(parts[: used + 1])
        if importlib.util.find_spec(name) is None:
            break
        module, used = importlib.import_module(name), used + 1
    return module, parts[used:]


def _own_callables(module: ModuleType) -> str:
    names = [
        name
        for name, value in vars(module).items()
        if callable(value)
        and not name.startswith("_")
        and getattr(value, "__module__", "") == module.__name__
    ]
    return f"; it defines {', '.join(names[:20])}" if names else ""


def first_defined(path: str | None, names: tuple[str, ...]) -> str:
    if not path:
        raise Refusal("it needs a path, a function, or both")
    module = _load_file(path)
    for name in names:
        if hasattr(module, name):
            return name
    raise Refusal(f"{path} has no {' or '.join(names)}{_own_callables(module)}")


def find(path: str | None, name: str) -> Any:
    """What a file or an installed module calls `name`."""
    module, attributes = (_load_file(path), name.split(".")) if path else _load_module(name)
    found: Any = module
    for attribute in attributes:
        if not hasattr(found, attribute):
            raise Refusal(f"{path or module.__name__} has no {'.'.join(attributes)}{_own_callables(module)}")
        found = getattr(found, attribute)
    if not callable(found):
        raise Refusal(f"{name} cannot be called: it is a {type(found).__name__}")
    return found


def is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _place_of(error: BaseException) -> str:
    """The innermost line in a file that the job names, or else in anything but Baton and the importer."""
    if isinstance(error, SyntaxError) and os.path.isfile(error.filename or ""):
        return f"{error.filename}:{error.lineno}: "
    lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    others = [
        at for at in lines if not at[0].startswith((_PACKAGE + os.sep, "<")) and "importlib" not in at[0]
    ]
    lines = [at for at in others if at[0] in _user_files] or others
    return f"{lines[-1][0]}:{lines[-1][1]}: " if lines else ""


def text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return type(error).__name__


def describe(error: BaseException) -> str:
    """One line: the file, the line and the cause."""
    if isinstance(error, Refusal):
        return str(error)
    text = f"{_place_of(error)}{type(error).__name__}: {text_of(error)[:500]}"
    if error.__cause__ is not None:
        text += f" (from {type(error.__cause__).__name__}: {text_of(error.__cause__)[:200]})"
    if isinstance(error, ModuleNotFoundError):
        text += f" (the interpreter is {sys.executable}; the job's `python` names another)"
    return " ".join(text.splitlines())


def traceback_of(error: BaseException) -> str | None:
    """As Python prints it, from the first frame that is not Baton's. None for a refusal."""
    if isinstance(error, Refusal):
        return None
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_PACKAGE + os.sep):
        frames = frames.tb_next
    pieces = traceback.format_exception(type(error), error, frames)
    return "".join(each if len(each) <= _MAX_PIECE else each[:_MAX_PIECE] + "...\n" for each in pieces)


def warn(what: str, error: BaseException) -> None:
    """For a failure that costs no sample. As a literal, the user's text cannot steer the terminal."""
    print(f"baton: warning: {what}: {describe(error)!r}", file=sys.stderr)
