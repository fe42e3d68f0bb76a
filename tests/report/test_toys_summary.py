import io
import json
from importlib.resources import files

import jsonschema
import numpy as np
from rich.console import Console

from hepbayes import toys_unfold, unfold
from hepbayes.report import toys_summary
from tests.unfolding.oracles import S1, S2

SCHEMA = json.loads(files("hepbayes").joinpath("schemas/toys-1.json").read_text(encoding="utf-8"))
TRUTH = np.array([1000, 7000, 1000])


def summary(result):
    jsonschema.validate(result, SCHEMA)
    console = Console(file=io.StringIO(), width=120)
    toys_summary.render(result, console)
    return console.file.getvalue()


def test_the_iterations_that_auto_chose_are_kept_and_shown():
    given, options = (S2 @ TRUTH, S2), {"truth_axis": "y", "iterations": "auto"}
    result = toys_unfold(*given, true_spectrum=TRUTH, toys=21, **options).to_dict()
    expected = unfold(*given, **options).iterations
    assert len(result["iterations"]["per_toy"]) == 21
    assert f"iterations: auto, median {expected}," in summary(result)
    assert "0 toys did not settle" in summary(result)
    assert "iterations" not in toys_unfold(*given, truth_axis="y", toys=2).to_dict()


def test_toys_that_do_not_settle_are_counted():
    result = toys_unfold(S1 @ TRUTH, S1, true_spectrum=TRUTH, iterations="auto", toys=5).to_dict()
    assert result["iterations"] == {"median": 100, "not_settled": 5, "per_toy": [100] * 5}
    assert "'auto' ran out of iterations in 5 of 5 toys" in summary(result)


def test_what_a_warning_names_has_a_row():
    """Only the last two of 40 bins mix, so they alone keep the prior's bias."""
    response, truth = np.eye(40), np.append(np.full(38, 1000), [500, 1500])
    response[-2:, -2:] = [[0.6, 0.4], [0.4, 0.6]]
    options = {"truth_axis": "y", "regularisation": False, "toys": 100}
    result = toys_unfold(response @ truth, response, true_spectrum=truth, **options).to_dict()
    named = {name for warning in result["diagnostics"]["warnings"] for name in warning["quantities"]}
    assert named == {quantity["name"] for quantity in result["quantities"][-2:]}
    tables = summary(result).partition("more in the result")[0]
    assert all(tables.count(name) == 2 for name in named)
