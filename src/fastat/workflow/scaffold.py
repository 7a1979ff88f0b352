"""`fastat init`: a study folder from the installed package, and keeping it in step with that package."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from fastat.errors import FastatError
from fastat.files import atomic
from fastat.formats.study import Scaffold

# In a checkout, its entries are links to the top-level files. "dot-" keeps git and DVC from acting on them there.
TEMPLATE = Path(__file__).with_name("template")
STAMP = Path("workflow/shipped.json")


def init(folder: Path) -> list[str]:
    """Add what `folder` lacks, and return a line on each file that was there and differs from the package's.

    The only files that are replaced are those of the workflow that are still just as an earlier call wrote them.
    """
    files = _shipped()
    _require_room(folder, [*files, str(STAMP)])
    earlier = Scaffold.read(folder / STAMP).files if (folder / STAMP).exists() else None
    workflow, lines = _workflow(files), []
    for name, content in files.items():
        path, before = folder / name, (earlier or {}).get(name)
        if not os.path.lexists(path):
            _write(path, content)
        elif (held := path.read_bytes()) == content:
            continue
        elif name in workflow and _digest(held) == before:
            _write(path, content)
            lines.append(f"updated {path}")
        elif earlier is None or before != workflow.get(name):
            lines.append(f"kept your {path}; fastat's own is {TEMPLATE / _hidden_as_plain(name)}")
    for name in (earlier or {}).keys() - files.keys():
        lines.append(f"{folder / name} is no longer a part of fastat; delete it unless you need it")
    Scaffold(files=workflow).write(folder / STAMP)
    # Exit code 1 means that an enclosing repository can track the folder.
    if subprocess.run(["git", "check-ignore", "-q", "dvc.yaml"], cwd=folder, capture_output=True).returncode != 1:
        done = subprocess.run(["git", "init", "-q"], cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise FastatError(f"git init failed in {folder}: {' '.join(done.stderr.split())}")
    return lines


def require_current() -> None:
    """The rules call into the package, so those of another version must not run."""
    if STAMP.exists() and Scaffold.read(STAMP).files != _workflow(_shipped()):
        raise FastatError("this folder's workflow is from another version of fastat; `fastat init .` updates it")


def _shipped() -> dict[str, bytes]:
    paths = [Path(root, name) for root, _, names in os.walk(TEMPLATE, followlinks=True) for name in names]
    return {path.relative_to(TEMPLATE).as_posix().replace("dot-", "."): path.read_bytes() for path in sorted(paths)}


def _hidden_as_plain(name: str) -> str:
    return "/".join(f"dot-{part[1:]}" if part.startswith(".") else part for part in name.split("/"))


def _workflow(files: dict[str, bytes]) -> dict[str, str]:
    """The digests of the files that belong to a version of fastat, unlike those that the user is meant to edit."""
    return {name: _digest(content) for name, content in files.items() if name.startswith(("Snakefile", "workflow/"))}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _require_room(folder: Path, names: list[str]) -> None:
    if shutil.which("git") is None:
        raise FastatError("a study folder needs git, which is not installed")
    for path in (folder / name for name in names):
        if os.path.lexists(path) and not path.is_file():
            raise FastatError(f"{path} is in the way of a file; move it, or choose another folder")
        for parent in path.parents:
            if os.path.lexists(parent) and not parent.is_dir():
                raise FastatError(f"{parent} is in the way of a folder; move it, or choose another folder")


def _write(path: Path, content: bytes) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(content)
        if content.startswith(b"#!"):
            temporary.chmod(temporary.stat().st_mode | 0o111)
