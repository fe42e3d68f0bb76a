"""The true distributions of the fit's ensembles, and experiments drawn from them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from benchmarks import top_mass
from hepbayes.arrays import Floats

Weights = Callable[[Generator, int], Floats]


class Experiment(NamedTuple):
    """Data, and templates as [template, *bins]. The last is the background's, and the others the signal's."""

    data: Floats
    sumw: Floats
    sumw2: Floats


def exponential_weights(rng: Generator, count: int) -> Floats:
    return rng.exponential(size=count)


def signed_weights(rng: Generator, count: int) -> Floats:
    """A fifth are negative, and the mean is 1."""
    return np.where(rng.random(count) < 0.2, -1.0, 1.0) / 0.6


def gaussian(edges: Floats, mean: float, width: float) -> Floats:
    return _shares(np.diff(ndtr((edges - mean) / width)))


def falling(edges: Floats, length: float) -> Floats:
    return _shares(-np.diff(np.exp(-edges / length)))


def _shares(contents: Floats) -> Floats:
    return contents / float(contents.sum())


def simulate(rng: Generator, events: Floats, weights: Weights | None) -> tuple[Floats, Floats]:
    """sumw and sumw2 of samples with these expected numbers of events."""
    counts = rng.poisson(events)
    if weights is None:
        return counts.astype(float), counts.astype(float)
    bins = np.repeat(np.arange(counts.size), counts.ravel())
    each = weights(rng, len(bins))
    sumw, sumw2 = (np.bincount(bins, power, counts.size).reshape(counts.shape) for power in (each, each**2))
    return sumw.astype(float), sumw2.astype(float)


@dataclass(frozen=True, eq=False)
class Mixture:
    """A signal and a background with these `yields`, whose templates have these `sizes`."""

    name: str
    shapes: tuple[Floats, Floats]
    yields: tuple[float, float]
    sizes: tuple[float, float]
    weights: Weights | None = None
    categories: bool = False  # along the first axis

    def draw(self, rng: Generator) -> Experiment:
        data = rng.poisson(np.tensordot(self.yields, self.shapes, 1)).astype(float)
        events = np.array([size * shape for size, shape in zip(self.sizes, self.shapes, strict=True)])
        return Experiment(data, *simulate(rng, events, self.weights))


def peak(
    bins: int,
    size: int,
    remark: str = "",
    yields: tuple[float, float] = (250, 750),
    weights: Weights | None = None,
) -> Mixture:
    """N(1, 0.1) over an exponential on [0, 2]."""
    edges = np.linspace(0, 2, bins + 1)
    name = f"{bins}, {size}" + (f", {remark}" if remark else "")
    return Mixture(name, (gaussian(edges, 1, 0.1), falling(edges, 1)), yields, (size, size), weights)


def mixtures() -> list[Mixture]:
    wide, fine, plane = np.linspace(-4, 6, 31), np.linspace(0, 2, 41), np.linspace(0, 2, 13)
    overlapping = gaussian(wide, 2, 1), gaussian(wide, 0, 1)
    on_tail = gaussian(fine, 1.5, 0.1), falling(fine, 0.4)
    blob, slope = gaussian(plane, 1, 0.2), falling(plane, 1)
    return [
        peak(15, 50),
        peak(15, 100),
        peak(100, 100),
        peak(100, 1000),
        peak(15, 100, "exponential weights", weights=exponential_weights),
        peak(100, 1000, "exponential weights", weights=exponential_weights),
        peak(100, 1000, "20% negative weights", weights=signed_weights),
        peak(40, 200, "15 + 40 events", (15, 40)),
        peak(100, 1000, "1500 + 10,000 events", (1500, 10_000)),
        Mixture(
            "30, 1000, N(2, 1) and N(0, 1), 1000 + 10,000 events", overlapping, (1000, 10_000), (1000, 1000)
        ),
        Mixture("40, 1000, on a steep tail, 40 + 1000 events", on_tail, (40, 1000), (1000, 1000)),
        Mixture("40, 5000 and 200", peak(40, 1).shapes, (250, 750), (5000, 200)),
        Mixture("12 × 12, 500", (np.outer(blob, blob), np.outer(slope, slope)), (250, 750), (500, 500)),
        *_hard_to_smooth(),
        *_sparse_under_the_signal(),
    ]


def _hard_to_smooth() -> list[Mixture]:
    """Shapes on which a bin's neighbours mislead."""
    edges, coarse, rows, columns = (np.linspace(0, 2, bins + 1) for bins in (40, 20, 8, 5))
    unrolled = (
        np.outer(gaussian(rows, 1, 0.3), gaussian(columns, 1.5, 0.4)).ravel(),
        np.outer(falling(rows, 1), falling(columns, 0.7)).ravel(),
    )
    step = gaussian(edges, 0.9, 0.1), _shares(falling(edges, 1) * np.where(edges[1:] <= 1, 1, 0.25))
    peaking = gaussian(edges, 1.1, 0.08), _shares(falling(edges, 1) + 0.25 * gaussian(edges, 1, 0.04))
    classifier = falling(edges, 0.5)[::-1], falling(edges, 1 / 3)
    nested = gaussian(coarse, 1, 0.25), gaussian(coarse, 1, 0.5)
    return [
        Mixture("8 × 5 unrolled into one axis, 300", unrolled, (250, 750), (300, 300)),
        Mixture("40, 200, beside a step in the background", step, (250, 750), (200, 200)),
        Mixture(
            "40, 200, beside a peak in the background, 150 + 750 events", peaking, (150, 750), (200, 200)
        ),
        Mixture("40, 500, a classifier's output, 30 + 1000 events", classifier, (30, 1000), (500, 500)),
        Mixture("20, 300, N(1, 0.25) and N(1, 0.5), 300 + 700 events", nested, (300, 700), (300, 300)),
    ]


