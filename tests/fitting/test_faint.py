import numpy as np
import pytest
from scipy import integrate, stats

import hepbayes
from benchmarks import fit_cases
from hepbayes.fitting.inference import infer_many
from hepbayes.fitting.model import faint
from hepbayes.fitting.specify import specify
from hepbayes.histogram import Axis, from_contents


def weighted(counts, weight):
    counts = np.array(counts, dtype=float)
    return from_contents(weight * counts, weight**2 * counts, [Axis.of_size(len(counts))], "")


def codes(result):
    return [each["code"] for each in result.diagnostics["warnings"]]


@pytest.mark.usefixtures("rough_integration")
@pytest.mark.parametrize("background", ["free", "fixed(7.5)", "normal(7.5,0.75)"])
def test_a_template_of_one_event_a_bin_seldom_fakes_a_signal(background, monkeypatch):
    case = fit_cases.peak(100, 100, yields=(0, 750))
    prior = {} if background == "free" else {"background.strength": background}
    toys = map(case.draw, np.random.default_rng(0).spawn(60))
    specs = [
        specify(toy.data, {"signal": toy.sumw[0], "background": toy.sumw[1]}, prior=prior) for toy in toys
    ]

    def false_signals():
        return np.mean(
            [each["sources"]["signal"]["yield"]["interval95"][0] > 0 for each in infer_many(specs)]
        )

    narrowed = false_signals()
    monkeypatch.setattr(faint, "NARROWING", 0.0)
    assert narrowed < 0.25 < false_signals()


@pytest.mark.parametrize("weight", [0.1, 0.5, 2, 10])
@pytest.mark.parametrize("events", [1, 2, 3])
def test_events_where_the_simulation_has_none_weigh_no_more_than_an_exact_test_allows(weight, events):
    """Without a signal, each event there is one of the data's with the chance w / (1 + w)."""
    background = np.array([400, 200, 80, 20, 3, 0, 0, 0, 0, 0])
    signal = np.array([0, 0, 0, 0, 0, 0, 0, 300, 400, 300])
    data = np.rint(weight * background)
    data[-events:] = 1
    prior = {"s.yield": "uniform(0,20)", "b.strength": f"fixed({weight})"}
    result = hepbayes.fit(data, {"s": signal, "b": background}, prior=prior)
    p_value = (weight / (1 + weight)) ** events
    assert p_value * np.exp(result.log_bayes_factors["s"]) < 2


def test_the_guard_against_false_signals_keeps_a_fixed_templates_total():
    """The data can't move a total whose events each stand for a thousandth of one."""
    sources = {"s": [0, 0, 100], "b": [9, 3, 0]}
    result = hepbayes.fit([0, 0, 1], sources, prior={"b.strength": "fixed(0.001)"})
    assert result.sources["b"]["yield"]["mean"] == pytest.approx(0.012, rel=0.01)


def test_one_bin_with_one_simulated_event_has_its_closed_form():
    """The background is 20 times an exponential, so its count is geometric."""

    def likelihood(signal):
        counts = np.arange(101)
        return stats.nbinom.pmf(counts, 1, 1 / 21) @ stats.poisson.pmf(100 - counts, signal)

    result = hepbayes.fit(
        [100], {"s": [1.5]}, background={"b": weighted([1], 20)}, prior={"s.yield": "uniform(0,230)"}
    )
    odds = integrate.quad(likelihood, 0, 230)[0] / 230 / likelihood(0)
    assert result.log_bayes_factors["s"] == pytest.approx(np.log(odds), abs=0.1)


@pytest.mark.parametrize("weight", [0.5, 5])
def test_a_background_that_is_empty_in_the_signals_whole_channel_still_guards_it(weight):
    control = weighted([20, 10], weight)
    result = hepbayes.fit(
        {"sr": [3], "cr": np.rint(control.values)},
        {"s@sr": [1.5]},
        background={"b@sr": [0], "b@cr": control},
        prior={"s.yield": "uniform(0,20)"},
    )
    assert (weight / (1 + weight)) ** 3 * np.exp(result.log_bayes_factors["s"]) < 2
    assert any(f"of weight {weight}" in note for note in result.diagnostics["notes"])
    assert "no-background" not in codes(result)


def test_a_signal_that_is_empty_beside_a_background_is_just_left_out():
    result = hepbayes.fit(
        {"sr": [3], "cr": [30]}, {"s@sr": [10], "s@cr": [0]}, background={"b@sr": [1], "b@cr": [30]}
    )
    assert "s@cr is left out: it has no positive content in the bins used." in result.diagnostics["notes"]


def test_a_bayes_factor_against_no_background_at_all_is_called_meaningless():
    templates = {"s": [0.0, 1.5], "b": [30.5, 0.0]}
    prior = {"s.yield": "uniform(0,20)"}
    assert "no-background" in codes(hepbayes.fit([30, 3], templates, prior=prior))
    assert "no-background" not in codes(hepbayes.fit([30, 0], templates, prior=prior))


def test_what_a_masked_bin_holds_changes_nothing():
    def fitted(masked):
        templates = {"s": [0, 1, 30, 60, 30, 1], "b": [3, 2, 1, masked, 1, 0]}
        return hepbayes.fit([9, 5, 8, 77, 6, 1], templates, mask=[3.5]).sources["s"]["yield"]["mean"]

    assert fitted(0) == pytest.approx(fitted(50), rel=1e-6)
