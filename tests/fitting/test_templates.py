import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from hepbayes.fitting.templates import prediction, smoothing
from hepbayes.fitting.templates.gamma import EXACT_SCALE, free_strength_factors, gamma_prior
from hepbayes.histogram import Axis


def prior(sumw, sumw2=None, axes=None, **options):
    sumw = np.asarray(sumw, dtype=float)
    sumw2 = sumw if sumw2 is None else np.asarray(sumw2, dtype=float)
    axes = axes or [Axis.of_size(size) for size in sumw.shape]
    shape, scale = gamma_prior(sumw[None], sumw2[None], axes, **options)
    return shape[0], scale[0]


def filled(counts, draw):
    bins = np.repeat(np.arange(len(counts)), counts)
    weights = draw(len(bins))
    return np.bincount(bins, weights, len(counts)), np.bincount(bins, weights**2, len(counts))


@pytest.mark.parametrize(
    "layout",
    [
        ((7, True),),
        ((300, True),),
        ((5, False),),
        ((4, True), (3, False), (5, True)),
        ((2, True), (131, True)),
    ],
)
def test_neighbour_means_match_a_dense_kernel(layout):
    values = np.random.default_rng(0).random((2, np.prod([size for size, _ in layout])))
    found = smoothing.neighbour_mean(values, layout)
    for level in range(smoothing.WIDTHS):
        kernel = np.ones((1, 1))
        for size, ordered in layout:
            width = np.geomspace(0.25, max(size / 3, 1), smoothing.WIDTHS)[level]
            distance = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
            unordered = np.where(distance, np.exp(-1 / width) / size, 1)
            kernel = np.kron(kernel, np.exp(-distance / width) if ordered else unordered)
        np.fill_diagonal(kernel, 0)
        np.testing.assert_allclose(found[:, level], values @ kernel / kernel.sum(0), rtol=1e-10)


def test_a_straight_line_is_kept_along_blocks_of_blocks():
    means = smoothing.neighbour_mean(np.arange(20_001.0)[None], ((20_001, True),))
    np.testing.assert_allclose(means[0, :, 10_000], 10_000, rtol=1e-10)


def test_as_published_adds_one_event_to_each_bin():
    shape, scale = prior([3, 0, 12], as_published=True)
    assert (shape.tolist(), scale.tolist()) == ([4, 1, 13], [1, 1, 1])
    np.testing.assert_allclose(prior([1.5, 0, 6], [0.75, 0, 3], as_published=True), [[4, 1, 13], [0.5] * 3])


@pytest.mark.parametrize("as_published", [False, True])
def test_exact_and_empty_templates_get_no_pseudo_counts(as_published):
    shape, scale = prior([2.5, 0, -1], [0, 0, 0], as_published=as_published)
    np.testing.assert_allclose(shape * scale, [2.5, 0, 0])
    assert (scale == EXACT_SCALE).all()
    assert not prior([0, 0], as_published=as_published)[0].any()


def test_exactness_is_decided_bin_by_bin():
    shape, scale = prior([40, 7.5, 0, 30], [40, 0, 0, 30])
    assert (scale == EXACT_SCALE).tolist() == [False, True, False, False]
    assert (shape * scale)[1] == pytest.approx(7.5)
    assert (shape * scale).sum() == pytest.approx(77.5)


@pytest.mark.parametrize("sumw", [[10_000, 0, 5000, 0], [1000, 1000, 0, 0, 0, 0], [500, 600, 5000, 600, 500]])
def test_full_bins_and_sharp_edges_are_left_alone(sumw):
    shape, scale = prior(sumw)
    full = np.greater(sumw, 0)
    # An empty bin gets less than the paper's one event.
    assert (np.abs(shape * scale - sumw) < np.where(full, 0.1 * np.sqrt(sumw), 1)).all()
    np.testing.assert_allclose((shape * scale**2)[full], np.array(sumw)[full], rtol=0.01)


def test_a_hole_is_filled_but_a_peak_gets_no_tails():
    mean = np.multiply(*prior([2, 1, 3, 0, 2, 1, 2, 3]))
    assert 0.8 < mean[3] < 2
    mean = np.multiply(*prior([0] * 18 + [5, 20, 20, 5] + [0] * 18))
    assert 0 < mean[:16].sum() + mean[-16:].sum() < 0.2


def test_a_sparse_template_is_nearer_the_truth_and_no_surer_of_its_total():
    truth = 100 * stats.expon.pdf(np.linspace(0, 2, 100)) / 43.4
    counts = np.random.default_rng(1).poisson(truth, (200, 100)).astype(float)
    shape, scale = gamma_prior(counts, counts, [Axis.of_size(100)])
    assert np.std(shape * scale - truth) < 0.6 * np.std(counts - truth)
    assert np.mean((shape * scale**2).sum(1)) ** 0.5 == pytest.approx(10, rel=0.25)


def test_a_peak_widens_by_less_than_its_own_error():
    x = np.linspace(-4, 4, 25)
    counts = np.random.default_rng(0).poisson(100 * stats.norm.pdf(x), (200, 25)).astype(float)
    mean = np.multiply(*gamma_prior(counts, counts, [Axis.of_size(25)]))
    before, after = (contents @ x**2 / contents.sum(1) for contents in (counts, mean))
    assert after.mean() == pytest.approx(before.mean(), abs=before.std())


def test_a_rough_template_keeps_its_pattern():
    """As an unrolled two-dimensional histogram has, whose neighbours are no guide."""
    pattern = np.resize([2.0, 1, 0, -1, -2], 60)
    counts = np.random.default_rng(0).poisson(10 + 4 * pattern, (200, 60)).astype(float)
    mean = np.multiply(*gamma_prior(counts, counts, [Axis.of_size(60)]))
    assert (mean @ pattern).sum() > 0.85 * (counts @ pattern).sum()


