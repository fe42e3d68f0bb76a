"""A quick fit of the strengths alone, by which coordinates and starting points are chosen."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.fitting.model.channels import LEAST, ChannelModel
from hepbayes.fitting.model.layout import Layout

UNBOUNDED = 1e100


class RoughFit:
    """All strengths' `values` [model, strength], and what they predict without any nuisance.

    A unit of each adds `shapes` to the bins' contents, and `variances` to their excess variance. The varied
    ones have `own` shapes, which hold so many `events`, and priors that reach from `low` over a `span`.
    """

    def __init__(self, layout: Layout, channels: Sequence[ChannelModel], totals: Floats) -> None:
        self._varied = np.array(layout.varied, np.intp)
        priors = [strength.prior for strength in layout.strengths]
        table = np.array([(*prior.support, *prior.bulk) for prior in priors])
        low, high, self._typical, self.prior_width = table[self._varied].T
        self.low = np.maximum(low, 0.0)
        self.span = np.minimum(high, UNBOUNDED) - self.low

        unit = np.where(layout.counts_events, 1 / totals, 1.0)[..., None]
        members = [(layout.in_strength[:, channel.components], channel) for channel in channels]
        self.shapes = np.concatenate([m @ c.mean for m, c in members], axis=-1) * unit
        self.variances = np.concatenate([m @ (c.mean * c.scale) for m, c in members], axis=-1) * unit**2
        self._counts = np.concatenate([channel.counts for channel in channels], axis=-1)[:, None]
        self.own = self.shapes[:, self._varied]
        self.events: Floats = self.own.sum(-1)
        self.values = np.maximum(table[:, 2], np.full(totals.shape, LEAST))
        self._share_events()

    def _share_events(self) -> None:
        """Share the events among the sources in proportion to what they expect, a few times over.

        A proper prior counts as the events that would give it its width.
        """
        low, span, width = self.low, self.span, self.prior_width
        typical = np.maximum(self._typical, LEAST + np.minimum(width, UNBOUNDED) * (span == UNBOUNDED) / 3)
        rate = typical / width**2
        even = (self._counts.sum(-1) + 1) / self.events / self.values.shape[1]
        value = np.minimum(low + np.minimum(even, span / 2), np.where(rate > 0, typical, np.inf))
        added, per_event = 0.5 + rate * typical, 1 / (self.events + rate)
        inset = np.minimum(0.05 * span, 0.5 * per_event)
        least, most = low + inset, low + span - inset
        for _ in range(8):
            self.values[:, self._varied] = value
            share = value * np.vecdot(self.own, self._counts / (self.values[:, None] @ self.shapes))
            value = np.minimum(np.maximum((share + added) * per_event, least), most)
        self.values[:, self._varied] = value

    def predict(self, values: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance of each bin's count, as [model, 1, bin]."""
        expected = values[:, None] @ self.shapes
        return expected, expected + (values * values)[:, None] @ self.variances

    def moments(self) -> tuple[Floats, Floats]:
        """What each strength's `best` value adds to the bins' contents, and to their excess variance."""
        return self.shapes * self.best[..., None], self.variances * self.best[..., None] ** 2

    def information(self) -> Floats:
        """Fisher's at the `best` values, on the varied strengths, with their priors'."""
        of_data = self.own / self.predict(self.best)[1] @ self.own.mT
        information: Floats = of_data + np.diag(self.prior_width**-2)
        return information

    @cached_property
    def best(self) -> Floats:
        """All strengths' values, with the varied ones polished."""
        values: Floats = self.values.copy()
        values[:, self._varied] = self.polished[0]
        return values

    @cached_property
    def polished(self) -> tuple[Floats, Floats, Floats]:
        """The varied values after Fisher's scoring, their information, and the bins' variances."""
        low, high, precision = self.low, self.low + self.span, self.prior_width**-2
        value, values = self.values[:, self._varied], self.values.copy()
        for _ in range(10):
            values[:, self._varied] = value
            expected, variance = self.predict(values)
            weighted = self.own / variance
            # A logarithmic barrier keeps a value off its bounds, and limits one that the data don't.
            below, above = 1 / (value - low), 1 / (high - value)
            pull = np.vecdot(weighted, self._counts - expected) + (self._typical - value) * precision
            information = weighted @ self.own.mT
            diagonal = np.einsum("mjj->mj", information)
            diagonal += 1e-12 * diagonal + precision
            diagonal += np.maximum(-pull, below / 2) * below + np.maximum(pull, above / 2) * above
            slope = pull + (below - above) / 2
            step = np.linalg.solve(information, slope[..., None])[..., 0]
            value = value + step.clip(-0.9 / below, np.minimum(0.9 / above, 4 / below))
            if np.vecdot(step, slope).max() < 0.5:
                break
        return value, information, variance
