"""What a fit's model predicts when all of its parameters are given.

A truth is keyed as `Specification.truth` is: "NAME.strength", "NAME.yield", LABEL or NUISANCE.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.errors import UsageError, suggestion
from hepbayes.fitting.model import nuisances
from hepbayes.fitting.model.layout import Layout
from hepbayes.fitting.priors import Prior
from hepbayes.fitting.specification import Label, LabelValue, Point, Specification, Strength, Term
from hepbayes.fitting.templates.lookup import Lookup
from hepbayes.results import label_text

Truth = Mapping[str, LabelValue]


@dataclass(frozen=True, eq=False)
class Prediction:
    """Each term's expected contents, 0 in masked bins, and every parameter under a truth's keys."""

    contents: tuple[Floats, ...]
    values: dict[str, LabelValue]


class TrueModel:
    """The templates at one value of each label, taken as free of noise."""

    def __init__(self, spec: Specification, truth: Truth) -> None:
        self.spec = spec
        self.members = members(spec)
        check_keys(spec, truth)
        self.labels = label_values(spec, truth)
        self.unstated = {each.name: prior_key(each) for each in spec.strengths}
        self.priors = {each.name: each.prior for each in spec.strengths}
        self.terms = [_TrueTerm(spec, term, self.labels) for term in spec.terms]

    def predict(self, truth: Truth) -> Prediction:
        """The expectation at these strengths or yields, and nuisances. A yield holds at any nuisance."""
        theta = {nuisance.name: float(truth.get(nuisance.name, 0)) for nuisance in self.spec.nuisances}
        shapes = [term.contents(theta) for term in self.terms]
        totals = np.array([shape.sum() for shape in shapes])
        factors = self._factors(truth, totals)
        yields = factors * totals

        values: dict[str, LabelValue] = {**self.labels, **theta}
        for name, terms in self.members.items():
            values[f"{name}.yield"] = float(yields[terms].sum())
            values[f"{name}.fraction"] = float(yields[terms].sum() / yields.sum()) if yields.any() else 0.0
            own = [index for index in terms if self.spec.terms[index].strength == name] or terms
            values[f"{name}.strength"] = float(factors[own[0]])
        contents = tuple(factor * shape for factor, shape in zip(factors, shapes, strict=True))
        return Prediction(contents, values)

    def _factors(self, truth: Truth, totals: Floats) -> Floats:
        """Each term's strength, from whichever key states it."""
        stated = stated_strengths(self.spec, truth, self.members)
        scaled = defaultdict(list)
        for index, term in enumerate(self.spec.terms):
            scaled[stated.get(term.strength) or self.unstated[term.strength]].append(index)
        factors = np.zeros(len(totals))
        # A source's yield includes any channel that has a strength of its own, so those are settled first.
        for key in sorted(scaled, key=lambda key: len(self.members[key.rpartition(".")[0]])):
            name, _, kind = key.rpartition(".")
            terms = self.members[name]
            total = float(totals[terms] @ np.isin(terms, scaled[key]))
            as_stored = total if kind == "yield" else 1.0
            value = float(truth[key]) if key in truth else _unstated(self.priors[name], as_stored)
            if kind == "yield" and value > 0:
                if total <= 0:
                    raise UsageError(f"{key} can't be {value:g}: its template is empty in the bins used.")
                value = max(value - float(factors[terms] @ totals[terms]), 0) / total
            factors[scaled[key]] = value
        return factors


def _unstated(prior: Prior, as_stored: float) -> float:
    """A source's size where no truth states it. A flat or uniform prior only says where to look."""
    low, high = prior.support
    if prior.kind in ("flat", "uniform") and low <= as_stored <= high:
        return as_stored
    return (max(low, 0) + high) / 2 if prior.kind == "uniform" else max(prior.bulk[0], 0.0)


def members(spec: Specification) -> dict[str, list[int]]:
    """The terms, by index, behind the name of each source and each group, and each NAME@CHANNEL."""
    layout, found = Layout(spec), defaultdict(list)
    for index, (term, component) in enumerate(zip(spec.terms, layout.component_of, strict=True)):
        for name in (term.source, *layout.components[component].groups):
            found[name].append(index)
            found[f"{name}@{term.channel}"].append(index)
    return dict(found)


def strengths_of(spec: Specification, name: str, terms: Mapping[str, list[int]]) -> list[str]:
    """The strength of this name, or else those that scale its terms."""
    strengths = list(dict.fromkeys(spec.terms[index].strength for index in terms[name]))
    return [name] if name in strengths else strengths


def prior_key(strength: Strength) -> str:
    """The key of the quantity that a strength's prior is on. A flat prior is as good on either."""
    on_yield = strength.on_yield and strength.prior.kind != "flat"
    return f"{strength.name}.{'yield' if on_yield else 'strength'}"


def stated_strengths(spec: Specification, truth: Truth, terms: Mapping[str, list[int]]) -> dict[str, str]:
    """The key that settles each strength of which the truth speaks."""
    stated: dict[str, str] = {}
    for key in truth:
        name, _, kind = key.rpartition(".")
        if kind in ("strength", "yield") and name in terms:
            for strength in strengths_of(spec, name, terms):
                if stated.setdefault(strength, key) != key:
                    raise UsageError(
                        f"--truth {stated[strength]} and {key} both set the strength of {strength}. Keep one."
                    )
    return stated


