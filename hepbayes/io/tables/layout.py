"""Finding the table in a text: its header and its rows, among titles, units, notes and totals."""

from __future__ import annotations

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from hepbayes.errors import InputError
from hepbayes.histogram import MAX_BINS
from hepbayes.io.tables import cells, headings, lines
from hepbayes.io.tables.sheet import Sheet

MAX_CELLS = 2 * MAX_BINS

# How many lines at each end are looked at to find the table's shape.
_SAMPLE = 30
# How many columns are looked at to tell a row of numbers from a row of words.
_MOST_COLUMNS = 1000
_NO_VALUE = re.compile(r"n/?a|null|none|\?|#[A-Z/0]+[!?]?", re.IGNORECASE)
_UNIT = re.compile(
    r"|[-–]|\[.*\]|\(.*\)|[kMGT]?eV(?:/c\^?[2²]?)?|[pf]b|rad|[cm]m|%|events?|counts?", re.IGNORECASE
)

Row = list[str]


@dataclass(frozen=True)
class _Shape:
    """The usual number of cells in a row of numbers, and the columns where numbers are usual."""

    delimiter: str
    width: int
    numeric: list[int]

    def share(self, row: Row) -> float:
        """How much of a row is values, or stands in for one, where values belong."""
        if row and all(cell in ("-", "–") for cell in row):  # a spreadsheet's zeros, or missing values
            return 0.5
        columns = self.numeric[:_MOST_COLUMNS]
        found = (row[column] for column in columns if column < len(row))
        return sum(cells.looks_numeric(cell) or bool(_NO_VALUE.fullmatch(cell)) for cell in found) / len(
            columns
        )

    def could_be_header(self, row: Row) -> bool:
        """Has a row a name over most columns of numbers? Blanks split a title into any number of cells."""
        if self.delimiter == cells.BLANKS and len(row) != self.width and not headings.names_bins(row):
            return False
        named = sum(column == 0 or (column < len(row) and bool(row[column])) for column in self.numeric)
        return 2 * named > len(self.numeric) and (len(row) > 1 or self.numeric == [0])


def sheets(file: str, raw: bytes) -> list[Sheet]:
    """The tables in a file: one, or one for each block of a HEPData export."""
    text = raw.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(
            f"{file} is not a ROOT file, JSON or UTF-8 text. If it is a table, save it as CSV in UTF-8."
        )
    try:
        found = [_sheet(file, block) for block in lines.blocks(text)]
    except csv.Error as error:
        raise InputError(f"{file} is not a table: {error}.") from None
    if not found:
        raise InputError(f"{file} is empty but for comments and blank lines.")
    return found


def _sheet(file: str, block: lines.Block) -> Sheet:
    delimiter = cells.separator(block.lines[-_SAMPLE:])
    texts = [line.partition(" # ")[0] for line in block.lines] if delimiter == cells.BLANKS else block.lines
    shape = _shape(_split(texts[-_SAMPLE:], delimiter), delimiter)
    if len(texts) * shape.width > MAX_CELLS:
        raise InputError(f"{file} has more than {MAX_CELLS:,} cells, which is the limit for a table.")
    head = _split(texts[:_SAMPLE], delimiter)
    shares = [shape.share(row) for row in head] if shape.numeric else [0.0]
    if not any(shares):
        raise InputError(
            f"{file} has no rows of numbers: the last starts with {texts[-1][:40]!r}. "
            "A table has a header and one row for each bin, with one number in each cell."
        )

    anchor = shares.index(max(shares))
    comments = [text for number, text in block.comments if number < block.numbers[anchor]]
    header, first = _header(head, shares, _comment_rows(comments[-_SAMPLE:], shape), shape)
    if not header:
        _refuse_numbered_columns(head[first:], shape, f"line {block.numbers[first]} of {file}")
    is_header = [row == header for row in head[:first]]
    kept = _body(texts, first, set(compress(texts, is_header)), shape)
    if not kept:
        raise InputError(f"{file} has a header, but no rows under it.")

    body, numbers = [texts[index] for index in kept], [block.numbers[index] for index in kept]
    titles = [(block.numbers[index], texts[index]) for index in range(first) if not is_header[index]]
    header = _headings(header, shape)
    numeric, words = _kinds_of_column(body, len(header), shape)
    return _without_total(Sheet(file, header, body, numbers, delimiter, numeric, words, titles=titles))


