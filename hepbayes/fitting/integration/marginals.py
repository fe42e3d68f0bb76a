"""One-dimensional posteriors as tables of quantiles, and the summaries that are read from them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np

from hepbayes.arrays import Bools, Floats, Ints

# A table holds the quantiles at these normal scores, so a normal distribution's is a straight line.
SCORES = np.linspace(-3.6, 3.6, 73)
LEVELS = np.array([math.erfc(-score / math.sqrt(2)) / 2 for score in SCORES])
INTERVALS = {"interval68": math.erf(1 / math.sqrt(2)), "interval95": 0.95}

Summary = dict[str, Any]


def from_moments(mean: Floats, std: Floats, skew: Floats) -> Floats:
    """Tables of a shifted gamma distribution, as Wilson and Hilferty's cube of a normal one."""
    bend = skew.clip(-0.8, 0.8)[..., None] / 6
    root = SCORES - bend
    cube: Floats = root * (1 + bend * root * (1 + bend * root / 3))
    return mean[..., None] + std[..., None] * cube


def from_sample(values: Floats, weights: Floats) -> Floats:
    """Tables of the last axis of `values`. The weights sum to 1."""
    size = values.shape[-1]
    order = _argsort(values)
    # Flat indices are several times faster than take_along_axis.
    weights, ranked = (
        array.take(order + np.arange(0, array.size, size).reshape(*array.shape[:-1], 1))
        for array in (weights, values)
    )
    return _interp_rows(LEVELS, weights.cumsum(-1) - weights / 2, ranked)


def _argsort(values: Floats) -> Ints:
    """NumPy sorts three times as fast as it ranks, so each value carries its index in its last bits."""
    index = np.arange(values.shape[-1])
    mask = (1 << len(index).bit_length()) - 1
    keys = values.view(np.int64) & ~mask | index
    keys.view(float).sort()
    return keys & mask


