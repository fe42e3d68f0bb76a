"""A table as a grid of numbers: whole, as a matrix, or one row or column at a time."""

from __future__ import annotations

import csv
import io
import re

import numpy as np

from hepbayes.arrays import Floats, Ints
from hepbayes.errors import InputError
from hepbayes.histogram import Axis, Histogram, check_size, from_contents
from hepbayes.io.tables import cells, headings
from hepbayes.io.tables.sheet import Sheet

_POSITION = re.compile(r"(col|row)([1-9][0-9]{0,8})", re.IGNORECASE)
_STARTS_AS_A_NUMBER = re.compile(r"[-+]?\.?\d")

# The rows or columns in the order of their axis.
Order = Ints | slice
_AS_WRITTEN = slice(None)


def is_bare(sheet: Sheet) -> bool:
    """Has the table no names for its columns? pandas' 0, 1, 2, … and intervals are none."""
    names = [sheet.header[column] for column in _value_columns(sheet)]
    if names == ["0"] and sheet.words:  # a series, whose index says what the bins are
        return False
    return not any(names) or names == list(map(str, range(len(names)))) or all(map(cells.interval, names))


def positions(sheet: Sheet) -> list[str]:
    """The names of a bare table's columns and rows, as far as they have more than one bin."""
    columns = [f"col{number}" for number in _column_numbers(sheet)]
    rows = [f"row{row + 1}" for row in range(len(sheet))]
    return rows if len(rows) == 1 else columns if len(columns) == 1 else columns + rows


def has_position(sheet: Sheet, name: str) -> bool:
    """Is this a colN or rowN that the table has?"""
    found = _POSITION.fullmatch(name)
    if found is None:
        return False
    return int(found[2]) in (
        _column_numbers(sheet) if found[1].lower() == "col" else range(1, len(sheet) + 1)
    )


def at_position(sheet: Sheet, name: str, locator: str) -> Histogram:
    """Read colN or rowN."""
    number = int(name[3:])
    if name.lower().startswith("row"):
        columns = _without_totals(sheet, _value_columns(sheet))
        axis, order = _column_axis(sheet, columns)
        values = sheet.row(number - 1, columns)
        return from_contents(values[order], None, [axis], locator, notes=sheet.notes)
    values = sheet.numbers(_column_numbers(sheet)[number])
    if number > 2 and (edges := leading_edges(sheet)) is not None:
        note = "its first two columns were taken as edges, and every row as a bin in range"
        return from_contents(values, None, [Axis(edges)], locator, notes=[*sheet.notes, note])
    axis, order = _row_axis(sheet)
    return from_contents(values[order], None, [axis], locator, notes=sheet.notes)


def leading_edges(sheet: Sheet) -> Floats | None:
    """The edges, if the first two columns are bins that follow one another, and the table is not square."""
    if len(sheet.numeric) < 3 or len(sheet) in (1, len(sheet.numeric)) or sheet.words or any(sheet.header):
        return None
    low, high = map(sheet.numbers, sheet.numeric[:2])
    follow = (
        np.array_equal(low[1:], high[:-1]) and np.all(low < high) and np.isfinite([low[0], high[-1]]).all()
    )
    return np.append(low, high[-1]) if follow else None


def whole(sheet: Sheet, locator: str) -> Histogram:
    """All the numbers, as [row, column]; a single row or column is a spectrum."""
    columns = _matrix_columns(sheet)
    check_size([len(sheet), len(columns)], locator)
    (row_axis, rows), (column_axis, order) = _row_axis(sheet), _column_axis(sheet, columns)
    values, axes = sheet.matrix(columns)[rows][:, order], [row_axis, column_axis]
    if 1 in values.shape:
        values, axes = values.ravel(), [max(axes, key=len)]
    return from_contents(values, None, axes, locator, notes=sheet.notes)


