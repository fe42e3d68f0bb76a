import numpy as np
import pytest
from scipy import stats

import hepbayes
from benchmarks import fit_cases
from hepbayes.fitting.inference import infer_many
from hepbayes.fitting.model import bias, faint
from hepbayes.fitting.specify import specify

pytestmark = pytest.mark.usefixtures("rough_integration")


def pulls(case, quantity, truth, count=120):
    """The signal's deviations in an ensemble, over its mean error."""
    toys = [case.draw(np.random.default_rng(seed)) for seed in range(count)]
    results = infer_many([specify(toy.data, sources(toy)) for toy in toys])
    summaries = [result["sources"]["signal"][quantity] for result in results]
    return np.array([each["mean"] - truth for each in summaries]) / np.mean(
        [each["std"] for each in summaries]
    )


def sources(toy):
    return {"signal": toy.sumw[0], "background": toy.sumw[1]}


def test_the_mean_slope_is_that_of_the_exact_likelihood():
    """One bin, with an exact source and a counted one, summed over all data and all template counts."""
    signal, events, strength = 300.0, 100.0, 3.0
    data, counted = np.arange(1500), np.arange(45, 170)
    chances = np.outer(
        stats.poisson.pmf(counted, events), stats.poisson.pmf(data, signal + strength * events)
    )

    def mean_log_likelihood(factors):
        background = stats.nbinom.pmf(data, counted[:, None], 1 / (1 + strength * factors[1]))
        exact = stats.poisson.pmf(data, signal * factors[0])
        return np.vdot(chances, np.log([np.convolve(row, exact)[: len(data)] for row in background]))

    slopes = [
        (mean_log_likelihood(1 + step) - mean_log_likelihood(1 - step)) / 2e-4 for step in 1e-4 * np.eye(2)
    ]
    contents, excess = np.array([[signal, strength * events], [0, strength**2 * events]])[:, None, :, None]
    np.testing.assert_allclose(bias.mean_slopes(contents, excess)[0, :, 0], slopes, rtol=0.03)


def test_a_signal_on_an_outweighed_template_is_overestimated_unless_corrected(monkeypatch):
    case = fit_cases.peak(100, 1000, yields=(1500, 10_000))
    assert abs(pulls(case, "yield", 1500).mean()) < 0.35
    monkeypatch.setattr(bias, "TOLERATED", np.inf)
    assert pulls(case, "yield", 1500).mean() > 0.5


def test_a_toy_is_corrected_the_same_alone_as_beside_another():
    large, small = (fit_cases.peak(40, size).draw(np.random.default_rng(0)) for size in (10_000, 60))
    specs = [specify(toy.data, sources(toy)) for toy in (large, small)]
    for spec, together in zip(specs, infer_many(specs), strict=True):
        alone = infer_many([spec])[0]["sources"]["signal"]["yield"]
        assert together["sources"]["signal"]["yield"]["mean"] == pytest.approx(
            alone["mean"], abs=0.15 * alone["std"]
        )


def test_overlapping_gaussians_have_errors_that_match_their_scatter():
    (case,) = (case for case in fit_cases.mixtures() if "N(2, 1)" in case.name)
    found = pulls(case, "fraction", 1 / 11)
    assert found.std() == pytest.approx(1, abs=0.25)
    assert abs(found.mean()) < 0.35


@pytest.mark.parametrize(
    ("bins", "size", "yields", "corrected", "warned"),
    [
        (100, 20, (250, 750), True, True),
        (15, 100, (250, 10_000), True, True),
        (100, 100, (250, 3000), True, True),
        (15, 50, (250, 750), False, False),
        (100, 1000, (250, 750), False, False),
        (100, 20, (5, 15), True, False),
    ],
)
def test_templates_too_small_for_their_data_are_named(bins, size, yields, corrected, warned):
    toy = fit_cases.peak(bins, size, yields=yields).draw(np.random.default_rng(0))
    found = hepbayes.fit(toy.data, sources(toy)).to_dict()["diagnostics"]
    assert any("corrects for that" in note for note in found["notes"]) == corrected
    messages = [each["message"] for each in found["warnings"] if each["code"] == "sparse-template"]
    assert any("of background" in message for message in messages) == warned


def test_a_signal_cannot_take_the_sparse_bins_of_a_swamped_template(monkeypatch):
    case = fit_cases.peak(100, 100, yields=(250, 10_000))
    sharpened = pulls(case, "yield", 250, count=20).mean()
    monkeypatch.setattr(faint, "NARROWING", 0.0)
    assert sharpened < 1.5 < pulls(case, "yield", 250, count=20).mean()


@pytest.mark.parametrize("seed", range(4))
def test_a_bayes_factor_compares_hypotheses_on_the_same_corrected_templates(seed):
    """Then it is the prior's density at zero over the posterior's (Savage and Dickey)."""
    toy = fit_cases.peak(100, 300, yields=(0, 10_000)).draw(np.random.default_rng(seed))
    result = hepbayes.fit(
        toy.data, sources(toy), prior={"signal.strength": "uniform(0,10)"}, credibility=0.02
    )
    at_zero = 0.02 / result.sources["signal"]["strength"]["upper"]["0.02"]
    assert any("corrects for that" in note for note in result.diagnostics["notes"])
    assert result.log_bayes_factors["signal"] == pytest.approx(np.log(0.1 / at_zero), abs=0.3)


def test_a_warning_does_not_overstate_a_tiny_template():
    result = hepbayes.fit([50, 50, 150, 50], {"s": [0, 0, 1, 0], "b": [1000] * 4})
    (message,) = (
        each["message"] for each in result.diagnostics["warnings"] if each["code"] == "sparse-template"
    )
    assert f"6 events or fewer, and must describe {result.sources['s']['yield']['mean']:.0f}." in message


def test_templates_of_equal_weight_need_no_correction_however_many_bins():
    """Their slopes cancel, but only at the true strengths."""
    x = np.linspace(0, 1, 20_000)
    shapes = {"b": np.exp(-x), "s": 0.2 + np.exp(-((x - 0.3) ** 2) / 0.08), "t": 0.2 + x * x}
    templates = {name: np.rint(size * shapes[name]) for name, size in {"b": 200, "s": 2000, "t": 500}.items()}
    result = hepbayes.fit(sum(templates.values()), templates)
    assert not any("corrects for that" in note for note in result.diagnostics["notes"])
    for name, template in templates.items():
        found = result.sources[name]["yield"]
        assert found["mean"] == pytest.approx(template.sum(), abs=0.1 * found["std"])


def test_a_correction_that_rests_on_two_bins_would_only_add_scatter(monkeypatch):
    (case,) = (case for case in fit_cases.mixtures() if case.name.startswith("8 categories"))
    default = pulls(case, "yield", 60)
    monkeypatch.setattr(bias, "LEVERAGE", np.inf)
    assert abs(default.mean()) < 0.3
    assert default.std() < pulls(case, "yield", 60).std()