def _sparse_under_the_signal() -> list[Mixture]:
    """A signal where the background has few simulated events, next to where it has many."""
    edges, short, plane = np.linspace(0, 300, 31), np.linspace(0, 1, 16), np.linspace(0.05, 0.95, 10)
    turn_on = gaussian(edges, 45, 8), _shares(ndtr((edges[1:] - 65) / 8) * falling(edges, 50))
    x, y = np.meshgrid(plane, plane, indexing="ij")
    band = (
        _shares(np.exp(-((x - 0.6) ** 2 + (y - 0.35) ** 2) / 0.015)),
        _shares(np.exp(-50 * (x - y) ** 2 - x)),
    )
    rows = (
        np.outer([0.2, 0.3, 0.5], gaussian(short, 0.5, 0.08)),
        np.outer([0.88, 0.1, 0.02], falling(short, 0.5)),
    )
    kinds = (
        _shares(np.array([1.0, 30, 2, 1, 20, 1, 1, 5])),
        _shares(np.array([300.0, 3, 100, 40, 2, 200, 10, 30])),
    )
    return [
        Mixture("30, 2000 and 500, below a turn-on, 60 + 2000 events", turn_on, (60, 2000), (2000, 500)),
        Mixture("10 × 10, 1000 and 500, beside a band, 60 + 2000 events", band, (60, 2000), (1000, 500)),
        Mixture(
            "3 categories × 15, 2000 and 700, 60 + 2000 events", rows, (60, 2000), (2000, 700), None, True
        ),
        Mixture("8 categories, 500, 60 + 1500 events", kinds, (60, 1500), (500, 500), None, True),
    ]


def searches() -> list[Mixture]:
    """Backgrounds from which a false signal may arise, since few simulated events lie under it."""
    sparse = "10,000 events", "steep tail", "classifier", "turn-on", "band", "categories"
    return [*mixtures()[:4], *(case for case in mixtures() if any(word in case.name for word in sparse))]


def corners() -> list[Mixture]:
    """Templates far too small for their data."""
    return [
        peak(100, 20),
        peak(100, 100, "20% negative weights", weights=signed_weights),
        peak(15, 100, "250 + 10,000 events", (250, 10_000)),
        peak(100, 100, "250 + 10,000 events", (250, 10_000)),
        peak(100, 100, "1500 + 10,000 events", (1500, 10_000)),
    ]


@dataclass(frozen=True, eq=False)
class Scan:
    """A mass measured from equal numbers of signal and background `events`, with templates on a grid.

    `sizes` scales each signal template's number of events, and `rates` its total by its weights. With
    `reweighted`, all come from one sample.
    """

    remark: str
    events: int
    size: int
    # A true mass on a grid point would flatter a posterior that collapses on one.
    mass: float = 172.0
    grid: Floats = field(default_factory=top_mass.MASSES.copy)
    signal: Callable[[float], Floats] = top_mass.signal
    weights: Weights | None = None
    sizes: Callable[[Floats], Floats] = np.ones_like
    rates: Callable[[Floats], Floats] = np.ones_like
    reweighted: bool = False

    @property
    def name(self) -> str:
        return f"{self.events}, {self.size}" + (f", {self.remark}" if self.remark else "")

    def draw(self, rng: Generator) -> Experiment:
        data = rng.poisson(self.events / 2 * (self.signal(self.mass) + top_mass.background())).astype(float)
        shapes = np.array([self.signal(mass) for mass in self.grid])
        sizes, rates = self.sizes(self.grid)[:, None], self.rates(self.grid)[:, None]
        if self.reweighted:
            sample = rng.poisson(self.size * shapes.mean(0))
            sumw, sumw2 = (sample * (shapes / shapes.mean(0)) ** power for power in (1, 2))
        else:
            sumw, sumw2 = simulate(rng, self.size * sizes * shapes, self.weights)
        background = simulate(rng, self.size * top_mass.background(), self.weights)
        return Experiment(
            data, np.vstack([sumw * rates, background[0]]), np.vstack([sumw2 * rates**2, background[1]])
        )


def _narrow(mass: float) -> Floats:
    return gaussian(top_mass.EDGES, mass, 4)


def _radiative(mass: float) -> Floats:
    return 0.7 * _narrow(mass) + 0.3 * gaussian(top_mass.EDGES, mass - 10, 12)


def scans() -> list[Scan]:
    coarse = np.arange(110.0, 231.0, 20.0)
    uneven = np.array([110, 130, 150, 160, 166.5, 169.5, 171.5, 172.5, 175.5, 180, 190, 210, 230])
    return [
        Scan("", 40, 1000),
        Scan("", 400, 1000),
        Scan("", 4000, 1000),
        Scan("", 4000, 10_000),
        Scan("", 40_000, 100_000),
        Scan("on a grid point", 4000, 1000, top_mass.TRUE_MASS),
        Scan("exponential weights", 4000, 2000, weights=exponential_weights),
        Scan("uneven grid", 4000, 3000, 168.0, uneven),
        Scan("sizes of ½, 1 and 4 in turn", 4000, 3000, sizes=lambda m: np.resize([0.5, 1, 4], len(m))),
        Scan("cross-section ∝ m⁻⁶", 4000, 3000, rates=lambda m: (m / 170) ** -6),
        Scan("one reweighted sample", 4000, 3000, reweighted=True),
        Scan("width 4, step 20", 400, 1000, 177.0, coarse, _narrow),
        Scan("width 4, step 20, weights", 4000, 10_000, 177.0, coarse, _narrow, exponential_weights),
        Scan("width 4 with a tail, step 20", 4000, 10_000, 177.0, coarse, _radiative),
    ]
