"""Units, systematics, checks and diagnostics of a result."""

import json
from importlib.resources import files

import jsonschema
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from hepbayes import HepbayesError, UsageError, toys_unfold, unfold
from hepbayes.histogram import Axis, ResponseParts
from hepbayes.unfolding import algebra, chi2, regularisation
from tests.unfolding import oracles
from tests.unfolding.samples import Sample, falling, histogram, smearing

SAMPLE = Sample.draw()
EDGES = np.array([0, 1, 3, 6, 10, 20.0])
SCHEMA = json.loads(files("hepbayes").joinpath("schemas/unfold-1.json").read_text(encoding="utf-8"))


def codes(result):
    return [warning["code"] for warning in result.record["diagnostics"]["warnings"]]


def test_a_result_with_everything_fits_its_schema():
    result = SAMPLE.unfold(
        background=np.full(6, 10),
        variation={"aUp": 2 * SAMPLE.migration, "aDown": SAMPLE.migration, "b.prior": "flat"},
        prediction=falling(5, 2e4),
        replicas=[SAMPLE.data],
    ).to_dict()
    jsonschema.validate(json.loads(json.dumps(result, allow_nan=False)), SCHEMA)
    assert result.keys() == SCHEMA["properties"].keys() - {"flow"}


@pytest.mark.parametrize(
    ("options", "convert"),
    [
        ({"per_width": True, "luminosity": 139}, lambda events: events / np.diff(EDGES) / 139),
        ({"normalise": True}, lambda events: events / events.sum() / np.diff(EDGES)),
        ({"normalise": True, "per_width": False}, lambda events: events / events.sum()),
    ],
)
def test_each_component_follows_the_change_of_units(options, convert):
    counts, published = SAMPLE.unfold(), SAMPLE.unfold(truth_edges=EDGES, **options)
    np.testing.assert_allclose(published.unfolded, convert(counts.unfolded))
    jacobian = oracles.jacobian(convert, counts.unfolded)
    for name, covariance in counts.covariance.items():
        oracles.assert_same_covariance(published.covariance[name], jacobian @ covariance @ jacobian.T, 1e-6)


def test_the_luminositys_uncertainty_is_fully_correlated():
    result = SAMPLE.unfold(luminosity=2, luminosity_uncertainty=0.016)
    np.testing.assert_allclose(
        result.covariance["luminosity"], 0.016**2 * np.outer(result.unfolded, result.unfolded)
    )


def test_efficiency_purity_and_stability():
    record = unfold([50, 50], [[60, 10], [20, 30]], truth=[100, 80], truth_axis="y").record
    np.testing.assert_allclose(record["efficiency"], [0.8, 0.5])
    np.testing.assert_allclose(record["purity"], [60 / 70, 30 / 50])
    np.testing.assert_allclose(record["stability"], [60 / 80, 30 / 40])
    assert SAMPLE.unfold().record["purity"] is None


def test_variations_give_signed_shifts_and_components():
    data, migration, misses, fakes = SAMPLE.parts
    generated, background = migration.sum(0) + misses, np.full(6, 100.0)
    up, down = np.rint(1.05 * migration), np.rint(0.9 * migration)
    result = unfold(
        data,
        migration,
        truth=generated,
        reco=migration.sum(1) + fakes,
        background={"b": background},
        variation={
            "eff": {"up": up, "down": down},
            "model.prior": "flat",
            "rate.background/b": 2 * background,
        },
    )

    def shift(matrix=migration, subtracted=background, **options):
        return (
            oracles.unfold(data - subtracted, matrix, generated - matrix.sum(0), fakes, 4, **options)
            - result.unfolded
        )

    shifts, covariance = result.record["shifts"], result.covariance
    np.testing.assert_allclose(shifts["eff"]["shift"], (shift(up) - shift(down)) / 2)
    np.testing.assert_allclose(np.diag(covariance["variation/eff"]), (shift(up) ** 2 + shift(down) ** 2) / 2)
    np.testing.assert_allclose(shifts["model"]["shift"], shift(prior=np.ones(5)))
    np.testing.assert_allclose(
        covariance["variation/rate"], np.outer(*2 * [shift(subtracted=2 * background)])
    )


