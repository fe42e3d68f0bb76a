"""The bias that stopping after a few iterations leaves, and the covariance that stands for it."""

from __future__ import annotations

from functools import cache, cached_property
from statistics import NormalDist

import numpy as np

from hepbayes.arrays import Bools, Floats
from hepbayes.unfolding.algebra import apply, diagonal, divide, outer, rms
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
_MOST_HIDDEN = 2.0  # in statistical errors
_LEAST_FOLLOWED = 0.1
NUDGE = 1e-5


class Bias:
    """What unfolding does to the smooth fit: unfolded minus true, in events per bin."""

    def __init__(self, unfolder: Unfolder, fit: SmoothFit, iterations: int) -> None:
        self._fit = fit
        nudged = fit.weights * (1 + NUDGE * np.vstack([0 * fit.weights[:1], fit.waves.values.T])[:, None])
        unfolded = unfolder.unfold(unfolder.fold(nudged), iterations)
        biases = unfolded - unfolder.spectrum(nudged)
        self.values: Floats = biases[0]
        self._by_wave, self._unfolded_by_wave = (
            (each[1:] - each[0]).transpose(1, 2, 0) / NUDGE for each in (biases, unfolded)
        )

    def covariance(self, statistical: Floats) -> Floats:
        """The component that, with these statistical errors, makes ±1σ cover the truth 68% of the time.

        The total error is the larger of two. The first holds 68% of a result that scatters about the bias b.
        The second is the upper limit at 68% on the result's distance from the truth. It allows for the
        uncertainty of b, but not where b is well within that: adding it there would always cover.
        """
        fit = self._fit
        values, modes = self._allowed_for(statistical)
        size = np.abs(values)
        spread, of_result = self._by_wave @ modes, self._unfolded_by_wave @ modes
        about_bias = np.sqrt(statistical**2 + spread**2 @ ~fit.waves.broad)
        # The scatter of the result less b. The same noise moves both, and in opposite directions.
        corrected = np.sqrt(np.maximum(statistical**2 + np.vecdot(spread, spread - 2 * of_result), 0))
        total = size + np.maximum(
            _margin(size, about_bias, limit=False), _margin(size, corrected, limit=True)
        )

        moments = outer(values) + spread @ spread.mT
        added = np.maximum(total**2 - statistical**2, 0)
        covariance: Floats = moments * outer(np.sqrt(_CORRELATION * divide(added, diagonal(moments))))
        diagonal(covariance)[...] = added
        return covariance

    def _allowed_for(self, statistical: Floats) -> tuple[Floats, Floats]:
        """The bias that the error must cover, and the modes [toy, wave, mode] of its uncertainty.

        Where the prior stands, the truth may still differ from it by an error or two of a broad wave. So the
        bias of those waves' fit counts all the same, unless its noise would swamp the statistical error.
        """
        fit = self._fit
        modes = spread_of(fit.information, fit.sizes) * np.where(fit.waves.broad, 1.0, _FINE_SHARE)
        if not fit.prior_stands.any():
            return self.values, modes
        doubted = fit.prior_stands & (rms(self.hidden[0], statistical) <= _MOST_HIDDEN)
        count = fit.waves.broad_in_spectrum
        broad = self._unseen[:, :count, :count]
        modes[doubted, :count, :count] = broad[doubted]
        amplitudes = apply(broad, apply(broad.mT, fit.score[:, :count]))
        return self.values + doubted[:, None] * apply(self._by_wave[..., :count], amplitudes), modes

    @cached_property
    def hidden(self) -> tuple[Floats, Floats]:
        """The biases that the data would not show: of a broad change of the spectrum, and of more fakes."""
        waves, modes = self._fit.waves, self._unseen
        squares = (self._by_wave[..., : modes.shape[-1]] @ modes) ** 2
        of_spectrum = squares[..., : waves.broad_in_spectrum].sum(-1)
        return np.sqrt(of_spectrum), np.sqrt(squares[..., -1] * waves.fakes)

    def blind(self, statistical: Floats) -> Bools:
        """Is there a tilt or curvature that the result hardly follows at all, however large its errors?"""
        count = self._fit.waves.broad_in_spectrum
        missed, followed = (
            rms((by_wave[..., :count] @ self._unseen[:, :count, 1:count]).mT, statistical[..., None, :])
            for by_wave in (self._by_wave, self._unfolded_by_wave)
        )
        return np.asarray((_LEAST_FOLLOWED * missed > followed + NUDGE).any(-1))  # beyond rounding

    @cached_property
    def _unseen(self) -> Floats:
        return unseen_modes(self._fit, with_fakes=self._fit.waves.fakes)


def unseen_modes(fit: SmoothFit, *, with_fakes: bool) -> Floats:
    """Plausible changes [toy, wave, mode] of the first waves that the data would not show.

    A mode moves only the waves before it. The fakes come last, so any wave can hide a change of theirs.
    """
    broad = fit.waves.broad
    count = len(broad) if with_fakes else fit.waves.broad_in_spectrum
    sizes = np.where(broad, _PLAUSIBLE_CHANGE, fit.sizes)[:, :count]
    return spread_of(fit.information[:, :count, :count], sizes)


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
