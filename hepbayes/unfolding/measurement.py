"""The measured side's inputs: the data, their covariance, and their bootstrap replicas."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hepbayes.arrays import Floats
from hepbayes.errors import InputError
from hepbayes.histogram import Histogram, Statistics
from hepbayes.unfolding.algebra import diagonal, divide, outer
from hepbayes.unfolding.binning import Side
from hepbayes.unfolding.problem import Data

_PRINTED = 1e-3  # how far a correlation that was printed to a few digits may be off


def data_of(histogram: Histogram, covariance: Any, side: Side) -> Data:
    """Contents without variances, such as an expectation, are taken as Poisson means."""
    values = histogram.values
    if covariance is not None:
        matrix = _covariance(covariance, side)
        variances = diagonal(matrix).copy()
        return Data(values[None], variances[None], _typical_weight(values, variances), matrix)
    if is_weighted(histogram):
        return Data(values[None], histogram.variances[None], _typical_weight(values, histogram.variances))
    if values.min() < 0:
        where = side.bin_name(int(values.argmin()))
        raise InputError(
            f"{histogram.name} has {values.min():g} events in {where}, and no errors. "
            "Give the counts as observed and subtract with --background, or give their errors."
        )
    return Data(values[None], values[None], np.ones(len(values)))


def is_weighted(histogram: Histogram) -> bool:
    """Do its variances differ from a Poisson count's?"""
    if histogram.statistics in (Statistics.EXACT, Statistics.COUNTS):
        return False
    return not np.allclose(histogram.variances, histogram.values, rtol=1e-5, atol=0)


def replicas_of(source: Any, side: Side) -> dict[str, Floats]:
    """From histograms by name or in a list, or from one table with a row or a column for each."""
    if isinstance(source, list | tuple):
        source = dict(enumerate(source, start=1))
    if isinstance(source, Mapping):
        quiet = replace(side, inputs=[])
        replicas = {str(name): quiet.read(each, "replicas").values for name, each in source.items()}
        side.inputs.extend(entry | {"count": len(replicas)} for entry in quiet.inputs[:1])
        return replicas
    table = side.take(source, "replicas")
    shape, flat = table.values.shape, (side.size,)
    by_row, by_column = shape[1:] in (side.shape, flat), shape[:-1] in (side.shape, flat)
    if by_row == by_column:
        raise InputError(
            f"{table.name} must have the data's {side.size} bins along one axis only, but it is "
            f"{' × '.join(map(str, shape))}. Or name the replicas one by one, with a placeholder."
        )
    rows = table.values if by_row else np.moveaxis(table.values, -1, 0)
    return {str(number): row.ravel() for number, row in enumerate(rows, start=1)}


def _typical_weight(values: Floats, variances: Floats) -> Floats:
    """Variance over content. One or two events say little on that, so sparse bins share their neighbours'."""
    pooled = [np.convolve(each, np.ones(5))[2:-2] for each in (variances, np.abs(values))]
    weights = np.where(values**2 > 10 * variances, divide(variances, np.abs(values)), divide(*pooled))
    known = np.flatnonzero(weights)
    if not known.size:
        return np.full(len(values), np.sqrt(variances.mean()) or 1.0)
    return np.interp(np.arange(len(values)), known, weights[known])


def _covariance(source: Any, side: Side) -> Floats:
    histogram = side.take(source, "data covariance")
    matrix = (histogram.flow if side.with_flow and histogram.flow else histogram).values
    if matrix.shape != (side.size, side.size):
        shape = " × ".join(map(str, matrix.shape))
        raise InputError(
            f"{histogram.name} is {shape}, but a covariance of {side.name} is {side.size} × {side.size}."
        )
    scale = outer(np.sqrt(np.abs(diagonal(matrix))))
    if np.any(np.abs(matrix - matrix.T) > _PRINTED * scale):
        raise InputError(
            f"{histogram.name} is not symmetric, so it is no covariance matrix. Fill both triangles."
        )
    try:
        np.linalg.cholesky(divide(matrix, scale) + 10 * _PRINTED * np.eye(side.size))
    except np.linalg.LinAlgError:
        raise InputError(
            f"{histogram.name} gives some sum of bins a negative variance, so it is no covariance matrix."
        ) from None
    return (matrix + matrix.T) / 2
