"""Text tables of every form.

`layout` finds the rows, `headings` and `binning` what they mean, and this names them.
"""

from __future__ import annotations

from functools import cached_property, partial

from hepbayes.errors import InputError
from hepbayes.histogram import Histogram
from hepbayes.io.contents import Contents, distinct
from hepbayes.io.tables import columns, grids, headings, layout
from hepbayes.io.tables.columns import Load

_WHOLE = "matrix"
_WHOLE_BESIDE_A_NAMESAKE = "*"  # where a column is called "matrix" too


class TableContents(Contents):
    """The histograms in a table.

    Besides the names that it lists, it answers to `matrix`, colN, rowN and rows' labels.
    """

    ignores_case = True

    def __init__(self, file: str, raw: bytes) -> None:
        super().__init__(file)
        self._sheets = layout.sheets(file, raw)
        self._sheet = self._sheets[0]
        self._bare = len(self._sheets) == 1 and grids.is_bare(self._sheet)
        named = list(filter(None, self._sheet.header))
        # With edges or errors among them, the numbers are not one grid.
        self._is_grid = len(self._sheets) == 1 and not (
            headings.edge_pairs(named) or any(map(headings.uncertainty, named))
        )

    def names(self, prefix: str = "") -> list[str]:
        if not self._bare:
            return list(self._columns)
        if self._rows and not any(self._sheet.header):
            return list(self._rows)
        positions = grids.positions(self._sheet)
        return positions if len(positions) == 1 else [_WHOLE, *positions]

    def kind(self, name: str) -> str | None:
        return None if self._find(name) is None else "table"

    def histogram(self, name: str, locator: str) -> Histogram:
        load = self._find(name)
        assert load is not None
        return load(locator)

    def sole_name(self, matrix: bool = False) -> str:
        names = self.names()
        if not names:
            raise InputError(
                f"{self.file} has no column of numbers besides those that place the bins. "
                "Add one with the bins' contents."
            )
        if not matrix and len(self._sheet.numeric) == 3 and grids.leading_edges(self._sheet) is not None:
            return "col3"
        if len(names) > 1 and self._is_grid and (matrix or self._bare):
            return _WHOLE if self._look_up(_WHOLE, self._columns) is None else _WHOLE_BESIDE_A_NAMESAKE
        return super().sole_name()

    def missing(self, name: str) -> InputError:
        for number, title in self._sheet.titles if self._bare else ():
            if name.lower() in title.lower():
                return InputError(
                    f"{self.file} has no {name!r}: line {number} was taken as a title, since it doesn't "
                    f"name each of the {len(self._sheet.header)} columns. "
                    "Check for blanks or commas in names and numbers."
                )
        for sheet in self._sheets:
            for column in sheet.words:
                if sheet.header[column].lower() == name.lower():
                    return InputError(
                        f"the column {name!r} of {self.file} holds text such as "
                        f"{next(filter(None, sheet.text(column)))[:40]!r}. Write one number in each cell, "
                        "and errors in a column of their own."
                    )
        return super().missing(name)

    @cached_property
    def _columns(self) -> dict[str, Load]:
        return (
            {}
            if self._bare
            else distinct(entry for sheet in self._sheets for entry in columns.histograms(sheet))
        )

    @cached_property
    def _rows(self) -> dict[str, Load]:
        sheet = grids.transposed(self._sheet) if self._is_grid else None
        return {} if sheet is None else distinct(columns.histograms(sheet))

    def _find(self, name: str) -> Load | None:
        if found := self._look_up(name, self._columns) or self._look_up(name, self._rows):
            return found
        if self._is_grid and name.lower() in (_WHOLE, _WHOLE_BESIDE_A_NAMESAKE):
            return partial(grids.whole, self._sheet)
        if self._is_grid and grids.has_position(self._sheet, name):
            return partial(grids.at_position, self._sheet, name)
        return None

    def _look_up(self, name: str, known: dict[str, Load]) -> Load | None:
        """Letter case doesn't matter, unless two names differ only by it."""
        if name in known:
            return known[name]
        alike = [other for other in known if other.lower() == name.strip().lower()]
        if len(alike) > 1:
            raise InputError(
                f"{self.file} has both {alike[0]!r} and {alike[1]!r}. Spell {name!r} as one of them."
            )
        return known[alike[0]] if alike else None
