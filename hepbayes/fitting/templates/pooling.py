"""Templates at any value of a numeric label, from those on its grid.

Once the data outweigh one template, each grid point's own noise decides Eq. 3.2. So the normalised templates
are regressed on the label, bin by bin or by morphing, in whichever way best predicts a point left out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.fitting.templates.binwise import MOST_EVENTS, Binwise
from hepbayes.fitting.templates.morphing import Morphing, is_movable
from hepbayes.fitting.templates.regression import Regression, locate, pchip
from hepbayes.fitting.templates.trials import Shapes, Trials
from hepbayes.histogram import Axis

# The bandwidth that predicts best leaves a bias as large as the noise, which no error would include.
UNDERSMOOTHING = 0.75

# Squared prediction errors, over those that independent noise explains. Below the first the templates
# share their events. Above the second they must not be smoothed.
SHARED, BIASED = 0.4, 2.5
# Interpolation is no use if it leaves this much of the squared difference between neighbours unexplained.
UNRELATED = 0.2
# Morphing is slower and less smooth. It is not tried while the squared error is within the first factor of
# the templates' own noise, and must bring that error down by the second.
GOOD_ENOUGH, CLEARLY_BETTER = 1.5, 0.8
# Templates within this Hellinger distance (of √2 at most) leave no room for a peak between them.
OVERLAPPING = 0.9
# This resolves a peak that moves by 200 times its width in one grid step.
MOST_DIVISIONS = 4


class Pool(Protocol):
    """A family of templates as a function of its label."""

    @property
    def method(self) -> str:
        """One of "pooled", "morphed", "interpolated" and "grid"."""

    def divisions(self) -> int:
        """How often each grid step must be cut in three, so that no peak can hide between two values."""

    def at(self, values: Floats) -> tuple[Floats, Floats]:
        """Return sumw and sumw2 as [value, *bins], up to half a cell beyond the grid's ends."""


def pool(values: Floats, sumw: Floats, sumw2: Floats, axes: Sequence[Axis]) -> Pool:
    """Choose how to predict a template at any value, from [point, *bins] templates at rising `values`."""
    grid = np.asarray(values, dtype=float)
    nearest = _Nearest(grid, sumw, sumw2)
    if len(grid) < 2 or not (sumw > 0).any():
        return nearest
    family = Binwise(grid, sumw, sumw2)
    if len(grid) == 2:
        # Nothing can be left out. Mixing two templates is right only while they are much alike.
        alike = np.abs(family.shapes[0] - family.shapes[1]).sum() < 0.4
        return _Curve(family, family, family.interpolation) if alike else nearest

    trials = Trials(family)
    best = trials.best(family)
    # A grid much finer than the bins has no peak that jumps.
    movable = family.normalised and any(is_movable(axis) and len(grid) < 4 * len(axis) for axis in axes)
    if movable and best.error > GOOD_ENOUGH * trials.own_noise:
        morphed = trials.best(Morphing(family.shapes, family.events, axes))
        best = morphed if morphed.error < CLEARLY_BETTER * best.error else best

    misfit = best.error / best.noise
    if misfit > BIASED:
        if best.error - best.noise > UNRELATED * trials.neighbour_difference():
            return nearest
        # A point left out doubles the gap, which makes the error at least eight times what it is in use.
        shared = trials.means_agree(axes)
        return _Curve(family, best.shapes, family.interpolation, shared, midway_misfit=misfit / 64)
    regression = best.regression
    if regression.bandwidth is not None:
        regression = replace(regression, bandwidth=UNDERSMOOTHING * regression.bandwidth)
    return _Curve(family, best.shapes, regression, shared=misfit < SHARED or trials.means_agree(axes))


class _Curve:
    """A family's regressed shape times its interpolated total.

    Midway between grid points, the interpolation's own error adds `midway_misfit` times the variance.
    """

    def __init__(
        self,
        family: Binwise,
        shapes: Shapes,
        regression: Regression,
        shared: bool = False,
        midway_misfit: float = 0.0,
    ) -> None:
        self._family, self._shapes, self._regression = family, shapes, regression
        self._shared, self._midway_misfit = shared, midway_misfit
        smoothed = regression.bandwidth is not None and not shared
        self.method = "morphed" if shapes is not family else "pooled" if smoothed else "interpolated"
        self._log_totals = np.log(family.totals)
        if smoothed:
            # Totals that follow a cross-section are pooled too. Those of samples of arbitrary size are not.
            logs = self._log_totals[:, None]
            pooled = regression.predict(family.grid, logs, logs)[0][:, 0]
            if np.mean((pooled - self._log_totals) ** 2 * family.events) < 2:
                self._log_totals = pooled

    def divisions(self) -> int:
        if self.method != "morphed":
            return 0
        # Hellinger distances add up along the label only while each template overlaps the next.
        grid = self._family.grid
        for done in range(MOST_DIVISIONS):
            positions = np.linspace(0, len(grid) - 1, 3 ** (done + 1) * (len(grid) - 1) + 1)
            values = np.interp(positions, np.arange(len(grid)), grid)
            shapes, variances = self._shapes.predict(self._regression, values)
            roots = np.sqrt(shapes)
            # In large samples a smaller distance counts too: the peak may stand on a pedestal.
            near = min(OVERLAPPING, (0.1 + 2 * shapes.shape[1] * variances.sum(1).max()) ** 0.5)
            direct = np.linalg.norm(np.diff(roots[::3], axis=0), axis=1)
            along = np.linalg.norm(np.diff(roots, axis=0), axis=1).reshape(-1, 3).sum(1)
            if ((direct < near) | (direct > 0.75 * along)).all():
                return done
        return MOST_DIVISIONS

    def at(self, values: Floats) -> tuple[Floats, Floats]:
        family, values = self._family, np.asarray(values, dtype=float)
        shapes, variances = self._shapes.predict(self._regression, values)
        left, fraction = locate(family.grid, values)
        share = np.clip(fraction, 0, 1)[:, None]
        if self._shared:
            # Averaging the same events gains nothing: restore one template's variance.
            single = (1 - share) / family.events[left, None] + share / family.events[left + 1, None]
            variances *= single / (variances.sum(1, keepdims=True) + 1 / MOST_EVENTS)
        variances *= 0.0 if family.exact else 1 + self._midway_misfit * (4 * share * (1 - share)) ** 2
        totals = np.exp(pchip(family.grid, self._log_totals, values))[:, None]
        return (shapes * totals).reshape(-1, *family.bins), (variances * totals**2).reshape(-1, *family.bins)


@dataclass(frozen=True, eq=False)
class _Nearest:
    """Templates that don't predict each other: each stands for its whole cell."""

    grid: Floats
    sumw: Floats
    sumw2: Floats
    method: str = "grid"

    def divisions(self) -> int:
        return 0

    def at(self, values: Floats) -> tuple[Floats, Floats]:
        nearest = np.searchsorted((self.grid[1:] + self.grid[:-1]) / 2, values)
        return self.sumw[nearest], self.sumw2[nearest]
