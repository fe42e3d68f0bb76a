"""Judge the ways to predict a family's templates, by leaving one grid point out at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.fitting.templates.binwise import MOST_EVENTS, Binwise
from hepbayes.fitting.templates.morphing import is_movable
from hepbayes.fitting.templates.regression import Regression
from hepbayes.histogram import Axis

# Bandwidths to try, in grid steps.
BANDWIDTHS = (1.0, 1.5, 2.2, 3.3, 5.0, 7.5, 11.0, 17.0, 25.0, 40.0)
# On a longer grid, only so many points are left out in turn.
MOST_TRIALS = 48


class Shapes(Protocol):
    """A way to predict normalised templates, as [target, bin], and their variances."""

    def predict(
        self, regression: Regression, targets: Floats, *, omit: bool = False
    ) -> tuple[Floats, Floats]: ...


class Trial(NamedTuple):
    """A way to predict, its squared error on the points left out, and what noise alone would make that."""

    shapes: Shapes
    regression: Regression
    error: float
    noise: float


class Trials:
    """Leaves out each inner grid point in turn, and measures all predictions of it with the same χ²."""

    def __init__(self, family: Binwise) -> None:
        self._family, inner = family, len(family.grid) - 2
        self._points = points = np.linspace(1, inner, min(inner, MOST_TRIALS)).round().astype(np.intp)
        self._observed = family.shapes[points]
        variances = family.variances + np.abs(family.shapes) / MOST_EVENTS
        # A bin's own variance is too noisy a measure, and none at all where the bin is empty.
        unit = (variances[points - 1] + variances[points] + variances[points + 1]) / 3
        event = unit.sum(1, keepdims=True)
        unit += event * np.maximum(event, 0.01 / unit.shape[1])
        self._weights = np.divide(1, unit, out=np.zeros_like(unit), where=unit > 0)
        self.own_noise = self._noise(variances[points])

    def best(self, shapes: Shapes) -> Trial:
        """Widen the bandwidth for as long as it helps."""
        family = self._family
        best = self._run(shapes, family.interpolation)
        # In half octaves, samples of the same size weigh the same, whatever their Poisson noise.
        octaves = np.log2(family.events)
        octaves = (2 * (octaves - octaves.mean())).round() / 2
        precision = np.minimum(2 ** (octaves - octaves.min()), 1e4)
        for bandwidth in () if family.exact else BANDWIDTHS:
            trial = self._run(shapes, replace(family.interpolation, precision=precision, bandwidth=bandwidth))
            best = min(best, trial, key=lambda t: t.error)
            if trial.error > 1.05 * best.error or bandwidth > len(family.grid):
                break
        return best

    def neighbour_difference(self) -> float:
        """The squared error of taking the next grid point's template."""
        shapes = self._family.shapes
        return (self._error(shapes[self._points - 1]) + self._error(shapes[self._points + 1])) / 2

    def means_agree(self, axes: Sequence[Axis]) -> bool:
        """Whether the templates' means along an axis scatter far less than independent samples would.

        One sample that was shifted to each value has such means, though its bins look independent.
        """
        family = self._family
        if len(self._points) < 3 or family.exact or not family.normalised:
            return False
        for axis, index in zip(axes, np.indices(family.bins), strict=True):
            if is_movable(axis):
                centres = ((axis.edges[1:] + axis.edges[:-1]) / 2)[index.ravel()]
                means = (family.shapes @ centres)[:, None]
                variances = (family.variances * (centres - means) ** 2).sum(1, keepdims=True)
                guess, noise = family.interpolation.predict(
                    family.grid[self._points], means, variances, omit=True
                )
                # Independent means come this close once in six.
                close = (guess - means[self._points]) ** 2 < 0.045 * (noise + variances[self._points])
                if close.sum() >= min(1.5 + 0.5 * len(close), len(close)):
                    return True
        return False

    def _run(self, shapes: Shapes, regression: Regression) -> Trial:
        predicted, variances = shapes.predict(regression, self._family.grid[self._points], omit=True)
        return Trial(shapes, regression, self._error(predicted), self.own_noise + self._noise(variances))

    def _error(self, predicted: Floats) -> float:
        return float(np.vdot(self._weights, (predicted - self._observed) ** 2))

    def _noise(self, variances: Floats) -> float:
        if self._family.normalised:
            # Shares are multinomial, which matters where a few bins hold most events.
            of_total = variances.sum(1, keepdims=True)
            variances = variances * (1 - 2 * self._observed) + self._observed**2 * of_total
        return max(float(np.vdot(self._weights, variances)), 1e-30)
