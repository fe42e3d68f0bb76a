"""The Gaussian priors of the smooth fit's amplitudes, which the data choose, and the posterior that follows.

The fit is linearised: `information` [toy, wave, wave] and `score` [toy, wave] are all that the data say.
`sizes` are the priors' standard deviations. The constants were set with ensembles like those of
benchmarks/unfold_coverage.py.
"""

from __future__ import annotations

import numpy as np

from hepbayes.arrays import Bools, Floats
from hepbayes.unfolding.algebra import apply, diagonal, divide, outer
from hepbayes.unfolding.waves import Waves

_DECAYS = np.array([0.15, 1.0, 3.0, 10.0])  # the frequency over which the amplitudes fall by e
_SIZES = np.geomspace(1e-5, 3.0, 32)  # of the largest amplitude
_LEVEL_SIZE = 30.0  # the constant term is as good as free
# Shrinking the broad waves would hide the bias, and so would tying the fakes to the spectrum's change.
_BROAD_SIZE = 5.0
_FAKES_SIZE = 0.7
# But fakes that are no wider than one true bin's events can't be told from a ripple of the spectrum there.
# Left free, they would take that up, and pass it on as a bias.
_NARROW_FAKES_SIZE = 0.15
# Noise must not pass for bias. So the simulated shape stands unless a deformation gains this much log
# likelihood, or the broad waves' squared amplitudes are this many times what noise alone would give.
_EVIDENCE = 1.0
_ABOVE_NOISE = 2.4
# Fine structure can mimic a change of the fakes, so beside free ones it must gain this much more.
_FINE_EVIDENCE = 2.0


def precision_of(information: Floats, sizes: Floats) -> Floats:
    """Of the amplitudes in units of their priors, which stays regular where a size is zero."""
    precision = information * outer(sizes)
    own = diagonal(precision)
    own += 1 + 1e-12 * own  # above the rounding of a huge sample's information
    return precision


def spread_of(information: Floats, sizes: Floats) -> Floats:
    """A root [toy, wave, mode] of the amplitudes' posterior covariance.

    It is triangular: a mode moves its own wave, and those before it as they must follow.
    """
    root = np.linalg.cholesky(precision_of(information, sizes))
    return sizes[..., None] * np.linalg.inv(root).mT


def fakes_size(events: Floats) -> Floats:
    """The fakes' prior in each toy, from the simulated events [reco, cause] with the fakes last."""
    widths = divide(np.abs(events).sum(-2) ** 2, (events**2).sum(-2))  # in bins
    typical = divide(widths[..., :-1].sum(-1), 1.0 * (widths[..., :-1] > 0).sum(-1))
    size = _NARROW_FAKES_SIZE * divide(widths[..., -1], typical) ** 2
    return np.clip(size, _NARROW_FAKES_SIZE, _FAKES_SIZE)


def most_likely_sizes(information: Floats, score: Floats, waves: Waves, of_fakes: Floats | float) -> Floats:
    """The priors of all amplitudes. Where the simulated shape stands, only the constant term has a size."""
    sizes = np.zeros(score.shape)
    sizes[:, waves.broad] = _BROAD_SIZE
    if waves.fakes:
        sizes[:, -1] = of_fakes
    _, information, score = _integrate_out(0, _LEVEL_SIZE, information, score)
    broad = waves.broad[1:]
    deformed = _above_noise(information[:, broad][..., broad], score[:, broad], sizes[:, 1:][:, broad])
    if waves.fakes:
        gain, information, score = _integrate_out(-1, of_fakes, information, score)
        deformed |= gain > _EVIDENCE
    of_shape = slice(1, len(waves.broad) - waves.fakes)
    handicap = _FINE_EVIDENCE * np.square(of_fakes / _FAKES_SIZE)
    gain, best = _best_candidate(information, score, waves.frequencies[of_shape], handicap)
    deformed |= gain > _EVIDENCE
    sizes[:, of_shape] = np.where(waves.broad[of_shape], _BROAD_SIZE, best)
    sizes[~deformed] = 0
    sizes[:, 0] = _LEVEL_SIZE
    return sizes


def _integrate_out(
    wave: int, size: Floats | float, information: Floats, score: Floats
) -> tuple[Floats, Floats, Floats]:
    """The log likelihood that the first (0) or last (−1) wave gains, and what is then known of the others."""
    others = slice(None, -1) if wave else slice(1, None)
    precision = information[:, wave, wave] + size**-2
    follows = information[:, others, wave] / precision[:, None]
    return (
        (score[:, wave] ** 2 / precision - np.log(precision * size**2)) / 2,
        information[:, others, others] - follows[:, :, None] * information[:, None, wave, others],
        score[:, others] - follows * score[:, wave, None],
    )


def _best_candidate(
    information: Floats, score: Floats, frequencies: Floats, handicap: Floats
) -> tuple[Floats, Floats]:
    """The most log marginal likelihood that a deformation gains, and the sizes that gain it.

    The smoothest kind is taken unless another gains `handicap` more.
    """
    falls = np.exp((frequencies[:1] - frequencies) / _DECAYS[:, None])
    falls[falls < 1e-9] = 0
    strengths, modes = np.linalg.eigh(information[:, None] * outer(falls))
    seen = apply(modes.mT, falls * score[:, None])[:, :, None] ** 2
    inflation = 1 + _SIZES[:, None] ** 2 * np.maximum(strengths, 0)[:, :, None]
    gains = (_SIZES[:, None] ** 2 * seen / inflation - np.log(inflation)).sum(-1).reshape(len(score), -1) / 2
    most = gains.max(-1)
    gains[:, : len(_SIZES)] += handicap[..., None]
    decay, size = np.divmod(gains.argmax(-1), len(_SIZES))
    return most, falls[decay] * _SIZES[size, None]


def _above_noise(information: Floats, score: Floats, sizes: Floats) -> Bools:
    """Do these waves, fitted alone, stand out of their noise?

    The direction that is measured worst counts most. It gains little likelihood, but leaves the largest bias.
    """
    covariance = np.linalg.inv(precision_of(information, sizes)) * outer(sizes)
    amplitudes = apply(covariance, score)
    above: Bools = np.vecdot(amplitudes, amplitudes) > _ABOVE_NOISE * diagonal(covariance).sum(-1)
    return above
