from functools import cache

import numpy as np
import pytest
from scipy import stats

import hepbayes
from hepbayes import ConvergenceError, Family, UsageError, toys_fit
from hepbayes.histogram import Axis, from_contents

X = np.linspace(0.05, 0.95, 10)
PEAK, SLOPE = np.rint(600 * np.exp(-0.5 * ((X - 0.6) / 0.15) ** 2)), np.rint(800 * np.exp(-2 * X))
SOURCES = {"s": PEAK, "b": SLOPE}
DATA = np.rint(PEAK / 2 + SLOPE)


@cache
def everything():
    return toys_fit(DATA, SOURCES, toys=400)


def within(figure, expected):
    return abs(figure.value - expected) < 4 * figure.error


def test_a_counting_experiment_has_the_closed_form_bias_and_rmse():
    """With a flat prior, D events give a posterior Gamma(D + 1)."""
    result = toys_fit([3], {"s": [1]}, exact="s", truth={"s.yield": 6}, toys=400)
    found = result.quantities["s.yield"]
    counts = np.array([result.plan.stream(toy).poisson(6) for toy in range(400)])
    assert found.estimate == pytest.approx(counts + 1, abs=0.05)
    assert found.error == pytest.approx(np.sqrt(counts + 1), rel=0.02)
    assert within(found.figures["bias"], 1)
    assert within(found.figures["rmse"], np.sqrt(7))
    assert "s.fraction" not in result.quantities


def test_pulls_have_unit_width_when_all_fluctuates_and_are_narrower_otherwise():
    for name in ("s.yield", "s.strength", "b.fraction"):
        figures = everything().quantities[name].figures
        assert within(figures["pull_mean"], 0)
        assert within(figures["pull_width"], 1)
        assert within(figures["coverage68"], 0.683)
        assert within(figures["coverage95"], 0.95)
    data, templates = (
        toys_fit(DATA, SOURCES, toys=400, fluctuate=part).quantities["s.strength"].figures["pull_width"].value
        for part in ("data", "templates")
    )
    assert max(data, templates) < 0.9
    assert np.hypot(data, templates) == pytest.approx(1, abs=0.12)


def test_nuisances_and_constrained_sources_are_drawn_from_their_priors():
    options = {"norm": "lumi=1.1:s", "prior": {"b.strength": "normal(1,0.02)"}, "truth": {"s.strength": 0.5}}
    found = toys_fit(DATA, SOURCES, toys=200, **options).quantities
    assert stats.kstest(found["lumi"].truth, "norm").pvalue > 1e-3
    assert stats.kstest(found["b.strength"].truth, "norm", (1, 0.02)).pvalue > 1e-3
    assert found["s.yield"].truth == pytest.approx(0.5 * PEAK.sum() * 1.1 ** found["lumi"].truth)
    assert within(found["s.strength"].figures["pull_width"], 1)

    held = toys_fit(DATA, SOURCES, toys=3, fluctuate="data", **options).quantities
    assert np.ptp(held["lumi"].truth) == np.ptp(held["b.strength"].truth) == 0


def test_the_truth_is_fitted_unless_it_is_stated_or_the_data_are_hidden():
    def truths(**options):
        result = toys_fit(DATA, SOURCES, toys=1, **options)
        return [result.quantities[f"{name}.yield"].truth[0] for name in SOURCES], result.origin

    fitted = [source["yield"]["mean"] for source in hepbayes.fit(DATA, SOURCES).to_dict()["sources"].values()]
    assert truths() == (pytest.approx(fitted, rel=1e-3), "fitted to the data")
    assert truths(asimov=True) == (pytest.approx([PEAK.sum(), SLOPE.sum()]), "nominal")
    # Without the signal, the background has to account for all the events.
    absent = truths(truth={"s.yield": 0}, exact="b")
    assert absent == (pytest.approx([0, DATA.sum()], rel=1e-3), "stated, the rest fitted to the data")


def family():
    masses = np.linspace(0.4, 0.8, 5).round(1)
    return Family("mass", {m: np.rint(600 * np.exp(-0.5 * ((X - m) / 0.15) ** 2)) for m in masses.tolist()})


def test_a_mass_between_grid_points_is_recovered():
    mass = toys_fit(DATA, {"s": family(), "b": SLOPE}, truth={"mass": 0.63}, toys=100).quantities["mass"]
    assert set(mass.truth) == {0.63}
    assert within(mass.figures["pull_mean"], 0)
    assert within(mass.figures["pull_width"], 1)


