"""The failures that a user can cause or meet, each with its exit code.

A message names the thing, the cause and the way out.
"""

import difflib
import inspect
from collections.abc import Callable, Iterable


class HepbayesError(Exception):
    """Base of every error that hepbayes raises on purpose."""

    exit_code: int


class UsageError(HepbayesError, ValueError):
    """Wrong usage, or an ambiguity that an option settles."""

    exit_code = 2


class InputError(HepbayesError, ValueError):
    """An input is missing, unreadable or inconsistent."""

    exit_code = 3


class ConvergenceError(HepbayesError, RuntimeError):
    """The computation failed its own diagnostics."""

    exit_code = 4


def printable(text: str) -> str:
    """The text with its control characters spelt out, as \\n and \\x1b. Names come from users' files."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the known name nearest to a mistyped one, or nothing."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def refuse_keywords(unknown: Iterable[str], function: Callable[..., object]) -> None:
    """Refuse what a function's `**unknown` caught, and suggest the nearest of its own keywords."""
    for keyword in unknown:
        known = [name for name in inspect.signature(function).parameters if name != "unknown"]
        raise UsageError(f"there is no keyword {keyword!r}.{suggestion(keyword, known)}")
