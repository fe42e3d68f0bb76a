import csv
import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import uproot
import yaml

from hepbayes import unfold
from hepbayes.errors import UsageError
from hepbayes.io import Reader, hepdata_writer
from hepbayes.io.export.forms import Column, Key, Matrix, Table
from hepbayes.io.writing import render


def in_root(result):
    return uproot.open(io.BytesIO(render(result, "x.root")))


def rows(result, name):
    return list(csv.DictReader(io.StringIO(render(result, name).decode())))


def unpacked(content):
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def renamed(result, old, new):
    return json.loads(json.dumps(result).replace(old, json.dumps(new)[1:-1]))


def test_a_fit_in_root(stored):
    fit = stored("fit")
    file, channel = in_root(fit), fit["channels"]["mumu"]
    assert file["postfit/mumu/data"].values().tolist() == channel["data"]
    assert file["postfit/mumu/residuals"].values().tolist() == channel["residuals"]
    np.testing.assert_allclose(
        file["postfit/mumu/sources/ttbar"].errors(), channel["sources"]["ttbar"]["error"]
    )
    assert file["labels/mass/probability"].axis().centers().tolist() == [300, 400, 500]
    assert file["labels/mass/probability"].values().tolist() == fit["labels"]["mass"]["probability"]
    limit = fit["labels"]["mass"]["sources"][1]["higgs"]["strength"]["upper95"]
    assert file["labels/mass/upper95/higgs.strength"].values()[1] == limit
    assert file["covariance"].axis(1).labels() == fit["covariance"]["names"]


def test_an_unfolding_of_two_dimensions_keeps_its_bins_in_order(stored):
    result = stored("unfold") | {
        "edges": [[0, 1, 2], [0, 1, 2, 4, 8, 9]],
        "titles": ["a", "b"],
        "categories": None,
    }
    file = in_root(result)
    assert file["unfolded"].values()[1, 2] == result["unfolded"][7]
    assert file["unfolded"].errors()[1, 2] == pytest.approx(result["error"][7])
    assert file["covariance/variation/jes"].values().tolist() == result["covariance"]["variation/jes"]
    assert file["response"].values()[3, 4] == result["response"][3][4]
    row = rows(result, "x.csv")[7]
    assert [float(row[key]) for key in ("x_low", "y_low", "y_high", "unfolded")] == [
        1,
        2,
        4,
        result["unfolded"][7],
    ]


def test_a_table_has_the_edges_of_every_axis():
    data = np.full((2, 1, 1, 2), 50)
    result = unfold(data, 100 * np.eye(4), truth_edges=[[0, 1, 2], [0, 1], [0, 1], [5, 6, 8]], truth_axis="y")
    found = [(row["x_low"], row["x4_high"]) for row in rows(result.to_dict(), "x.csv")]
    assert found == [("0.0", "6.0"), ("0.0", "8.0"), ("1.0", "6.0"), ("1.0", "8.0")]


def test_a_spectrum_and_its_covariance_come_back_from_csv(stored, tmp_path):
    result = stored("unfold")
    for name in ("x.csv", "x.covariance.csv"):
        (tmp_path / name).write_bytes(render(result, name))
    with Reader(tmp_path) as reader:
        spectrum = reader.histogram("x.csv:unfolded")
    assert spectrum.values.tolist() == result["unfolded"]
    assert spectrum.axes[0].edges.tolist() == result["edges"][0]
    np.testing.assert_allclose(spectrum.variances, np.diag(result["covariance"]["total"]))
    assert np.loadtxt(tmp_path / "x.covariance.csv", delimiter=",").tolist() == result["covariance"]["total"]


def test_the_name_of_a_csv_file_picks_its_table(stored):
    fit = stored("fit")
    summary = {row["quantity"]: row for row in rows(fit, "run.2.csv")}
    assert float(summary["higgs.yield"]["upper90"]) == fit["sources"]["higgs"]["yield"]["upper"]["0.9"]
    assert [row["channel"] for row in rows(fit, "x.postfit.csv")] == ["ee"] * 10 + ["mumu"] * 8
    assert [float(row["weight"]) for row in rows(fit, "x.samples.csv")] == fit["samples"]["weight"]
    with pytest.raises(UsageError, match="has no replicas"):
        render(fit, Path("x.replicas.csv"))


def test_names_stay_text(stored):
    name = '=cmd("a,b")/c;1'
    fit = renamed(stored("fit"), "ttbar", name)
    assert f"'{name}.yield" in [row["quantity"] for row in rows(fit, "x.csv")]
    assert '=cmd("a,b")_c_1' in in_root(fit)["postfit/ee/sources"]
    table = yaml.safe_load(unpacked(render(fit, "x.hepdata.tar.gz"))["table1_summary.yaml"])
    assert {"value": f"{name}.yield"} in table["independent_variables"][0]["values"]


def test_hepdata_has_each_error_component_and_a_row_for_each_cell(stored):
    result = stored("unfold")
    files = unpacked(render(result, "x.hepdata.tar.gz"))
    spectrum, covariance = (yaml.safe_load(files[f"table{n}.yaml"]) for n in ("1_spectrum", "3_covariance"))
    assert spectrum["independent_variables"][0]["header"]["units"] == "GeV"
    point = spectrum["dependent_variables"][0]["values"][4]
    assert point["value"] == result["unfolded"][4]
    assert np.linalg.norm([error["symerror"] for error in point["errors"]]) == pytest.approx(
        result["error"][4]
    )
    lows = [variable["values"][12]["low"] for variable in covariance["independent_variables"]]
    assert lows == result["edges"][0][1:3]
    assert covariance["dependent_variables"][0]["values"][12]["value"] == result["covariance"]["total"][1][2]


def test_hepdata_avoids_what_its_validator_refuses():
    table = Table("t", "", [Key("jets", ["0-1", "no"])], [Column("y", [1e-7, None], [0.0, 0.0])])
    side = Key("bin", range(500))
    files = unpacked(hepdata_writer.render([table, Matrix("large", "", side, side, np.eye(500))]))
    read = yaml.safe_load(files["table1_t.yaml"])
    assert read["independent_variables"][0]["values"] == [{"value": "0–1"}, {"value": "no"}]
    assert read["dependent_variables"][0]["values"] == [{"value": 1e-7}, {"value": "-"}]
    opening = next(yaml.safe_load_all(files["submission.yaml"]))
    assert opening["additional_resources"][0]["location"] == "table2_large.csv"
    assert files["table2_large.csv"].count(b"\n") == 500
