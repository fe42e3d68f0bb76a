"""The exact likelihood as a series around the surrogate, for sources of similar or small scales.

The log of a bin's generating function is Σ_k c_k (z − 1)^k / k, with c_k = Σ_j r_j x_j^k. The surrogate has
the right c_1 and c_2. A factor (z − 1)^k is the kth backward difference of its probabilities, so what it
lacks of c_3 and c_4 corrects it in closed form, and the second of those terms estimates what is left.
"""

from itertools import accumulate

import numpy as np

from hepbayes.arrays import Floats


def log_ratio(counts: Floats, contents: Floats, x: Floats) -> tuple[Floats, Floats]:
    """log P(D) less the surrogate's, and the size of its error. Sources are on axis 1."""
    cumulants = [contents.sum(1)]
    for _ in range(3):
        contents = contents * x
        cumulants.append(contents.sum(1))
    mean, excess, third, fourth = cumulants
    scale = excess / mean
    shape = mean / scale
    # P(D − k) / P(D) for k = 1 to 4. No difference is defined below a count that is not whole.
    fewer = np.maximum(counts - np.arange(5.0).reshape(-1, *[1] * mean.ndim), 0.0)
    steps = np.minimum(fewer[:-1] * (1 + scale) / (mean + scale * fewer[1:]), 1e30)
    one, two, three, four = accumulate(steps, np.multiply)
    first = (third - excess * scale) / 3 * (three + 3 * (one - two) - 1)
    lacking = (fourth - excess * scale**2) / 4
    second = lacking * (four - 4 * (three + one) + 6 * two + 1)
    # The fourth difference may vanish by accident, so its typical size counts too.
    error = np.abs(second) + 3 * np.abs(lacking) / (1 + mean + excess) ** 2 + first * first
    error += np.abs(first) * ((counts < 4) & (counts % 1 > 0))

    # The surrogate leaves out a function of D, and takes Stirling's series only roughly.
    whole = np.maximum(counts, 1e-300)
    constant = -0.5 * np.log(2 * np.pi * (whole + 1 / 6)) - _gosper_error(whole)
    return first + second + constant + _gosper_error(shape + counts) - _gosper_error(shape), error


def _gosper_error(a: Floats) -> Floats:
    """log Γ(a + 1), less Gosper's a log a − a + ½ log 2π(a + 1/6)."""
    inverse = 1 / np.maximum(a, 4.0)
    error: Floats = inverse * (1 / 12 - inverse * inverse / 360) - 0.5 * np.log1p(inverse / 6)
    if (small := a < 4).any():
        # Four steps of Γ(a + 1) = a Γ(a) reach where Stirling's series is good to 1e-6.
        low = a[small]
        high = low + 4
        stirling = (high + 0.5) * np.log(high) - 4 + (1 / 12 - 1 / (360 * high * high)) / high
        steps = np.log((low + 1) * (low + 2) * (low + 3) * high)
        error[small] = stirling - steps - low * np.log(low) - 0.5 * np.log(low + 1 / 6)
    return error
