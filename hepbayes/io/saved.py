"""Reading a saved result back."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson

from hepbayes.errors import HepbayesError, InputError
from hepbayes.results import SCHEMAS, Record

_WAY_OUT = "Give the .json file that fit, unfold or toys wrote with -o."


def load(path: Path) -> Record:
    """The result in a JSON file, or on standard input if the path is `-`."""
    try:
        content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}. {_WAY_OUT}") from None
    try:
        result = orjson.loads(content)
    except orjson.JSONDecodeError as error:
        cause = f"is cut short or damaged at line {error.lineno}" if content[:1] == b"{" else "is not JSON"
        raise InputError(f"{path} {cause if content else 'is empty'}. {_WAY_OUT}") from None
    schema = result.get("schema") if isinstance(result, dict) else None
    if not isinstance(schema, str) or not schema.startswith("hepbayes/"):
        raise InputError(f"{path} is not a result of hepbayes: it has no schema of ours. {_WAY_OUT}")
    if schema.startswith("hepbayes/ls/"):
        raise InputError(f"{path} is a listing from `hepbayes ls`, not a result. {_WAY_OUT}")
    if schema not in SCHEMAS:
        raise InputError(
            f"{path} is in the format {schema}, which this version can't read. Upgrade hepbayes."
        )
    checked: Record = result
    return checked


@contextmanager
def trusting(*paths: Path) -> Iterator[None]:
    """Use loaded results on the word of their schema's name, and explain what breaks if it was not kept.

    Validating beforehand would take minutes for a large covariance.
    """
    try:
        yield
    except HepbayesError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        names = " or ".join(map(str, paths))
        raise InputError(f"{names} does not follow its schema: {cause}. Compute it again.") from error
