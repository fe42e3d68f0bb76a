"""The bias that stopping after a few iterations leaves, and the covariance that stands for it."""

from __future__ import annotations

from functools import cache
from statistics import NormalDist

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.unfolding.algebra import diagonal, divide, outer
from hepbayes.unfolding.iteration import Unfolder
from hepbayes.unfolding.smooth_fit import SmoothFit, spread_of

# The next two were set with ensembles like those of benchmarks/unfold_coverage.py.
# The fit expects fine structure everywhere, and a real spectrum has it in a few places. So of the fast waves'
# uncertainty only this share counts.
_FINE_SHARE = 0.25
# Fully correlated, the estimate would be trusted to have the bias's exact shape, and χ² would be too large.
_CORRELATION = 0.75

_PLAUSIBLE_CHANGE = 0.3
_NUDGE = 1e-5


class Bias:
    """What unfolding does to the smooth fit: unfolded minus true, in events per bin."""

    def __init__(self, unfolder: Unfolder, fit: SmoothFit, iterations: int) -> None:
        self._fit = fit
        nudged = fit.weights * (1 + _NUDGE * np.vstack([0 * fit.weights[:1], fit.waves.values.T])[:, None])
        biases = unfolder.unfold(unfolder.fold(nudged), iterations) - unfolder.spectrum(nudged)
        self.values: Floats = biases[0]
        self._by_wave = (biases[1:] - biases[0]).transpose(1, 2, 0) / _NUDGE

    def covariance(self, statistical: Floats) -> Floats:
        """The component that, with these statistical errors, makes ±1σ cover the truth 68% of the time.

        Its diagonal is b² while the bias b is small. But σ² + b² covers only half the time once b dominates,
        so from there on the total error becomes |b| + 0.475 σ.
        """
        shares = np.where(self._fit.waves.broad, 1.0, _FINE_SHARE)
        spread = self._by_wave @ spread_of(self._fit.information, self._fit.sizes) * shares
        scatter = np.sqrt(statistical**2 + (spread**2).sum(-1))
        size = np.abs(self.values)
        half_width = size + scatter * np.interp(divide(size, scatter), *_margins())
        shift = np.sign(self.values) * np.sqrt(np.maximum(half_width**2 - scatter**2, 0))
        covariance: Floats = _CORRELATION * (outer(shift) + spread @ spread.mT)
        diagonal(covariance)[...] /= _CORRELATION
        return covariance

    def hidden(self) -> tuple[Floats, Floats]:
        """The biases that the data would not show: of a broad change of the spectrum, and of more fakes."""
        waves = self._fit.waves
        information = self._fit.information[:, waves.broad][:, :, waves.broad]
        sizes = np.full(information.shape[-1], _PLAUSIBLE_CHANGE)
        squares = (self._by_wave[..., waves.broad] @ spread_of(information, sizes)) ** 2
        split = len(sizes) - waves.fakes
        return np.sqrt(squares[..., :split].sum(-1)), np.sqrt(squares[..., split:].sum(-1))


@cache
def _margins() -> tuple[Floats, Floats]:
    """Offsets b, and the margins z for which a unit normal about b lies within ±(b + z) 68.3% of the time."""
    normal = NormalDist()
    inside = 2 * normal.cdf(1) - 1
    far_sides = np.linspace(1, 7, 200)
    margins = np.array([normal.inv_cdf(inside + normal.cdf(-side)) for side in far_sides])
    return np.maximum((far_sides - margins) / 2, 0), margins
