"""Class names, and the rule that both splits have the same."""

import unicodedata
from collections.abc import Set
from typing import Any

from fastat.errors import FastatError


def class_name(given: str | bytes) -> str:
    """With accents composed, as macOS may store them apart."""
    try:
        text = (given.encode() if isinstance(given, str) else given).decode()
    except UnicodeError:
        raise FastatError(f"the class name {given!a} is not UTF-8 text; rename it") from None
    return unicodedata.normalize("NFC", text)


def require_same_classes(train: Set[Any], test: Set[Any], held_out: str) -> None:
    if extra := test - train:
        raise FastatError(f"class '{min(extra)}' is in {held_out} but not in train")
    if missing := train - test:
        raise FastatError(f"class '{min(missing)}' is in train but not in {held_out}")
