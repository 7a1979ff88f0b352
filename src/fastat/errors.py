"""Errors that the user can act on."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class FastatError(ValueError):
    """A fault in the user's input or set-up. The command line prints it as one line, with no traceback."""


class Interrupted(FastatError):
    """Work was asked to stop, and is saved: the same command continues it."""

    EXIT_CODE = 75  # EX_TEMPFAIL


def unknown(kind: str, given: object, valid: Iterable[str]) -> FastatError:
    """The error for a name that does not exist, with the nearest valid spelling."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(str(given).lower(), names, n=1, cutoff=0.5)
    hint = f"did you mean '{nearest[0]}'?" if nearest else f"choose from: {', '.join(names) or '(none)'}"
    return FastatError(f"unknown {kind} '{given}'; {hint}")


def known(kind: str, given: str, valid: Iterable[str]) -> str:
    """The valid name that `given` spells, case and punctuation aside: `CIFAR-10` is `cifar10`."""
    names = list(valid)
    if given in names:
        return given
    for name in names:
        if _letters(name) == _letters(given):
            return name
    raise unknown(kind, given, names)


def _letters(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower().replace("+", "plus"))


@contextmanager
def within(place: object) -> Iterator[None]:
    """Start the message of any FastatError with the file or key in which it arose."""
    try:
        yield
    except FastatError as error:
        raise FastatError(f"{place}: {error}") from None
