"""A batch of models with one layout, and their posterior density at many points at once.

A point holds `Layout`'s parameters, as [model, parameter, point]. A strength with a flat prior, or with one
on its yield, is given as a number of events. A nuisance that rescales the source then leaves it alone, where
the factor itself would have to follow a curved valley.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hepbayes.arrays import Floats, Ints
from hepbayes.fitting.model import nuisances, yields
from hepbayes.fitting.model.channels import LEAST, ChannelModel, Evaluation
from hepbayes.fitting.model.layout import Layout
from hepbayes.fitting.model.rough import RoughFit

POINTS_AT_ONCE = 4096
_LOG_TWO_PI = np.log(2 * np.pi)


class State(NamedTuple):
    """What a point means. The priors are on the `values`, and `factors` multiply each channel's terms."""

    values: Floats
    strengths: Floats
    theta: Floats
    factors: list[Floats]
    basis: Floats
    log_prior: Floats


@dataclass(frozen=True, eq=False)
class Models:
    """The channels, and for each strength its templates' total, and that total's relative width.

    `log_flat` is the log of the flat priors' constant. It makes them flat in yield, unless `as_published`.
    `bias` is how far the templates' statistics could have shifted the strengths, in σ.
    """

    layout: Layout
    channels: tuple[ChannelModel, ...]
    totals: Floats
    widths: Floats
    log_flat: Floats
    as_published: bool
    bias: Floats

    def __len__(self) -> int:
        return len(self.totals)

    def __getitem__(self, models: slice | Ints) -> Models:
        if isinstance(models, slice) and len(range(len(self))[models]) == len(self):
            return self  # with its rough fit
        channels = tuple(channel[models] for channel in self.channels)
        return Models(
            self.layout,
            channels,
            self.totals[models],
            self.widths[models],
            self.log_flat[models],
            self.as_published,
            self.bias[models],
        )

    @property
    def bins(self) -> int:
        """The bins in use, over all channels."""
        return sum(len(channel.weight) for channel in self.channels)

    @cached_property
    def rough(self) -> RoughFit:
        return RoughFit(self.layout, self.channels, self.totals)

    def normalised(self, factors: Floats) -> Floats:
        """Factors [model, strength, bin] on the templates, rescaled so that they change no total."""
        weight, shapes = np.concatenate([channel.weight for channel in self.channels]), self.rough.shapes
        rescaled: Floats = factors * ((shapes @ weight) / ((shapes * factors) @ weight))[..., None]
        return rescaled

    def reshaped(self, on_mean: Floats, on_scale: Floats) -> Models:
        """Multiply the templates in place, and drop the rough fit. The channels' bins are end to end."""
        start = 0
        for channel in self.channels:
            bins = slice(start, start + len(channel.weight))
            strengths = self.layout.strength_of[channel.components]
            channel.mean[...] *= on_mean[:, strengths, bins]
            channel.scale[...] *= on_scale[:, strengths, bins]
            start = bins.stop
        return replace(self)

    def cost(self, exact: bool) -> float:
        """Roughly the seconds that one point takes. Budgets count these, so no result depends on a clock."""
        cells = sum(
            c.mean[0].size * (250 + 6 * len(c.components) if exact else 1) + 15 * len(c.weight)
            for c in self.channels
        )
        cells += 8 * len(self.layout.components) ** 2
        return 1e-9 * (cells + 40 * (self.layout.quantities + 2 * self.layout.dimension))

    def state(self, points: Floats) -> State:
        """Decode the points, and weigh them by the priors."""
        layout = self.layout
        varied, sized = len(layout.varied), len(layout.on_yield)
        theta = points[:, varied + sized :]
        values = np.empty((len(self), len(layout.strengths), points.shape[-1]))
        values[:, layout.varied] = np.maximum(points[:, :varied], LEAST)
        log_prior = self.log_flat[:, None] - 0.5 * (theta * theta + _LOG_TWO_PI).sum(1)
        for index, strength in enumerate(layout.strengths):
            if strength.prior.kind == "fixed":
                values[:, index] = max(strength.prior.parameters[0], LEAST)
            elif strength.prior.kind != "flat":
                log_prior += strength.prior.log_density(values[:, index])

        rates, totals = self._rates(theta)
        strengths = values / np.where(layout.counts_events[:, None], totals, 1.0)
        if self.as_published:
            by_factor = layout.is_free & [not strength.on_yield for strength in layout.strengths]
            log_prior -= np.log(totals[:, by_factor] / self.totals[:, by_factor, None]).sum(1)
        if sized:
            widths = self.widths[:, layout.on_yield, None]
            strengths[:, layout.on_yield] *= np.exp(
                np.clip(widths * points[:, varied : varied + sized], -60, 60)
            )
            log_prior += np.log(widths).sum(1)
        factors = [
            (strengths[:, layout.strength_of[channel.components]] * rate).clip(LEAST, 1 / LEAST)
            for channel, rate in zip(self.channels, rates, strict=True)
        ]
        basis = nuisances.basis(theta, nuisances.SHAPE_BEND) if layout.nuisances else theta
        return State(values, strengths, theta, factors, basis, log_prior)

    def _rates(self, theta: Floats) -> tuple[list[Floats], Floats]:
        """The nuisances' factor on each channel's terms, and each strength's total with them."""
        if not self.layout.nuisances:
            return [np.ones(())] * len(self.channels), self.totals[..., None]
        basis = nuisances.basis(theta, nuisances.RATE_BEND)
        rates = [np.exp(np.clip(channel.rates @ basis, -60, 60)) for channel in self.channels]
        totals = sum(
            self.layout.in_strength[:, channel.components] * (channel.mean @ channel.weight)[:, None] @ rate
            for channel, rate in zip(self.channels, rates, strict=True)
        )
        return rates, np.asarray(totals)

    def likelihood(self, state: State, exact: bool, moments: bool) -> Evaluation:
        """All channels together, with the yields of the components."""
        parts = [
            channel.exact(factors, state.basis, moments)
            if exact
            else channel.approximate(factors, state.basis, moments)
            for channel, factors in zip(self.channels, state.factors, strict=True)
        ]
        if len(parts) == 1:
            return parts[0]
        components = len(self.layout.components) * moments
        mean = np.zeros((len(self), components, state.log_prior.shape[-1]))
        covariance = np.zeros((len(self), components, *mean.shape[1:]))
        if moments:
            for channel, part in zip(self.channels, parts, strict=True):
                mean[:, channel.components] += part.mean
                covariance[:, channel.components[:, None], channel.components] += part.covariance
        return Evaluation(np.sum([part.log_likelihood for part in parts], axis=0), mean, covariance)

    def evaluate(self, points: Floats, normal: Floats | None = None, *, exact: bool) -> tuple[Floats, Floats]:
        """The log of likelihood times prior; and the quantities, if given unit normals to draw the yields."""
        models, _, count = points.shape
        at_once = self._points_at_once(exact)
        if models * count <= at_once:
            return self._evaluate(points, normal, exact)
        log_density = np.empty((models, count))
        quantities = np.empty((models, 0 if normal is None else self.layout.quantities, count))
        height = max(1, at_once // count)
        for top in range(0, models, height):
            rows = slice(top, top + height)
            part = self[rows]
            for left in range(0, count, at_once):
                block = np.s_[rows, ..., left : left + at_once]
                log_density[block], quantities[block] = part._evaluate(
                    points[block], None if normal is None else normal[block], exact
                )
        return log_density, quantities

    def _points_at_once(self, exact: bool) -> int:
        """As many as keep the yields' covariances, and the exact route's moved shapes, to a few megabytes."""
        largest = len(self.layout.components) ** 2
        if exact:
            largest = max([largest, *(c.mean[0].size for c in self.channels if len(c.shift_terms))])
        return max(1, min(POINTS_AT_ONCE, 2**19 // largest))

    def _evaluate(self, points: Floats, normal: Floats | None, exact: bool) -> tuple[Floats, Floats]:
        layout = self.layout
        state = self.state(points)
        log_likelihood, mean, covariance = self.likelihood(
            state, exact, moments=normal is not None or bool(layout.on_yield)
        )
        log_density = log_likelihood + state.log_prior
        if layout.on_yield:
            members, held = layout.in_strength[layout.on_yield], state.values[:, layout.on_yield]
            summed = np.einsum("cj,mjlp,dl->mcdp", members, covariance, members, optimize=True)
            log_density += yields.log_density(held, members @ mean, summed)
        if normal is None:
            return log_density, points[:, :0]
        drawn = yields.draw(mean, covariance, normal)
        if layout.on_yield:
            drawn = yields.condition(drawn, covariance, members, held)
        entries = layout.in_entry @ drawn
        fractions = entries / np.maximum(drawn.sum(1, keepdims=True), 1e-300)
        return log_density, np.concatenate([entries, fractions, state.strengths, state.theta], axis=1)
