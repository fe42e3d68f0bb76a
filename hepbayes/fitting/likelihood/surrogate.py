"""A cheap stand-in for the exact likelihood: one negative binomial per bin, with the right mean and variance.

It is exact for one source, or for sources of equal scale. Most of a long fit's time is spent here, so the
arithmetic is in place.
"""

import numpy as np

from hepbayes.arrays import Floats

# Keeps both logarithms finite, however far a mean is from its count.
_JUST_UNDER_ONE = 1 - 2**-49


class Surrogate:
    """Bins that expect `mean` events, with a `variance` to which the templates' statistics add the `excess`.

    Given the counts, a source whose content has the variance v moves by v·`pull`. The sources' covariance
    becomes `growth`·(diag(v) − v vᵀ / `variance`).
    """

    def __init__(self, counts: Floats, mean: Floats, excess: Floats) -> None:
        self.counts, self.mean, self.excess, self.variance = counts, mean, excess, mean + excess
        scale = excess / mean
        self.shape: Floats = mean / scale
        self._surplus = counts - mean
        self._surplus *= _JUST_UNDER_ONE
        self.pull: Floats = self._surplus / self.variance
        self._rise, self._total = self.pull * scale, self.shape + counts

    @property
    def growth(self) -> Floats:
        return 1 + self._rise

    def half_deviance(self) -> Floats:
        """log P(D | mean = D) − log P(D | mean), in a form that keeps its precision at any count."""
        first = np.log1p(self._rise)
        first *= self._total
        second: Floats = self._surplus * (-1 / np.maximum(self.counts, 1e-100))
        np.log1p(second, out=second)
        second *= -self.counts
        second -= first
        return second

    def log_probability(self) -> Floats:
        """log P(D) up to a function of D alone, with Gosper's approximation for the gamma functions."""
        result: Floats = self.shape / self._total
        result *= result
        result *= self._total + 1 / 6
        result /= self.shape + 1 / 6
        np.log(result, out=result)
        result *= 0.5
        result -= self.half_deviance()
        return result
