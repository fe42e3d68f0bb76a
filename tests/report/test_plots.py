import json
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
import uproot

import hepbayes
from hepbayes.errors import UsageError
from hepbayes.report import plots
from hepbayes.report.plots import canvas, fit, merging, unfold
from hepbayes.report.plots.wording import Look, axis_title


def panels(module, result, kind):
    plot = next(plot for plot in module.plots(result) if plot.kind == kind)
    return canvas.figure([plot], Look()).axes


@pytest.mark.parametrize(("suffix", "start"), [(".pdf", b"%PDF"), (".png", b"\x89PNG"), (".svg", b"<?xml")])
def test_a_plot_has_the_same_bytes_whatever_the_settings(stored, suffix, start):
    first = plots.render(stored("unfold"), f"x{suffix}", "history")
    with mpl.rc_context({"lines.linestyle": ":", "savefig.bbox": "tight"}):
        assert plots.render(stored("unfold"), f"x{suffix}", "history") == first
    assert first.startswith(start)
    assert b"Date" not in first


def test_the_stack_reaches_the_total(stored):
    result = stored("fit")
    main, _ = panels(fit, result, "postfit")
    top = main.collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(np.unique(top[top > 0]), np.sort(result["channels"]["ee"]["total"]["values"]))
    assert [text.get_text() for text in main.get_legend().texts] == [
        "Data",
        "higgs",
        "zjets",
        "ttbar",
        "Uncertainty",
    ]


def test_the_response_has_the_reconstructed_bins_along_x(stored):
    result = stored("unfold")
    panel = panels(unfold, result, "response")[0]
    assert panel.get_xlabel().startswith("reconstructed")
    assert panel.collections[0].get_array()[4, 3] == result["response"][3][4] != result["response"][4][3]


def test_names_are_not_math(stored):
    result = json.loads(json.dumps(stored("fit")).replace("ttbar", "_$x^$"))
    assert b"_$x^$" in plots.render(result, "x.svg", "postfit", "ee")
    with pytest.raises(UsageError, match="can't typeset"):
        plots.render(result, "x.svg", xlabel="$x^$")


@pytest.mark.parametrize(
    ("title", "shown"),
    [
        ("m_{#tau#tau} [GeV]", "m$_{ττ}$ [GeV]"),
        ("p_{T}^{miss}", "p$_{T}^{miss}$"),
        ("m_{t#bar{t}}", r"m$_{t\bar{t}}$"),
        ("#Delta#phi of jet_pt", "Δφ of jet_pt"),
        ("$5 to $6", r"\$5 to \$6"),
        ("a_{1}_{2}", "a_{1}_{2}"),
    ],
)
def test_roots_titles_are_typeset(title, shown):
    assert axis_title(title) == shown


def test_an_empty_spectrum_can_be_drawn(stored):
    result, zeros = stored("unfold"), [0.0] * 10
    result |= {"unfolded": zeros, "error": zeros, "errors": {"data": zeros, "total": zeros}}
    for kind in ("spectrum", "errors"):
        assert plots.render(result, "x.png", kind, log=True).startswith(b"\x89PNG")


@pytest.mark.parametrize("shape", [(20_000,), (50, 40), (1009,)])
def test_many_bins_are_drawn_as_few_with_unit_residuals(shape):
    rng = np.random.default_rng(0)
    expected = np.linspace(20, 5, np.prod(shape)).reshape(shape)
    data = rng.poisson(expected)
    result = hepbayes.fit(data, {"b": rng.poisson(expected)}).to_dict()
    main, _ = panels(fit, result, "postfit")
    drawn = main.containers[0].lines[0].get_ydata()
    assert 30 <= len(drawn) <= 80
    assert drawn.sum() == data.sum()
    residuals = merging.merged(result["channels"]["data"])["residuals"]
    assert residuals.std() == pytest.approx(1, abs=3 / np.sqrt(2 * len(residuals)))


def test_limits_on_a_plain_signal_are_drawn_only_on_request(stored):
    result = stored("fit")
    assert "limits" in [plot.kind for plot in fit.plots(result) if not plot.on_request]
    seen = result["sources"]["higgs"]["yield"]
    seen.update(mean=100, std=10, interval95=[80, 120])
    del seen["upper"]
    assert "limits" not in [plot.kind for plot in fit.plots(result) if not plot.on_request]
    assert b"Upper limit" in plots.render(result, "x.svg", "limits")


@pytest.mark.parametrize(
    ("command", "name", "typo"),
    [
        ("fit", "ttbar", "ttbr"),
        ("fit", "400", "4000"),
        ("unfold", "response", "respons"),
        ("toys", "mass", "Mass"),
    ],
)
def test_only_what_the_result_has_can_be_renamed(stored, command, name, typo):
    with pytest.raises(UsageError, match=f"Did you mean '{name}'"):
        plots.files(stored(command), Path("x.svg"), rename=[(typo, "Other")])


def test_a_cross_section_has_its_unit(testdata):
    jets = uproot.open(testdata / "jets.root")
    result = hepbayes.unfold(
        jets["measured"], jets["migration"], truth=jets["generated"], luminosity="36.1/fb", per_width=True
    )
    title = panels(unfold, result.to_dict(), "spectrum")[0].get_ylabel()
    assert title.startswith("dσ/d")
    assert title.endswith("[fb/GeV]")


def test_a_spectrum_of_four_axes_is_unrolled():
    data = np.full((2, 1, 1, 2), 50)
    result = hepbayes.unfold(data, 100 * np.eye(4), truth=2 * data, truth_axis="y").to_dict()
    assert panels(unfold, result, "spectrum")[-1].get_xlabel().endswith("2 bins of x4 in each)")
