"""Orientation, flow bins, misses and fakes, probabilities, several dimensions, and what is refused."""

import numpy as np
import pytest

from hepbayes import InputError, UsageError, unfold
from hepbayes.histogram import Axis
from hepbayes.unfolding import specify
from tests.unfolding import oracles
from tests.unfolding.samples import Sample, falling, histogram, smearing

SQUARE = Sample.draw(5, 5)
EXPECTED = oracles.unfold(*SQUARE.parts, 4)
GENERATED, RECONSTRUCTED = SQUARE.migration.sum(0) + SQUARE.misses, SQUARE.migration.sum(1) + SQUARE.fakes
EDGES = np.arange(6.0)


def unfold_square(response, data=SQUARE.data, **options):
    return unfold(data, response, **{"misses": SQUARE.misses, "fakes": SQUARE.fakes} | options).unfolded


def test_orientation_is_never_guessed():
    with pytest.raises(UsageError, match="--truth-axis"):
        unfold_square(SQUARE.migration)
    for side, matrix in {"y": SQUARE.migration, "columns": SQUARE.migration, "x": SQUARE.migration.T}.items():
        np.testing.assert_allclose(unfold_square(matrix, truth_axis=side), EXPECTED)


@pytest.mark.parametrize(
    ("reco", "truth"),
    [
        ("p_{T}^{reco}", "p_{T}^{gen}"),
        ("Measured mass", ""),
        ("", "mTrue"),
        ("reconstructed: gen_like", "true: reco_b"),
    ],
)
def test_titles_settle_the_orientation(reco, truth):
    axes = Axis(EDGES, reco), Axis(EDGES, truth)
    np.testing.assert_allclose(unfold_square(histogram(SQUARE.migration, None, *axes)), EXPECTED)
    np.testing.assert_allclose(unfold_square(histogram(SQUARE.migration.T, None, *axes[::-1])), EXPECTED)


@pytest.mark.parametrize(
    "titles", [("recoil energy", "hydrogen"), ("true mass", "generated mass"), ("gen - reco", "")]
)
def test_other_titles_settle_nothing(titles):
    with pytest.raises(UsageError, match="--truth-axis"):
        unfold_square(histogram(SQUARE.migration, None, *(Axis(EDGES, title) for title in titles)))


def test_binning_totals_and_probabilities_settle_the_orientation():
    sample = Sample.draw(6, 5)
    found = unfold(sample.data, sample.migration.T, misses=sample.misses, fakes=sample.fakes)
    np.testing.assert_allclose(found.unfolded, oracles.unfold(*sample.parts, 4))
    by_edges = histogram(SQUARE.migration.T, None, Axis(2 * EDGES), Axis(EDGES))
    np.testing.assert_allclose(unfold_square(by_edges, histogram(SQUARE.data, None, Axis(EDGES))), EXPECTED)
    for matrix, side in ((SQUARE.migration, "y"), (SQUARE.migration.T, "x")):
        assert specify(SQUARE.data, matrix, truth=SQUARE.migration.sum(0)).settings["truth_axis"] == side
    assert specify([1, 2, 3], oracles.S1.T).settings["truth_axis"] == "x"


def test_probabilities_hold_the_efficiency_and_no_statistics():
    result = unfold([100, 150], [[0.45, 0.05], [0.05, 0.45]])
    assert result.unfolded.sum() == pytest.approx(500)
    assert "response" not in result.covariance
    assert result.record["provenance"]["settings"]["prior"] == "flat"
    with_truth = unfold([100, 150], [[0.45, 0.05], [0.05, 0.45]], truth=[1000, 3000])
    assert with_truth.unfolded.sum() == pytest.approx(500)
    np.testing.assert_allclose(with_truth.record["prior"], [125, 375])


def test_normalised_counts_that_kept_their_errors_are_ambiguous():
    matrix = histogram(SQUARE.migration / GENERATED, SQUARE.migration / GENERATED**2)
    with pytest.raises(UsageError, match="--response-holds"):
        unfold(SQUARE.data, matrix, truth_axis="y")
    told = unfold(SQUARE.data, matrix, truth_axis="y", response_holds="probabilities", prior=GENERATED)
    counts = unfold(SQUARE.data, SQUARE.migration, truth_axis="y", truth=GENERATED, prior=GENERATED)
    oracles.assert_same_covariance(told.covariance["response"], counts.covariance["response"], 1e-9)


def in_flow(misses=1.0, fakes=1.0):
    """The matrix with these shares of the misses and fakes in its flow bins, and something in a corner."""
    padded = np.pad(SQUARE.migration, 1)
    padded[0, 1:-1], padded[-1, 1:-1] = 0.25 * misses * SQUARE.misses, 0.75 * misses * SQUARE.misses
    padded[1:-1, 0], padded[1:-1, -1] = 0.5 * fakes * SQUARE.fakes, 0.5 * fakes * SQUARE.fakes
    padded[0, 0] = 1000
    return histogram(padded, padded, Axis(EDGES, "reco"), Axis(EDGES, "true"))


