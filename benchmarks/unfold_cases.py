"""The responses, priors and truths of the unfolding's ensembles."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtr

from benchmarks.papers.migration import MATRICES
from hepbayes.arrays import Floats
from hepbayes.histogram import Axis, Histogram, from_contents
from hepbayes.unfolding import Problem, specify, toys

SEED = 2718  # keep it apart from any that the method's constants are tuned on
TOYS = 1000

X = (np.arange(20) + 0.5) / 20
FALLING = np.exp(-3 * X)
STEEPER = np.exp(-4 * X)
TWO_BINS = np.array([[0.39, 0.19], [0.19, 0.39]])


def bump(height: float, centre: float, width: float) -> Floats:
    return np.asarray(FALLING + height * np.exp(-0.5 * ((X - centre) / width) ** 2))


def smearing(resolution: float, bins: int = 20) -> Floats:
    """P(reco | truth): a Gaussian of so many bins, and 80% efficiency besides what leaves the range."""
    offsets = np.subtract.outer(np.arange(bins + 1), np.arange(bins) + 0.5)
    return np.asarray(0.8 * np.diff(ndtr(offsets / resolution), axis=0))


def weighted(values: Floats, weight: float) -> Histogram:
    """The expectation of events of this weight."""
    return from_contents(values, weight * values, [Axis.of_size(size) for size in values.shape], "simulation")


@dataclass(frozen=True)
class Case:
    """`simulated` is the number of events in the response, or 0 if that is exact.

    `fakes` is their simulated share, and the data have `fakes_factor` times that. They are flat, unless
    `fakes_shape` is given.
    """

    name: str
    probabilities: Floats
    prior: Floats
    shape: Floats
    events: float
    simulated: float = 0
    fakes: float = 0
    fakes_factor: float = 1
    background: float = 0
    weight: float = 1
    options: dict[str, Any] = field(default_factory=dict)
    fakes_shape: Floats | None = None

    def fakes_beside(self, signal: Floats) -> Floats:
        """The simulated share of fakes in each bin, given the reconstructed signal."""
        shape = np.ones(len(signal)) if self.fakes_shape is None else self.fakes_shape
        return np.asarray(self.fakes * signal.sum() * shape / shape.sum())

    @property
    def truth(self) -> Floats:
        return self.shape.ravel() * float(self.events / self.shape.sum())

    @property
    def expected(self) -> Floats:
        """The data's mean, without the background."""
        signal = self.probabilities @ self.truth
        return np.asarray(signal + self.fakes_factor * self.fakes_beside(signal))

    def problem(self, rng: np.random.Generator | None = None, **options: Any) -> Problem:
        """With the expected data and response or, given `rng`, with one draw of each."""
        draw = np.asarray if rng is None else rng.poisson
        generated = (self.simulated or 1e6) * self.prior.ravel() / self.prior.sum()
        reco = len(self.probabilities)
        parts = {
            "response": self.probabilities * generated,
            "misses": np.maximum(1 - self.probabilities.sum(0), 0) * generated,
            "fakes": self.fakes_beside(self.probabilities @ generated),
        }
        if self.simulated:
            parts = {part: weighted(1.0 * draw(values), 1) for part, values in parts.items()}
        parts["misses"] = (
            parts["misses"] if self.prior.ndim == 1 else parts["misses"].reshape(self.prior.shape)
        )
        background = np.full(reco, self.background * (self.probabilities @ self.truth).mean())
        data = weighted(self.weight * draw((self.expected + background) / self.weight), self.weight)
        if self.background:
            options["background"] = background + 1e-3  # not whole numbers, so exact
        return specify(data, **parts, truth_axis="y", response_holds="events", **self.options | options)

    def run(self, count: int = TOYS, data: str = "poisson", **options: Any) -> toys.Toys:
        generators = [np.random.default_rng([SEED, toy]) for toy in range(count)]
        problem, response = self.problem(**options), self.simulated > 0
        return toys.run(
            problem, self.truth, generators, data=data, response=response, fakes=self.fakes_factor
        )


