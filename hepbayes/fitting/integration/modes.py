"""Where the posterior's mass is: its modes, with Laplace's approximation at each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hepbayes.arrays import Floats, Ints
from hepbayes.fitting.integration.coordinates import Coordinates, guess
from hepbayes.fitting.integration.newton import Maximum, maximise
from hepbayes.fitting.integration.proposal import Proposal, triangular
from hepbayes.fitting.likelihood.surrogate import Surrogate
from hepbayes.fitting.model.channels import LEAST
from hepbayes.fitting.model.models import Models

# A bin whose excess costs this much log-likelihood may be explained in more than one way.
STRAINED = 6.0
MOST_MODES = 4
# A mode lighter than the first by this much, in log mass, changes no moment.
NEGLIGIBLE = 14.0


def climb(models: Models, coordinates: Coordinates, centre: Floats, scale: Floats, exact: bool) -> Maximum:
    """The nearest mode of each model."""

    def log_posterior(which: Ints, u: Floats) -> Floats:
        some, frame = (
            (models, coordinates) if len(which) == len(models) else (models[which], coordinates[which])
        )
        points, log_jacobian = frame.to_points(u, barrier=True)
        return some.evaluate(points, exact=exact)[0] + log_jacobian

    return maximise(log_posterior, centre, scale, tolerance=0.3)


def cover(
    models: Models, coordinates: Coordinates, scale: Floats, first: Maximum, exact: bool
) -> Iterator[tuple[Ints, Proposal]]:
    """Proposals with a part on every mode that matters: for the models with one mode, and for the others."""
    several = _several_modes(models, coordinates, scale, first, exact)
    if single := [model for model in range(len(models)) if model not in several]:
        yield np.array(single), _widened(first.centre[single, None], first.axes[single, None])
    if several:
        centres, _, axes = map(np.array, zip(*several.values(), strict=True))
        yield np.array(list(several)), _widened(centres, axes)


def _widened(centres: Floats, axes: Floats) -> Proposal:
    """A deviation's error comes from the tails, so the best proposal is wider than Laplace's approximation.

    Each coordinate then wastes some points, so that many can afford only a little.
    """
    return triangular(centres, axes * (1 + 2 / (axes.shape[-1] + 4)))


def _several_modes(
    models: Models, coordinates: Coordinates, scale: Floats, first: Maximum, exact: bool
) -> dict[int, Maximum]:
    """The modes of each model that has more than one, repeated until they are MOST_MODES.

    With exact templates there is one mode. More arise where sources compete for events that none of them
    predicts, so where the first leaves such a bin, each source in turn is given most of the events.
    """
    layout = models.layout
    rivals = [place for place, index in enumerate(layout.varied) if layout.strengths[index].prior.is_loose]
    points = coordinates.to_points(first.centre[..., None])[0]
    if not rivals or not len(strained := np.flatnonzero(_strain(models, points) > STRAINED)):
        return {}

    copies = np.repeat(strained, len(rivals))
    coordinates = coordinates[copies]
    starts = _lopsided(models[copies], coordinates, points[copies], rivals)
    others = climb(models[copies], coordinates, starts, scale[copies], exact)
    found = (
        np.concatenate([own[strained, None], rest.reshape(len(strained), -1, *own.shape[1:])], axis=1)
        for own, rest in zip(first, others, strict=True)
    )
    return {
        model: modes.of(np.resize(distinct, MOST_MODES))
        for model, modes in zip(strained.tolist(), map(Maximum, *found), strict=True)
        if len(distinct := _distinct(modes)) > 1
    }


def _strain(models: Models, points: Floats) -> Floats:
    """Half the deviance of each model's worst excess."""
    state = models.state(points)
    worst = np.zeros(len(models))
    for channel, factors in zip(models.channels, state.factors, strict=True):
        contents = channel.contents(state.basis)[..., 0] * factors
        mean, excess = contents.sum(1), (contents * channel.scale * factors).sum(1)
        deviance = Surrogate(channel.counts, mean, excess).half_deviance()
        worst = np.maximum(worst, (deviance * (channel.counts > mean)).max(1))
    return worst


def _lopsided(models: Models, coordinates: Coordinates, points: Floats, rivals: list[int]) -> Floats:
    """Starting coordinates in which the rivals take turns to hold nearly all the events."""
    layout = models.layout
    strengths = [layout.varied[place] for place in rivals]
    events = sum(channel.counts @ channel.weight for channel in models.channels) + np.ones(len(models))
    everything = events[:, None] / np.where(layout.counts_events[strengths], 1.0, models.totals[:, strengths])
    turn = np.resize(np.eye(len(rivals)), everything.shape)
    values = (everything * np.where(turn, 1.0, 0.02 / len(rivals)))[..., None]
    points = points.copy()
    points[:, rivals] = coordinates.low[rivals] + np.minimum(values, 0.95 * coordinates.span[rivals])
    return coordinates.from_points(points)[..., 0]


def _distinct(modes: Maximum) -> list[int]:
    """One model's heaviest modes, each once."""
    masses = modes.log_mass
    kept: list[int] = []
    for mode in np.argsort(-masses).tolist():
        distances = (np.linalg.solve(modes.axes[k], modes.centre[mode] - modes.centre[k]) for k in kept)
        if masses[mode] >= masses.max() - NEGLIGIBLE and all(d @ d > 4 for d in distances):
            kept.append(mode)
    return kept[:MOST_MODES]


def best_fit(models: Models, near: Floats) -> tuple[Floats, Floats]:
    """The maximum of the exact likelihood times the proper priors: its log, and the strengths there."""
    models = replace(models, log_flat=np.zeros(len(models)), as_published=False)
    # A strength is even in its own coordinate, so a maximum at zero is a maximum like any other.
    start = guess(models, plain=True)
    coordinates = start.coordinates
    signed = np.arange(models.layout.dimension)[:, None] >= len(models.layout.varied)

    def points_at(which: Ints, u: Floats) -> Floats:
        return coordinates[which].to_points(np.where(signed, u, np.abs(u)))[0]

    def log_likelihood(which: Ints, u: Floats) -> Floats:
        return models[which].evaluate(points_at(which, u), exact=True)[0]

    centre = coordinates.from_points(near[..., None])[..., 0]
    top = maximise(log_likelihood, centre, start.scale, tolerance=1e-5)
    strengths = models.state(points_at(np.arange(len(models)), top.centre[..., None])).strengths[..., 0]
    return top.value, np.where(strengths > 10 * LEAST, strengths, 0.0)
