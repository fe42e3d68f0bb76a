from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from hepbayes.ensembles import statistics
from hepbayes.ensembles.plan import make_plan
from hepbayes.ensembles.result import Quantity, ToysResult

# Skewed, with a heavy tail: errors that assumed a normal distribution would be too small by half.
ENSEMBLES = np.random.default_rng(0).exponential(size=(1500, 600))


@pytest.mark.parametrize(
    ("figure", "exact"),
    [
        (statistics.mean, 1),
        (statistics.width, 1),
        (statistics.root_mean_square, np.sqrt(2)),
        (lambda values: statistics.share(values < 1), 1 - np.exp(-1)),
        (lambda values: statistics.quantile(values, 0.84), -np.log(0.16)),
    ],
)
def test_a_figure_is_right_and_its_error_is_its_scatter_over_ensembles(figure, exact):
    values, errors = np.transpose([figure(ensemble) for ensemble in ENSEMBLES])
    assert abs(values.mean() - exact) < 0.2 * values.std()
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(values.std(), rel=0.07)


@pytest.mark.parametrize("hits", [0, 7, 20])
def test_a_shares_error_is_half_of_wilsons_interval(hits):
    low, high = stats.binomtest(hits, 20).proportion_ci(2 * stats.norm.cdf(1) - 1, "wilson")
    assert statistics.share(np.arange(20) < hits) == pytest.approx((hits / 20, (high - low) / 2))


def test_too_few_toys_give_null_and_never_nan():
    one, none = np.array([3.0]), np.array([])
    assert (
        statistics.mean(one) == statistics.root_mean_square(one) == statistics.quantile(one, 0.5) == (3, None)
    )
    assert statistics.width(one) == statistics.mean(none) == statistics.root_mean_square(none) == (None, None)
    assert statistics.width(np.ones(5)) == (0, 0)


def result_of(**estimates):
    toys = len(next(iter(estimates.values())))
    quantities = {
        name: Quantity(name, "bin", np.full(toys, 10.0), 10 + values, np.ones(toys))
        for name, values in estimates.items()
    }
    return ToysResult("unfold", make_plan(toys, None, "poisson", 0, ["data"]), "stated", quantities, {})


def test_the_average_coverage_of_identical_bins_is_known_no_better_than_one_bins():
    noise = np.random.default_rng(0).normal(size=2000)
    result = result_of(a=noise, b=noise, c=-noise)
    assert result.average["coverage68"] == pytest.approx(
        result.quantities["a"].figures["coverage68"], rel=0.01
    )


def test_warnings_name_only_the_quantities_that_are_wrong():
    noise = stats.norm.ppf(np.linspace(0.001, 0.999, 1000))
    warnings = result_of(good=noise, wide=1.5 * noise, shifted=0.5 * noise + 0.5).to_dict()["diagnostics"][
        "warnings"
    ]
    assert [(each["code"], each["message"].split(" for ")[1]) for each in warnings] == [
        ("under-coverage", "wide."),
        ("bias", "shifted."),
    ]


def test_a_toy_without_an_error_has_no_pull_but_counts_against_the_coverage():
    quantity = Quantity("x", "bin", np.zeros(4), np.array([1.0, -1, 1, 5]), np.array([2.0, 2, 2, 0]))
    assert quantity.pulls.tolist() == [0.5, -0.5, 0.5]
    assert quantity.figures["coverage68"].value == 0.75


def test_toys_that_have_no_pull_are_not_left_out_silently():
    error = np.array([1.0, 0.0, 1.0])
    quantities = {"g.yield": Quantity("g.yield", "yield", np.zeros(3), np.zeros(3), error)}
    result = replace(result_of(x=np.zeros(3)), quantities=quantities)
    (warning,) = result.to_dict()["diagnostics"]["warnings"]
    assert (warning["code"], warning["quantities"]) == ("no-error", ["g.yield"])
