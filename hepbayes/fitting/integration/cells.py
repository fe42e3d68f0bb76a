"""The models as cells of the labels' space, divided until they resolve the posterior.

An alternative is one cell. A quantity's grid point starts as the cell that reaches halfway to its neighbours,
the end cells mirrored, so that a uniform grid gives Eq. 3.2. Cells divide into three, which keeps each grid
point a cell's centre. The midpoint rule is all but exact once the cells are as narrow as the posterior.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.errors import UsageError
from hepbayes.fitting.specification import Label, Point, Specification

# The posterior is resolved if its deviation is at least this many cells, or after this many divisions.
RESOLVED = 0.8
MOST_DIVISIONS = 9
# Cells this far below the best of their alternative, in log probability, are not divided.
NEGLIGIBLE = 10.0


class Cell(NamedTuple):
    """The grid's `model`th point, or a part of its cell. `extents` has the (low, high) of each quantity."""

    model: int
    point: Point
    extents: dict[int, tuple[float, float]]


class Grid:
    """The cells of a specification's labels, and their prior."""

    def __init__(self, spec: Specification) -> None:
        self.labels, self.points = spec.labels, spec.grid
        self.quantities = [place for place, label in enumerate(spec.labels) if label.continuous]
        self._weights = [_weights(label) for label in spec.labels]

    def cells(self) -> list[Cell]:
        """One cell for each model."""
        extents = {place: _extents(self.labels[place]) for place in self.quantities}
        return [
            Cell(model, point, {place: extents[place][float(point[place])] for place in self.quantities})
            for model, point in enumerate(self.points)
        ]

    def pinned(self, cells: Sequence[Cell]) -> list[Cell]:
        """Extra cells, at the value between grid points that a prior fixes."""
        extra: list[Cell] = []
        for place in self.quantities:
            if self.labels[place].prior.kind == "fixed":
                (value,) = self.labels[place].prior.parameters
                extra += [
                    cell._replace(point=_with(cell.point, place, value))
                    for cell in (*cells, *extra)
                    if cell.extents[place][0] <= value < cell.extents[place][1] and cell.point[place] != value
                ]
        return extra

    def log_priors(self, cells: Sequence[Cell]) -> Floats:
        """Each label's part of the log prior mass, not normalised, as [label, cell]."""
        masses = np.empty((len(self.labels), len(cells)))
        for place, label in enumerate(self.labels):
            if not label.continuous:
                masses[place] = [self._weights[place][cell.point[place]] for cell in cells]
                continue
            values = np.array([cell.point[place] for cell in cells])
            if label.prior.kind == "fixed":
                masses[place] = np.where(values == label.prior.parameters[0], 0.0, -np.inf)
                continue
            low, high = np.clip(np.array([cell.extents[place] for cell in cells]).T, *label.prior.support)
            with np.errstate(divide="ignore"):
                masses[place] = np.log(high - low) + label.prior.log_density(np.clip(values, low, high))
        if not np.isfinite(masses.sum(0)).any():
            priors = ", ".join(f"{label.name}={label.prior}" for label in self.labels)
            raise UsageError(f"the priors {priors} leave no model. Widen them to where there are templates.")
        return masses

    def unresolved(self, cells: Sequence[Cell], log_mass: Floats, smooth: Collection[int]) -> list[int]:
        """The quantities among `smooth` along which the posterior is narrower than its cells."""
        mass = np.exp(log_mass - log_mass.max())
        places = []
        for place in smooth:
            values = np.array([cell.point[place] for cell in cells])
            widths = np.array([cell.extents[place][1] - cell.extents[place][0] for cell in cells])
            line = numbered(_with(cell.point, place, 0.0) for cell in cells)
            centres = np.bincount(line, mass * values) / (np.bincount(line, mass) + 1e-300)
            if mass @ (values - centres[line]) ** 2 < RESOLVED**2 * (mass @ widths**2):
                places.append(place)
        return places

    def worth_dividing(self, cells: Sequence[Cell], log_mass: Floats) -> list[int]:
        """The cells near the peak of each alternative, which a coarse grid may have missed by far."""
        alternatives = defaultdict(list)
        for index in np.argsort(-log_mass, kind="stable").tolist():
            point = cells[index].point
            alternatives[tuple(v for p, v in enumerate(point) if p not in self.quantities)].append(index)
        return [
            index
            for ranked in alternatives.values()
            for rank, index in enumerate(ranked)
            if log_mass[index] > -np.inf
            and (rank < 3 ** len(self.quantities) or log_mass[index] > log_mass[ranked[0]] - NEGLIGIBLE)
        ]


def divide(cell: Cell, place: int) -> tuple[Cell, Cell, Cell]:
    """The middle of a cell along one label, which keeps its point, and the two sides."""
    (low, high), value = cell.extents[place], float(cell.point[place])
    left, right = value + (low - value) / 3, value + (high - value) / 3

    def part(centre: float, extent: tuple[float, float]) -> Cell:
        return Cell(cell.model, _with(cell.point, place, centre), {**cell.extents, place: extent})

    return (
        part(value, (left, right)),
        part((low + left) / 2, (low, left)),
        part((right + high) / 2, (right, high)),
    )


def numbered(keys: Iterable[object]) -> list[int]:
    """0, 1, 2, … for the distinct keys, in the order in which they come."""
    numbers: dict[object, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def _with(point: Point, place: int, value: float) -> Point:
    return (*point[:place], value, *point[place + 1 :])


def _extents(label: Label) -> dict[float, tuple[float, float]]:
    values = [float(value) for value in label.values]
    padded = [2 * values[0] - values[1], *values, 2 * values[-1] - values[-2]]
    return {value: ((padded[i] + value) / 2, (value + padded[i + 2]) / 2) for i, value in enumerate(values)}


def _weights(label: Label) -> dict[float | str, float]:
    """The log prior of each alternative."""
    weights = label.weights or [1.0] * len(label.values)
    logs = np.array([math.log(weight) for weight in weights])
    if label.prior.kind != "flat" and not label.continuous:
        values = np.array(label.values, dtype=float)
        low, high = label.prior.support
        logs += np.where((low <= values) & (values <= high), label.prior.log_density(values), -np.inf)
    return dict(zip(label.values, logs.tolist(), strict=True))
