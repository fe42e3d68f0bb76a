"""A term's templates at any values of its labels: looked up for alternatives, pooled along quantities."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.fitting.specification import Label, Point, Term
from hepbayes.fitting.templates.pooling import Pool, pool
from hepbayes.histogram import Axis

Templates = dict[Point, tuple[Floats, Floats]]


@dataclass(eq=False)
class Lookup:
    """Pools along each of `quantities` in turn. `methods` collects how that was done, for each label."""

    term: Term
    axes: Sequence[Axis]
    quantities: Mapping[str, Label]
    methods: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    _pools: dict[tuple[int, Point], Pool] = field(default_factory=dict)

    def at(self, points: Collection[Point]) -> tuple[Floats, Floats]:
        """sumw and sumw2, as [point, *bins]."""
        term = self.term
        if not term.labels:
            return term.sumw, term.sumw2
        templates = dict(zip(term.points, zip(term.sumw, term.sumw2, strict=True), strict=True))
        for place, name in enumerate(term.labels):
            if name in self.quantities:
                templates = self._along(templates, place, sorted({float(point[place]) for point in points}))
        sumw, sumw2 = zip(*(templates[point] for point in points), strict=True)
        return np.array(sumw), np.array(sumw2)

    def divisions(self, label: str) -> int:
        """The most that a pool along this label asks for, among those used so far."""
        pools = (each for (place, _), each in self._pools.items() if self.term.labels[place] == label)
        return max((each.divisions() for each in pools), default=0)

    def _along(self, templates: Templates, place: int, wanted: list[float]) -> Templates:
        """Replace the grid of one label by the wanted values, as far as each line of templates reaches."""
        label = self.quantities[self.term.labels[place]]
        grid, targets = np.array(label.values), np.array(wanted)
        cells = grid[np.searchsorted((grid[1:] + grid[:-1]) / 2, targets)]
        result: Templates = {}
        for line in lines(templates, place):
            values = np.array([point[place] for point in line])
            reached = targets[(cells >= values[0]) & (cells <= values[-1])]
            if not len(reached):
                continue
            if (place, line[0]) not in self._pools:
                sumw, sumw2 = map(np.array, zip(*(templates[point] for point in line), strict=True))
                self._pools[place, line[0]] = pool(values, sumw, sumw2, self.axes)
            pooled = self._pools[place, line[0]]
            self.methods[label.name].add(pooled.method)
            for value, *template in zip(reached.tolist(), *pooled.at(reached), strict=True):
                result[(*line[0][:place], value, *line[0][place + 1 :])] = (template[0], template[1])
        return result


def lines(points: Collection[Point], place: int) -> list[list[Point]]:
    """The points, in runs along which only the label at `place` changes, rising."""
    runs = defaultdict(list)
    for point in sorted(points, key=lambda point: point[place]):
        runs[point[:place] + point[place + 1 :]].append(point)
    return list(runs.values())