def jets(name: str, power: float, events: float) -> Case:
    """Ten widening bins of a power law, simulated as pT⁻³. The fakes are the jets that migrate into range."""
    edges = np.array([100, 120, 140, 170, 200, 240, 290, 350, 430, 540, 700])
    momenta = np.arange(50.5, 1000)
    seen = 0.85 * np.diff(ndtr((edges[:, None] - momenta) / np.sqrt(momenta + (0.04 * momenta) ** 2)), axis=0)
    inside = (edges[:-1] < momenta[:, None]) & (momenta[:, None] < edges[1:])
    simulated = seen * momenta**-3.0
    prior, migration, fakes = momenta**-3.0 @ inside, simulated @ inside, simulated @ ~inside.any(1)
    truth, share = momenta**-power @ inside, fakes.sum() / migration.sum()
    return Case(name, migration / prior, prior, truth, events, 10 * events, share, fakes_shape=fakes)


def cases() -> list[Case]:
    one, two = smearing(1), smearing(2)
    tail, x, y = np.exp(-9 * X), *np.meshgrid(*2 * [np.linspace(0, 1, 6)], indexing="ij")
    blind = one * np.minimum((X / 0.3) ** 3, 1)
    return [
        Case("same, 1 bin, 1e6", one, FALLING, FALLING, 1e6),
        Case("steeper, 1 bin, 1e6", one, FALLING, STEEPER, 1e6),
        Case("steeper, 2 bins, 1e6", two, FALLING, STEEPER, 1e6),
        Case("bump, 1 bin, 1e6", one, FALLING, bump(0.15, 0.5, 0.07), 1e6),
        Case("bump, 2 bins, 1e6", two, FALLING, bump(0.15, 0.5, 0.07), 1e6),
        Case("wide bump, 2 bins, 1e6", two, FALLING, bump(0.2, 0.35, 0.12), 1e6),
        Case("narrow bump, 1 bin, 1e5", one, FALLING, bump(0.1, 0.62, 0.04), 1e5),
        Case("power law, 2 bins, 1e5", two, FALLING, (1 + 2 * X) ** -4, 1e5),
        Case("same, 2 bins, 1e4", two, FALLING, FALLING, 1e4),
        Case("steeper, 2 bins, 1e4", two, FALLING, STEEPER, 1e4),
        Case("bump, 2 bins, 1e4", two, FALLING, bump(0.15, 0.5, 0.07), 1e4),
        Case("flat prior, 1 bin, 1e5", one, np.ones(20), FALLING, 1e5),
        Case("peak, flat prior, 1 bin, 1e5", one, np.ones(20), np.exp(-35 * (X - 0.5) ** 2) + 1e-3, 1e5),
        Case("steeper, 5 bins in all, 1e5", smearing(0.7, 5), FALLING[::4], STEEPER[::4], 1e5),
        Case("same, 1 bin, 1e6; 1e5 simulated", one, FALLING, FALLING, 1e6, 1e5),
        Case("steeper, 2 bins, 1e6; 1e6 simulated", two, FALLING, STEEPER, 1e6, 1e6),
        Case("bump, 1 bin, 1e5; 1e5 simulated", one, FALLING, bump(0.15, 0.5, 0.07), 1e5, 1e5),
        Case("steeper, 1 bin, 1e4; 2000 simulated", one, FALLING, STEEPER, 1e4, 2e3),
        Case("steeper, 1 bin, 200", one, FALLING, STEEPER, 200),
        Case("steeper, 1 bin, 20", one, FALLING, STEEPER, 20),
        Case("same, tail of 0.7 events a bin", one, tail, tail, 1e4),
        Case("steeper, tail of 0.3 events a bin", one, tail, np.exp(-10 * X), 1e4),
        Case("same, 1 bin, 1e5; 20% fakes", one, FALLING, FALLING, 1e5, 1e6, fakes=0.2),
        Case("same, 1 bin, 1e5; 24% fakes for 20%", one, FALLING, FALLING, 1e5, 1e6, 0.2, fakes_factor=1.2),
        Case(
            "steeper, 1 bin, 1e5; 24% fakes for 20%", one, FALLING, STEEPER, 1e5, 1e6, 0.2, fakes_factor=1.2
        ),
        Case("steeper, 1 bin, 1e5; 20% fakes", one, FALLING, STEEPER, 1e5, 1e6, fakes=0.2),
        Case("bump, 1 bin, 1e5; 20% fakes", one, FALLING, bump(0.15, 0.5, 0.07), 1e5, 1e6, fakes=0.2),
        Case(
            "bump, 1 bin, 1e5; 20% fakes by purity",
            one,
            FALLING,
            bump(0.15, 0.5, 0.07),
            1e5,
            1e6,
            fakes=0.2,
            options={"fakes_by": "purity"},
        ),
        jets("jets, same, 2e4; fakes at the edges", 3, 2e4),
        jets("jets, harder, 2e4; fakes at the edges", 2.75, 2e4),
        Case("two bins, 9500 and 10,500", TWO_BINS, np.ones(2), np.array([0.95, 1.05]), 2e4, 2e5),
        Case("two bins, 10,000 each", TWO_BINS, np.ones(2), np.ones(2), 2e4, 2e5),
        Case("steeper, 1 bin, 1000; background 30 times", one, FALLING, STEEPER, 1e3, background=30),
        Case("steeper, 1 bin, 1e4; background as large", one, FALLING, STEEPER, 1e4, background=1),
        Case("steeper, 1 bin, 1e4; weights of 5", one, FALLING, STEEPER, 1e4, weight=5),
        Case("steeper, 1 bin, 1e5; efficiency from 0.05%", blind, FALLING, STEEPER, 1e5),
        Case("steeper, 1 bin, 1e5; smoothing 1", one, FALLING, STEEPER, 1e5, options={"smoothing": 1}),
        Case("steeper, 1 bin, 1e5; normalised", one, FALLING, STEEPER, 1e5, options={"normalise": True}),
        Case(
            "6 × 6 bins, twisted, 1e6",
            np.kron(smearing(0.7, 6), smearing(0.7, 6)).astype(float),
            np.exp(-2 * x - y),
            np.exp(-2.3 * x - y + 0.5 * x * y),
            1e6,
        ),
    ]