def test_a_varied_matrix_follows_its_own_titles():
    sample = Sample.draw(5, 5)
    turned = histogram(sample.migration.T, None, Axis.of_size(5, "true"), Axis.of_size(5, "reco"))
    assert not sample.unfold(variation={"same": turned}).covariance["variation/same"].any()


def test_replicas_are_unfolded_as_the_data_are():
    replicas, options = (
        np.random.default_rng(1).poisson(SAMPLE.data, (3, 6)),
        {"background": np.ones(6), "normalise": True},
    )
    expected = [SAMPLE.unfold(replica, **options).unfolded for replica in replicas]
    for table in (replicas, replicas.T, list(replicas)):
        np.testing.assert_allclose(
            list(SAMPLE.unfold(replicas=table, **options).record["replicas"].values()), expected
        )


def test_the_history_holds_what_fewer_iterations_give():
    history = SAMPLE.unfold().record["history"]
    for entry in history:
        shorter = SAMPLE.unfold(iterations=entry["iteration"])
        np.testing.assert_allclose(entry["unfolded"], shorter.unfolded)
        assert entry["error"] == pytest.approx(np.median(shorter.record["errors"]["data"] / shorter.unfolded))
        assert entry["bias"] == pytest.approx(np.median(np.abs(shorter.record["bias"]) / shorter.unfolded))
    assert len(history) == 4


def test_closure_and_stress_tests():
    truth, generated = falling(5, 1, 5), SAMPLE.migration.sum(0) + SAMPLE.misses
    checks = unfold(SAMPLE.data, SAMPLE.migration, truth=generated, stress={"steep": truth}).record["checks"]
    assert checks["closure"]["largest_deviation"] < 1e-12
    back = oracles.unfold(
        SAMPLE.migration / generated @ truth, SAMPLE.migration, SAMPLE.misses, np.zeros(6), 4
    )
    assert checks["stress"]["steep"]["largest_deviation"] == pytest.approx(np.abs(back / truth - 1).max())
    assert SAMPLE.unfold(prior="flat").record["checks"]["closure"]["largest_deviation"] > 0.05
    other = SAMPLE.unfold(closure_data=SAMPLE.data, closure_truth=falling(5, 2e4))
    assert other.record["checks"]["closure"]["largest_deviation"] == pytest.approx(
        np.abs(other.unfolded / falling(5, 2e4) - 1).max()
    )


@pytest.mark.parametrize("normalise", [False, True])
def test_chi2_is_the_same_before_and_after_a_full_inversion(normalise):
    probabilities, generated = smearing(5, 5, 0.5), falling(5, 1e7)
    migration, truth = np.rint(probabilities * generated), falling(5, 1e6)
    data = np.random.default_rng(3).poisson(probabilities @ truth)
    options = {"iterations": 200, "regularisation": False, "normalise": normalise, "truth_axis": "y"}
    result = unfold(data, migration, truth=np.rint(generated), prediction=truth * (1 + normalise), **options)
    test = result.record["checks"]["predictions"]["prediction"]
    residuals = result.unfolded - test["values"]
    expected = residuals @ np.linalg.pinv(result.covariance["total"], rcond=1e-10) @ residuals
    assert test["unfolded"]["chi2"] == pytest.approx(expected)
    assert test["measured"]["chi2"] == pytest.approx(expected, rel=0.01)
    assert test["unfolded"]["ndf"] == test["measured"]["ndf"] == 5 - normalise


def test_chi2_of_right_models_has_the_stated_mean():
    """With a resolution of two bins, most modes of the covariance are all but singular."""
    probabilities, truth, rng = smearing(20, 20, 2), falling(20, 1e4), np.random.default_rng(4)
    options = {"truth_axis": "y", "prior": truth, "prediction": truth}
    checks = [
        unfold(rng.poisson(probabilities @ truth), probabilities, **options).record["checks"]
        for _ in range(100)
    ]
    for tests in (
        [each["refolding"] for each in checks],
        *([each["predictions"]["prediction"][key] for each in checks] for key in ("unfolded", "measured")),
    ):
        excess = np.array([test["chi2"] - test["ndf"] for test in tests])
        assert abs(excess.mean()) < 4 * np.sqrt(2 * np.mean([test["ndf"] for test in tests]) / len(tests))


