import io
import json
import re

import numpy as np
import pytest
from rich.console import Console

from hepbayes import report
from hepbayes.report.numbers import measurement


def printed(result):
    console = Console(file=io.StringIO(), width=80)
    report.summary(result, console)
    return console.file.getvalue()


def test_a_search_shows_its_yields_limits_and_warnings(stored):
    fit = stored("fit")
    text, signal = printed(fit), fit["sources"]["higgs"]["yield"]
    assert measurement(signal["mean"], signal["std"]) in text
    limit = fit["labels"]["mass"]["sources"][1]["higgs"]["strength"]["upper95"]
    assert re.search(rf"mass = 400 .*< {limit:.2f}\n", text)
    assert "warning:  The posterior of mass piles up" in text
    assert " \n" not in text


def test_rounding_in_the_flow_bins_gets_no_column(stored):
    fit = stored("fit")
    for entry in fit["inputs"]:
        entry["flow"] = 1e-15 * entry["total"]
    assert "outside" not in printed(fit)
    fit["inputs"][0]["flow"] = 3
    assert "outside" in printed(fit)


def test_a_source_that_is_seen_gets_no_limit(stored):
    fit = stored("fit")
    signal = fit["sources"]["higgs"]["yield"]
    del signal["upper"]
    assert "Upper limits" in printed(fit)
    signal |= {"mean": 25, "std": 10, "interval95": [5, 45]}
    assert "Upper limits" in printed(fit)
    signal |= {"mean": 35, "interval95": [15, 55]}
    assert "Upper limits" not in printed(fit)


@pytest.mark.parametrize("numeric", [True, False])
def test_it_stays_short_and_its_bars_sum_to_one(stored, numeric):
    fit = stored("fit")
    label, shares = fit["labels"]["mass"], np.exp(-0.5 * np.linspace(-8, 5, 1000) ** 2)
    label |= {"values": list(range(1000)), "probability": list(shares / shares.sum())}
    label |= {"sources": label["sources"][:1] * 1000, "estimate": label["estimate"] if numeric else None}
    for number in range(50):
        fit["nuisances"][f"n{number}"] = fit["nuisances"]["lumi"] | {"mean": 3.0 * (number == 49)}
        fit["impacts"][f"n{number}"] = {"higgs.strength": 1e-6}
    text = printed(fit)
    assert len(text.splitlines()) < 100
    assert "n49" in text  # pulled, though without impact
    chart = text.split("P(K|D)\n")[1].split("\n\n")[0]
    assert sum(map(float, re.findall(r"\d\.\d{3}", chart))) == pytest.approx(1, abs=0.007)


def test_names_are_neither_markup_nor_control_codes(stored):
    text = printed(json.loads(json.dumps(stored("fit")).replace("ttbar", "[/b]:smile:\\u001b[2J")))
    assert "[/b]:smile:\\x1b[2J" in text
    assert "\x1b" not in text


def test_many_priors_share_one_column(stored):
    fit = stored("fit")
    for name in fit["variance_shares"]:
        fit["variance_shares"][name] = {"data": 0.6} | {f"prior/b{index}": 0.02 for index in range(20)}
    header, first = printed(fit).split("Shares of the variance\n")[1].splitlines()[:2]
    assert header.split() == ["data", "priors"]
    assert first.split()[1:] == ["60%", "40%"]
