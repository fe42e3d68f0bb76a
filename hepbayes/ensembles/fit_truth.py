"""The truth behind a fit's toys: as stated, drawn from a prior, or else fitted to the data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.random import Generator

from hepbayes.errors import HepbayesError, InputError
from hepbayes.fitting.inference import infer_many
from hepbayes.fitting.priors import Prior
from hepbayes.fitting.specification import LabelValue, Specification, Strength
from hepbayes.fitting.truth import TrueModel, Truth, members, prior_key, stated_strengths


@dataclass(frozen=True)
class ToyTruth:
    """`held` is the same in every toy. The `nuisances` and the `constrained` strengths are drawn anew.

    A fit's errors include their priors, so its pulls have unit width only if the toys do too.
    """

    held: Truth
    nuisances: tuple[str, ...]
    constrained: tuple[Strength, ...]
    origin: str

    @property
    def varies(self) -> bool:
        return bool(self.nuisances or self.constrained)

    def draw(self, rng: Generator) -> Truth:
        """One toy's truth."""
        thetas = dict(zip(self.nuisances, rng.standard_normal(len(self.nuisances)).tolist(), strict=True))
        strengths = {prior_key(strength): _draw(strength.prior, rng) for strength in self.constrained}
        return {**self.held, **thetas, **strengths}


def is_constrained(strength: Strength) -> bool:
    """Whether the prior expresses a measurement made elsewhere. A uniform one only says where to look."""
    return strength.prior.kind in ("normal", "lognormal", "gamma")


def choose_truth(spec: Specification, draw_nuisances: bool) -> ToyTruth:
    """Complete `spec.truth`. With `spec.asimov` the data are not looked at, and the rest is nominal."""
    stated = stated_strengths(spec, spec.truth, members(spec))
    strengths = [each for each in spec.strengths if each.name not in stated and each.prior.kind != "fixed"]
    nuisances = [each.name for each in spec.nuisances if each.name not in spec.truth]
    drawn = [each for each in strengths if draw_nuisances and is_constrained(each)]

    keys = [f"{each.name}.yield" for each in strengths if each not in drawn]
    keys += [each.name for each in spec.labels if each.name not in spec.truth and each.prior.kind != "fixed"]
    keys += [] if draw_nuisances else nuisances
    held = dict(spec.truth)
    origin = ["stated"] if held else []
    if keys and not spec.asimov:
        fitted = _fitted(spec, stated)
        held |= {key: fitted[key] for key in keys if key in fitted}
    if keys or not origin:
        origin.append("fitted to the data" if keys and not spec.asimov else "nominal")
    return ToyTruth(
        held, tuple(nuisances) if draw_nuisances else (), tuple(drawn), ", the rest ".join(origin)
    )


def fit_data(spec: Specification, per_value: bool) -> Mapping[str, Any]:
    """The summaries of a fit to the real data."""
    (outcome,) = infer_many([replace(spec, truth={})], per_value=per_value)
    if isinstance(outcome, HepbayesError):
        raise outcome
    return outcome


def _fitted(spec: Specification, stated: Mapping[str, str]) -> dict[str, LabelValue]:
    """Posterior means with the stated strengths held, so that a background-only truth describes the data."""
    values = TrueModel(spec, spec.truth).predict(spec.truth).values
    strengths = [
        Strength(each.name, Prior("fixed", (float(values[f"{each.name}.strength"]),)))
        if each.name in stated
        else each
        for each in spec.strengths
    ]
    per_value = any(label.name in spec.truth for label in spec.labels)
    try:
        fit = fit_data(replace(spec, strengths=tuple(strengths)), per_value)
    except InputError:
        # The data have events where only a source that is stated to be absent could put them.
        fit = fit_data(spec, per_value)
    sources = fit["sources"]
    fitted: dict[str, LabelValue] = {name: summary["mean"] for name, summary in fit["nuisances"].items()}
    for label in spec.labels:
        found = fit["labels"][label.name]
        grid, given = found["values"], spec.truth.get(label.name)
        if given is not None:
            nearest = grid.index(given) if given in grid else np.argmin(np.abs(np.subtract(grid, given)))
            sources = found["sources"][nearest]
        elif spec.is_pooled(label):
            fitted[label.name] = min(max(found["estimate"]["mean"], grid[0]), grid[-1])
        else:
            fitted[label.name] = grid[np.argmax(found["probability"])]
    return fitted | {f"{name}.yield": source["yield"]["mean"] for name, source in sources.items()}


def _draw(prior: Prior, rng: Generator) -> float:
    first, second = prior.parameters
    if prior.kind == "gamma":
        return float(rng.gamma(first, second))
    if prior.kind == "lognormal":
        return first * math.pow(second, rng.standard_normal())
    # A source's normal prior is cut at zero. Inverting from the top keeps precision in a far tail.
    unit = NormalDist()
    return first - second * unit.inv_cdf(
        rng.uniform(2**-53, 1) * math.erfc(-first / second / math.sqrt(2)) / 2
    )