def counted(values):
    return histogram(values, values)


@pytest.mark.parametrize(
    ("response", "beside"),
    [
        (in_flow(), {}),
        (in_flow(), {"truth": GENERATED, "reco": RECONSTRUCTED}),
        (in_flow(0.5, 0), {"truth": GENERATED, "reco": RECONSTRUCTED, "fakes": SQUARE.fakes}),
        (in_flow(0.5, 0.25), {"misses": counted(0.5 * SQUARE.misses), "fakes": counted(0.75 * SQUARE.fakes)}),
    ],
)
def test_misses_and_fakes_count_once_wherever_they_are(response, beside):
    result = unfold(SQUARE.data, response, **beside)
    np.testing.assert_allclose(result.unfolded, EXPECTED)
    oracles.assert_same_covariance(
        result.covariance["response"], SQUARE.unfold().covariance["response"], 1e-9
    )


def test_rounding_residue_is_no_fake():
    matrix = (1.37 * SQUARE.migration).astype(np.float32)
    problem = specify(
        SQUARE.data, histogram(matrix, matrix), reco=matrix.sum(1), truth=matrix.sum(0), truth_axis="y"
    )
    assert not problem.model.response.fakes.any()
    assert not problem.model.response.misses.any()


@pytest.mark.parametrize("weight", [1e-9, 1e9])
def test_nothing_depends_on_the_scale_of_the_simulation_or_the_prior(weight):
    def scaled(values):
        return histogram(weight * values, weight**2 * values)

    prior = np.array([3.0, 1, 4, 1, 5])
    found = unfold(
        SQUARE.data,
        scaled(SQUARE.migration),
        truth=scaled(GENERATED),
        reco=scaled(RECONSTRUCTED),
        prior=prior / weight,
        truth_axis="y",
    )
    expected = SQUARE.unfold(prior=prior)
    np.testing.assert_allclose(found.unfolded, expected.unfolded, rtol=1e-10)
    oracles.assert_same_covariance(found.covariance["total"], expected.covariance["total"], 1e-6)


def test_weighted_data_scale_their_errors_in_sparse_bins_too():
    counts = np.array([900.0, 90, 9, 1, 0])
    plain, tiny = SQUARE.unfold(counts), SQUARE.unfold(histogram(1e-9 * counts, 1e-18 * counts))
    np.testing.assert_allclose(1e9 * tiny.error, plain.error, rtol=1e-6)


def test_several_dimensions_flatten_with_the_last_axis_fastest():
    probabilities = np.kron(smearing(4, 3), smearing(3, 2))
    generated = np.outer(falling(3, 1e3), falling(2, 1e3, 1))
    migration = np.rint(probabilities * generated.ravel())
    generated, data = np.rint(generated), np.rint(probabilities @ falling(6, 1e5)).reshape(4, 3)
    expected = oracles.unfold(data.ravel(), migration, generated.ravel() - migration.sum(0), np.zeros(12), 4)
    for response in (migration, migration.T, migration.reshape(4, 3, 3, 2), migration.T.reshape(3, 2, 4, 3)):
        result = unfold(data, response, truth=generated)
        np.testing.assert_allclose(result.unfolded, expected)
        assert [len(edges) for edges in result.record["edges"]] == [4, 3]
    shaped = unfold(
        data, migration, truth=generated.ravel(), truth_edges=[[0, 1, 2, 4], [0, 10, 30]], per_width=True
    )
    np.testing.assert_allclose(shaped.unfolded, expected / [10, 20, 10, 20, 20, 40])


def test_three_dimensions_close():
    probabilities = np.kron(np.kron(smearing(3, 3), smearing(2, 2)), smearing(4, 4))
    generated = falling(24, 1e6)
    response = (probabilities * generated).reshape(3, 2, 4, 3, 2, 4)
    data = (probabilities @ generated).reshape(3, 2, 4)
    result = unfold(data, response, truth=generated.reshape(3, 2, 4), truth_axis="y", smoothing=1)
    np.testing.assert_allclose(result.unfolded, generated)