def _matrix_columns(sheet: Sheet) -> list[int]:
    """The columns of a matrix's cells, without its margins: the rows' numbers, and their totals."""
    _refuse_spoilt_columns(sheet)
    columns = _without_totals(sheet, _value_columns(sheet))
    # Under a header such as `reco,0,1,2`, the first column numbers the rows.
    first, *others = (cells.looks_numeric(sheet.header[column]) for column in columns)
    if len(others) > 1 and all(others) and not first:
        columns = columns[1:]
    wrong_column = columns[-1] != sheet.numeric[-1] and not np.allclose(
        sheet.numbers(sheet.numeric[-1]), sheet.matrix(columns).sum(1), rtol=1e-3, atol=0
    )
    # A last row that is the sum has been dropped already.
    wrong_row = len(columns) > 1 and sheet.words and headings.is_total(sheet.text(sheet.words[0])[-1])
    if wrong_column or wrong_row:
        raise InputError(
            f"the totals in {sheet.file} are not the sums of its cells. Remove them, and give totals that "
            "include misses or fakes as --truth or --reco."
        )
    return columns


def _refuse_spoilt_columns(sheet: Sheet) -> None:
    """A matrix must not lose a column whose cells are mostly empty, or have a stray mark, as in `0.25;`."""
    for column in sorted(set(range(1, len(sheet.header))) - set(sheet.numeric)):
        heading = sheet.header[column]
        among_cells = not heading and column in sheet.words and column > sheet.numeric[0]
        has_numbers = among_cells and any(map(_STARTS_AS_A_NUMBER.match, sheet.text(column)))
        if has_numbers or cells.interval(heading) or heading.isdigit():
            sheet.numbers(column)  # which names the cell at fault


def transposed(sheet: Sheet) -> Sheet | None:
    """The same table with a column for each row, if its rows start with their names."""
    if len(sheet.words) != 1 or sheet.words[0] > sheet.numeric[0] or len(sheet) > 100_000:
        return None
    names = sheet.text(sheet.words[0])
    if any(map(cells.interval, names)) or len(set(names)) < len(names):
        return None
    text, columns = io.StringIO(), _without_totals(sheet, sheet.numeric)
    csv.writer(text, delimiter=sheet.delimiter, lineterminator="\n").writerows(map(sheet.text, columns))
    numbers = [column + 1 for column in columns]
    lines = text.getvalue().split("\n")[:-1]
    return Sheet(
        sheet.file, names, lines, numbers, sheet.delimiter, list(range(len(names))), [], unit="column"
    )


def _value_columns(sheet: Sheet) -> list[int]:
    indexed = any(sheet.header) and sheet.numeric[0] == 0 and headings.is_index(sheet.header[0])
    return sheet.numeric[1:] if indexed and len(sheet.numeric) > 1 else sheet.numeric


def _without_totals(sheet: Sheet, columns: list[int]) -> list[int]:
    """Along a row, a last column of totals is no bin."""
    return columns[:-1] if len(columns) > 2 and headings.is_total(sheet.header[columns[-1]]) else columns


def _column_numbers(sheet: Sheet) -> dict[int, int]:
    """The N of each colN.

    Columns of labels are counted, as one would on the page, but not an index or empty ones.
    """
    values = _value_columns(sheet)
    counted = sorted({*values, *sheet.words})
    return {number: column for number, column in enumerate(counted, 1) if column not in sheet.words}


def _row_axis(sheet: Sheet) -> tuple[Axis, Order]:
    if not sheet.words:
        return Axis.of_size(len(sheet)), _AS_WRITTEN
    return _axis(sheet, sheet.text(sheet.words[0]), sheet.header[sheet.words[0]])


def _column_axis(sheet: Sheet, columns: list[int]) -> tuple[Axis, Order]:
    names = [sheet.header[column] for column in columns]
    return (
        _axis(sheet, names, "")
        if all(map(cells.interval, names))
        else (Axis.of_size(len(names)), _AS_WRITTEN)
    )


def _axis(sheet: Sheet, labels: list[str], title: str) -> tuple[Axis, Order]:
    """Edges, where the labels are finite intervals; otherwise the labels are categories."""
    if not all(ends := [cells.interval(label) for label in labels]):
        return Axis.of_categories(labels, title), _AS_WRITTEN
    order = np.argsort(np.array(ends)[:, 0])
    (low, high), labels = np.array(ends)[order].T, [labels[index] for index in order]
    if (gaps := np.flatnonzero(low[1:] != high[:-1])).size:
        raise InputError(
            f"the bins {labels[gaps[0]]} and {labels[gaps[0] + 1]} of {sheet.file} don't meet. "
            "Keep the empty bins too: in pandas, with dropna=False."
        )
    edges = np.append(low, high[-1])
    return Axis(edges, title) if np.isfinite(edges).all() else Axis.of_categories(labels, title), order
