"""Fits of random shapes and sizes, which show how the defaults do on cases that nobody chose."""

import numpy as np
from numpy.random import Generator
from scipy import stats

from benchmarks.fit_cases import Mixture, exponential_weights
from hepbayes.arrays import Floats

POINTS_PER_BIN = 8


def draw(rng: Generator) -> Mixture:
    """A signal of 3 to 10σ on a larger background, whose template has a fifth to three times its events."""
    while True:
        bins, events = int(_log_uniform(rng, 8, 100)), int(_log_uniform(rng, 200, 5000))
        x = (np.arange(bins * POINTS_PER_BIN) + 0.5) / (bins * POINTS_PER_BIN)
        kinds, curves = zip(_one_of(rng, _signals(rng, x)), _one_of(rng, _backgrounds(rng, x)), strict=True)
        shapes = np.reshape(curves, (2, bins, -1)).sum(2) + 1e-12
        shapes /= shapes.sum(1, keepdims=True)
        least, weighted = max(2 * bins, 100), rng.random() < 0.25
        size = max(int(events * _log_uniform(rng, 0.2, 3)), least)
        variance = events * shapes[1] * (1 + (1 + weighted) * events / size)
        signal = _signal_of(rng.uniform(3, 10), shapes, variance)
        if 10 < signal < events:
            sizes = max(int(signal * _log_uniform(rng, 1, 20)), least), size
            name = f"{bins}, {sizes[0]} and {size}, {' on '.join(kinds)}, {signal} + {events} events"
            weights = exponential_weights if weighted else None
            return Mixture(
                name + ", weights" * weighted, (shapes[0], shapes[1]), (signal, events), sizes, weights
            )


def _signals(rng: Generator, x: Floats) -> dict[str, Floats]:
    centre, width = rng.uniform(0.15, 0.85), _log_uniform(rng, 0.025, 0.15)
    return {
        "Gaussian": stats.norm.pdf(x, centre, width),
        "Crystal Ball": stats.crystalball.pdf(x, 1.2, 3, centre, width),
        "Breit–Wigner": stats.cauchy.pdf(x, centre, 0.7 * width),
        "Moyal": stats.moyal.pdf(x, centre, 0.7 * width),
        "classifier": stats.beta.pdf(x, rng.uniform(1, 3), rng.uniform(0.5, 1)),
    }


def _backgrounds(rng: Generator, x: Floats) -> dict[str, Floats]:
    uniform = rng.uniform
    left, right = (stats.norm.pdf(x, uniform(low, low + 0.2), uniform(0.06, 0.15)) for low in (0.15, 0.6))
    resonance = stats.cauchy.pdf(x, uniform(0.2, 0.7), _log_uniform(rng, 0.01, 0.05))
    efficiency = stats.norm.cdf(x, uniform(0.1, 0.35), _log_uniform(rng, 0.015, 0.1))
    return {
        "line": 1 + uniform(-0.8, 1) * x,
        "exponential": np.exp(-uniform(1, 7) * x),
        "power law": (x + uniform(0.1, 0.5)) ** -uniform(2, 5),
        "gamma": stats.gamma.pdf(x, uniform(1.5, 5), scale=uniform(0.05, 0.15)),
        "two humps": left + uniform(0.2, 1) * right + uniform(0.05, 0.5),
        "turn-on": efficiency * np.exp(-uniform(2, 6) * x),
        "endpoint": x * np.maximum(1 - (x / uniform(0.7, 0.9)) ** 2, 0) ** uniform(0.5, 2) + 1e-4,
        "classifier": stats.beta.pdf(x, uniform(0.5, 1), uniform(1, 3)),
        "resonance": np.exp(-uniform(1, 4) * x) + uniform(0.02, 0.3) * resonance,
    }


def _signal_of(significance: float, shapes: Floats, background_variance: Floats) -> int:
    """The yield that is so many times its own error."""
    signal = 10.0
    for _ in range(6):
        information = shapes / (signal * shapes[0] + background_variance) @ shapes.T
        signal = significance * np.linalg.inv(information)[0, 0] ** 0.5
    return round(signal)


def _one_of(rng: Generator, curves: dict[str, Floats]) -> tuple[str, Floats]:
    return list(curves.items())[rng.integers(len(curves))]


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()