def _interp_rows(x: Floats, xp: Floats, fp: Floats) -> Floats:
    """np.interp along the last axis, for `xp` within [0, 1]. Laid end to end, all rows take one call."""
    offsets = 2.0 * np.arange(xp.size // xp.shape[-1]).reshape(*xp.shape[:-1], 1)
    found: Floats = np.interp(x.clip(xp[..., :1], xp[..., -1:]) + offsets, (xp + offsets).ravel(), fp.ravel())
    return found


def smoothed(tables: Floats, size: int, efficiency: Floats) -> Floats:
    """Tables [model, quantity, level] of samples of this size, less most of their noise.

    No level moves by more than its own noise, which spares a bound or the gap between two modes.
    """
    noise = np.gradient(tables, _STEP, axis=-1) * _NOISE / np.sqrt(size * efficiency)[:, None, None]
    change = tables @ _table_smoother(size) - tables
    return np.maximum.accumulate(tables + change.clip(-noise, noise), axis=-1)


def mixture(tables: Floats, weights: Floats) -> Floats:
    """The tables [quantity, level] of a weighted sum of models' tables [model, quantity, level]."""
    least = tables[..., :1].min(0)
    span = tables[..., -1:].max(0) - least + 1e-300
    tables = np.ascontiguousarray(((tables - least) / span).swapaxes(0, 1))
    # Counting the knots places each level roughly. The true sum of the distributions there settles it.
    rough = from_sample(tables.reshape(len(tables), -1), np.outer(weights, _SHARES).reshape(1, -1))
    rough = np.maximum.accumulate(rough, axis=1)
    at = rough[:, None]
    levels = _interp_rows(at, tables, np.broadcast_to(LEVELS, tables.shape))
    levels = np.where(at > tables[..., -1:], 1, levels * (at >= tables[..., :1]))
    scores = np.interp(weights @ levels, LEVELS, SCORES)
    mixed: Floats = least + span * [np.interp(SCORES, *row) for row in zip(scores, rough, strict=True)]
    return mixed


def summarise(
    mean: Floats, std: Floats, tables: Floats, bounds: Floats, credibilities: Sequence[float] = ()
) -> list[Summary]:
    """A summary of each row. `bounds` [row, 2] are where an interval ends if the posterior reaches them."""
    tables = tables.clip(bounds[:, :1], bounds[:, 1:])
    gaps = tables[:, 1:] - tables[:, :-1] + (1e-9 * std + 1e-300)[:, None]
    log_density = (_LOG_MASSES - np.log(gaps)) @ _density_smoother()
    extremes = tables[:, :: len(SCORES) - 1]
    near = np.abs(extremes - bounds) < 0.05 * std[:, None]
    ends = np.where(near, bounds, extremes)

    # The raw table is too noisy to say which interval is the shortest, but right about where that one ends.
    below = _below_shortest(log_density)
    low, high = _quantiles(tables, np.interp([below, below + _CONTENTS], LEVELS, SCORES))
    low, high = np.where(below > 0, low, ends[:, 0]), np.where(below < 1 - _CONTENTS, high, ends[:, 1])
    scores = np.array([[NormalDist().inv_cdf(level)] for level in (0.5, 0.95, *credibilities)])
    median, upper95, *uppers = _quantiles(tables, scores)

    columns = {"mean": mean, "std": std, "median": median, "mode": _mode(log_density, tables, ends, near)}
    columns |= dict(zip(INTERVALS, np.array([low, high]).transpose(1, 2, 0), strict=True))
    columns["upper95"] = upper95
    lists = (column.tolist() for column in columns.values())
    summaries = [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
    for level, limits in zip(credibilities, uppers, strict=True):
        for summary, limit in zip(summaries, limits.tolist(), strict=True):
            summary.setdefault("upper", {})[f"{level:g}"] = limit
    return summaries


_STEP = SCORES[1] - SCORES[0]
_MIDDLES = (SCORES[1:] + SCORES[:-1]) / 2
_LOG_MASSES = np.log(np.diff(LEVELS))
# The error of a level's score, in a random sample of one point.
_NOISE = np.sqrt(2 * np.pi * LEVELS * (1 - LEVELS) * np.exp(SCORES**2))
_SHARES = np.gradient(LEVELS) / np.gradient(LEVELS).sum()
_CENTRAL = slice(16, -16)  # the cells within 2σ
_CONTENTS = np.array([*INTERVALS.values()])[:, None]


def _quantiles(tables: Floats, scores: Floats) -> Floats:
    """Each table at its scores [..., row]."""
    position = ((scores - SCORES[0]) / _STEP).clip(0, len(SCORES) - 1 - 1e-9)
    cell = position.astype(np.intp)
    first = cell + np.arange(0, tables.size, len(SCORES))
    left = tables.take(first)
    quantiles: Floats = left + (position - cell) * (tables.take(first + 1) - left)
    return quantiles


def _below_shortest(log_density: Floats) -> Floats:
    """The probability below the shortest interval, as [content, row]."""
    lower, upper = np.exp(log_density[:, len(_MIDDLES) // 2, None] - log_density @ _ends())
    growth = upper - lower
    below: Floats = (1 - _CONTENTS) * _least(growth.cumsum(-1) - growth / 2)
    return below


def _mode(log_density: Floats, tables: Floats, ends: Floats, near: Bools) -> Floats:
    """The peak of the density, or a bound if the density there is as high within its noise."""
    central, scores = log_density[:, _CENTRAL], _MIDDLES[_CENTRAL]
    mode = _quantiles(tables, scores[0] + (scores[-1] - scores[0]) * _least(-central))
    for side in (-1, 0) if near.any() else ():
        edge, inner = (central[:, -6:], central[:, :-6]) if side else (central[:, :6], central[:, 6:])
        mode = np.where(near[:, side] & (edge.mean(1) > inner.max(1) - 0.01), ends[:, side], mode)
    return mode


def _least(values: Floats) -> Floats:
    """Where the last axis has its least value, from 0 to 1, by a parabola through three."""
    last = values.shape[-1] - 1
    best = values.argmin(-1)
    inner = np.minimum(np.maximum(best, 1), last - 1)
    flat = inner + np.arange(0, values.size, last + 1).reshape(best.shape)
    left, centre, right = values.take([flat - 1, flat, flat + 1])
    position = inner + (left - right) / (2 * np.maximum(left + right - 2 * centre, 1e-300))
    least: Floats = np.where(best == inner, position, best) / last
    return least


def _local_cubic(scores: Floats, weights: Floats, width: float) -> Floats:
    """The matrix that smooths values at these scores, by a cubic fit around each."""
    distance = scores - scores[:, None]
    powers = np.stack([np.ones_like(distance), distance, distance**2, distance**3], axis=1)
    weighted = powers * (weights * np.exp(-((distance / width) ** 2) / 2))[:, None]
    return np.linalg.solve(weighted @ powers.mT, weighted)[:, 0].T.astype(float)


@cache
def _density_smoother() -> Floats:
    return _local_cubic(_MIDDLES, np.exp(_LOG_MASSES / 2), 0.6)


@cache
def _table_smoother(size: int) -> Floats:
    return _local_cubic(SCORES, np.exp(-SCORES * SCORES / 4), 1.9 * size**-0.2)


@cache
def _ends() -> Floats:
    """Matrices [end, content] that interpolate from a table's cells to the ends of 25 intervals."""
    below = (1 - _CONTENTS) * np.linspace(0, 1, 25)
    scores = np.interp([below, below + _CONTENTS], LEVELS, SCORES).clip(-3.0, 3.0)
    distance = np.abs(scores[..., None, :] - _MIDDLES[:, None])
    hats: Floats = np.maximum(1 - distance / _STEP, 0.0)
    return hats
