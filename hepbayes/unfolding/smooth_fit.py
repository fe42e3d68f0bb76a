"""A smooth true spectrum whose fold matches the data: what the iteration would have been given without noise.

The logarithm of the weight on the prior is a series of waves, with Gaussian priors on their amplitudes.
Unlike a truncated series, this can't run away where the efficiency is tiny, and it knows its own uncertainty.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hepbayes.arrays import Bools, Floats
from hepbayes.unfolding.algebra import apply, divide
from hepbayes.unfolding.amplitudes import fakes_size, most_likely_sizes, precision_of
from hepbayes.unfolding.iteration import Unfolder
from hepbayes.unfolding.problem import Data
from hepbayes.unfolding.waves import Waves, waves_for

_CONVERGED = 0.05  # of any bin's error
_MOST_STEPS = 30


@dataclass(frozen=True, eq=False)
class SmoothFit:
    """The fitted `weights` [toy, cause], and the `waves` that their logarithm is made of.

    `information` and `score` are what the data say on the amplitudes, and `sizes` are their priors' standard
    deviations.
    """

    weights: Floats
    waves: Waves
    information: Floats
    score: Floats
    sizes: Floats

    @property
    def prior_stands(self) -> Bools:
        return np.asarray(~self.sizes[:, 1:].any(-1))


def expected_variance(unfolder: Unfolder, data: Data, expected: Floats) -> Floats:
    """The data's variance, were `expected` their mean beyond the backgrounds."""
    return data.weight * np.maximum(expected + unfolder.model.background, 0)


def simulation_variance(unfolder: Unfolder, weights: Floats) -> Floats:
    """The variance that the statistics of the response and the backgrounds give a fold."""
    response = apply(unfolder.variance, (unfolder.scale * weights) ** 2)
    return response * unfolder.inverse_purity**2 + unfolder.model.background_variance


def smooth_fit(unfolder: Unfolder, data: Data, shape: tuple[int, ...]) -> SmoothFit:
    """Fit each toy by Fisher scoring, starting from a few iterations of the unfolding itself."""
    waves = waves_for(shape, unfolder.fakes_are_cause)
    signal = _signal(unfolder, data)
    level = unfolder.level(signal)
    of_fakes = fakes_size(unfolder.events) if waves.fakes else 0.0
    logs = _first_guess(unfolder, data, signal, level)
    moving = np.ones((len(signal), 1), dtype=bool)
    information = score = np.zeros(())
    for count in range(_MOST_STEPS):
        weights = level * np.exp(logs)
        expected = unfolder.fold(weights)
        variance = expected_variance(unfolder, data, expected) + simulation_variance(unfolder, weights)
        whiten = divide(unfolder.used, np.sqrt(variance))
        design = unfolder.events @ (weights[..., None] * waves.values)
        design *= (whiten * unfolder.inverse_purity)[..., None]
        information = np.where(moving[..., None], design.mT @ design, information)
        linearised = whiten * (signal - expected + unfolder.fold(weights * logs))
        score = np.where(moving, apply(design.mT, linearised), score)
        if not count:
            sizes = most_likely_sizes(information, score, waves, of_fakes)
        scaled = np.linalg.solve(precision_of(information, sizes), (sizes * score)[..., None])[..., 0]
        change = apply(waves.values, sizes * scaled).clip(-30, 30) - logs
        # The first guess is no sum of waves, so the first step goes all the way.
        damping = np.maximum(np.abs(change).max(-1, keepdims=True) / 2, 1) if count else 1
        logs = logs + moving * change / damping
        if count:
            moving &= np.abs(whiten * unfolder.fold(weights * change)).max(-1, keepdims=True) > _CONVERGED
            if not moving.any():
                break
    return SmoothFit(level * np.exp(logs), waves, information, score, sizes)


def _first_guess(unfolder: Unfolder, data: Data, signal: Floats, level: Floats) -> Floats:
    """The logarithms of the weights over `level`. Up to half an event in each bin keeps them finite."""
    cushion = np.minimum(data.weight / 2, level * unfolder.prior_fold)
    weights = unfolder.last_step(np.maximum(signal, 0) + cushion, 3).weights
    return np.log(np.maximum(np.where(unfolder.measurable, divide(weights, level), 1), 1e-12))


def _signal(unfolder: Unfolder, data: Data) -> Floats:
    """The data less the backgrounds.

    A total within its error of zero is topped up to that, so that even no events at all have an error.
    """
    signal = (data.values - unfolder.model.background) * unfolder.used
    prior = unfolder.prior_fold
    shares = divide(prior, prior.sum(-1, keepdims=True))
    variance = expected_variance(unfolder, data, shares * data.weight) + unfolder.model.background_variance
    total, least = signal.sum(-1, keepdims=True), np.sqrt((variance * unfolder.used).sum(-1, keepdims=True))
    topped_up: Floats = signal + np.maximum(least - total, 0) * shares
    return topped_up
