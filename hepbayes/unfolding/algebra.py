"""Small matrix operations. Leading axes count toys, and broadcast."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from hepbayes.arrays import Bools, Floats

_BLOCK = 128


def divide(numerator: ArrayLike, denominator: Floats, least: Floats | float = 0.0) -> Floats:
    """The ratio, or 0 where the denominator is not above `least`: what nothing feeds contributes nothing."""
    ratio: Floats = np.divide(numerator, np.where(denominator > least, denominator, np.inf))
    return ratio


def apply(matrix: Floats, vectors: Floats) -> Floats:
    """The matrix times each vector. Toys that share the matrix make one matrix product."""
    if matrix.ndim == 2:
        return vectors @ matrix.T
    return (matrix @ vectors[..., None])[..., 0]


def product(left: Floats, right: Floats) -> Floats:
    """The matrix product. Events migrate only so far, and a large factor's empty regions are skipped."""
    sizes = left.shape[-2:] + right.shape[-2:]
    # Skipping doesn't pay for small factors, and a batch of toys has no one pattern of empty regions.
    if min(sizes) < 3 * _BLOCK or left.size + right.size > sizes[0] * sizes[1] + sizes[2] * sizes[3]:
        return left @ right
    first, second = left.reshape(sizes[:2]), right.reshape(sizes[2:])
    of_first, of_second = _filled(first), _filled(second.T)
    if min(of_first.mean(), of_second.mean()) > 0.7:
        return left @ right
    result = np.zeros((sizes[0], sizes[3]))
    if of_first.mean() < of_second.mean():
        for block, inner in zip(_blocks(sizes[0]), of_first, strict=True):
            result[block] = first[block, inner] @ second[inner]
    else:
        for block, inner in zip(_blocks(sizes[3]), of_second, strict=True):
            result[:, block] = first[:, inner] @ second[inner, block]
    return result if left.ndim == right.ndim == 2 else result[None]


def _blocks(size: int) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, size, _BLOCK)]


def _filled(matrix: Floats) -> Bools:
    """For each block of rows, the columns in which it is not all zero."""
    nonzero = matrix != 0
    return np.array([nonzero[block].any(0) for block in _blocks(len(matrix))])


def diagonal(matrix: Floats) -> Floats:
    """A view of the diagonal, which can be written to."""
    view: Floats = np.einsum("...ii->...i", matrix)
    return view


def sandwich(jacobian: Floats, variances: Floats) -> Floats:
    """The covariance that independent inputs with these variances cause: J diag(v) Jᵀ."""
    scaled = jacobian * np.sqrt(variances)[..., None, :]
    return scaled @ scaled.mT


def outer(shift: Floats) -> Floats:
    """The covariance of one fully correlated shift."""
    return shift[..., :, None] * shift[..., None, :]


def errors(covariance: Floats) -> Floats:
    """The square root of the diagonal, which rounding may have taken below zero."""
    return np.sqrt(np.maximum(covariance.diagonal(0, -2, -1), 0))


def rms(values: Floats, errors: Floats) -> Floats:
    """The root mean square of values over errors, among the bins that have an error."""
    least = 1e-100 * np.abs(values)
    pulls = divide(values, errors, least)
    squares: Floats = np.vecdot(pulls, pulls) / np.maximum((errors > least).sum(-1), 1)
    return np.sqrt(squares)