def _body(texts: list[str], first: int, headers: set[str], shape: _Shape) -> list[int]:
    """The lines that are rows. Tables that were joined end to end repeat their header."""
    kept = [index for index in range(first, len(texts)) if texts[index] not in headers]
    while len(kept) > 1 and _is_note(_split([texts[kept[-1]]], shape.delimiter)[0], shape):
        kept.pop()
    return kept


def _kinds_of_column(body: list[str], width: int, shape: _Shape) -> tuple[list[int], list[int]]:
    """The columns of numbers, and those of words."""
    numeric = [column for column in shape.numeric if column < width] or [0]
    rows = _split(body[:_SAMPLE], shape.delimiter)
    filled = {column for row in rows for column, cell in enumerate(row[:width]) if cell}
    return numeric, sorted(filled - set(numeric))


def _split(texts: list[str], delimiter: str) -> list[Row]:
    """Rows without the empty cells that pad them."""
    rows = list(cells.split(texts, delimiter))
    for row in rows:
        while row and not row[-1]:
            row.pop()
    return rows


def _shape(rows: list[Row], delimiter: str) -> _Shape:
    found = [
        (len(row), [column for column, cell in enumerate(row) if cells.looks_numeric(cell)]) for row in rows
    ]
    found = [(length, columns) for length, columns in found if columns]
    # A title such as "Run 2 data" has a number too, so a row counts for its share of them.
    widths: dict[int, float] = {}
    for length, columns in found:
        widths[length] = widths.get(length, 0.0) + len(columns) / length
    width = max(widths, key=lambda length: (widths[length], length), default=0)
    usual = [columns for length, columns in found if length == width]
    votes = Counter(column for columns in usual for column in columns)
    return _Shape(
        delimiter, width, sorted(column for column, count in votes.items() if 2 * count >= len(usual))
    )


def _comment_rows(comments: list[str], shape: _Shape) -> list[Row]:
    """Comments with a name for each column, as `numpy.savetxt` writes its header."""
    bare = [re.sub(r"#+ *", "", text, count=1) for text in comments if "#:" not in text[:3]]
    delimiters = dict.fromkeys((cells.BLANKS, ",", shape.delimiter))  # the last that fits is taken
    rows = [_split([text], each)[0] for text in bare for each in delimiters]
    # ROOT heads a column of errors even where it writes none.
    return [
        row
        for row in rows
        if shape.share(row) < 1
        and (len(row) == shape.width or (len(row) == shape.width + 1 and row[-1] == "ey"))
    ]


def _header(rows: list[Row], shares: list[float], comments: list[Row], shape: _Shape) -> tuple[Row, int]:
    """The header, which is empty if there is none, and the index of the first row under it."""
    anchor = first = shares.index(max(shares))
    # Rows with a bad cell must not pass for titles, or a bin would vanish.
    while first and shares[first - 1] >= 0.5 and not headings.names_bins(rows[first - 1]):
        first -= 1
    if first and _lacks_corner(rows[first - 1], rows[first:], shape):
        return ["", *rows[first - 1]], first
    if first > 1 and _names_both_axes(rows[first - 2], rows[first - 1], shape):
        return [*rows[first - 1], *rows[first - 2][1:]], first
    candidates = [(row, 0) for row in comments]
    candidates += [(row, index + 1) for index, row in enumerate(rows[:first]) if shape.could_be_header(row)]
    candidates = [each for each in candidates if shape.share(each[0]) < 0.5 or headings.names_bins(each[0])]
    # Under a full header, a row that is not all numbers is a bad row, not a second header.
    if _has_numbers_for_names(rows[first:], shape) and all(len(row) < shape.width for row, _ in candidates):
        return rows[first], first + 1
    if not candidates:
        ragged = first and all(map(cells.looks_numeric, filter(None, rows[first - 1])))
        return [], first - bool(ragged)  # the sheet will report that row
    header, start = max(reversed(candidates), key=lambda each: _plausibility(each[0]))
    return header, next(
        index for index in range(start, anchor + 1) if index >= first or (start and shares[index])
    )


def _plausibility(header: Row) -> tuple[bool, bool]:
    """The nearest row of words is the header, unless it gives units or another names the bins."""
    return headings.names_bins(header), not all(map(_UNIT.fullmatch, header))