def test_little_leaks_below_a_turn_on(monkeypatch):
    truth = np.r_[0, 0, 0, 0.1, 2.5, 18, 45 * np.exp(-np.arange(24) / 5)]
    counts = np.random.default_rng(0).poisson(truth, (400, 30)).astype(float)

    def leaked():
        mean = np.multiply(*gamma_prior(counts, counts, [Axis.of_size(30)]))
        return (mean - counts)[:, :5].sum(1).mean()

    with_doubt = leaked()
    monkeypatch.setattr(prediction, "STEEP", 0.0)
    assert with_doubt < np.sqrt(truth[:5].sum()) / 2 < leaked()


def test_no_events_leak_into_a_rare_category():
    truth = np.outer([40, 4, 1], np.exp(-np.arange(15) / 8))
    counts = np.random.default_rng(0).poisson(truth, (200, 3, 15)).astype(float)
    mean = np.multiply(*gamma_prior(counts, counts, [Axis.of_categories(list("abc")), Axis.of_size(15)]))
    np.testing.assert_allclose(mean.sum((0, 2)), counts.sum((0, 2)), rtol=0.06)


def test_the_order_of_categories_is_no_information():
    sumw, order = np.array([9, 0, 0, 1, 4, 0]), [3, 1, 5, 0, 2, 4]
    axes = [Axis.of_categories(list("abcdef"))]
    np.testing.assert_allclose(np.array(prior(sumw, axes=axes))[:, order], prior(sumw[order], axes=axes))


def test_axes_may_be_swapped():
    sumw = np.random.default_rng(2).poisson(1.0, (4, 7, 3))
    np.testing.assert_allclose(prior(sumw)[0], prior(sumw.T)[0].T)


@pytest.mark.parametrize(("sampler", "weight"), [("exponential", 2), ("signed", 1 / 0.6)])
def test_a_bins_weight_is_that_of_the_sample(sampler, weight):
    rng = np.random.default_rng(3)
    draw = {
        "exponential": lambda n: rng.exponential(size=n),
        "signed": lambda n: rng.choice([1, -1], n, p=[0.8, 0.2]),
    }
    scale = prior(*filled(rng.poisson(3, 2000), draw[sampler]), as_published=True)[1]
    assert scale.mean() == pytest.approx(weight, rel=0.1)
    assert scale.max() < 4 * weight


def test_stitched_samples_keep_their_own_weights():
    weight = np.repeat([1e4, 1e2, 1, 1e-2], 10)
    shape, scale = prior(100 * weight, 100 * weight**2)
    np.testing.assert_allclose(shape * scale, 100 * weight, rtol=0.02)
    np.testing.assert_allclose(shape, 100, rtol=0.15)


def test_a_token_content_in_an_empty_bin_changes_nothing_else():
    sumw, sumw2 = np.array([30, 22, 15, 9, 0, 4, 1.5]), np.array([20, 12, 9, 5, 0, 2.5, 0.7])
    token = 1e-9 * (sumw == 0)
    means = [np.multiply(*prior(sumw + each, sumw2 + each**2)) for each in (0, token)]
    assert (np.abs(means[0] - means[1]) < 0.3 * np.sqrt(sumw2 + 10 * (sumw == 0))).all()


@st.composite
def templates(draw):
    bins = draw(st.sampled_from([(1,), (2,), (9,), (3, 4)]))
    weights = st.sampled_from([0, 0, 0, 1, 1, -1, 0.37, 1e-6, 250])
    events = draw(arrays(float, (3, *bins, 3), elements=weights))
    repeats = draw(arrays(float, (3, *bins), elements=st.sampled_from([1, 1, 0.01, 1e7])))
    return repeats * events.sum(-1), repeats * (events**2).sum(-1), [Axis.of_size(size) for size in bins]


@settings(max_examples=200)
@given(templates(), st.sampled_from([1e-9, 0.3, 100]))
def test_any_template_gives_a_proper_prior_whatever_its_units_or_its_batch(template, unit):
    sumw, sumw2, axes = template
    shape, scale = gamma_prior(sumw, sumw2, axes)
    rescaled = gamma_prior(unit * sumw, unit**2 * sumw2, axes)
    for row in np.flatnonzero(sumw2.reshape(3, -1).any(1)):
        assert np.isfinite(shape[row] * scale[row]).all()
        assert (shape[row] * scale[row] > 0).all()
        assert shape[row].sum() > 0.25 - 1e-9  # that of a total of half its error
        if sumw[row].sum() > sumw2[row].sum() ** 0.5:
            assert (shape[row] * scale[row]).sum() == pytest.approx(sumw[row].sum())
        np.testing.assert_allclose(rescaled[0][row], shape[row], rtol=1e-5)
        np.testing.assert_allclose(rescaled[1][row], unit * scale[row], rtol=1e-5)
        np.testing.assert_array_equal(prior(sumw[row], sumw2[row]), (shape[row], scale[row]))


@pytest.mark.parametrize("events", [2, 6, 50])
def test_a_free_strength_times_the_stored_total_is_the_yield(events):
    on_mean, on_scale = free_strength_factors(np.array(1 / events))
    # Under a prior flat in the strength, the true total loses one unit of shape.
    reciprocal = stats.invgamma(events * on_mean / on_scale - 1, scale=1 / on_scale)
    assert reciprocal.mean() == pytest.approx(1 / events)
    assert np.isfinite(reciprocal.stats("k"))
