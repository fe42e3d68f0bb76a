"""The model to fit, checked and reduced to arrays. Flags, job files and Python all build this."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hepbayes.arrays import Bools, Floats
from hepbayes.fitting.priors import Prior
from hepbayes.histogram import Axis

LabelValue = float | str
# A value for each of some labels.
Point = tuple[LabelValue, ...]


@dataclass(frozen=True, eq=False)
class Channel:
    """One observed histogram, after --range and --rebin. All arrays are shaped as the axes.

    Weighted data are a scaled Poisson: `counts * weight` is what was read. Otherwise `weight` is 1.
    """

    name: str
    axes: tuple[Axis, ...]
    counts: Floats
    weight: Floats
    used: Bools


@dataclass(frozen=True, eq=False)
class Term:
    """One source in one channel: a template for each point of its labels, or one at the point ().

    `sumw` and `sumw2` are [point, *bins], and a filled bin without variance is exact. `shapes` holds each
    nuisance's templates as [down or up, point, *bins], and `norms` its factors at θ = −1 and θ = +1.
    A template that is empty, but may not be in truth, has the weight that an `absent_event` would have had.
    """

    source: str
    channel: str
    strength: str
    sumw: Floats
    sumw2: Floats
    labels: tuple[str, ...] = ()
    points: tuple[Point, ...] = ((),)
    shapes: Mapping[str, Floats] = field(default_factory=dict)
    norms: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    absent_event: float = 0.0


@dataclass(frozen=True)
class Strength:
    """A factor that terms share, named after its source, its group or SOURCE@CHANNEL.

    The prior is on the factor itself or, with `on_yield`, on the summed yield of its terms.
    """

    name: str
    prior: Prior
    on_yield: bool = False


@dataclass(frozen=True)
class Label:
    """What tells models apart: points of a quantity, in rising order, or a set of alternatives.

    `prior` is a density over numeric values, and `weights` are the prior odds of alternatives.
    """

    name: str
    values: tuple[LabelValue, ...]
    continuous: bool
    prior: Prior = field(default_factory=Prior)
    weights: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Nuisance:
    """A unit-normal θ. At θ = ±1 a template has gone `scale` of the way to its Up or Down."""

    name: str
    scale: float = 1.0


@dataclass(frozen=True, eq=False)
class Specification:
    """Everything that decides a fit's result.

    `grid` lists the models: the combinations of label values that exist, in the order of `labels`.
    `truth` states values for Asimov data and toys, keyed "NAME.strength", "NAME.yield", LABEL or NUISANCE.
    `bayes_factors` names strengths to test against their absence, beside those with a loose proper prior.
    `inputs`, `notes` and `settings` are only passed on to the result.
    """

    channels: tuple[Channel, ...]
    terms: tuple[Term, ...]
    strengths: tuple[Strength, ...]
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    labels: tuple[Label, ...] = ()
    grid: tuple[Point, ...] = ((),)
    nuisances: tuple[Nuisance, ...] = ()
    as_published: bool = False
    evidence_procedure: bool = False
    asimov: bool = False
    truth: Mapping[str, LabelValue] = field(default_factory=dict)
    credibility: tuple[float, ...] = ()
    bayes_factors: tuple[str, ...] = ()
    samples: int = 0
    seed: int = 0
    inputs: tuple[Mapping[str, Any], ...] = ()
    notes: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)

    def is_pooled(self, label: Label) -> bool:
        """Whether the fit reads the label's templates as one smooth family, and not each by itself."""
        return label.continuous and not self.as_published
