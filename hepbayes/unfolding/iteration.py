"""D'Agostini's iteration (Eq. 1–4 of Bierwagen, Blumenschein and Quadt), and its derivative by the data.

The estimate is kept as a weight u on each cause's prior. With B[reco, cause] the simulated events,
reweighted to that prior, and d the data, one iteration is

    f = B u,    r = d / f,    u′ = u · Bᵀr / Bᵀ1.

The efficiency has cancelled: it comes back with the prior, in n = prior · u.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from hepbayes.arrays import Bools, Floats
from hepbayes.unfolding.algebra import apply, diagonal, divide, product
from hepbayes.unfolding.problem import Method, Model

# Subtracting a background can drive an estimate negative. It stays so in the result, but the next prior
# takes this share of its size: positive, continuous, and free of any scale.
_REFLECTION = 0.1


class Step(NamedTuple):
    """One iteration: it takes `start` (u) through 1/f and `ratio` (r) to `weights`, start · gain."""

    start: Floats
    inverse_fold: Floats
    ratio: Floats
    gain: Floats
    weights: Floats

    @property
    def slope(self) -> Floats:
        """The factor that turns `weights` into the next prior's."""
        return np.where(self.weights < 0, -_REFLECTION, 1.0)


class Unfolder:
    """The iteration for one model, or for one model per toy.

    The causes are the true bins and then, if they count as one, the fakes. `events` is B; `prior` and
    `generated` hold each cause's totals, and `scale` their ratio; `per_accepted` is 1 / Bᵀ1. The data are
    multiplied by `purity`, which like its inverse is 0 where no simulated event is reconstructed.
    """

    def __init__(self, model: Model, method: Method) -> None:
        response = model.response
        self.model = model
        self.bins = response.migration.shape[-1]
        self.fakes_are_cause = method.fakes_by == "cause" and bool(response.fakes.any())
        events, self.variance = response.migration, response.migration_variance
        self.prior = self.generated = response.generated
        if model.prior is not None:
            # Only beside the fakes' total does the prior's scale mean anything.
            self.prior = model.prior * (self.generated.sum(-1, keepdims=True) / model.prior.sum())
        if self.fakes_are_cause:
            fakes = response.fakes.sum(-1, keepdims=True)
            events = np.concatenate([events, response.fakes[..., None]], -1)
            self.variance = np.concatenate([self.variance, response.fakes_variance[..., None]], -1)
            self.prior = np.concatenate([self.prior, fakes], -1)
            self.generated = np.concatenate([self.generated, fakes], -1)

        self.scale = divide(self.prior, self.generated) * (events.sum(-2) > 0)
        self.used: Bools = apply(events, self.scale) > 0
        self.events = events * self.scale[..., None, :]
        self.events[~self.used] = 0
        self.per_accepted = divide(1.0, self.events.sum(-2))
        self.measurable: Bools = self.per_accepted > 0
        self._measurable_prior = self.prior * self.measurable
        self.purity = self.used.astype(float)
        if method.fakes_by == "purity":
            matched = response.migration.sum(-1)
            self.purity *= divide(matched, matched + response.fakes)
        self.inverse_purity = divide(1.0, self.purity)
        self.smoother = self._smoother(method) if method.smoothing else None

    def fold(self, weights: Floats) -> Floats:
        """The data that these weights predict, fakes included and backgrounds not."""
        return apply(self.events, weights) * self.inverse_purity

    @cached_property
    def prior_fold(self) -> Floats:
        return self.fold(np.ones(self.events.shape[-1]))

    def level(self, signal: Floats) -> Floats:
        """The one weight for all causes at which the prior's fold has the same total as `signal`."""
        return divide(np.vecdot(signal, self.used), self.prior_fold.sum(-1))[..., None]

    def spectrum(self, weights: Floats) -> Floats:
        """Events per true bin."""
        return (self._measurable_prior * weights)[..., : self.bins] + 0.0  # never −0

    def steps(self, signal: Floats) -> Iterator[Step]:
        """Iterate without end on the data less the backgrounds."""
        signal = signal * self.purity
        start = np.ones((*signal.shape[:-1], self.events.shape[-1]))
        # A fold that has all but underflowed would overflow the ratio and its derivative.
        negligible = 1e-100 * np.abs(signal).max(-1, keepdims=True)
        while True:
            inverse_fold = divide(1.0, apply(self.events, start), negligible)
            ratio = signal * inverse_fold
            gain = apply(self.events.mT, ratio) * self.per_accepted
            step = Step(start, inverse_fold, ratio, gain, start * gain)
            yield step
            start = self.next_start(step.weights)

    def next_start(self, weights: Floats) -> Floats:
        """The next iteration's prior."""
        start = np.maximum(weights, -_REFLECTION * weights)
        return start if self.smoother is None else apply(self.smoother, start)

    def last_step(self, signal: Floats, iterations: int) -> Step:
        return next(islice(self.steps(signal), iterations - 1, None))

    def unfold(self, signal: Floats, iterations: int) -> Floats:
        """Events per true bin, from the data less the backgrounds."""
        return self.spectrum(self.last_step(signal, iterations).weights)

    def jacobian(self, derivative: Floats) -> Floats:
        """The spectrum's derivative [toy, truth, reco], from that of the weights."""
        return self.prior[..., : self.bins, None] * derivative[..., : self.bins, :]

    def derivatives(self, steps: Iterable[Step]) -> Iterator[Floats]:
        """After each step, the derivative [toy, cause, reco] of the weights by the data.

        The first step's prior is held fixed, so a single step gives the paper's matrix M (Eq. 4).
        """
        by_data: Floats | None = None
        for step in steps:
            direct = self.purity * step.inverse_fold
            if by_data is None:
                after = self.events.mT * direct[..., None, :]
            else:
                of_ratio = product(self.events, by_data)
                of_ratio *= -(step.ratio * step.inverse_fold)[..., None]
                diagonal(of_ratio)[...] += direct
                after = product(self.events.mT, of_ratio)
            after *= (step.start * self.per_accepted)[..., None]
            if by_data is not None:
                after += step.gain[..., None] * by_data
            yield after
            by_data = after * step.slope[..., None]
            if self.smoother is not None:
                by_data = product(self.smoother, by_data)

    def _smoother(self, method: Method) -> Floats:
        """A Gaussian average of the weights, which leaves the prior's own shape and the fakes alone."""
        distances = [np.subtract.outer(range(size), range(size)) / method.smoothing for size in method.shape]
        kernel = np.eye(self.events.shape[-1])
        kernel[: self.bins, : self.bins] = reduce(
            np.kron, [np.exp(-(np.clip(each, -9, 9) ** 2) / 2) * (np.abs(each) < 9) for each in distances]
        )
        kernel = kernel * self.measurable[..., None, :]
        return divide(kernel, kernel.sum(-1, keepdims=True))
