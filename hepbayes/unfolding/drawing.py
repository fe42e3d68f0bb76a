"""Other outcomes of the same simulation or measurement, drawn at random."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.unfolding.algebra import divide, outer
from hepbayes.unfolding.problem import Background, Response

Counts = Callable[..., Any]
"""Draws numbers with its argument as mean and variance: `rng.poisson` or `rng.standard_gamma`."""

_BATCH_CELLS = 1_000_000
MOST_EVENTS = 1e15  # NumPy draws no larger Poisson number, and it would hardly fluctuate


def batches(total: int, cells: int) -> Iterator[range]:
    """Split `total` toys of so many `cells` each into batches that need little memory."""
    size = max(_BATCH_CELLS // cells, 1)
    return (range(start, min(start + size, total)) for start in range(0, total, size))


def redraw(values: Floats, variances: Floats, counts: Counts, toys: int) -> Floats:
    """Sums of weights [toy, …] with this mean and variance, as so many events of equal weight."""
    events = divide(values, variances) * values  # a square would underflow in a Gaussian's tails
    moves = (events > 0) & (events < MOST_EVENTS)
    events = events[moves]
    drawn = np.repeat(values[None], toys, axis=0)
    drawn[:, moves] = counts(events, (toys, len(events))) * (values[moves] / events)
    return drawn


def redraw_response(response: Response, counts: Counts, toys: int) -> Response:
    """Other simulated samples of the same size. Their variances stay those of the original."""
    return Response(
        redraw(response.migration, response.migration_variance, counts, toys),
        redraw(response.misses, response.misses_variance, counts, toys),
        redraw(response.fakes, response.fakes_variance, counts, toys),
        response.migration_variance,
        response.misses_variance,
        response.fakes_variance,
    )


def redraw_background(background: Background, rng: np.random.Generator, toys: int) -> Floats:
    """Other estimates [toy, reco] of a background, within its statistics and its normalisation."""
    scale = background.uncertainty * rng.standard_normal((toys, 1))
    return redraw(background.values, background.variances, rng.poisson, toys) + scale * background.values


def moments(drawn: Iterable[Floats]) -> tuple[Floats, Floats]:
    """The mean [1, bin] and the covariance [1, bin, bin] of batches of draws, without keeping them."""
    remaining = iter(drawn)
    first = next(remaining)
    origin, count = first.mean(0), 0
    sums, squares = np.zeros_like(origin), np.zeros((len(origin), len(origin)))
    for batch in chain([first], remaining):
        deviations = batch - origin
        count += len(batch)
        sums += deviations.sum(0)
        squares += deviations.T @ deviations
    return (origin + sums / count)[None], (squares - outer(sums) / count)[None] / (count - 1)
