"""Cases that trouble users of other tools."""

import numpy as np
import pytest
from scipy import stats

import hepbayes
from hepbayes.fitting.inference import infer_many
from hepbayes.fitting.integration import effort
from hepbayes.fitting.specify import specify
from hepbayes.histogram import Axis, from_contents


def weighted(sumw, sumw2):
    return from_contents(
        np.array(sumw, float), np.array(sumw2, float), (Axis.of_size(len(sumw)),), "template"
    )


def yields(result):
    return np.array([[source["yield"][key] for key in ("mean", "std")] for source in result.sources.values()])


UNREACHED = "data,a,b\n10,100,10\n20,50,150\n10,10,90\n50,0,0\n"
COLUMNS = ("--data", "t.csv:data", "--source", "a=t.csv:a", "--source", "b=t.csv:b")


def test_events_where_all_templates_are_empty_are_kept_and_named(run, tmp_path):
    result = hepbayes.fit(
        np.array([10, 20, 10, 50]), {"a": np.array([100, 50, 10, 0]), "b": np.array([10, 150, 90, 0])}
    )
    assert yields(result)[:, 0].sum() == pytest.approx(92, abs=0.5)
    assert result.goodness_of_fit["p_value"] < 1e-6
    assert result.goodness_of_fit["worst_bin"]["index"] == 3
    (tmp_path / "t.csv").write_text(UNREACHED)
    assert "The worst is bin 4" in " ".join(run("fit", *COLUMNS).stdout.split())


@pytest.mark.parametrize("extra", [(), ("--dry-run",)])
def test_events_that_no_exact_template_reaches_are_refused(run, tmp_path, extra):
    (tmp_path / "t.csv").write_text(UNREACHED)
    refused = run("fit", *COLUMNS, "--exact", "a", "--exact", "b", *extra)
    assert refused.exit_code == 3
    assert "bin 4 has 50 events" in refused.stderr


def test_a_negative_bin_has_a_finite_posterior():
    templates = {"a": weighted([100, 50, 10, -4], [100, 50, 10, 8]), "b": np.array([10, 50, 90, 2])}
    found = yields(hepbayes.fit(np.array([30, 20, 10, 3]), templates))
    assert found[:, 0].sum() == pytest.approx(65, abs=0.3)
    assert ((found[:, 1] > 3) & (found[:, 1] < 12)).all()


def test_scaling_the_weights_changes_no_yield():
    data, templates = np.array([400, 300, 300]), {"a": np.array([10, 5, 1]), "b": np.array([2, 5, 10])}
    scaled = {name: weighted(100 * counts, 10**4 * counts) for name, counts in templates.items()}
    np.testing.assert_allclose(
        yields(hepbayes.fit(data, scaled)), yields(hepbayes.fit(data, templates)), rtol=1e-6
    )


@pytest.mark.parametrize("templates", [{"s": [0.2, 0.3, 0.5]}, {"s": [20, 30, 50], "b": [50, 5, 1]}])
def test_no_events_give_upper_limits(templates):
    result = hepbayes.fit(np.zeros(3), {name: np.array(each) for name, each in templates.items()})
    assert result.sources["s"]["yield"]["upper95"] == pytest.approx(2.996, abs=0.01)
    assert result.sources["s"]["yield"]["interval95"][0] == 0


def test_a_fractions_error_matches_its_scatter():
    """Of 200 experiments, so the ratio is known to 5%."""
    rng = np.random.default_rng(0)
    shapes = [np.diff(stats.norm.cdf(np.linspace(-4, 6, 21), centre)) for centre in (0, 2)]
    specs = [
        specify(
            rng.poisson(10_000 * shapes[0] + 1000 * shapes[1]),
            {name: rng.poisson(1000 * shape) for name, shape in zip("bs", shapes, strict=True)},
        )
        for _ in range(200)
    ]
    fractions = [result["sources"]["s"]["fraction"] for result in infer_many(specs)]
    means, errors = (np.array([each[key] for each in fractions]) for key in ("mean", "std"))
    assert errors.mean() / means.std() == pytest.approx(1, abs=0.13)


def test_a_hopeless_hypothesis_without_the_signal_does_not_stop_the_fit(monkeypatch):
    """Without it the nuisance is pulled far, and the evidence is known only to a factor of 2."""
    monkeypatch.setattr(effort, "MOST_SECONDS", 0.05)
    nominal, down, up = 300 * np.array(
        [[0, 1, 25, 146, 14, 1, 0, 0], [0, 2, 38, 129, 7, 0, 0, 0], [0, 0, 14, 145, 26, 2, 0, 0]]
    )
    signal = np.array([100, 500, 2000, 3000, 3000, 2000, 500, 100])
    result = hepbayes.fit(
        nominal + 3 * signal,
        {"s": signal},
        background={"b": hepbayes.Varied(nominal, {"v": (down, up)})},
        prior={"s.strength": "uniform(0,10)"},
        shape="*",
    )
    assert result.sources["s"]["strength"]["mean"] == pytest.approx(3, abs=0.1)
    assert result.log_bayes_factors["s"] > 1000