def paper_cases() -> list[Case]:
    truths = [
        (3000, 3000, 3000),
        (5000, 3000, 1000),
        (2000, 5000, 2000),
        (1000, 7000, 1000),
        (2500, 4000, 2500),
    ]
    return [
        Case(f"{name}: {', '.join(map(str, truth))}", matrix, np.ones(3), np.array(truth, dtype=float), 9000)
        for name, matrix in MATRICES.items()
        for truth in truths
    ]


def random_case(rng: np.random.Generator) -> Case:
    """The truth is the prior times a tilt, a curvature and a bump, each of which is there half the time."""
    bins, resolution, events, simulated = np.exp(rng.uniform(*np.log([[5, 0.3, 1e3, 3], [50, 2, 1e6, 30]])))
    x = (np.arange(int(bins)) + 0.5) / int(bins)
    priors = [
        np.exp(-rng.uniform(0, 6) * x),
        (x + 0.3) ** -rng.uniform(2, 5),
        x**2 * np.exp(-rng.uniform(5, 12) * x),
    ]
    peak = np.exp(-0.5 * ((x - rng.uniform(0.2, 0.8)) / rng.uniform(0.05, 0.15)) ** 2)
    changes = np.array(
        [rng.normal(0, 0.5) * x, rng.normal(0, 1) * (x - 0.5) ** 2, rng.uniform(0, 0.5) * peak]
    )
    prior = priors[rng.integers(len(priors))]
    truth = prior * np.exp(rng.integers(2, size=len(changes)) @ changes)
    fakes = rng.uniform(0.01, 0.15) * (rng.random() < 0.25)
    name = f"{len(x)} bins, resolution {resolution:.1f}, {events:.0f} events, {fakes:.0%} fakes"
    return Case(name, smearing(resolution, len(x)), prior, truth, events, simulated * events, fakes)