def _lacks_corner(header: Row, rows: list[Row], shape: _Shape) -> bool:
    """R, and pandas when it prints, put no heading over the rows' names."""
    if shape.delimiter == "," or len(header) != shape.width - 1 or not all(rows):
        return False
    firsts = [row[0] for row in rows]
    counted = any(firsts == [str(start + index) for index in range(len(rows))] for start in (0, 1))
    return bool(cells.interval(firsts[0])) or (
        counted and shape.width > 2 and not headings.is_index(header[0])
    )


def _names_both_axes(header: Row, below: Row, shape: _Shape) -> bool:
    """A pivot table has the name of its columns in the corner, and that of its rows on the next line."""
    bins = [bool(cells.interval(cell)) or cells.looks_numeric(cell) for cell in header]
    return len(below) == 1 and len(header) == shape.width > 2 and all(bins[1:]) and not bins[0]


def _has_numbers_for_names(rows: list[Row], shape: _Shape) -> bool:
    """Is the first row a header such as `data,165,170`, `bin,165,170`, or pandas' `,0,1,2`?"""
    if len(rows) < 2 or not rows[0] or not rows[1] or not shape.could_be_header(rows[0]):
        return False
    corner, below = rows[0][0], rows[1][0]
    if cells.interval(below) and corner.isidentifier():  # pandas heads a series without a name with 0
        return True
    if _counts_columns(rows[0], shape) and all("." in cell for row in rows[1:] for cell in row):
        return True
    if headings.is_index(corner) and below:
        from_pandas = rows[0][1:] == list(map(str, range(len(rows[0]) - 1))) or below in ("0", "1")
        return shape.numeric[0] > 0 or bool(corner) or (from_pandas and below.isdigit())
    words = [rows[0][column] for column in shape.numeric if column < len(rows[0])]
    words = [cell for cell in words if not cells.looks_numeric(cell)]
    return bool(words) and all(word.isidentifier() and not _NO_VALUE.fullmatch(word) for word in words)


def _counts_columns(row: Row, shape: _Shape) -> bool:
    """Is this 0,1,2,…, which pandas writes over columns without names?"""
    return shape.delimiter != cells.BLANKS and len(row) > 2 and row == list(map(str, range(shape.width)))


def _refuse_numbered_columns(rows: list[Row], shape: _Shape, where: str) -> None:
    """A first row 0,1,2 is in doubt, unless it is the bin from 0 to 1 and the next goes on from there."""
    if len(rows) > 1 and _counts_columns(rows[0], shape) and rows[1][:1] != ["1"]:
        raise InputError(
            f"{where} is 0,1,2,…, which may be pandas' header or a row of numbers. "
            "Name the columns, or save the table with its index."
        )


def _headings(header: Row, shape: _Shape) -> Row:
    """A heading for each column.

    Columns of text may go without; a column of numbers then shows a broken row.
    """
    width = shape.width if not header or max(shape.numeric) < len(header) else len(header)
    tidy = [" ".join(heading.removeprefix("# ").split()) for heading in header]
    return tidy + [""] * (width - len(tidy))


def _is_note(row: Row, shape: _Shape) -> bool:
    """Words under the table, such as its source.

    In a table of one column they can't be told from a bad cell.
    """
    filled = [cell for cell in row if cell]
    if (
        shape.width == 1
        or not filled
        or shape.share([filled[0]] * shape.width)
        or headings.is_total(filled[0])
    ):
        return False
    sentence = len(filled) == 1 and " " in filled[0] and not cells.interval(filled[0])
    return sentence or (shape.numeric[0] == 0 and shape.share(row) < 0.5)


def _without_total(sheet: Sheet) -> Sheet:
    """Drop a last row that is labelled as the sum of the others, and is."""
    last = next(cells.split(sheet.lines[-1:], sheet.delimiter))
    if len(sheet) < 2 or not headings.is_total(next(filter(None, last), "")):
        return sheet
    note = f"line {sheet.line_numbers[-1]} was left out, as the total of the others"
    rest = replace(sheet, lines=sheet.lines[:-1], line_numbers=sheet.line_numbers[:-1], notes=[note])
    for column in (column for column in sheet.numeric if column < len(last)):
        totals = [total for mark in ".," if (total := cells.number(last[column], mark)) is not None]
        if totals and np.isclose(totals, rest.numbers(column).sum(), rtol=1e-3, atol=0).any():
            return rest
    return sheet
