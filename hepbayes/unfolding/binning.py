"""The two sides of a response, and how a histogram becomes flat arrays on one of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.errors import InputError
from hepbayes.histogram import Axis, Flow, Histogram, Statistics, align, as_histogram, bin_name, same_bins
from hepbayes.unfolding.problem import MAX_BINS


def check_bins(bins: int, name: str) -> None:
    """Refuse a spectrum whose matrices would not fit in memory."""
    if bins > MAX_BINS:
        raise InputError(
            f"{name} has {bins:,} bins, and the limit to unfold is {MAX_BINS:,}. Use wider bins."
        )


def size_of(axes: Sequence[Axis]) -> int:
    return math.prod(map(len, axes))


def lacks_edges(axis: Axis) -> bool:
    """Are its bins only numbered?"""
    return axis.numbered and not axis.categories


def could_be(matrix_axes: Sequence[Axis], axes: Sequence[Axis]) -> bool:
    """Could this side of a matrix be this binning? One axis may stand for several, flattened."""
    if len(matrix_axes) == len(axes):
        return all(map(same_bins, matrix_axes, axes))
    return len(matrix_axes) == 1 and len(matrix_axes[0]) == size_of(axes)


def merged(matrix_axes: Sequence[Axis], axes: Sequence[Axis]) -> tuple[Axis, ...]:
    """The `axes`, with the edges and titles that only the matrix has."""
    if len(matrix_axes) != len(axes) or not could_be(matrix_axes, axes):
        return tuple(axes)
    return tuple(
        replace(theirs if lacks_edges(ours) else ours, title=ours.title or theirs.title)
        for theirs, ours in zip(matrix_axes, axes, strict=True)
    )


@dataclass(frozen=True, eq=False)
class Side:
    """The reconstructed or the true binning, which messages call `name`.

    `with_flow` makes the flow bins count. What is read through it is noted in `inputs`.
    """

    axes: tuple[Axis, ...]
    name: str
    with_flow: bool = False
    inputs: list[dict[str, Any]] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis) + 2 * self.with_flow for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def take(self, source: Any, role: str) -> Histogram:
        """The histogram as it is, noted in `inputs`."""
        histogram = as_histogram(source, role)
        self.inputs.append(histogram.describe() | {"role": role})
        return histogram

    def read(self, source: Any, role: str) -> Histogram:
        """The histogram with flat contents, which have the flow bins at their ends if those count."""
        histogram = self.take(source, role)
        if histogram.values.ndim != 1 or len(self.axes) == 1 or histogram.values.size != self.size:
            histogram = aligned(histogram, self.axes, self.name)
        contents = self.contents(histogram)
        return replace(histogram, values=contents.values.ravel(), variances=contents.variances.ravel())

    def contents(self, histogram: Histogram) -> Histogram | Flow:
        """The values and variances of the bins that count."""
        contents = histogram.flow if self.with_flow else histogram
        if contents is None:
            raise InputError(
                f"{histogram.name} has no flow bins, but the response is set to unfold those too."
            )
        return contents

    def spectrum(self, source: Any, role: str) -> Floats:
        """A spectrum that can be a number of true events."""
        histogram = self.read(source, role)
        if histogram.values.min() < 0:
            where = self.bin_name(int(histogram.values.argmin()))
            raise InputError(f"{histogram.name} is negative in {where}, so it is no true spectrum.")
        if not histogram.values.any():
            raise InputError(f"{histogram.name} is empty, so it is no true spectrum.")
        return histogram.values

    def bin_name(self, index: int) -> str:
        if self.with_flow and index in (0, self.size - 1):
            return "the overflow bin" if index else "the underflow bin"
        return bin_name(self.axes, index - self.with_flow)


def aligned(histogram: Histogram, axes: Sequence[Axis], name: str) -> Histogram:
    """The histogram on these axes, which messages call `name`."""
    nothing = np.broadcast_to(0.0, [len(axis) for axis in axes])
    return align(Histogram(nothing, nothing, tuple(axes), Statistics.EXACT, name=name), histogram)
