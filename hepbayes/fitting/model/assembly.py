"""From specifications and values of their labels to a batch of models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hepbayes.arrays import Bools, Floats
from hepbayes.fitting.model import nuisances
from hepbayes.fitting.model.bias import remove_bias
from hepbayes.fitting.model.channels import LEAST, ChannelModel
from hepbayes.fitting.model.faint import guard
from hepbayes.fitting.model.layout import Layout
from hepbayes.fitting.model.models import Models
from hepbayes.fitting.model.yields import LEAST_VARIANCE
from hepbayes.fitting.specification import Point, Specification
from hepbayes.fitting.templates.gamma import free_strength_factors, gamma_prior, without_masked
from hepbayes.fitting.templates.lookup import Lookup

# The simulated events in each bin of a template that has none. They only give the guard something to add to.
ABSENT = 1e-6


class Request(NamedTuple):
    """One model of the `fit`th specification: its labels' values, and the grid point of their cell."""

    fit: int
    point: Point
    grid_point: Point


class Assembler:
    """Builds models for specifications that differ in their numbers alone.

    The templates are prepared for the specifications' own priors. With `instead`, the models then take that
    layout's, so that two hypotheses can be compared on the very same templates.
    """

    def __init__(self, specs: Sequence[Specification], instead: Layout | None = None) -> None:
        self.specs, spec = specs, specs[0]
        self._own = Layout(spec)
        self.layout = instead or self._own
        quantities = {label.name: label for label in spec.labels if spec.is_pooled(label)}
        axes = {channel.name: channel.axes for channel in spec.channels}
        self.lookups = [[Lookup(t, axes[t.channel], quantities) for t in each.terms] for each in specs]
        names = [label.name for label in spec.labels]
        self._places = [[names.index(name) for name in term.labels] for term in spec.terms]

    def build(self, requests: Sequence[Request]) -> Models:
        """The requested models, in order."""
        spec, layout = self.specs[0], self._own
        channels = tuple(self._channel(index, requests) for index in range(len(spec.channels)))
        totals, relative = _totals(layout, channels)
        calibrated = not (spec.as_published or spec.evidence_procedure)
        if calibrated:
            _unbias_strengths(layout, channels, relative)
            totals, relative = _totals(layout, channels)
        log_flat = -np.log(totals[:, layout.is_free]).sum(1)
        for index in np.flatnonzero(layout.is_free).tolist():
            if layout.strengths[index].on_yield or not spec.as_published:
                log_flat -= _log_mean_inverse(layout, channels, index, totals[:, index], relative[:, index])
        models = Models(
            layout, channels, totals, np.sqrt(relative), log_flat, spec.as_published, np.zeros(len(requests))
        )
        if calibrated and layout.varied and len(layout.strengths) > 1 and models.widths.max() > 1e-6:
            models = remove_bias(guard(models))
        return models if self.layout is layout else replace(models, layout=self.layout)

    def pooling(self, fit: int) -> tuple[dict[str, str], set[str]]:
        """How each family was pooled, and the labels along which some family had to stay on its grid."""
        spec = self.specs[fit]
        methods, stepwise = {}, {label.name for label in spec.labels if spec.as_published}
        for lookup in self.lookups[fit]:
            if lookup.methods:
                name = lookup.term.source + (f"@{lookup.term.channel}" if len(spec.channels) > 1 else "")
                methods[name] = ", ".join(sorted(set().union(*lookup.methods.values())))
                stepwise |= {label for label, used in lookup.methods.items() if "grid" in used}
        return methods, stepwise

    def _channel(self, index: int, requests: Sequence[Request]) -> ChannelModel:
        spec = self.specs[0]
        channel = spec.channels[index]
        terms = [number for number, term in enumerate(spec.terms) if term.channel == channel.name]
        sumw, sumw2, rows = self._templates(terms, requests)
        sumw, sumw2 = (without_masked(sums, channel.used, channel.axes) for sums in (sumw, sumw2))
        shape, scale = gamma_prior(sumw, sumw2, channel.axes, spec.as_published)
        used = channel.used.ravel()
        weight = channel.weight.ravel()[used]
        scale = scale.reshape(len(scale), -1)[:, used] / weight
        # No bin is quite impossible, so that a model which the data exclude still has a posterior.
        mean = np.maximum(shape.reshape(len(scale), -1)[:, used] * scale, LEAST)[rows]
        scale = scale[rows]
        for row, number in enumerate(terms):
            if event := spec.terms[number].absent_event:
                mean[:, row], scale[:, row] = ABSENT * event / weight, event / weight
        counts = np.array([each.channels[index].counts.ravel()[used] for each in self.specs])

        rates = np.zeros((len(requests), len(terms), 2, len(spec.nuisances)))
        shifts, targets = [mean[:, :0]], []
        for row, number in enumerate(terms):
            for name, kappas in spec.terms[number].norms.items():
                rates[:, row, :, self.layout.nuisances.index(name)] += nuisances.coefficients(*np.log(kappas))
            for name in spec.terms[number].shapes:
                column = self.layout.nuisances.index(name)
                rate, shift = self._variation(number, name, used, requests)
                rates[:, row, :, column] += spec.nuisances[column].scale * rate
                total = mean[:, row] @ weight
                shifts.append(spec.nuisances[column].scale * shift * total[:, None, None] / weight)
                targets += [(row, column), (row, column + len(spec.nuisances))]
        shift_terms, shift_basis = np.array(targets, dtype=np.intp).reshape(-1, 2).T
        return ChannelModel(
            counts[[request.fit for request in requests]],
            weight,
            mean,
            scale,
            rates.reshape(*rates.shape[:2], 2 * len(spec.nuisances)),
            np.concatenate(shifts, axis=1),
            shift_terms,
            shift_basis,
            self.layout.component_of[terms],
        )

    def _templates(
        self, terms: list[int], requests: Sequence[Request]
    ) -> tuple[Floats, Floats, list[list[int]]]:
        """The distinct templates that the requests need, and which of them each request's terms take."""
        wanted: dict[tuple[int, int], dict[Point, int]] = {}
        keys: list[list[tuple[int, int, int]]] = []
        for fit, point, _ in requests:
            keys.append(row := [])
            for number in terms:
                points = wanted.setdefault((fit, number), {})
                own = tuple([point[place] for place in self._places[number]])
                row.append((fit, number, points.setdefault(own, len(points))))
        first, stacks, size = {}, [], 0
        for (fit, number), points in wanted.items():
            first[fit, number], size = size, size + len(points)
            stacks.append(self.lookups[fit][number].at(points))
        sumw, sumw2 = map(np.concatenate, zip(*stacks, strict=True))
        return sumw, sumw2, [[first[fit, number] + own for fit, number, own in row] for row in keys]

    def _variation(
        self, number: int, name: str, used: Bools, requests: Sequence[Request]
    ) -> tuple[Floats, Floats]:
        """A nuisance's coefficients of the log rate and of the shape, from each request's grid point."""
        terms = [each.terms[number] for each in self.specs]
        member = {point: index for index, point in enumerate(terms[0].points)}
        chosen = [
            (terms[fit], member[tuple(point[place] for place in self._places[number])])
            for fit, _, point in requests
        ]
        nominal = np.array([term.sumw[index].ravel()[used] for term, index in chosen])
        sides = np.array([term.shapes[name][:, index].reshape(2, -1)[:, used] for term, index in chosen])
        rate, shift = nuisances.split_variation(nominal, sides.swapaxes(0, 1))
        return rate.T, shift.swapaxes(0, 1)


