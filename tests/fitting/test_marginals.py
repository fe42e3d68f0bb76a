import numpy as np
import pytest
from scipy import optimize, stats

from hepbayes.fitting.integration import marginals, sampling
from hepbayes.fitting.integration.marginals import LEVELS, SCORES

INNER = np.abs(SCORES) < 2.6


def test_weighted_quantiles_are_those_of_a_plain_sort():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=(3, 4, 300)), rng.dirichlet(np.ones(300), (3, 1))
    tables = marginals.from_sample(values, weights)
    for model, quantity in np.ndindex(3, 4):
        order = values[model, quantity].argsort()
        ranked = weights[model, 0, order]
        expected = np.interp(LEVELS, ranked.cumsum() - ranked / 2, values[model, quantity, order])
        np.testing.assert_allclose(tables[model, quantity], expected, atol=1e-9)


@pytest.mark.parametrize("shape", [20, 400])
def test_three_moments_give_a_gamma_distributions_quantiles(shape):
    mean, variance, skew = map(np.atleast_1d, stats.gamma.stats(shape, moments="mvs"))
    table = marginals.from_moments(mean, np.sqrt(variance), skew)[0]
    np.testing.assert_allclose(table[INNER], stats.gamma.ppf(LEVELS[INNER], shape), atol=0.01 * shape**0.5)


def test_a_mixture_has_the_quantiles_of_the_summed_distributions():
    centres, widths, weights = np.array([1e6, 1e6 + 3]), np.array([1.0, 0.5]), np.array([0.7, 0.3])
    table = marginals.mixture((centres[:, None] + widths[:, None] * SCORES)[:, None], weights)[0]
    expected = [
        optimize.brentq(lambda x, p=level: weights @ stats.norm.cdf(x, centres, widths) - p, 9e5, 11e5)
        for level in LEVELS[INNER]
    ]
    np.testing.assert_allclose(table[INNER], expected, rtol=0, atol=0.01)


def test_a_quantity_that_starts_at_its_bound_is_no_constant():
    """A lattice's first points are neighbours, and may all lie where a yield is zero."""
    quantities = np.array([[np.maximum(np.linspace(-1, 3, 256), 0), np.full(256, 0.1)]])
    weights = np.random.default_rng(0).random((1, 256))
    cloud = sampling.Cloud(quantities, quantities, quantities, weights, weights, np.zeros(1))
    varying, constant = sampling.moments(cloud, 4, nearly_normal=False).mean[0]
    assert varying == pytest.approx(np.average(quantities[0, 0], weights=weights[0]))
    assert constant == 0.1


def test_smoothing_lessens_noise_and_spares_a_gap():
    rng = np.random.default_rng(0)
    exact = np.array([SCORES, SCORES + 20 * (SCORES > 0.55)])
    noisy = exact + rng.normal(0, 0.01, exact.shape)
    smooth = marginals.smoothed(noisy[None], 4096, np.ones(1))[0]
    assert np.std((smooth - exact)[0, INNER]) < 0.6 * np.std((noisy - exact)[0, INNER])
    assert np.abs(smooth - exact)[1, INNER & (np.abs(SCORES - 0.55) > 0.1)].max() < 0.1
