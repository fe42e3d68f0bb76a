"""What to unfold and how, checked and reduced to flat arrays. Flags, job files and Python all build this."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.histogram import Axis
from hepbayes.unfolding.algebra import divide
from hepbayes.unfolding.publishing import Publication

MAX_BINS = 5000
MAX_ITERATIONS = 10_000


@dataclass(frozen=True, eq=False)
class Response:
    """The simulated events, in the parts that fluctuate independently, each with its sum of squared weights.

    `migration` is [reco, truth], `misses` [truth] and `fakes` [reco]. Toys add a leading axis to the sums.
    """

    migration: Floats
    misses: Floats
    fakes: Floats
    migration_variance: Floats
    misses_variance: Floats
    fakes_variance: Floats

    @cached_property
    def generated(self) -> Floats:
        total: Floats = self.migration.sum(-2) + self.misses
        return total

    @cached_property
    def probabilities(self) -> Floats:
        """P(reco | truth), whose columns sum to the efficiency."""
        return divide(self.migration, self.generated[..., None, :])

    @cached_property
    def efficiency(self) -> Floats:
        total: Floats = self.probabilities.sum(-2)
        return total

    @cached_property
    def exact(self) -> bool:
        return not (self.migration_variance.any() or self.misses_variance.any() or self.fakes_variance.any())


@dataclass(frozen=True, eq=False)
class Background:
    """Expected events, their statistical variance, and the relative uncertainty of their normalisation."""

    values: Floats
    variances: Floats
    uncertainty: float = 0.0

    @property
    def uncertain(self) -> bool:
        return bool(self.uncertainty or self.variances.any())


@dataclass(frozen=True, eq=False)
class Model:
    """All that the simulation says, and a variation may change. No `prior` means the generated one."""

    response: Response
    backgrounds: Mapping[str, Background] = field(default_factory=dict)
    prior: Floats | None = None

    @cached_property
    def background(self) -> Floats:
        return sum((each.values for each in self.backgrounds.values()), self._nothing)

    @cached_property
    def background_variance(self) -> Floats:
        return sum((each.variances for each in self.backgrounds.values()), self._nothing)

    @property
    def _nothing(self) -> Floats:
        return np.zeros(self.response.fakes.shape[-1])


@dataclass(frozen=True, eq=False)
class Data:
    """Observed contents and variances as [toy, reco]; a measurement is a single toy.

    `weight` is the typical event's in each bin, and `covariance` the user's own matrix.
    """

    values: Floats
    variances: Floats
    weight: Floats
    covariance: Floats | None = None


@dataclass(frozen=True)
class Method:
    """The options that say how to unfold. No `iterations` means "auto".

    `as_published` takes variances and derivatives at the observed counts even in sparse bins, as the
    paper does. `shape` is that of the true spectrum.
    """

    shape: tuple[int, ...]
    iterations: int | None = 4
    covariance: str = "poisson"
    propagation: str = "full"
    fakes_by: str = "cause"
    smoothing: float = 0.0
    regularisation: bool = True
    as_published: bool = False
    draws: int = 10_000
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that decides an unfolding's result.

    A variation is one other model, or the pair (up, down). `closure` is a simulated sample's reconstructed
    and true spectra. `inputs`, `notes` and `settings` are only passed on to the result.
    """

    data: Data
    model: Model
    method: Method
    publication: Publication
    reco_axes: tuple[Axis, ...]
    truth_axes: tuple[Axis, ...]
    variations: Mapping[str, tuple[Model, ...]] = field(default_factory=dict)
    luminosity_uncertainty: float = 0.0
    predictions: Mapping[str, Floats] = field(default_factory=dict)
    stress: Mapping[str, Floats] = field(default_factory=dict)
    closure: tuple[Floats, Floats] | None = None
    replicas: Mapping[str, Floats] = field(default_factory=dict)
    inputs: tuple[Mapping[str, Any], ...] = ()
    notes: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)

    def describe(self) -> dict[str, Any]:
        """What the job resolves to, for --dry-run."""
        response = self.model.response
        matched = response.migration.sum()
        return {
            "shapes": [[len(axis) for axis in axes] for axes in (self.reco_axes, self.truth_axes)],
            "efficiency": float(divide(matched, response.generated.sum())),
            "fakes": float(divide(response.fakes.sum(), matched + response.fakes.sum())),
            "variations": {name: len(models) for name, models in self.variations.items()},
            "inputs": self.inputs,
            "settings": self.settings,
            "diagnostics": {"notes": self.notes},
        }
