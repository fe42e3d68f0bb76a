"""The smooth functions of a bin's position from which a deformation of the prior is built."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

import numpy as np

from hepbayes.arrays import Bools, Floats

_MOST_WAVES = (24, 64, 96)  # in one, two and more dimensions
# The frequencies that a slope and a parabola count as.
_SLOPE, _BROAD = 0.5, 0.75


@dataclass(frozen=True, eq=False)
class Waves:
    """`values` is [cause, wave], with the constant first. A frequency counts half periods over the range.

    The `broad` waves are the spectrum's level, tilt and curvature, and come first. With `fakes`, the last
    cause is the fakes. Only the last wave, a broad one too, moves them, and it moves nothing else.
    """

    values: Floats
    frequencies: Floats
    fakes: bool

    @cached_property
    def broad(self) -> Bools:
        return self.frequencies <= _BROAD

    @cached_property
    def broad_in_spectrum(self) -> int:
        """How many broad waves there are besides that of the fakes."""
        return int(self.broad.sum()) - self.fakes


@lru_cache(maxsize=8)
def waves_for(shape: tuple[int, ...], with_fakes: bool) -> Waves:
    """The slowest products of each axis's waves."""
    most = _MOST_WAVES[min(len(shape), len(_MOST_WAVES)) - 1]
    axes = [_along(size, most) for size in shape]
    squares = reduce(np.add.outer, [frequencies**2 for _, frequencies in axes])
    slowest = np.argsort(squares, axis=None, kind="stable")[:most]
    values = np.ones((1, len(slowest)))
    for (columns, _), orders in zip(axes, np.unravel_index(slowest, squares.shape), strict=True):
        values = (values[:, None] * columns[:, orders]).reshape(-1, len(slowest))
    frequencies = np.sqrt(squares.ravel()[slowest])
    if not with_fakes:
        return Waves(values, frequencies, False)
    values = np.pad(values, (0, 1))
    values[-1, -1] = 1
    return Waves(values, np.append(frequencies, _SLOPE), True)


def _along(bins: int, most: int) -> tuple[Floats, Floats]:
    """A constant, a slope, a parabola, then cosines.

    It would take many cosines to make an exponential or a Gaussian, and one polynomial does it.
    """
    position = (np.arange(bins) + 0.5) / bins
    polynomials = np.vander(2 * position - 1, 3, increasing=True) @ [[1, 0, -0.5], [0, 1, 0], [0, 0, 1.5]]
    frequencies = np.arange(1.0, min(bins, most))
    cosines = np.cos(np.pi * np.outer(position, frequencies))
    return np.hstack([polynomials[:, :bins], cosines]), np.append([0, _SLOPE, _BROAD][:bins], frequencies)
