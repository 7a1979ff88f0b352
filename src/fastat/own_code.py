"""The user's own Python, named as `module:name`. Only what the user names is ever imported."""

import ast
import importlib
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from fastat.errors import FastatError

_INSTALLED = ("site-packages", "dist-packages")


@dataclass(frozen=True)
class Sources:
    """A module, and the modules beside it that it imports, however indirectly."""

    files: dict[str, tuple[Path, bytes]]  # by module
    others: set[str]  # whatever else they import


_imported: dict[str, Sources] = {}  # each named module, as it was when it was imported
_paths: set[Path] = set()  # of all their files


def is_reference(name: str) -> bool:
    return ":" in name


def spelled(reference: str) -> str:
    """`methods/mine.py:Mine` is `methods.mine:Mine`."""
    module, _, name = reference.strip().partition(":")
    module = module.removeprefix("./").removesuffix(".py").replace("/", ".")
    if not (name.isidentifier() and re.fullmatch(r"\w[\w -]*(\.\w[\w -]*)*", module)):
        raise FastatError(f"'{reference}': expected FILE:NAME, such as mine:Mine for mine.py in the working folder")
    return f"{module}:{name}"


def load(reference: str) -> Any:
    """The object, as its files define it now: they are imported again after an edit."""
    module, _, name = spelled(reference).partition(":")
    current = sources(module)
    if _imported.get(module) != current or module not in sys.modules:
        _forget(current)
        if str(Path.cwd()) not in sys.path[:1]:
            sys.path.insert(0, str(Path.cwd()))
        importlib.invalidate_caches()
        # Cached bytecode would hide an edit that keeps a file's size and its time to the second.
        writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            with blaming(reference):
                importlib.import_module(module)
        finally:
            sys.dont_write_bytecode = writes
        _imported[module] = current
    found = sys.modules[module]
    if not hasattr(found, name):
        raise FastatError(f"{reference}: {found.__file__} defines no '{name}'")
    return getattr(found, name)


def _forget(current: Sources) -> None:
    _paths.update(path for path, _ in current.files.values())
    for name, (path, _) in current.files.items():
        if name in sys.modules and not _is_installed(path):
            if Path(getattr(sys.modules[name], "__file__", None) or "") not in _paths:
                raise FastatError(f"{path.name} has the name of another module, {name}; rename it")
            for inner in [key for key in sys.modules if f"{key}.".startswith(f"{name}.")]:
                del sys.modules[inner]


@contextmanager
def blaming(reference: str) -> Iterator[None]:
    """Turn a fault in the user's code into one line, with the last place in that code."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise FastatError(f"{reference}: {_one_line(error)}") from error


@contextmanager
def blaming_any() -> Iterator[None]:
    """Likewise, around work that calls the user's code only in places, such as a training."""
    try:
        yield
    except Exception as error:
        if isinstance(error, FastatError) or not _places(error):
            raise
        raise FastatError(_one_line(error)) from error


def _places(error: BaseException) -> list[str]:
    frames = traceback.extract_tb(error.__traceback__)
    return [f"{Path(one.filename).name}, line {one.lineno}" for one in frames if Path(one.filename) in _paths]


def _one_line(error: BaseException) -> str:
    return ": ".join([*_places(error)[-1:], type(error).__name__, " ".join(str(error).split())])


def sources(module: str, root: Path | None = None) -> Sources:
    """Found without running anything. `root` is the folder from which the module is imported."""
    top = module.partition(".")[0]
    root = root or _root(module)
    found = Sources({}, set())
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name in found.files or name in found.others:
            continue
        path, owner = _file(root, name), name.partition(".")[0]
        if path is None or owner == __package__ or (_is_installed(root) and owner != top):
            found.others.add(name)
            continue
        source = path.read_bytes()
        found.files[name] = path, source
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        try:
            waiting += [*_imports(source, package), *_packages(name)]
        except (SyntaxError, ValueError) as error:
            raise FastatError(f"{path.name}: {type(error).__name__}: {error}".replace("<unknown>, ", "")) from None
    return found


def _root(module: str) -> Path:
    if _file(Path.cwd(), module):
        return Path.cwd()
    spec = PathFinder.find_spec(module.partition(".")[0])
    for place in (spec.submodule_search_locations or [str(spec.origin)]) if spec else ():
        if _file(Path(place).parent, module):
            return Path(place).parent
    raise FastatError(f"there is no {module.replace('.', '/')}.py in {Path.cwd()}, and no such installed module")


def _file(root: Path, module: str) -> Path | None:
    stem = root.joinpath(*module.split("."))
    return next((path for path in (stem / "__init__.py", Path(f"{stem}.py")) if path.is_file()), None)


def _packages(module: str) -> list[str]:
    parts = module.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts))]


@cache
def _imports(source: bytes, package: str) -> list[str]:
    """Every name in an import statement that could be a module."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            base = ".".join(filter(None, [above, node.module]))
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return [name for name in names if name and not name.startswith(".")]


def _is_installed(path: Path) -> bool:
    return any(part in _INSTALLED for part in path.parts)
