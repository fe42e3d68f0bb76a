"""Averages over each bin's neighbours, at several widths and in a time linear in the number of bins."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.histogram import Axis

WIDTHS = 5
ALL_WIDTHS = slice(None)
# Along a longer axis, a kernel's matrix is applied block by block.
BLOCK = 128

# Each axis's number of bins, and whether they have an order.
Layout = tuple[tuple[int, bool], ...]


def layout_of(axes: Sequence[Axis]) -> Layout:
    """Reduce axes to what smoothing needs of them."""
    return tuple((len(axis), axis.categories is None) for axis in axes)


def neighbour_mean(values: Floats, layout: Layout, widths: slice = ALL_WIDTHS) -> Floats:
    """Average the other bins around each one: [batch, bin] gives [batch, width, bin], with flat bins.

    A bin at a distance d counts as exp(−d / width), for widths from a quarter of a bin to a third of the
    axis. On an unordered axis all other bins are equally near. A lone bin has no neighbours, and gets 0.
    """
    sums = _neighbour_sum(values, layout, widths)
    sums *= _normalisation(layout)[widths]
    return sums


@lru_cache(maxsize=8)
def _normalisation(layout: Layout) -> Floats:
    ones = np.ones((1, int(np.prod([size for size, _ in layout]))))
    sums = _neighbour_sum(ones, layout, ALL_WIDTHS)[0]
    normalisation: Floats = np.divide(1, sums, out=np.zeros_like(sums), where=sums > 0)
    return normalisation


def _neighbour_sum(values: Floats, layout: Layout, widths: slice) -> Floats:
    batch, bins = values.shape
    sums = values[:, None]
    # Filtering the last axis and moving it to the front, once for each axis, restores their order.
    for size, ordered in reversed(layout):
        rows = sums.reshape(batch, -1, bins // size, size)
        sums = _filter(rows, ordered, widths).swapaxes(2, 3).reshape(batch, -1, bins)
    sums -= values[:, None]
    return sums


def _filter(rows: Floats, ordered: bool, widths: slice) -> Floats:
    """Apply each width's kernel, which is 1 at its centre, along [batch, width, row, bin]."""
    size = rows.shape[-1]
    if ordered and size <= BLOCK:
        return rows @ _kernels(_decays(size), size)[widths]
    decays = _decays(size)[widths]
    if ordered:
        both: Floats = _running_sum(rows, decays) + _running_sum(rows[..., ::-1], decays)[..., ::-1] - rows
        return both
    mixed: Floats = rows + np.divide(decays, size)[:, None, None] * (rows.sum(-1, keepdims=True) - rows)
    return mixed


def _running_sum(rows: Floats, decays: tuple[float, ...]) -> Floats:
    """Sum decay^(i − j) rows[j] over j ≤ i: within blocks, and then likewise over the blocks' ends."""
    size = rows.shape[-1]
    if size <= BLOCK:
        return rows @ _kernels(decays, size, one_sided=True)
    padded = np.pad(rows, [(0, 0)] * 3 + [(0, -size % BLOCK)])
    sums = _running_sum(padded.reshape(*rows.shape[:2], -1, BLOCK), decays)
    sums = sums.reshape(len(rows), len(decays), rows.shape[2], -1, BLOCK)
    carried = _running_sum(sums[..., -1], tuple(decay**BLOCK for decay in decays))
    sums[..., 1:, :] += (
        carried[..., :-1, None] * np.power.outer(decays, np.arange(1, BLOCK + 1))[:, None, None]
    )
    return sums.reshape(*sums.shape[:3], -1)[..., :size]


@lru_cache(maxsize=16)
def _decays(size: int) -> tuple[float, ...]:
    return tuple(np.exp(-1 / np.geomspace(0.25, max(size / 3, 1), WIDTHS)).tolist())


@lru_cache(maxsize=16)
def _kernels(decays: tuple[float, ...], size: int, one_sided: bool = False) -> Floats:
    position = np.arange(size)
    powers = np.power.outer(decays, position)[:, np.abs(position[:, None] - position)]
    return np.ascontiguousarray(np.triu(powers) if one_sided else powers)
