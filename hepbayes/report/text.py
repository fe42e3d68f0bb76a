"""The pieces that every terminal summary is made of.

Names come from users' files, so no string is read as markup and no control character reaches the terminal.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from os.path import commonprefix

from rich.console import Console, JustifyMethod, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from hepbayes.errors import printable
from hepbayes.report.numbers import count, number
from hepbayes.results import Record, notes_of

Cell = str | Text

_JUSTIFY: dict[str, JustifyMethod] = {"l": "left", "r": "right", "±": "left"}
_EIGHTHS = " ▏▎▍▌▋▊▉"
_MOST_INPUTS = 16
_MOST_MESSAGES = 8


def safe(text: Cell, style: str = "") -> Text:
    """Text that rich prints as it stands."""
    return text if isinstance(text, Text) else Text(printable(text), style)


def bar(fraction: float, width: int) -> Text:
    """A horizontal bar, `width` cells long at a fraction of 1."""
    whole, eighths = divmod(round(8 * width * min(max(fraction, 0), 1)), 8)
    return Text(("█" * whole + _EIGHTHS[eighths]).rstrip(), "cyan")


def heading(console: Console, title: str, detail: str = "", *, first: bool = False) -> None:
    """Start a section: an empty line unless it is the first, a bold title, and a remark beside it."""
    if not first:
        console.line()
    _print(console, Text.assemble(safe(title, "bold"), "  ", safe(detail)), indent=0)


def line(console: Console, text: Cell, style: str = "") -> None:
    """Print a sentence within a section."""
    _print(console, safe(text, style))


def table(console: Console, headers: Sequence[str], rows: Iterable[Sequence[Cell]], align: str = "") -> None:
    """Print a table within a section. A header row or a column that is empty throughout is left out.

    `align` has l, r or ± for each column, the last to line measurements up on that sign. By default the first
    is left and the rest are right. Where the terminal is too narrow, cells fold: nothing is cut off.
    """
    grid = Table(box=None, pad_edge=False, padding=(0, 2, 0, 0), show_header=any(headers), header_style="dim")
    columns = []
    sides = align or "l".ljust(len(headers), "r")
    for header, side, *cells in zip(headers, sides, *rows, strict=True):
        if header or any(cells):
            title = Text(printable(header), justify="center" if side == "±" else None)
            grid.add_column(title, justify=_JUSTIFY[side], overflow="fold")
            columns.append((_on_sign if side == "±" else list)([safe(cell) for cell in cells]))
    for row in zip(*columns, strict=True):
        grid.add_row(*row)
    _print(console, grid)


def _on_sign(cells: list[Text]) -> list[Text]:
    leads = [len(cell.plain.partition(" ±")[0]) for cell in cells]
    return [Text(" " * (max(leads) - lead)) + cell for cell, lead in zip(cells, leads, strict=True)]


def omitted(console: Console, total: int, shown: int, noun: str) -> None:
    """Say how many rows a table left out, if any."""
    if total > shown:
        line(console, f"… and {count(total - shown, f'more {noun}')} in the result", "dim")


def inputs(result: Record, console: Console) -> None:
    """Print what was read and how it was taken."""
    entries = result.get("inputs", ())
    if not entries:
        return
    shown = entries[:_MOST_INPUTS]
    # What all the locators start with, a file or a folder, is said once.
    names = [entry["name"] for entry in shown]
    shared = re.sub(r"[^:/]*$", "", commonprefix(names))  # noqa: RUF071
    heading(console, "Inputs", shared and f"from {shared.removesuffix(':')}")
    rows = [_input_row(entry, shared) for entry in shown]
    outside = "outside" if any(row[4] for row in rows) else ""
    table(console, ["", "read from", "bins", "total", outside, "taken as"], rows, "llrrrl")
    omitted(console, len(entries), len(shown), "input")


def _input_row(entry: Record, shared: str) -> list[str]:
    members = entry.get("count", 1)
    return [
        entry["role"].removeprefix("source "),
        entry["name"].removeprefix(shared) + (f" (×{members})" if members > 1 else ""),
        "×".join(map(str, entry["shape"])),
        number(entry["total"], 4),
        number(entry["flow"]) if abs(entry["flow"]) > 1e-9 * abs(entry["total"]) else "",
        entry["statistics"],
    ]


def diagnostics(result: Record, console: Console, facts: Sequence[str] = ()) -> None:
    """Print the last section: the caller's facts, then the notes, then the warnings."""
    warnings = [warning["message"] for warning in result["diagnostics"].get("warnings", ())]
    notes = notes_of(result)
    heading(console, "Diagnostics", count(len(warnings), "warning") if warnings else "no warnings")
    for fact in facts:
        line(console, fact)
    for word, style, messages in (("note", "dim", notes), ("warning", "bold yellow", warnings)):
        if messages:
            rows = [(Text(f"{word}:", style), message) for message in messages[:_MOST_MESSAGES]]
            table(console, ["", ""], rows, "ll")
            omitted(console, len(messages), len(rows), word)


def _print(console: Console, content: RenderableType, indent: int = 2) -> None:
    """Print without the blanks that rich pads lines with, which would clutter logs and diffs."""
    for segments in console.render_lines(Padding.indent(content, indent), pad=False):
        row = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        row.rstrip()
        console.print(row, soft_wrap=True)
