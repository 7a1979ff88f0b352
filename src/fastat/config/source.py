"""Digests of source code that ignore comments, docstrings and formatting."""

import ast
import inspect
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from fastat import own_code
from fastat.files import digest

_FAMILIES = ("fastat.methods", "fastat.models")


@cache
def source_digest(source: str | bytes) -> str:
    return digest(_plain(ast.parse(source)))


def _plain(node: object) -> object:
    """The syntax tree as lists. Empty fields are left out, since Python versions differ in which exist."""
    if isinstance(node, list):
        return [_plain(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        fields = {name: _plain(value) for name, value in ast.iter_fields(node) if value is not None}
        return [type(node).__name__, {name: value for name, value in fields.items() if value != []}]
    return node


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def family_digest(owner: Any) -> str:
    """The digest of the file that defines `owner`, and of the files beside it that it draws on, however indirectly."""
    return _family_digest(owner.__module__)


@cache
def _family_digest(module: str) -> str:
    package = module.rpartition(".")[0]
    digests: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in digests and name.rpartition(".")[0] == package:
            source = inspect.getsource(import_module(name))
            digests[name] = source_digest(source)
            imports = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom))
            waiting += [resolve_name("." * node.level + (node.module or ""), package) for node in imports]
    return digest(sorted(digests.values()))


def own_digest(reference: str, root: Path | None = None) -> str:
    """Of the user's file, the files beside it that it imports, and the built-in methods or backbones that they do."""
    found = own_code.sources(reference.partition(":")[0], root)
    built_in = [name for name in sorted(found.others) if _is_family(name)]
    own = {name: source_digest(source) for name, (_, source) in found.files.items()}
    return digest([own, [_family_digest(name) for name in built_in]])


def class_digest(kind: type) -> str:
    """Of a class that the user has passed. What is in memory counts too: it may have no file, or an edited one."""
    parts: list[object] = []
    for base in kind.__mro__:
        if _is_family(base.__module__):
            parts.append(family_digest(base))
        elif base.__module__.partition(".")[0] not in ("fastat", "pydantic", "builtins"):
            members = {
                name: one.__func__ if type(one) in (classmethod, staticmethod) else one
                for name, one in vars(base).items()
            }
            parts.append({name: _compiled(one.__code__) for name, one in members.items() if type(one) is FunctionType})
            if (file := getattr(sys.modules.get(base.__module__), "__file__", None)) and file.endswith(".py"):
                path, depth = Path(file).with_suffix(""), base.__module__.count(".") + file.endswith("__init__.py")
                parts.append(own_digest(".".join(path.parts[-depth - 1 :]), path.parents[depth]))
    return digest(parts)


def _is_family(module: str) -> bool:
    return module.rpartition(".")[0] in _FAMILIES and find_spec(module) is not None


def _compiled(value: object) -> object:
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, [_compiled(constant) for constant in value.co_consts]]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
