"""One channel of a batch of models, and its likelihood at many points at once.

Arrays are indexed [model, term, bin, point], leaving out what they don't depend on. A term is one source.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hepbayes.arrays import Floats, Ints
from hepbayes.fitting.likelihood import series
from hepbayes.fitting.likelihood.exact import bin_posterior
from hepbayes.fitting.likelihood.surrogate import Surrogate
from hepbayes.fitting.model import nuisances

# Numbers per temporary array: enough to hide Python's overhead, few enough to stay in the processor's cache.
BLOCK = 2**15
LEAST = 1e-40
MANY_TERMS = 16


class Evaluation(NamedTuple):
    """log l(D | point), and the mean and covariance of the yields given the point."""

    log_likelihood: Floats
    mean: Floats
    covariance: Floats


@dataclass(frozen=True, eq=False)
class ChannelModel:
    """The bins in use, in units of the data's `weight`.

    A template's content has the prior mean `mean`, and the variance `mean * scale`. `rates` holds each
    term's coefficients of the nuisances' basis. Row k of `shifts` moves the term `shift_terms[k]` in
    proportion to the basis function `shift_basis[k]`. `components` says whose yield each term adds to.
    """

    counts: Floats
    weight: Floats
    mean: Floats
    scale: Floats
    rates: Floats
    shifts: Floats
    shift_terms: Ints
    shift_basis: Ints
    components: Ints

    def __getitem__(self, models: slice | Ints) -> ChannelModel:
        return ChannelModel(
            self.counts[models],
            self.weight,
            self.mean[models],
            self.scale[models],
            self.rates[models],
            self.shifts[models],
            self.shift_terms,
            self.shift_basis,
            self.components,
        )

    def slices(self, numbers_per_bin: int, block: int = BLOCK) -> Iterator[slice]:
        """Runs of bins whose temporaries stay small."""
        width = max(1, block // numbers_per_bin)
        return (slice(start, start + width) for start in range(0, len(self.weight), width))

    def contents(self, basis: Floats) -> Floats:
        """The templates' means at strength 1, with their shapes moved by the nuisances."""
        nominal = self.mean[..., None]
        if not len(self.shift_terms):
            return nominal
        moved = np.repeat(nominal, basis.shape[-1], axis=-1)
        for term in np.unique(self.shift_terms):
            rows = self.shift_terms == term
            shift = self.shifts[:, rows].mT @ basis[:, self.shift_basis[rows]]
            moved[:, term] = nuisances.shifted(nominal[:, term], shift, axis=1)
        return moved

    def exact(self, factors: Floats, basis: Floats, moments: bool) -> Evaluation:
        """The exact likelihood, where `factors` [model, term, point] multiply the templates."""
        models, terms, points = factors.shape
        total = _zeros(models, terms * moments, points)
        contents = self.contents(basis)
        for bins in self.slices(factors.size * (terms * moments + 4), 32 * BLOCK):
            weight, scale = self.weight[bins], self.scale[:, :, bins, None]
            r, x = (contents[:, :, bins] / scale).swapaxes(0, 1), (scale * factors[:, :, None]).swapaxes(0, 1)
            log_probability, mean, covariance = bin_posterior(self.counts[:, bins, None], r, x, moments)
            total.log_likelihood[...] += log_probability.sum(1)
            total.mean[...] += (weight @ mean).swapaxes(0, 1)
            total.covariance[...] += (weight**2 @ covariance).transpose(2, 0, 1, 3)
        return total

    def by_series(self, factors: Floats) -> tuple[Floats, Floats]:
        """The exact log-likelihood less the surrogate's, and its squared error, where no shape moves."""
        total, square = np.zeros((2, len(factors), factors.shape[2]))
        for bins in self.slices(factors.size, 2 * BLOCK):
            # With the few points first, the long axis of the bins is the one that NumPy runs along.
            by_point = factors[..., None]
            contents, x = self.mean[:, :, None, bins] * by_point, self.scale[:, :, None, bins] * by_point
            ratio, error = series.log_ratio(self.counts[:, None, bins], contents, x)
            total += ratio.sum(2)
            square += (np.minimum(error, 1.0) ** 2).sum(2)
        return total, square

    def approximate(self, factors: Floats, basis: Floats, moments: bool) -> Evaluation:
        """The surrogate, by matrix products. Nuisances change the expected shape, but not the variances'."""
        models, terms, points = factors.shape
        squares = factors * factors
        amounts = factors[:, self.shift_terms] * basis[:, self.shift_basis]
        log_likelihood, pulled, shared = _zeros(models, terms * moments, points)
        grown = np.zeros_like(pulled)
        for bins in self.slices(models * max(points, terms * terms * (moments and terms <= MANY_TERMS))):
            variance = self.mean[..., bins] * self.scale[..., bins]
            mean, excess = self.mean[..., bins].mT @ factors, variance.mT @ squares
            if len(self.shift_terms):
                mean = np.maximum(mean + self.shifts[..., bins].mT @ amounts, nuisances.FLOOR * mean)
            observed = Surrogate(self.counts[:, bins, None], mean, excess)
            log_likelihood += observed.log_probability().sum(1)
            if moments:
                growth = observed.growth
                variance *= self.weight[bins]
                pulled += variance @ observed.pull
                grown += (variance * self.weight[bins]) @ growth
                slight = terms > MANY_TERMS and bool((excess < 0.1 * mean).all())
                shared += _pair_sums(variance, growth / observed.variance, slight)
        if not moments:
            return Evaluation(log_likelihood, pulled, shared)
        prior = (self.mean @ self.weight)[..., None] * factors
        covariance = shared * -squares[:, None]
        covariance *= squares[:, :, None]
        np.einsum("mjjp->mjp", covariance)[...] += grown * squares
        return Evaluation(log_likelihood, np.maximum(prior + pulled * squares, 0.1 * prior), covariance)


def _pair_sums(variance: Floats, weights: Floats, slight: bool) -> Floats:
    """Σ_i v_ji v_li w_i as [model, j, l, point]. If that is dear and `slight`, points share a mean w."""
    models, terms, _ = variance.shape
    if terms <= MANY_TERMS:
        pairs = (variance[:, None] * variance[:, :, None]).reshape(models, terms * terms, -1)
        return (pairs @ weights).reshape(models, terms, terms, -1)
    by_point = weights.mean(2)[None] if slight else np.moveaxis(weights, 2, 0)
    return np.stack([variance * each[:, None] @ variance.mT for each in by_point], axis=-1)


def _zeros(models: int, terms: int, points: int) -> Evaluation:
    return Evaluation(
        np.zeros((models, points)),
        np.zeros((models, terms, points)),
        np.zeros((models, terms, terms, points)),
    )
