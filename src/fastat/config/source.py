"""Digests of source code that ignore comments, docstrings and formatting."""

import ast
import inspect
import sys
from functools import cache
from importlib.util import resolve_name
from typing import Any

from fastat.files import digest


def source_digest(source: str) -> str:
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


@cache
def family_digest(owner: Any) -> str:
    """The digest of the file that defines `owner`, and of the files beside it that it draws on, however indirectly."""
    package = owner.__module__.rpartition(".")[0]
    digests: dict[str, str] = {}
    waiting = [owner.__module__]
    while waiting:
        name = waiting.pop()
        if name not in digests and name.rpartition(".")[0] == package:
            source = inspect.getsource(sys.modules[name])
            digests[name] = source_digest(source)
            imports = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom))
            waiting += [resolve_name("." * node.level + (node.module or ""), package) for node in imports]
    return digest(sorted(digests.values()))
