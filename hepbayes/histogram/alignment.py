"""Putting one histogram on another's binning."""

from __future__ import annotations

import reprlib
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from hepbayes.arrays import Bools, Floats
from hepbayes.errors import InputError, UsageError
from hepbayes.histogram.model import Axis, Flow, Histogram


def same_bins(first: Axis, second: Axis) -> bool:
    """Could these be one binning? Categories may come in any order, and an axis without edges fits any."""
    return _difference(first, second) is None


def align(reference: Histogram, other: Histogram) -> Histogram:
    """Return `other` on the reference's binning, with its categories in the reference's order."""
    if list(map(_identity, reference.axes)) == list(map(_identity, other.axes)):
        return other
    problem = f"{other.name} and {reference.name} have different binning"
    if other.values.ndim != reference.values.ndim:
        shapes = [" × ".join(map(str, histogram.values.shape)) for histogram in (other, reference)]
        raise InputError(f"{problem}: {shapes[0]} bins against {shapes[1]}. Give both the same axes.")
    axes = []
    for dimension, (wanted, found) in enumerate(zip(reference.axes, other.axes, strict=True)):
        if difference := _difference(found, wanted):
            where = f" on axis {dimension + 1}" if len(other.axes) > 1 else ""
            raise InputError(f"{problem}{where}: {difference}. Fill both with the same bins.")
        if wanted.categories and found.categories and wanted.categories != found.categories:
            position = {category: index for index, category in enumerate(found.categories)}
            other = _reorder(other, dimension, [position[category] for category in wanted.categories])
        axes.append(found if wanted.numbered and not wanted.categories else wanted)
    return replace(other, axes=tuple(axes))


def edges_per_axis(edges: Any, name: str) -> list[Floats]:
    """A user's edges for the histogram `name`, given as one sequence or as one for each axis."""
    with suppress(LookupError, TypeError, ValueError):
        per_axis = [np.array(each, dtype=np.float64) for each in (edges if np.ndim(edges[0]) else [edges])]
        if all(each.ndim == 1 and len(each) > 1 for each in per_axis):
            return per_axis
    raise UsageError(
        f"the edges given for {name} must be a sequence of numbers (two or more), or one for each axis, "
        f"not {reprlib.repr(edges)}."
    )


def with_edges(histogram: Histogram, edges: Any) -> Histogram:
    """Supply edges that a file lacks: one sequence, or one for each axis. Edges that it has must agree."""
    per_axis = edges_per_axis(edges, histogram.name)
    if len(per_axis) != len(histogram.axes):
        raise UsageError(
            f"{histogram.name} has {len(histogram.axes)} axes, but edges were given for {len(per_axis)}."
        )
    axes = []
    for axis, numbers in zip(histogram.axes, per_axis, strict=True):
        given = Axis(numbers, axis.title, axis.categories)
        if not (np.isfinite(given.edges).all() and (np.diff(given.edges) > 0).all()):
            raise UsageError(f"the edges given for {histogram.name} must be finite and rising.")
        if len(given) != len(axis):
            raise InputError(
                f"{histogram.name} has {len(axis)} bins, which need {len(axis) + 1} edges, "
                f"but {len(given.edges)} were given."
            )
        if difference := _difference(axis, given):
            raise InputError(f"{histogram.name} has edges of its own, and those given differ: {difference}.")
        axes.append(given)
    return replace(histogram, axes=tuple(axes))


def _identity(axis: Axis) -> tuple[object, ...]:
    return axis.edges.tobytes(), axis.categories, axis.numbered


def _difference(first: Axis, second: Axis) -> str | None:
    if len(first) != len(second):
        return f"{_extent(first)} against {_extent(second)}"
    if first.categories and second.categories:
        return _category_difference(first.categories, second.categories)
    if first.numbered or second.numbered:
        return None
    differs = _edges_differ(first, second)
    if not differs.any():
        return None
    index = int(np.argmax(differs))
    return f"edge {index + 1} is {first.edges[index]:.9g} against {second.edges[index]:.9g}"


def _edges_differ(first: Axis, second: Axis) -> Bools:
    """Allow for float32 and for six printed digits, but never for a visible part of a bin."""
    # An edge that should be 0 is off by the rounding of the largest one.
    rounding = 5e-6 * np.abs(first.edges).max()
    widths = np.diff(first.edges)
    narrower = np.minimum(np.append(widths, np.inf), np.append(np.inf, widths))
    return np.asarray(np.abs(first.edges - second.edges) > np.minimum(rounding, 0.01 * narrower))


def _category_difference(first: tuple[str, ...], second: tuple[str, ...]) -> str | None:
    if first == second:
        return None
    if len(set(first)) < len(first) or len(set(second)) < len(second):
        return "a category's label repeats, so the bins can't be matched"
    if extra := sorted(set(first) - set(second)):
        return f"the category {extra[0]!r} against {min(set(second) - set(first))!r}"
    return None


def _extent(axis: Axis) -> str:
    span = "" if axis.numbered or axis.categories else f" from {axis.edges[0]:g} to {axis.edges[-1]:g}"
    return f"{len(axis)} bins{span}"


def _reorder(histogram: Histogram, dimension: int, order: list[int]) -> Histogram:
    flow = histogram.flow
    if flow is not None:
        padded = [0, *(index + 1 for index in order), len(order) + 1]
        flow = Flow(flow.values.take(padded, dimension), flow.variances.take(padded, dimension))
    values, variances = histogram.values.take(order, dimension), histogram.variances.take(order, dimension)
    return replace(histogram, values=values, variances=variances, flow=flow)
