"""Batched toys against single unfoldings, and the coverage of the default errors."""

import numpy as np
import pytest

from hepbayes import unfold
from hepbayes.unfolding import specify, toys
from tests.unfolding.oracles import S1, S2, S3
from tests.unfolding.samples import Sample, falling, histogram, smearing


def generators(count):
    return [np.random.default_rng([0, toy]) for toy in range(count)]


@pytest.mark.parametrize("iterations", [4, "auto"])
def test_a_batch_gives_what_single_unfoldings_do(iterations):
    probabilities, truth = smearing(10, 10), falling(10, 3000, 6)
    options = {"prior": falling(10, 1, 5), "truth_axis": "y", "iterations": iterations, "normalise": True}
    batch = toys.run(specify(probabilities @ truth, probabilities, **options), truth, generators(8))
    for toy, rng in enumerate(generators(8)):
        single = unfold(rng.poisson(probabilities @ truth), probabilities, **options)
        assert batch.iterations[toy] == single.iterations
        np.testing.assert_allclose(batch.unfolded[toy], single.unfolded)
        np.testing.assert_allclose(batch.error[toy], single.error, rtol=0.01)


@pytest.mark.parametrize(
    "options", [{}, {"fakes_by": "purity", "smoothing": 1, "iterations": 12, "prior": "flat"}]
)
def test_a_toy_does_not_depend_on_its_batch(options):
    sample = Sample.draw()
    background = histogram(np.full(6, 50.0), np.full(6, 20.0))
    problem = specify(
        sample.data,
        sample.migration,
        misses=sample.misses,
        fakes=sample.fakes,
        background=background,
        **options,
    )
    truth = toys.default_truth(problem)
    together = toys.run(problem, truth, generators(5), response=True)
    alone = toys.run(problem, truth, generators(5)[3:4], response=True)
    np.testing.assert_allclose(alone.unfolded[0], together.unfolded[3], rtol=1e-10)
    np.testing.assert_allclose(alone.error[0], together.error[3], rtol=1e-6)


@pytest.mark.parametrize("matrix", [S1, S2, S3])
@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("fixed-truth", {"as_published": True, "iterations": 1}),
        ("fixed-truth", {"as_published": True, "propagation": "full"}),
        ("fixed-total", {"as_published": True, "propagation": "full", "covariance": "multinomial"}),
        ("poisson", {"regularisation": False}),
    ],
)
def test_each_covariance_has_unit_pulls_for_its_own_kind_of_toy(matrix, data, options):
    truth, count = np.full(3, 3000.0), 1500
    ensemble = toys.run(
        specify(matrix @ truth, matrix, truth_axis="y", **options), truth, generators(count), data=data
    )
    pulls = (ensemble.unfolded - ensemble.truth) / ensemble.error
    np.testing.assert_allclose(pulls.std(0), 1, atol=4 / np.sqrt(2 * count))


@pytest.mark.parametrize(
    ("resolution", "slopes", "events", "simulated"),
    [(2, (3, 4), 1e6, 0), (1, (9, 10), 1e4, 0), (1, (3, 4), 1e6, 1e5)],
    ids=["biased", "sparse tail", "finite response"],
)
def test_the_default_errors_cover(resolution, slopes, events, simulated):
    probabilities, truth = smearing(20, 20, resolution), falling(20, events, slopes[1])
    generated = falling(20, simulated or 1e6, slopes[0])
    response, generated = (
        histogram(each, each * bool(simulated)) for each in (probabilities * generated, generated)
    )
    problem = specify(probabilities @ truth, response, truth=generated, truth_axis="y")
    ensemble = toys.run(problem, truth, generators(300), response=bool(simulated))
    assert 0.62 < coverage(ensemble) < 0.76


def coverage(ensemble):
    return np.mean(np.abs(ensemble.unfolded - ensemble.truth) < ensemble.error)


@pytest.mark.parametrize(("slope", "factor"), [(3, 1), (3, 1.3), (2, 0.8)])
def test_the_errors_cover_a_wrong_number_of_fakes(slope, factor):
    probabilities, generated = smearing(20, 20), falling(20, 1e6)
    parts = {"misses": 0.2 * generated, "fakes": np.full(20, 8000.0), "truth_axis": "y"}
    problem = specify(np.ones(20), probabilities * generated, **parts)
    ensemble = toys.run(problem, falling(20, 1e5, slope), generators(1000), fakes=factor)
    assert 0.62 < coverage(ensemble) < 0.76


@pytest.mark.parametrize("truth", [(3000, 3000, 3000), (2500, 4000, 2500), (5000, 3000, 1000)])
def test_the_errors_cover_what_a_nearly_singular_response_barely_shows(truth):
    ensemble = toys.run(specify(S1 @ truth, S1), np.array(truth, dtype=float), generators(2000))
    assert 0.62 < coverage(ensemble) < 0.76


TWO_BINS = np.array([[0.39, 0.19], [0.19, 0.39]])


@pytest.mark.parametrize("iterations", [4, "auto"])
@pytest.mark.parametrize("excess", [300, 500, 1000])
def test_the_errors_cover_a_change_that_often_passes_for_noise(excess, iterations):
    truth = 10_000.0 + np.array([-excess, excess])
    problem = specify(TWO_BINS @ truth, TWO_BINS, truth_axis="y", iterations=iterations)
    count = 4000
    assert 0.62 - np.sqrt(0.62 * 0.38 / count) < coverage(toys.run(problem, truth, generators(count))) < 0.76


@pytest.mark.parametrize("iterations", [4, "auto"])
def test_fakes_in_one_bin_do_not_inflate_its_error(iterations):
    """They are 6% of the first bin, and the data can't tell them from its signal."""
    probabilities, generated = smearing(10, 10, 0.5), falling(10, 3e5)
    migration, truth = probabilities * generated, falling(10, 2e4, 2.6)
    fakes = 0.06 * migration[0].sum() * np.eye(10)[0]
    problem = specify(
        np.ones(10), migration, truth=generated, fakes=fakes, truth_axis="y", iterations=iterations
    )
    ensemble = toys.run(problem, truth, generators(500))
    rmse = np.sqrt(np.mean((ensemble.unfolded - truth) ** 2, axis=0))
    np.testing.assert_allclose(ensemble.error.mean(0), rmse, rtol=0.15)
    assert ensemble.iterations.max() < 20


def test_a_cell_that_expects_next_to_nothing_is_empty_in_a_toy():
    """Left in place, it would be all that a sparse true bin has, and its reciprocal would overflow."""
    generated = np.array([500.0, 500.0, 1.0])
    cells = generated * np.array([[0.8, 0.1, 1e-200], [0.1, 0.7, 0.1], [1e-200, 0.1, 0.8]])
    problem = specify([400, 400, 50], histogram(cells, cells), misses=0.1 * generated, truth_axis="y")
    ensemble = toys.run(problem, generated, generators(50), response=True)
    assert np.isfinite(ensemble.error).all()
    assert (ensemble.error[:, :2] > 0).all()
