"""The files that docs/own.md has its reader write."""

import re

from study_folder import ROOT


def listing(name):
    """The code block that starts with this file name as a comment."""
    (block,) = re.findall(rf"```\w+\n(# {re.escape(name)}\n.*?)```", (ROOT / "docs/own.md").read_text("utf-8"), re.S)
    return block


def write_code(folder):
    for name in "warm.py", "my_model.py":
        (folder / name).write_text(listing(name), "utf-8")