@pytest.mark.parametrize("ndf", [1, 2, 7, 50, 4999])
def test_p_values(ndf):
    for value in (0, 0.3 * ndf, ndf, 1.2 * ndf + 30):
        assert chi2.p_value(value, ndf) == pytest.approx(stats.chi2.sf(value, ndf), rel=1e-9)


def test_the_bias_of_noiseless_data_is_found():
    probabilities, truth = smearing(20, 20, 2), falling(20, 1e6, 4)
    options = {"prior": falling(20, 1), "truth_axis": "y"}
    result = unfold(probabilities @ truth, probabilities, **options)
    bias = result.unfolded - truth
    np.testing.assert_allclose(result.record["bias"], bias, atol=0.01 * np.abs(bias).max())
    assert np.all(result.error > np.abs(bias))
    assert codes(result) == ["large-bias"]

    auto = unfold(probabilities @ truth, probabilities, iterations="auto", **options)
    *_, before, last = (entry["bias_over_error"] for entry in auto.record["history"])
    assert before >= 0.3 > last
    assert np.sqrt(np.mean(((auto.unfolded - truth) / auto.error) ** 2)) < 0.3
    assert codes(auto) == []


def test_data_that_follow_the_prior_have_no_bias():
    result = SAMPLE.unfold(SAMPLE.migration.sum(1) + SAMPLE.fakes, iterations="auto")
    assert np.all(np.abs(result.record["bias"]) < 1e-6 * result.error)
    assert np.all(result.record["errors"]["regularisation"] < 1e-6 * result.error)


@pytest.mark.parametrize("truth", [(3000, 3000, 3000), (2500, 4000, 2500), (1000, 7000, 1000)])
def test_a_nearly_singular_response_is_recognised(truth):
    assert "prior-dominated" in codes(unfold(oracles.S1 @ truth, oracles.S1))
    assert "prior-dominated" not in codes(unfold(oracles.S2 @ truth, oracles.S2, truth_axis="y"))


@pytest.mark.parametrize("iterations", [1, 4, 50, "auto"])
def test_a_singular_response_is_recognised_however_large_its_errors(iterations):
    result = unfold([500, 300, 260, 40], np.full((4, 4), 100), truth_axis="y", iterations=iterations)
    assert "prior-dominated" in codes(result)
    assert "not-settled" not in codes(result)


def test_auto_leaves_the_prior_behind_even_where_the_data_agree_with_it():
    given = [5800, 5800], [[0.39, 0.19], [0.19, 0.39]]
    assert codes(unfold(*given, truth_axis="y")) == ["prior-dominated"]
    auto = unfold(*given, truth_axis="y", iterations="auto")
    assert codes(auto) == []
    # Each iteration takes the square of the response's smaller eigenvalue off the prior's share of the tilt.
    assert (1 - (0.2 / 0.58) ** 2) ** auto.iterations < 0.15


def test_auto_stops_where_iterating_no_longer_helps():
    probabilities = smearing(20, 20)
    given = probabilities @ falling(20, 1e6, 4), probabilities
    options = {"prior": falling(20, 1), "truth_axis": "y", "smoothing": 2}
    auto, late = (unfold(*given, iterations=each, **options) for each in ("auto", 1000))
    assert auto.iterations < 10
    assert np.sqrt(np.mean(((auto.unfolded - late.unfolded) / auto.record["errors"]["data"]) ** 2)) < 0.3
    (warning,) = auto.record["diagnostics"]["warnings"]
    assert warning["code"] == "large-bias"
    assert "More iterations would not" in warning["message"]
    assert "less --smoothing" in warning["message"]


