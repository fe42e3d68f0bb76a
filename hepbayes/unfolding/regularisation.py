"""The bias that stopping after a few iterations leaves, and the covariance that stands for it."""

from __future__ import annotations

from functools import cache
from statistics import NormalDist

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.unfolding.algebra import diagonal, divide, outer
from hepbayes.unfolding.amplitudes import spread_of
from hepbayes.unfolding.iteration import Unfolder
from hepbayes.unfolding.smooth_fit import SmoothFit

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
        unfolded = unfolder.unfold(unfolder.fold(nudged), iterations)
        biases = unfolded - unfolder.spectrum(nudged)
        self.values: Floats = biases[0]
        self._by_wave, self._unfolded_by_wave = (
            (each[1:] - each[0]).transpose(1, 2, 0) / _NUDGE for each in (biases, unfolded)
        )

    def covariance(self, statistical: Floats) -> Floats:
        """The component that, with these statistical errors, makes ±1σ cover the truth 68% of the time.

        The total error is the larger of two. The first holds 68% of a result that scatters about the bias b.
        The second is the upper limit at 68% on the result's distance from the truth. It allows for the
        uncertainty of b, but not where b is well within that: adding it there would always cover.
        """
        fit, size = self._fit, np.abs(self.values)
        modes = spread_of(fit.information, fit.sizes) * np.where(fit.waves.broad, 1.0, _FINE_SHARE)
        spread, of_result = self._by_wave @ modes, self._unfolded_by_wave @ modes
        about_bias = np.sqrt(statistical**2 + spread**2 @ ~fit.waves.broad)
        # The scatter of the result less b. The same noise moves both, and in opposite directions.
        corrected = np.sqrt(np.maximum(statistical**2 + np.vecdot(spread, spread - 2 * of_result), 0))
        total = size + np.maximum(
            _margin(size, about_bias, limit=False), _margin(size, corrected, limit=True)
        )

        moments = outer(self.values) + spread @ spread.mT
        added = np.maximum(total**2 - statistical**2, 0)
        covariance: Floats = moments * outer(np.sqrt(_CORRELATION * divide(added, diagonal(moments))))
        diagonal(covariance)[...] = added
        return covariance

    def hidden(self) -> tuple[Floats, Floats]:
        """The biases that the data would not show: of a broad change of the spectrum, and of more fakes."""
        fit, waves = self._fit, self._fit.waves
        # A mode moves only the waves before it. The fakes come last, so any wave can hide a change of theirs.
        count = len(waves.broad) if waves.fakes else waves.broad.sum()
        sizes = np.where(waves.broad, _PLAUSIBLE_CHANGE, fit.sizes)[:, :count]
        squares = (self._by_wave[..., :count] @ spread_of(fit.information[:, :count, :count], sizes)) ** 2
        of_spectrum = squares[..., : waves.broad.sum() - waves.fakes].sum(-1)
        return np.sqrt(of_spectrum), np.sqrt(squares[..., -1] * waves.fakes)


def _margin(offset: Floats, width: Floats, *, limit: bool) -> Floats:
    """What to add to the offset of a normal distribution. Far from zero it is 0.475 widths in either case.

    The sum is the half-width about zero that holds 68.3% or, with `limit`, the upper limit at that level on
    the size of the mean, had the offset been measured.
    """
    return width * np.interp(divide(offset, width), *_margins(limit))


@cache
def _margins(limit: bool) -> tuple[Floats, Floats]:
    """Offsets and their margins for a width of 1. The two cases differ by the sign of the far side's tail."""
    normal = NormalDist()
    inside = 2 * normal.cdf(1) - 1
    # The distance to the far side is two offsets and the margin. It starts where the offset or limit is 0.
    far_sides = np.linspace(normal.inv_cdf(1 - inside / 2) if limit else 1, 7, 200)
    tails = (normal.cdf(-side) for side in far_sides)
    margins = np.array([normal.inv_cdf(inside - tail if limit else inside + tail) for tail in tails])
    return np.maximum((far_sides - margins) / 2, 0), margins
