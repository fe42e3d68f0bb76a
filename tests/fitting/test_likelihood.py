import json

import mpmath
import numpy as np
import pytest
from scipy import stats

import hepbayes
from hepbayes.fitting.likelihood import series, surrogate
from hepbayes.fitting.likelihood.exact import bin_posterior
from tests.fitting import oracles


def log_probability(count, r, x, copies=1):
    r, x = (np.repeat(np.array(each, float)[:, None], copies, axis=1) for each in (r, x))
    return bin_posterior(np.full(copies, float(count)), r, x, moments=False).log_probability[0]


def random_bin(rng, count, sources):
    """Shapes from 1e-3 up, some exact, and a prediction anywhere from far below the count to above it."""
    r = np.where(rng.random(sources) < 0.15, 1e30, 10 ** rng.uniform(-3, 7, sources))
    return r, (count + 0.5) * 10 ** rng.uniform(-2, 0.4, sources) / r


def test_matches_the_authors_program(shared):
    for case in json.loads((shared / "reference" / "fit_likelihood.json").read_text())["cases"]:
        templates = {f"s{index}": np.array(counts) for index, counts in enumerate(case["A"])}
        for point in case["points"]:
            prior = {f"{name}.strength": f"fixed({p})" for name, p in zip(templates, point["p"], strict=True)}
            result = hepbayes.fit(np.array(case["D"]), templates, prior=prior, as_published=True)
            assert result.log_evidence == pytest.approx(point["loglike"], abs=1e-8)


@pytest.mark.parametrize("count", [0, 1, 2, 7])
def test_is_the_papers_nested_sum(count):
    r, x = [0.001, 2.0, 31.0, 1.0], [40.0, 0.3, 0.02, 0.0]
    expected = mpmath.log(oracles.nested_sum(count, r, x))
    assert log_probability(count, r, x) == pytest.approx(float(expected), abs=1e-12)


@pytest.mark.parametrize(
    ("count", "sources", "bins"),
    [(5, 8, 30), (127, 4, 15), (128, 4, 15), (399, 3, 8), (3000, 2, 100), (10**5, 2, 10), (10**6, 2, 4)],
)
def test_is_within_1e8_of_a_convolution_at_any_count(count, sources, bins):
    rng = np.random.default_rng(count)
    for _ in range(bins):
        r, x = random_bin(rng, count, sources)
        expected = oracles.log_convolution(count, r, x)
        assert log_probability(count, r, x) == pytest.approx(expected, abs=1e-8, rel=0)
        # So many cells take the recurrence further than one does.
        assert log_probability(count, r, x, copies=600) == pytest.approx(expected, abs=1e-8, rel=0)


def test_exact_templates_give_the_poisson_distribution():
    for count in (0, 3, 200, 10**9):
        mean = np.array([0.7, 0.3]) * (count + count**0.5 + 1)
        expected = float(count * mpmath.log(mean.sum()) - mean.sum() - mpmath.loggamma(count + 1))
        assert log_probability(count, [1e30, 1e30], mean / 1e30) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("count", [0.001, 0.6, 3.5, 40.25, 127.9, 128.5, 0, 4, 150])
def test_probability_and_moments_match_the_closed_form_for_two_sources(count):
    rng = np.random.default_rng(7)
    for _ in range(4):
        r = 10 ** rng.uniform(-3, 2.5, 2)
        x = (count + 0.5) * 10 ** rng.uniform(-1.5, 0.4, 2) / r
        found = bin_posterior(np.array([float(count)]), r[:, None], x[:, None])

        def moment(*sources, r=r, x=x):
            return oracles.content_moment(oracles.two_sources, count, r, x, *sources)

        covariance = np.array([[float(moment(j, k) - moment(j) * moment(k)) for j in (0, 1)] for k in (0, 1)])
        scale = np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
        assert found.log_probability[0] == pytest.approx(
            float(mpmath.log(oracles.two_sources(count, r, x))), abs=1e-8
        )
        np.testing.assert_allclose(found.mean[:, 0], [float(moment(0)), float(moment(1))], rtol=1e-7)
        np.testing.assert_allclose(found.covariance[..., 0] / scale, covariance / scale, atol=1e-6)


def test_sources_of_one_scale_have_the_dirichlet_multinomial_covariance():
    r, x, count = np.array([2.0, 5.0, 0.5]), 3.0, 20
    found = bin_posterior(np.array([20.0]), r[:, None], np.full((3, 1), x))
    shares, y = stats.dirichlet_multinomial(r, count), x / (1 + x)
    np.testing.assert_allclose(found.covariance[..., 0], y * y * (shares.cov() + np.diag(r + shares.mean())))


def test_the_surrogate_follows_a_negative_binomial():
    mean, counts = np.linspace(3.0, 30.0, 10), np.array([[0.0], [4.0], [25.0]])
    found = surrogate.Surrogate(counts, mean, 0.5 * mean).log_probability()
    difference = found - stats.nbinom.logpmf(counts, 2 * mean, 1 / 1.5)
    assert np.ptp(difference, axis=1).max() < 3e-4


def test_the_series_is_within_its_own_error_of_the_exact_likelihood():
    rng = np.random.default_rng(0)
    counts, x = np.floor(10 ** rng.uniform(-1, 5, 3000)), 10 ** rng.uniform(-4, 1, (3, 3000))
    contents = (counts + 0.3) * 10 ** rng.uniform(-3, 0.2, x.shape)
    ratio, error = series.log_ratio(counts[None], contents[None], x[None])
    found = surrogate.Surrogate(counts, contents.sum(0), (contents * x).sum(0)).log_probability() + ratio[0]
    trusted = error[0] < 3e-4
    assert trusted.sum() > 500
    assert np.abs(found - bin_posterior(counts, contents / x, x).log_probability)[trusted].max() < 1e-3
