"""The forms that results are recast into."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hepbayes.histogram import Axis, Histogram, Statistics
from hepbayes.results import axis_letters

Cells = Sequence[float | str | None]
Named = tuple[tuple[str, ...], Histogram]
"""A histogram, after the parts of its path."""


@dataclass(frozen=True)
class Key:
    """A column that says what each row is about: a name, a number, or with `high` a bin's two edges."""

    name: str
    values: Cells
    high: Cells | None = None
    title: str = ""


@dataclass(frozen=True)
class Column:
    """A column of results. The squares of the `components` add up to the square of the `error`."""

    name: str
    values: Cells
    error: Cells | None = None
    components: Mapping[str, Cells] = field(default_factory=dict)
    title: str = ""
    error_name: str = ""


@dataclass(frozen=True)
class Table:
    """Rows of results. Tables on one topic, such as a fit's channels, differ in their `qualifiers`."""

    topic: str
    description: str
    keys: Sequence[Key]
    columns: Sequence[Column]
    qualifiers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Matrix:
    """A number for each pair of a row and a column."""

    topic: str
    description: str
    rows: Key
    columns: Key
    values: Sequence[Sequence[float]]
    qualifiers: Mapping[str, str] = field(default_factory=dict)


def histogram(axes: Sequence[Axis], values: Any, error: Any = None, title: str = "") -> Histogram:
    """A histogram from flat or nested lists. An undefined number is stored as 0."""
    shape = tuple(map(len, axes))
    contents = np.nan_to_num(np.array(values, dtype=float), copy=False).reshape(shape)
    if error is None:
        return Histogram(contents, np.zeros(shape), tuple(axes), Statistics.EXACT, title=title)
    variances = np.nan_to_num(np.array(error, dtype=float)).reshape(shape) ** 2
    return Histogram(contents, variances, tuple(axes), Statistics.WEIGHTED, title=title)


def flat_axis(axes: Sequence[Axis]) -> Axis:
    """One side of a matrix: the axis itself, or for several the bins' numbers, last axis fastest."""
    return axes[0] if len(axes) == 1 else Axis.of_size(math.prod(map(len, axes)), "bin")


def bin_keys(axes: Sequence[Axis]) -> list[Key]:
    """A key for each axis, with a row for each bin. Where there are several, their letters name them."""
    indices = np.indices(tuple(map(len, axes))).reshape(len(axes), -1)
    keys = []
    for letter, axis, index in zip(axis_letters(axes), axes, indices, strict=True):
        name, title = letter if len(axes) > 1 else "", axis.title or letter
        if axis.categories:
            keys.append(Key(name or "category", [axis.categories[each] for each in index], title=title))
        else:
            keys.append(Key(name, axis.edges[index].tolist(), axis.edges[index + 1].tolist(), title))
    return keys


def flat_key(axes: Sequence[Axis]) -> Key:
    """As `flat_axis`, for a table."""
    return bin_keys(axes)[0] if len(axes) == 1 else Key("bin", range(math.prod(map(len, axes))))
