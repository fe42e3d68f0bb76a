"""Job files: a command's options, in TOML."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from hepbayes.errors import InputError, UsageError, printable, suggestion

Table = dict[str, Any]

# TOML gives every key after a [table]'s header to that table, which is easy to forget.
WHERE_OPTIONS_GO = "The job's own options go above the first [table]."


def read(path: Path) -> Table:
    """The file's top table, with its keys spelt as the long options are."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return with_option_keys(tomllib.loads(text), "the top of the file")
    except OSError as error:
        raise InputError(f"can't read the job file {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not a job file, which is TOML text saved as UTF-8. Histograms go after --data."
        ) from error
    except tomllib.TOMLDecodeError as error:
        # Quoted, the line shows what an editor hides, such as a no-break space.
        place = re.search(r"at line (\d+),", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else ""
        shown = line and f"\nThe line is: {printable(line[:200])}"
        raise UsageError(f"{path} is not valid TOML: {error}.{shown}") from error


def with_option_keys(table: Table, place: str) -> Table:
    """The table with keys such as `As_Published` spelt `as-published`."""
    spelt: Table = {}
    for key, value in table.items():
        option = key.casefold().replace("_", "-")
        if option in spelt:
            raise UsageError(f"{place} has the key {option!r} twice, in two spellings. Keep one.")
        spelt[option] = value
    return spelt


def checked(table: Any, known: Collection[str], place: str) -> Table:
    """A table that may hold only the `known` keys. `place` names it in messages, as in "[source.top]"."""
    if not isinstance(table, dict):
        raise UsageError(f"{place} must be a table, with keys among {', '.join(known)}.")
    spelt = with_option_keys(table, place)
    for key in spelt:
        if key not in known:
            hint = suggestion(key, known) or f" The keys are {', '.join(known)}."
            if place.startswith("[") and not suggestion(key, known):
                hint += f"\n{WHERE_OPTIONS_GO}"
            raise UsageError(f"unknown key {key!r} in {place}.{hint}")
    return spelt


def spell(value: Any) -> str:
    """A TOML value as it would be typed after a flag. An array is its items with commas between."""
    if isinstance(value, dict):
        raise UsageError(f"a value is needed here, not a table of {', '.join(value) or 'nothing'}.")
    if isinstance(value, list):
        return ",".join(map(spell, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def flatten(table: Table) -> list[tuple[str, Any]]:
    """A table's entries, with those of the tables inside it under dotted names."""
    entries = []
    for name, value in table.items():
        if isinstance(value, dict):
            entries += [(f"{name}.{inner}", leaf) for inner, leaf in flatten(value)]
        else:
            entries.append((name, value))
    return entries
