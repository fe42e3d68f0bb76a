"""From events per bin to what a paper prints: a density, a cross-section or a shape."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from hepbayes.arrays import Bools, Floats
from hepbayes.unfolding.algebra import divide, outer

Array = TypeVar("Array", Floats, Bools)


@dataclass(frozen=True, eq=False)
class Publication:
    """The change of units of a true spectrum and of its errors.

    `with_flow` says that the first and last bins unfolded are flow bins, which are not published.
    `unit` is a cross-section's, if the luminosity had one.
    """

    widths: Floats | None = None
    luminosity: float | None = None
    normalised: bool = False
    with_flow: bool = False
    unit: str = ""

    def inside(self, values: Array) -> Array:
        """The bins in range."""
        return values[..., 1:-1] if self.with_flow else values

    def inside_both(self, matrix: Floats) -> Floats:
        """The rows and the columns in range."""
        return matrix[..., 1:-1, 1:-1] if self.with_flow else matrix

    def values(self, events: Floats) -> Floats:
        inside = self.inside(events)
        return inside.copy() if self._in_events else inside * self._factor(inside)

    def covariance(self, covariance: Floats, events: Floats) -> Floats:
        """Propagate a covariance of `events`. Normalising takes out all that moves the total."""
        inside = self.inside(events)
        covariance = self.inside_both(covariance)
        if self._in_events:
            return covariance
        if self.normalised:
            shares = divide(inside, inside.sum(-1, keepdims=True))
            with_total = covariance.sum(-1)
            with_total = with_total - shares * with_total.sum(-1, keepdims=True) / 2
            taken_out = shares[..., :, None] * with_total[..., None, :]
            covariance = covariance - (taken_out + taken_out.mT)
        return covariance * outer(self._factor(inside))

    def describe(self) -> dict[str, Any]:
        """The result's `quantity`."""
        per_width = self.widths is not None
        noun = "Fraction" if self.normalised else "Cross-section" if self.luminosity else "Events"
        label = f"{noun} / bin width" if per_width else noun
        return {
            "label": f"{label} [{self.unit}]" if self.unit else label,
            "per_width": per_width,
            "luminosity": self.luminosity,
            "normalised": self.normalised,
        }

    @property
    def _in_events(self) -> bool:
        return self.widths is None and self.luminosity is None and not self.normalised

    def _factor(self, events: Floats) -> Floats:
        total = events.sum(-1, keepdims=True) if self.normalised else np.full(1, self.luminosity or 1.0)
        return divide(1.0, total * (1.0 if self.widths is None else self.widths))
