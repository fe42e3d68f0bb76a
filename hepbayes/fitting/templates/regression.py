"""Smooth curves through values on a label's grid, which need not be even."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hepbayes.arrays import Floats, Ints

# Targets are taken this many at a time, with only the grid points within so many bandwidths of them.
BLOCK = 128
REACH = 8.0

# Some of the targets, the grid points in their reach, and the weights [target, point].
Block = tuple[Ints, slice, Floats]


@dataclass(frozen=True, eq=False)
class Regression:
    """A local polynomial in the label, weighted by the grid points' `precision` and a Gaussian kernel.

    The bandwidth is in grid steps, so it widens where the grid is sparse. Without one, the kernel has a pole,
    and the curve passes through every point (moving least squares).
    """

    grid: Floats
    precision: Floats
    degree: int
    bandwidth: float | None = None

    def predict(
        self, targets: Floats, values: Floats, variances: Floats, *, omit: bool = False
    ) -> tuple[Floats, Floats]:
        """Regress [point, column] values, and propagate their independent variances.

        With `omit` the targets are grid points, and each is predicted from the others.
        """
        mean, variance = (
            np.empty((len(targets), values.shape[1])),
            np.empty((len(targets), variances.shape[1])),
        )
        for rows, points, weights in self._blocks(targets, omit):
            mean[rows], variance[rows] = weights @ values[points], weights**2 @ variances[points]
        return mean, variance

    def overshoot(self) -> float:
        """The most that a prediction midway between grid points can magnify the values' errors."""
        middles = (self.grid[1:] + self.grid[:-1]) / 2
        return max(float(np.abs(weights).sum(1).max()) for _, _, weights in self._blocks(middles, omit=False))

    def _blocks(self, targets: Floats, omit: bool) -> Iterable[Block]:
        if max(len(self.grid), len(targets)) > BLOCK:
            return self._each_block(targets, omit)
        arrays = (np.asarray(array, float).tobytes() for array in (self.grid, self.precision, targets))
        return _remembered(*arrays, self.degree, self.bandwidth, omit)

    def _each_block(self, targets: Floats, omit: bool) -> Iterator[Block]:
        left, fraction = locate(self.grid, targets)
        position, reach = left + fraction, REACH * (self.bandwidth or 1)
        order = np.argsort(position)
        for start in range(0, len(order), BLOCK):
            rows = order[start : start + BLOCK]
            points = slice(max(int(position[rows[0]] - reach), 0), int(position[rows[-1]] + reach) + 1)
            steps = np.arange(len(self.grid))[points] - position[rows, None]
            kernel = self.precision[points] * np.exp(-0.5 * (steps / (self.bandwidth or 1)) ** 2)
            if self.bandwidth is None:
                kernel /= steps**2 + 1e-20
            if omit:
                kernel[steps == 0] = 0
            step = np.diff(self.grid)[left[rows], None]
            degree = min(self.degree, len(self.grid) - 1 - omit)
            yield rows, points, _fit_weights((self.grid[points] - targets[rows, None]) / step, kernel, degree)


@lru_cache(maxsize=32)
def _remembered(
    grid: bytes, precision: bytes, targets: bytes, degree: int, bandwidth: float | None, omit: bool
) -> list[Block]:
    """The weights don't depend on the values, so every toy and every channel asks for the same ones."""
    regression = Regression(np.frombuffer(grid), np.frombuffer(precision), degree, bandwidth)
    return list(regression._each_block(np.frombuffer(targets), omit))


def _fit_weights(offsets: Floats, kernel: Floats, degree: int) -> Floats:
    """The weights that give a weighted least-squares polynomial's value at offset 0, for each row.

    Orthogonal polynomials, from their three-term recurrence, stay accurate where normal equations would not.
    """
    weights = np.zeros_like(kernel)
    # The first column follows each polynomial at offset 0, and takes no part in the fit.
    offsets = np.concatenate([weights[:, :1], offsets], axis=1)
    kernel = np.concatenate([weights[:, :1], kernel], axis=1)
    previous, current, previous_norm = np.zeros_like(kernel), np.ones_like(kernel), np.ones((1, 1))
    for _ in range(degree + 1):
        weighted = kernel * current
        norm = np.vecdot(weighted, current)[:, None]
        weights += weighted[:, 1:] * (current[:, :1] / norm)
        centre = np.vecdot(weighted, current * offsets)[:, None] / norm
        previous, current = current, (offsets - centre) * current - norm / previous_norm * previous
        previous_norm = norm
    return weights


def locate(grid: Floats, targets: Floats) -> tuple[Ints, Floats]:
    """Each target's interval, and how far along it lies: below 0 or above 1 beyond the grid's ends."""
    left = np.searchsorted(grid[1:-1], targets, side="right")
    return left, (targets - grid[left]) / (grid[left + 1] - grid[left])


def pchip(x: Floats, y: Floats, targets: Floats) -> Floats:
    """Interpolate with cubics that never overshoot (Fritsch and Butland), and go on straight at the ends."""
    steps = np.diff(x)
    secants = np.diff(y) / steps
    before, after = secants[:-1], secants[1:]
    share = (2 * steps[1:] + steps[:-1]) / (3 * (steps[1:] + steps[:-1]))
    slopes = np.concatenate([secants[:1], np.zeros_like(before), secants[-1:]])
    np.divide(
        before * after, share * after + (1 - share) * before, out=slopes[1:-1], where=before * after > 0
    )

    left, fraction = locate(x, targets)
    t, secant = np.clip(fraction, 0, 1), secants[left]
    bend = t * (1 - t) * ((slopes[left] - secant) * (1 - t) - (slopes[left + 1] - secant) * t)
    curve: Floats = y[left] + steps[left] * (secant * fraction + bend)
    return curve
