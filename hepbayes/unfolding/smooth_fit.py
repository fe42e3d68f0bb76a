"""A smooth true spectrum whose fold matches the data: what the iteration would have been given without noise.

The logarithm of the weight on the prior is a series of waves, with a Gaussian prior on their amplitudes.
How large the amplitudes are, and how fast they fall with frequency, is chosen by the marginal likelihood.
Unlike a truncated series, this can't run away where the efficiency is tiny, and it knows its own uncertainty.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.unfolding.algebra import apply, diagonal, divide
from hepbayes.unfolding.iteration import Unfolder
from hepbayes.unfolding.problem import Data
from hepbayes.unfolding.waves import Waves, waves_for

_DECAYS = np.array([0.15, 1.0, 3.0, 10.0])  # the frequency over which the amplitudes fall by e
_SIZES = np.geomspace(1e-5, 3.0, 32)  # of the largest amplitude
_LEVEL_SIZE = 30.0  # the constant term is as good as free
# The prior stands unless a deformation gains this much log likelihood. Without it, noise passes for bias.
_EVIDENCE = 1.0
# Once it has fallen, the broad waves are not shrunk: with few bins, that would hide the bias.
_BROAD_SIZE = 5.0
# Where the fakes alone are off, a prior of just that size would pass part of them on to the broad waves.
_FAKES_ROOM = 3.0
_CHOICES = 2  # the steps in which the priors are chosen anew
_CONVERGED = 0.05  # of any bin's error
_MOST_STEPS = 30


@dataclass(frozen=True, eq=False)
class SmoothFit:
    """The fitted `weights` [toy, cause], and the `waves` that their logarithm is made of.

    `information` is what the data say on the amplitudes, and `sizes` are their priors' standard deviations.
    """

    weights: Floats
    waves: Waves
    information: Floats
    sizes: Floats


def spread_of(information: Floats, sizes: Floats) -> Floats:
    """A root [toy, wave, mode] of the amplitudes' posterior covariance, for priors of these sizes.

    It is triangular: a mode moves its own wave, and the slower ones as they must follow.
    """
    root = np.linalg.cholesky(_precision(information, sizes))
    return sizes[..., None] * np.linalg.inv(root).mT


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
    logs = _first_guess(unfolder, data, signal, level)
    moving = np.ones((len(signal), 1), dtype=bool)
    information = np.zeros(())
    for count in range(_MOST_STEPS):
        weights = level * np.exp(logs)
        expected = unfolder.fold(weights)
        variance = expected_variance(unfolder, data, expected) + simulation_variance(unfolder, weights)
        whiten = divide(unfolder.used, np.sqrt(variance))
        design = unfolder.events @ (weights[..., None] * waves.values)
        design *= (whiten * unfolder.inverse_purity)[..., None]
        information = np.where(moving[..., None], design.mT @ design, information)
        score = apply(design.mT, whiten * (signal - expected + unfolder.fold(weights * logs)))
        if count < _CHOICES:
            sizes = _most_likely_sizes(information, score, waves)
        scaled = np.linalg.solve(_precision(information, sizes), (sizes * score)[..., None])[..., 0]
        change = np.clip(apply(waves.values, sizes * scaled), -30, 30) - logs
        # The first guess is no sum of waves, so the first step goes all the way.
        damping = np.maximum(np.abs(change).max(-1, keepdims=True) / 2, 1) if count else 1
        logs = logs + moving * change / damping
        if count >= _CHOICES - 1:
            moving &= np.abs(whiten * unfolder.fold(weights * change)).max(-1, keepdims=True) > _CONVERGED
            if not moving.any():
                break
    return SmoothFit(level * np.exp(logs), waves, information, sizes)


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
    return signal + np.maximum(least - total, 0) * shares


def _precision(information: Floats, sizes: Floats) -> Floats:
    """Of the amplitudes in units of their priors, which stays regular where a size is zero."""
    precision = information * (sizes[..., :, None] * sizes[..., None, :])
    own = diagonal(precision)
    own += 1 + 1e-12 * own  # above the rounding of a huge sample's information
    return precision


def _most_likely_sizes(information: Floats, score: Floats, waves: Waves) -> Floats:
    """The priors of the amplitudes, by the marginal likelihood of the linearised fit."""
    # Integrate the constant term out.
    with_level = information[:, 1:, 0] / (information[:, :1, 0] + _LEVEL_SIZE**-2)
    score = score[:, 1:] - with_level * score[:, :1]
    information = information[:, 1:, 1:] - with_level[:, :, None] * information[:, None, 0, 1:]

    falls = np.exp(-(waves.frequencies[1:] - waves.frequencies[1:2]) / _DECAYS[:, None])
    falls[falls < 1e-9] = 0
    if waves.fakes:  # the spectrum may be as simulated, and only the number of fakes not
        falls = np.vstack([falls, np.eye(1, falls.shape[1], falls.shape[1] - 1)])
    strengths, modes = np.linalg.eigh(information[:, None] * (falls[:, :, None] * falls[:, None, :]))
    seen = apply(modes.mT, falls * score[:, None])[:, :, None] ** 2
    inflation = 1 + _SIZES[:, None] ** 2 * np.maximum(strengths, 0)[:, :, None]
    gains = (_SIZES[:, None] ** 2 * seen / inflation - np.log(inflation)).sum(-1).reshape(len(score), -1) / 2
    decay, size = np.divmod(gains.argmax(-1), len(_SIZES))
    sizes = falls[decay] * _SIZES[size, None]
    free = np.flatnonzero(waves.broad[1 : len(waves.broad) - waves.fakes])
    sizes[:, free] = _BROAD_SIZE
    sizes[decay == len(_DECAYS), -1:] *= _FAKES_ROOM
    sizes *= gains.max(-1, keepdims=True) > _EVIDENCE
    return np.concatenate([np.full((len(score), 1), _LEVEL_SIZE), sizes], -1)