def test_auto_says_when_more_iterations_would_help():
    assert "not-settled" in codes(unfold(oracles.S1 @ [1000, 7000, 1000], oracles.S1, iterations="auto"))


@pytest.mark.parametrize("function", [unfold, toys_unfold])
def test_a_misspelt_keyword_gets_a_suggestion(function):
    with pytest.raises(UsageError, match="Did you mean 'iterations'"):
        function([5, 5], np.eye(2), iteration=3)


def test_bins_that_cannot_be_unfolded_are_named():
    result = unfold([10, 20, 30], [[50, 0, 5], [0, 0, 0], [5, 0, 50]], truth=[100, 100, 100], truth_axis="y")
    assert codes(result)[:2] == ["data-left-out", "not-measured"]
    assert "20 events" in result.record["diagnostics"]["warnings"][0]["message"]
    np.testing.assert_allclose(result.unfolded.sum(), 40 / 0.55)


def test_no_events_still_have_an_error():
    result = SAMPLE.unfold(np.zeros(6))
    assert not result.unfolded.any()
    assert np.all(result.error > 0)


def test_products_that_skip_zeros():
    rng = np.random.default_rng(5)
    dense, banded = rng.random((1, 450, 500)), np.triu(np.tril(rng.random((500, 401)), 20), -20)
    banded[:, -1] = 1
    np.testing.assert_allclose(algebra.product(dense, banded), dense @ banded)
    np.testing.assert_allclose(algebra.product(banded.T, dense[0].T), banded.T @ dense[0].T)


@settings(max_examples=100)
@given(
    seed=st.integers(0, 10**6),
    options=st.fixed_dictionaries(
        {
            "iterations": st.sampled_from([1, 4, 40, "auto"]),
            "propagation": st.sampled_from(["full", "full", "last", "toys", "sampling"]),
            "covariance": st.sampled_from([None, None, None, "multinomial", "sum-of-multinomials"]),
            "fakes_by": st.sampled_from(["cause", "purity"]),
            "prior": st.sampled_from([None, "flat"]),
            "smoothing": st.sampled_from([0, 0, 1]),
            "normalise": st.booleans(),
            "as_published": st.booleans(),
        }
    ),
)
def test_no_input_gives_nan(seed, options):
    """Empty rows and columns, no data, backgrounds above the data, and tiny, huge and negative weights."""
    rng = np.random.default_rng(seed)
    reco, truth = rng.integers(1, 7, 2)

    def sums(shape, weight, negative=0.0):
        mean = rng.choice([0, 0.5, 30, 1e6]) * (rng.random(shape) < 0.7)
        plus, minus = rng.poisson(mean), rng.poisson(negative * mean)
        return histogram(weight * (plus - minus), weight**2 * (plus + minus))

    weight, data_weight = rng.choice([1, 1, 1e-9, 1e9], 2)
    negative = rng.choice([0, 0, 0.5])
    try:
        result = unfold(
            sums(reco, data_weight, negative * (data_weight != 1)),
            sums((reco, truth), weight, negative),
            misses=sums(truth, weight, negative),
            fakes=sums(reco, weight, negative),
            background=sums(reco, data_weight, negative),
            prediction=np.ones(truth),
            truth_axis="y",
            draws=10,
            **options,
        )
    except HepbayesError:
        return
    json.dumps(result.to_dict(), allow_nan=False)
    assert 0 <= result.record["checks"]["refolding"]["ndf"] <= reco


def warned(result):
    return [each["code"] for each in result.record["diagnostics"]["warnings"]]


@pytest.mark.parametrize(
    "luminosity", ["36.1/fb", "36.1 / fb", "36.1 fb-1", "3.61e1fb^-1", "36.1 fb^{-1}", "36.1 fb⁻¹", "36.1ifb"]
)
def test_the_luminosity_gives_the_unit(luminosity):
    sample = Sample.draw()
    result = sample.unfold(luminosity=luminosity, luminosity_uncertainty="2%")
    assert result.record["quantity"]["label"] == "Cross-section [fb]"
    np.testing.assert_allclose(result.unfolded, sample.unfold().unfolded / 36.1)
    np.testing.assert_allclose(result.record["errors"]["luminosity"], 0.02 * result.unfolded)