def test_categories_match_by_label():
    names, order = np.array(list("abcde")), [2, 0, 1, 4, 3]
    data = histogram(SQUARE.data[order], None, Axis.of_categories(list(names[order])))
    axis = Axis.of_categories(list(names))
    response, fakes = histogram(SQUARE.migration, None, axis, axis), histogram(SQUARE.fakes, None, axis)
    np.testing.assert_allclose(unfold_square(response, data, fakes=fakes, truth_axis="y"), EXPECTED)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"truth": SQUARE.migration.sum(0) - 1}, InputError, "efficiency above 1"),
        ({"reco": SQUARE.migration.sum(1) / 2}, InputError, "purity above 1"),
        ({"reco": RECONSTRUCTED, "fakes": 2 * SQUARE.fakes}, InputError, "don't add up"),
        ({"response": 1.5 * smearing(5, 5)}, InputError, "efficiency above 1"),
        ({"response": np.zeros((5, 5))}, InputError, "is empty"),
        ({"response": np.ones(5)}, InputError, "one axis"),
        ({"response": np.ones((4, 4))}, InputError, "different binning"),
        ({"response": smearing(5, 5), "fakes": SQUARE.fakes}, UsageError, "Add --truth"),
        ({"data": [5, 4, -3, 2, 1]}, InputError, "-3 events in bin 3"),
        ({"data": np.ones(5001)}, InputError, "limit to unfold is 5,000"),
        ({"response": np.ones((5, 5001))}, InputError, "limit to unfold is 5,000"),
        ({"truth": np.ones(4)}, InputError, "different binning"),
        ({"prior": [1, -1, 1, 1, 1]}, InputError, "negative in bin 2"),
        ({"prior": np.zeros(5)}, InputError, "is empty"),
        ({"prior": "falt"}, UsageError, "'flat'"),
        ({"data_covariance": np.eye(4)}, InputError, "5 × 5"),
        ({"data_covariance": np.tri(5)}, InputError, "not symmetric"),
        ({"data_covariance": 2 - np.eye(5)}, InputError, "negative variance"),
        ({"data_covariance": np.eye(5), "covariance": "multinomial"}, UsageError, "Keep one"),
        ({"iterations": 0}, UsageError, "--iterations"),
        ({"iterations": 2.5}, UsageError, "--iterations"),
        ({"propagation": "ful"}, UsageError, "Did you mean 'full'"),
        ({"smoothing": float("nan")}, UsageError, "--smoothing"),
        ({"luminosity": 0}, UsageError, "--luminosity"),
        ({"per_width": True}, UsageError, "--truth-edges"),
        (
            {"background": {"ttbar": np.ones(5)}, "background_uncertainty": {"tbar": 0.1}},
            UsageError,
            "'ttbar'",
        ),
        ({"variation": {"jesUp": SQUARE.migration}}, UsageError, "jesDown"),
        ({"variation": {"v.background": np.ones(5)}}, UsageError, "one of the backgrounds"),
        ({"response": smearing(5, 5), "misses": SQUARE.misses}, UsageError, "--response-holds"),
        ({"response": SQUARE.migration / SQUARE.migration.sum()}, UsageError, "sums to 1 as a whole"),
        ({"response": np.ones((5, 4)), "truth_axis": "x"}, InputError, "Drop --truth-axis x"),
        ({"variation": {"model": GENERATED}}, InputError, r"model\.prior"),
        ({"luminosity": "36 fb"}, UsageError, "36.1/fb"),
        ({"luminosity": 1, "luminosity_uncertainty": 1.6}, UsageError, "160%"),
        ({"luminosity": 1, "luminosity_uncertainty": "-1%"}, UsageError, "--luminosity-uncertainty"),
        ({"truth_edges": "5:0:1"}, UsageError, "sequence of numbers"),
        ({"closure_data": SQUARE.data}, UsageError, "--closure-truth"),
        ({"replicas": np.ones((5, 5))}, InputError, "one axis only"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        specify(**{"data": SQUARE.data, "response": SQUARE.migration, "truth_axis": "y"} | options)


def notes_of(*inputs, **options):
    return " ".join(specify(*inputs, **options).notes)


def test_a_truth_axis_against_the_titles_is_noted():
    titled = histogram(SQUARE.migration, None, Axis(EDGES, "reco pT"), Axis(EDGES, "true pT"))
    assert "against its titles" in notes_of(SQUARE.data, titled, truth_axis="x")
    assert "against its titles" not in notes_of(SQUARE.data, titled, truth_axis="y")


def test_small_weights_without_errors():
    tiny = 1e-9 * SQUARE.migration
    assert "--response-holds events" in notes_of(SQUARE.data, tiny, truth_axis="y")
    found = unfold_square(tiny, misses=1e-9 * SQUARE.misses, fakes=1e-9 * SQUARE.fakes, truth_axis="y")
    np.testing.assert_allclose(found, EXPECTED)


def test_a_variation_as_a_pair_and_turned():
    sample = Sample.draw()
    down, up = sample.migration * np.linspace(0.9, 1, 5), sample.migration * np.linspace(1, 1.1, 5)
    shifts = sample.unfold(variation={"jes": (down, up.T)}).record["shifts"]["jes"]
    for side, migration in (("down", down), ("up", up)):
        varied = oracles.unfold(sample.data, migration, sample.misses, sample.fakes, 4)
        np.testing.assert_allclose(shifts[side], varied - oracles.unfold(*sample.parts, 4))


@pytest.mark.parametrize("option", ["edges", "truth_edges"])
@pytest.mark.parametrize("edges", [[], 5, [0], "0,1,2", ["a", "b"], [[0, 1], 2], {"a": 1}])
def test_edges_that_are_no_list_of_numbers_are_explained(option, edges):
    with pytest.raises(UsageError, match="must be a sequence of numbers"):
        unfold([5, 7], [[8, 1], [2, 9]], truth_axis="y", **{option: edges})