def _totals(layout: Layout, channels: Sequence[ChannelModel]) -> tuple[Floats, Floats]:
    """The prior mean of each strength's templates' total, and its relative variance."""
    totals, variances = np.zeros((2, len(channels[0].counts), len(layout.strengths)))
    for channel in channels:
        members = layout.in_strength[:, channel.components].T
        totals += channel.mean @ channel.weight @ members
        variances += (channel.mean * channel.scale) @ channel.weight**2 @ members
    return totals, np.maximum(variances / totals**2, LEAST_VARIANCE)


def _unbias_strengths(layout: Layout, channels: Sequence[ChannelModel], relative: Floats) -> None:
    """Rescale the free sources' templates in place, so that a mean strength is a mean yield over a total."""
    on_mean, on_scale = free_strength_factors(relative * layout.is_free)
    for channel in channels:
        strengths = layout.strength_of[channel.components]
        channel.mean[...] *= on_mean[:, strengths, None]
        channel.shifts[...] *= on_mean[:, strengths[channel.shift_terms], None]
        channel.scale[...] *= on_scale[:, strengths, None]


def _log_mean_inverse(
    layout: Layout, channels: Sequence[ChannelModel], strength: int, total: Floats, relative: Floats
) -> Floats:
    """log E[1/T] of a strength's true total T, as the integral of its Laplace transform ∏ (1 + s t)^(−r)."""
    result = -np.log(total) - np.log1p(-np.minimum(relative, 0.5))
    # For a large template, a gamma distribution of the same width is right to 1e-4.
    small = np.flatnonzero(relative > 1e-2)
    if len(small):
        step = 0.75
        t = np.exp(np.arange(-15.0, 25.0, step)) / total[small, None]
        log_transform = np.zeros_like(t)
        for channel in channels:
            for term in np.flatnonzero(layout.in_strength[strength, channel.components]):
                mean, scale = channel.mean[small, term], channel.scale[small, term]
                for bins in channel.slices(t.size):
                    logs = np.log1p(t[..., None] * (scale * channel.weight)[:, None, bins])
                    log_transform -= (logs @ (mean / scale)[:, bins, None])[..., 0]
        result[small] = np.log(step * (t * np.exp(log_transform)).sum(1))
    return result