def test_no_events_have_no_shape_and_no_sign():
    sample = Sample.draw()
    assert not np.signbit(sample.unfold(0 * sample.data).unfolded).any()
    assert "no-area" in warned(sample.unfold(0 * sample.data, normalise=True))
    assert "no-area" in warned(sample.unfold(background=2 * sample.data, normalise=True))
    assert "no-area" not in warned(sample.unfold(normalise=True))


def test_a_full_overflow_does_not_hide_the_area_in_range():
    axis, counts = Axis(np.arange(3.0)), np.array([10, 100, 100, 1e6])
    simulated, none = histogram(10 * counts, None, axis), histogram(0 * counts, None, axis)
    migration = histogram(np.diag(10 * counts), None, axis, axis)
    response = ResponseParts(migration, simulated, simulated, none, overflow=True)
    assert "no-area" not in warned(unfold(histogram(counts, None, axis), response, normalise=True))


def test_the_papers_small_errors_do_not_make_a_response_singular():
    sample = Sample.draw()
    default, published = (
        sample.unfold(as_published=each).record["diagnostics"]["hidden_bias"] for each in (False, True)
    )
    assert published == pytest.approx(default, rel=0.15)


def test_fakes_that_look_like_signal_are_recognised():
    probabilities, generated = smearing(20, 20), falling(20, 1e6)
    migration = probabilities * generated
    for share, expected in ((0.2, True), (0.002, False)):
        fakes = share * migration.sum(1)
        result = unfold(
            (migration.sum(1) + fakes) / 10, migration, truth=generated, fakes=fakes, truth_axis="y"
        )
        assert ("uncertain-fakes" in warned(result)) == expected


@pytest.mark.parametrize(("events", "expected"), [(1e5, True), (1e3, False)])
def test_a_purity_that_moves_the_result_is_recognised(events, expected):
    probabilities, generated, fakes = smearing(20, 20), falling(20, 1e6), np.full(20, 8000.0)
    data = probabilities @ falling(20, events, 4) + fakes * events / 1e6
    cause, purity = (
        unfold(data, probabilities * generated, truth=generated, fakes=fakes, truth_axis="y", fakes_by=each)
        for each in ("cause", "purity")
    )
    shift = np.sqrt(np.mean(((purity.unfolded - cause.unfolded) / purity.record["errors"]["data"]) ** 2))
    assert (shift > 1) == ("fakes-by-purity" in warned(purity)) == expected
    assert "fakes-by-purity" not in warned(cause)


def test_the_margins_against_the_folded_normal_distribution():
    offsets, inside = np.array([0.45, 0.7, 1, 2, 10]), stats.foldnorm.cdf(1, 0)
    half_width, limit = (
        offsets + regularisation._margin(offsets, np.ones(5), limit=each) for each in (False, True)
    )
    np.testing.assert_allclose(stats.foldnorm.cdf(half_width, offsets), inside, atol=1e-3)
    np.testing.assert_allclose(stats.foldnorm.sf(offsets, limit), inside, atol=1e-3)


@pytest.mark.parametrize("fakes", [0, 20])
def test_a_single_bin(fakes):
    result = unfold([500], [[80]], truth=[100], fakes=[fakes], truth_axis="y")
    assert result.unfolded == pytest.approx([500 * 100 / (80 + fakes)])


@pytest.mark.parametrize(("events", "weight", "warned"), [(4, 1, True), (4, 30, True), (6, 0.01, False)])
def test_a_true_bin_with_hardly_any_simulated_events_is_named(events, weight, warned):
    counts = np.diag([500.0, 100, events])
    response = histogram(weight * counts, weight**2 * counts)
    result = unfold([50, 10, 1], response, truth_axis="y")
    messages = {each["code"]: each["message"] for each in result.record["diagnostics"]["warnings"]}
    assert ("bin 3" in messages.get("sparse-response", "")) == warned