def test_expected_limits_are_those_of_the_counts_at_the_quantiles():
    def limit(count, background=20.0):
        return stats.gamma.isf(0.05 * stats.gamma.sf(background, count + 1), count + 1) - background

    result = toys_fit([25], {"s": [2]}, background={"b": [20]}, exact="*", search="s", toys=500).to_dict()
    found = {each["name"]: each for each in result["limits"]}
    assert found["s.yield"]["observed"] == pytest.approx(limit(25), rel=0.01)
    assert found["s.strength"]["observed"] == pytest.approx(limit(25) / 2, rel=0.01)
    figures = [*found["s.yield"]["band68"], found["s.yield"]["median"]]
    for figure, count in zip(figures, stats.poisson.ppf([0.16, 0.84, 0.5], 20), strict=True):
        assert limit(count - 1.2) < figure["value"] < limit(count + 1.2)


def test_a_search_has_limits_at_each_mass_and_no_pull_for_the_mass():
    sources = {"s": family(), "b": SLOPE}
    result = toys_fit(SLOPE, sources, discrete="mass", truth={"s.yield": 0}, credibility=0.9, toys=10)
    limits = {(each.credibility, each.value): each for each in result.limits if each.name == "s.yield"}
    assert set(limits) == {(level, mass) for level in (0.9, 0.95) for mass in (None, 0.4, 0.5, 0.6, 0.7, 0.8)}
    assert np.all(limits[0.9, 0.6].per_toy < limits[0.95, 0.6].per_toy)
    assert "mass" not in result.quantities


def test_a_toy_depends_on_the_seed_and_its_own_number_alone():
    few, other = (toys_fit(DATA, SOURCES, toys=5, seed=seed).quantities["s.yield"] for seed in (0, 1))
    many = everything().quantities["s.yield"]
    assert np.all(np.abs(few.estimate - many.estimate[:5]) < 0.03 * few.error)
    assert np.abs(few.estimate - other.estimate).max() > 0.3 * few.error.max()


def test_failed_toys_are_counted_and_kept_out_of_the_figures():
    """Two simulated events leave e⁻² of the toys without a template."""
    result = toys_fit(
        [50], {"s": [2]}, prior={"s.strength": "uniform(0,100)"}, fluctuate="templates", toys=40
    )
    empty = [toy for toy in range(40) if result.plan.stream(toy).poisson(2) == 0]
    written = result.to_dict()
    assert [each["toy"] for each in written["failed"]] == empty
    assert sorted(written["succeeded"] + empty) == list(range(40))
    assert len(result.quantities["s.yield"].estimate) == 40 - len(empty)
    assert written["diagnostics"]["warnings"][0]["message"].startswith(f"{len(empty)} of 40 toys failed")


def test_an_ensemble_without_one_good_toy_is_an_error():
    sources = {"s": from_contents([1e-6], [1e-6], [Axis.of_size(1)], "almost never an event")}
    with pytest.raises(ConvergenceError, match=r"every toy failed.* s came out empty"):
        toys_fit([3], sources, truth={"s.yield": 3}, toys=5)


def test_a_search_without_background_in_its_bin_takes_the_background_from_the_whole_fit():
    result = toys_fit([5, 5, 3], {"s": [0, 0, 9], "b": [50, 50, 0]}, exact="*", search="s", toys=3)
    assert result.quantities["b.yield"].truth == pytest.approx(11, rel=0.01)
    assert result.limits[1].per_toy == pytest.approx(-np.log(0.05), rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"toys": 0}, "1 or more"),
        ({"toys": 10**9}, "at a time"),
        ({"fluctuate": "data,template"}, "Did you mean 'templates'"),
        ({"fluctuate": "templates", "toy_data": "fixed-total"}, "Add data to --fluctuate"),
        ({"fluctuate": "nuisances"}, "the model has none"),
        ({"search": "b", "prior": {"b.strength": "fixed(1)"}}, "free strength"),
        ({"truth": {"s.yield": 1e30, "b.yield": 1}}, "a toy can have"),
        ({"truth": {"mass": 1}}, "has no 'mass'"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        toys_fit(DATA, SOURCES, **options)


def test_no_fraction_has_a_truth_where_every_source_is_absent():
    result = toys_fit(DATA, SOURCES, truth={"s.yield": 0, "b.yield": 0}, toys=3)
    assert {quantity.kind for quantity in result.quantities.values()} == {"yield", "strength"}