def check_keys(spec: Specification, truth: Truth) -> None:
    """Refuse a key that the model lacks."""
    known = [f"{name}.{kind}" for name in members(spec) for kind in ("yield", "strength")]
    known += [label.name for label in spec.labels] + [nuisance.name for nuisance in spec.nuisances]
    for key in truth:
        if key not in known:
            hint = suggestion(key, known) or " It takes NAME.yield, NAME.strength, a label or a nuisance."
            raise UsageError(f"--truth: the model has no {key!r}.{hint}")


def label_values(spec: Specification, truth: Truth) -> dict[str, LabelValue]:
    """Each label as stated, or else where its prior expects it among the models that remain."""
    values: dict[str, LabelValue] = {}
    models = list(spec.grid)
    # What is stated or fixed comes first, since on a grid with gaps it narrows the other labels' choice.
    order = sorted(enumerate(spec.labels), key=lambda e: (e[1].name not in truth, e[1].prior.kind != "fixed"))
    for place, label in order:
        present = {model[place] for model in models}
        left = [value for value in label.values if value in present]
        value = truth[label.name] if label.name in truth else _expected_value(label, left)
        if value in left:
            models = [model for model in models if model[place] == value]
        elif not (_is_quantity(spec, label) and float(left[0]) < float(value) < float(left[-1])):
            texts = list(map(label_text, left))
            span = f"between {texts[0]} and {texts[-1]}" if label.continuous else f"one of {', '.join(texts)}"
            others = ", ".join(f"{name}={label_text(each)}" for name, each in values.items())
            at = f" at {others}" if len(left) < len(label.values) else ""
            raise UsageError(
                f"--truth {label.name}={label_text(value)} has no template{at}. It must be {span}."
            )
        values[label.name] = value
    return values


def _expected_value(label: Label, left: Sequence[LabelValue]) -> LabelValue:
    """The centre of a label's prior, or else the middle one of its values with the highest odds."""
    if label.prior.kind == "flat":
        odds = dict(zip(label.values, label.weights or [1.0] * len(label.values), strict=True))
        highest = max(odds[value] for value in left)
        likeliest = [value for value in left if odds[value] == highest]
        return likeliest[len(likeliest) // 2]
    grid = np.array(left, dtype=float)
    ends = np.clip(label.prior.support, grid[0], grid[-1])
    centre = ends.mean() if label.prior.kind == "uniform" else np.clip(label.prior.bulk[0], *ends)
    return float(centre if label.continuous else grid[np.abs(grid - centre).argmin()])


def _is_quantity(spec: Specification, label: Label) -> bool:
    return (label.continuous or spec.as_published) and not any(isinstance(v, str) for v in label.values)


class _TrueTerm:
    """One term at the labels' values. As in the fit, its variations are those of the nearest grid point."""

    def __init__(self, spec: Specification, term: Term, values: Truth) -> None:
        channel = next(channel for channel in spec.channels if channel.name == term.channel)
        labels = {label.name: label for label in spec.labels if label.name in term.labels}
        quantities = {
            name: label
            for name, label in labels.items()
            if spec.is_pooled(label) or values[name] not in label.values
        }
        point = tuple(values[name] for name in term.labels)
        self.nominal: Floats = np.maximum(Lookup(term, channel.axes, quantities).at([point])[0][0], 0)
        self.used, self.norms = channel.used, term.norms

        row = min(range(len(term.points)), key=lambda row: _distance(term.points[row], point))
        scales = {nuisance.name: nuisance.scale for nuisance in spec.nuisances}
        self.variations = {
            name: (
                scales[name],
                *nuisances.split_variation(term.sumw[row][self.used], sides[:, row, self.used]),
            )
            for name, sides in term.shapes.items()
        }

    def contents(self, theta: Mapping[str, float]) -> Floats:
        """The contents at strength 1, with the nuisances applied in the bins used."""
        nominal = self.nominal[self.used]
        factor = math.prod(nuisances.rate(*kappas, theta[name]) for name, kappas in self.norms.items())
        shift = np.zeros_like(nominal)
        for name, (scale, log_rate, shape) in self.variations.items():
            step = np.array([[theta[name]]])
            factor *= math.exp(scale * nuisances.basis(step, nuisances.RATE_BEND)[:, 0] @ log_rate)
            shift += scale * nominal.sum() * nuisances.basis(step, nuisances.SHAPE_BEND)[:, 0] @ shape
        contents = np.zeros_like(self.nominal)
        contents[self.used] = factor * nuisances.shifted(nominal, shift, 0)
        return contents


def _distance(one: Point, other: Point) -> float:
    """Words are either the same or infinitely far apart."""
    return sum(
        math.inf if isinstance(a, str) or isinstance(b, str) else abs(a - b)
        for a, b in zip(one, other, strict=True)
        if a != b
    )
