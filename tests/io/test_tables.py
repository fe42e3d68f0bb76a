"""Every form of table gives the same histogram as the clean one, or a message that names the cause."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hepbayes.errors import HepbayesError, InputError, UsageError
from hepbayes.io import Reader
from hepbayes.io.tables import TableContents


def read(text, name=None, matrix=False):
    contents = TableContents("t.csv", text if isinstance(text, bytes) else text.encode())
    name = contents.sole_name(matrix) if name is None else name
    if contents.kind(name) is None:
        raise contents.missing(name)
    return contents.histogram(name, f"t.csv:{name}")


HEADER = "low,high,data,signal,signal_err\n"
ROWS = "0,1,1200,1.5,0.5\n1,2,30,2.25,1\n2,4,5,0.5,0.25\n"
CLEAN = HEADER + ROWS

SPELLINGS = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "Latin-1 title": ("Données brutes\n" + CLEAN).encode("latin-1"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "points for thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "blanks for thousands": CLEAN.replace(",", ";").replace("1200", "1 200"),
    "quoted thousands": CLEAN.replace("1200", '"1,200"'),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "blanks and decimal commas": CLEAN.replace(",", "  ").replace(".", ","),
    "tabs as padding": CLEAN.replace(",", "\t").replace("\t30", "\t\t30").replace("\t5\t", "\t\t5\t"),
    "blanks after commas": CLEAN.replace(",", ", "),
    "Markdown": "".join(f"| {row.replace(',', ' | ')} |\n" for row in (HEADER + "--,--\n" + ROWS).split()),
    "title and empty rows": 'Run 2, "final" selection,,,\n,,,,\n' + HEADER + "\n" + ROWS + ",,,,\n\n",
    "title as wide as the table": "a,title,of,five,cells\n" + CLEAN,
    "separator hint": "sep=,\n" + CLEAN,
    "units under the header": HEADER + "GeV,GeV,events,-,-\n" + ROWS,
    "note under the table": CLEAN + "Source: run 2\n",
    "row of totals": CLEAN + "Total,,1235,4.25,\n",
    "other case": CLEAN.upper(),
    "line break in a heading": CLEAN.replace("signal_err", '"Signal\nerror"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "empty first column": "".join(f",{row}\n" for row in CLEAN.split()),
    "remarks": HEADER.replace("\n", ",remark\n") + ROWS.replace("1\n", "1,check this\n"),
    "header repeated": HEADER + ROWS.replace("2,4,", HEADER + "2,4,"),
    "comments": "# made by hand\n" + HEADER + "# first\n" + ROWS,
    "rows out of order": HEADER + "".join(reversed(ROWS.splitlines(keepends=True))),
    "columns out of order": "signal_err,data,high,signal,low\n0.5,1200,1,1.5,0\n1,30,2,2.25,1\n"
    "0.25,5,4,0.5,2\n",
    "other names for edges": CLEAN.replace("low,high", "pt_min [GeV],pt_max [GeV]"),
    "variances": "low,high,data,signal,signal_sumw2\n0,1,1200,1.5,0.25\n1,2,30,2.25,1\n2,4,5,0.5,0.0625\n",
    "savetxt": "# " + CLEAN.replace(",", " ").replace("1200", "1.200000000000000000e+03"),
    "savetxt, commas in its header": "# " + HEADER + ROWS.replace(",", " "),
    "savetxt, commas and blanks in its header": "# " + HEADER.replace(",", ", ") + ROWS.replace(",", " "),
    "the word error in brackets": CLEAN.replace("signal_err", "Signal (error)"),
    "a unit after the errors' heading": CLEAN.replace("signal_err", "Signal error [events]"),
    "pandas index": "," + HEADER + "".join(f"{i},{row}\n" for i, row in enumerate(ROWS.split())),
    "pandas intervals": ',data,signal,signal_err\n"(2.0, 4.0]",5,0.5,0.25\n"(0.0, 1.0]",1200,1.5,0.5\n'
    '"(1.0, 2.0]",30,2.25,1\n',
    "pandas as printed": "  data signal signal_err\n(0.0, 1.0] 1200 1.5 0.5\n(1.0, 2.0] 30 2.25 1\n"
    "(2.0, 4.0] 5 0.5 0.25\n",
    "R": '"low" "high" "data" "signal" "signal_err"\n'
    + "".join(f'"{i}" {row.replace(",", " ")}\n' for i, row in enumerate(ROWS.split(), 1)),
    "a histogram in each row": "low,0,1,2\nhigh,1,2,4\ndata,1200,30,5\nsignal,1.5,2.25,0.5\n"
    "signal_err,0.5,1,0.25\n",
    "long form": "sample,low,high,count,error\ndata,0,1,1200,0\ndata,1,2,30,0\ndata,2,4,5,0\n"
    "signal,0,1,1.5,0.5\nsignal,1,2,2.25,1\nsignal,2,4,0.5,0.25\n",
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings_of_one_table(text):
    data, signal = read(text, "data"), read(text, "signal")
    assert (data.values.tolist(), data.statistics) == ([1200, 30, 5], "counts")
    assert signal.values.tolist() == [1.5, 2.25, 0.5]
    assert signal.variances.tolist() == [0.25, 1, 0.0625]
    assert signal.axes[0].edges.tolist() == [0, 1, 2, 4]


FAULTS = {
    "typo": (CLEAN.replace("30", "3O"), "line 3 of t.csv has '3O' in column 'data'"),
    "typo in the first row": (CLEAN.replace("1200", "l200"), "line 2 of t.csv has 'l200'"),
    "empty first cell": (HEADER + ROWS[1:], "line 2 of t.csv is empty in column 'low'"),
    "spreadsheet error": (HEADER + "#REF!" + ROWS[1:], "line 2 of t.csv has '#REF!'"),
    "bad cell in one column": ("data\nn/a\n3\n4\n", "line 2 of t.csv has 'n/a'"),
    "bad last cell in one column": ("data\n3\n4\nfive\n", "line 4 of t.csv has 'five'"),
    "underscore": (CLEAN.replace("1200", "1_200"), "'1_200'"),
    "NaN": (CLEAN.replace("30", "NaN"), r"t.csv:data has the content nan in bin 2 \[1, 2\)"),
    "infinity": (CLEAN.replace("30", "inf"), "the content inf in bin 2"),
    "cut short": (CLEAN[:-10], "line 4 of t.csv has 3 cells"),
    "unquoted decimal commas": (CLEAN.replace(".", ","), "separator may be inside a number"),
    "thousands or decimals": ('data,other\n"1,200",3\n30,4\n', "'1,200'.* decimals or thousands"),
    "thousands or decimals, semicolons": ("data;other\n1.200;3\n30;4\n", "'1.200'.* decimals or thousands"),
    "missing row": (CLEAN.replace("1,2,30,2.25,1\n", ""), "line 2 .* ends at 1, but the next starts at 2"),
    "overlap": (CLEAN.replace("1,2,30", "1,3,30"), "can't overlap"),
    "repeated bin": (CLEAN + "2,4,5,0.5,0.25\n", "line 5 of t.csv is the same bin as line 4"),
    "negative error": ("data,data_err\n1,1\n2,-1\n", "line 3 of t.csv has a negative 'data_err'"),
    "mistyped name": (CLEAN.replace("data", "dat"), "Did you mean 'dat'"),
    "name twice": ("data,data\n1,2\n3,4\n", "more than once. Choose one: data#1, data#2"),
    "names that differ by case": ("Data,DATA\n1,2\n3,4\n", "both 'Data' and 'DATA'"),
    "one column with decimal commas": ("data\n1,5\n2,25\n", "line 1 was taken as a title"),
    "skipped bin number": ("bin,data\n0,5\n1,6\n3,7\n", "no row for bin 2"),
    "long form without a first bin": ("s,bin,y\nb,0,1\nb,1,1\ndata,1,2\ndata,2,3\n", "no row for bin 0"),
    "dashes in the last row": ("data,b\n3,1\n4,2\n-,-\n", "line 4 of t.csv has '-'"),
    "dashes in the first row": ("data,b\n-,-\n3,1\n4,2\n", "line 2 of t.csv has '-'"),
    "dashes between tabs": ("data\tb\n3\t1\n-\t-\n4\t2\n", "line 3 of t.csv has '-'"),
    "value and error in one cell": ("b,data\n1,3 ± 1\n2,4 ± 2\n", "holds text such as '3 ± 1'"),
    "pandas' header over counts": ("0,1,2\n5,1,0\n0,6,1\n", "may be pandas' header"),
    "header alone": (HEADER, "no rows of numbers"),
    "whole rows in quotes": ('"1 2 3"\n"4 5 6"\n', "starts with '\"4 5 6\"'.* one number in each cell"),
    "UTF-16": (CLEAN.encode("utf-16"), "save it as CSV in UTF-8"),
}


@pytest.mark.parametrize(("text", "message"), FAULTS.values(), ids=FAULTS)
def test_faults_are_named(text, message):
    with pytest.raises(InputError, match=message):
        read(text, "data")


@pytest.mark.parametrize("cell", ["", "n/a", "#DIV/0!", "about 1", "1O"])
def test_a_bad_first_cell_does_not_make_a_matrix_lose_its_row(cell):
    with pytest.raises(InputError, match="line 1 of"):
        read(f"{cell},0.5,0.25\n0.5,1,2\n0.25,3,4\n")


def test_edges_without_contents_are_named():
    with pytest.raises(InputError, match="no column of numbers besides"):
        read("low,high\n0,1\n1,2\n")


def test_a_bad_cell_spoils_its_own_column_only():
    assert read(CLEAN.replace("2.25", "oops"), "data").values.tolist() == [1200, 30, 5]


def test_names_that_differ_by_case_are_told_apart():
    assert read("h,H\n1,2\n3,4\n", "H").values.tolist() == [2, 4]


def test_a_file_alone_needs_one_histogram():
    assert read("low,high,y\n0,1,3\n1,2,4\n").values.tolist() == [3, 4]
    with pytest.raises(UsageError, match=r"'data', 'signal'. Name one, as in t.csv:data"):
        read(CLEAN)


@pytest.mark.parametrize("header", ["data,165,170", "bin,165,170", "Templates\ndata,165,170"])
def test_numbers_as_names(header):
    assert read(header + "\n1,5,6\n2,7,8\n", "170").values.tolist() == [6, 8]


def test_units_under_a_header_without_edges():
    assert read("data,signal\n-,GeV\n1,2\n3,4\n", "signal").values.tolist() == [2, 4]


def test_templates_named_low_and_high_are_not_edges():
    text = "data,top_low,top_high\n9,1,2\n9,5,7\n9,3,4\n"
    assert read(text, "top_high").values.tolist() == [2, 7, 4]


def test_bare_rows_and_columns():
    text = "# any comment\n1 2 3\n40 50 60\n"
    assert read(text).values.tolist() == [[1, 2, 3], [40, 50, 60]]
    assert read(text, "row2").values.tolist() == [40, 50, 60]
    assert read(text, "COL3").values.tolist() == [3, 60]
    assert read("1 2 3\n").values.tolist() == read("1\n2\n3\n").values.tolist() == [1, 2, 3]


def test_bare_edges():
    histogram = read("0 1 7\n1 3 8\n3 4 9\n4 8 2\n")
    assert (histogram.axes[0].edges.tolist(), histogram.values.tolist()) == ([0, 1, 3, 4, 8], [7, 8, 9, 2])


MATRICES = {
    "bare": "1,2,0\n4,5,6\n",
    "pandas": ",0,1,2\n0,1,2,0\n1,4,5,6\n",
    "pandas without its index": "0,1,2\n1.0,2.0,0.0\n4.0,5.0,6.0\n",
    "pandas' groupby and size": 't,r,0\n"(0, 1]","(0, 1]",1\n"(0, 1]","(1, 2]",2\n"(1, 2]","(0, 1]",4\n'
    '"(1, 2]","(1, 2]",5\n"(1, 2]","(2, 3]",6\n',
    "a title with a word for each column": "# our response matrix\n1 2 0\n4 5 6\n",
    "crosstab out of order": 'x,"(2, 3]","(0, 1]","(1, 2]"\n"(5, 9]",6,4,5\n"(0, 5]",0,1,2\n',
    "crosstab of bin numbers": "reco,1,2,3\n1,1,2,0\n2,4,5,6\n",
    "crosstab as printed": "truth  0  1  2\nreco\n0  1  2  0\n1  4  5  6\n",
    "pandas without its index, with tabs": "0\t1\t2\n1.0\t2.0\t0.0\n4.0\t5.0\t6.0\n",
    "crosstab with margins": "reco,1,2,3,All\n1,1,2,0,3\n2,4,5,6,15\nAll,5,7,6,18\n",
    "a column of totals": "reco,a,b,c,Total\nfirst,1,2,0,3\nsecond,4,5,6,15\n",
    "labelled": "reco,a,b,c\nfirst,1,2,0\nsecond,4,5,6\n",
    "crosstab": 'x,"(0, 1]","(1, 2]","(2, 3]"\n"(0, 5]",1,2,0\n"(5, 9]",4,5,6\n',
    "a row for each cell": "reco,truth,n\n0,0,1\n0,1,2\n0,2,0\n1,0,4\n1,1,5\n1,2,6\n",
    "filled cells only, from 1": "n,i,j\n6,2,3\n1,1,1\n2,1,2\n4,2,1\n5,2,2\n",
    "cells with edges": "x_low,x_high,y_low,y_high,n\n0,1,0,1,1\n0,1,1,2,2\n"
    "1,2,0,1,4\n1,2,1,2,5\n1,2,2,3,6\n",
}


@pytest.mark.parametrize("text", MATRICES.values(), ids=MATRICES)
def test_forms_of_one_matrix(text):
    assert read(text, matrix=True).values.tolist() == [[1, 2, 0], [4, 5, 6]]


def test_spectra_named_reco_and_truth_are_not_cells():
    assert read("reco,truth,data\n5,6,7\n0,0,1\n0,1,0\n", "truth").values.tolist() == [6, 0, 1]


def test_categories():
    histogram = read("channel,data\n#mu#mu,5\n0 jets,7\nTotal,12\n", "data")
    assert (histogram.axes[0].categories, histogram.values.tolist()) == (("#mu#mu", "0 jets"), [5, 7])


def test_a_last_category_named_all_stays_unless_it_is_the_sum():
    assert read("channel,data\nee,5\nmumu,7\nall,3\n", "data").values.tolist() == [5, 7, 3]


def test_even_centres_give_edges():
    assert read("centre,data\n15,2\n5,1\n25,3\n").axes[0].edges.tolist() == [0, 10, 20, 30]


def test_open_bins_are_flow():
    histogram = read("low,high,y\n-inf,0,1\n0,1,2\n1,inf,4\n")
    assert (histogram.values.tolist(), histogram.flow.values.tolist()) == ([2], [1, 2, 4])


@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_root_save_as_without_errors(separator):
    text = "# " + "BinLowEdge,BinUpEdge,BinContent,ey\n-1,0,7,\n0,1,3,\n1,2,1,\n2,3,0,\n".replace(
        ",", separator
    )
    histogram = read(text)
    assert (histogram.values.tolist(), histogram.describe()["flow"]) == ([3, 1], 7)
    assert histogram.statistics == "counts"


def test_hepdata_errors_and_repeated_headings():
    block = "#: energy,,,{}\nM,M LOW,M HIGH,N,stat +,stat -,sys +,sys -\n"
    block += "1,0,2,10.5,3,-1,9,-9\n3,2,4,20,5%,-5%,9,-9\n"
    histogram = read(
        "#: name\nA title\n" + block.format(7) + "\n" + block.format(8).replace("20", "40"), "N#2"
    )
    assert (histogram.values.tolist(), histogram.variances.tolist()) == ([10.5, 40], [4, 4])
    assert ["statistical" in histogram.notes[0], "mean of its two sides" in histogram.notes[1]] == [
        True,
        True,
    ]


def test_real_tables(shared):
    with Reader(shared) as reader:
        saved = reader.histogram("traps/root_saveas.csv")
        background = reader.histogram("real/hepdata_table9.csv:expected background")
        observed = reader.histogram("real/fit_combine_long.csv:bin1/data_obs")
        assert list(reader.variations("real/fit_combine_long.csv:bin1/signal")) == ["sigma"]
        for file, name, index in (("data", ":row3", 2), ("response", "", ...)):
            path = f"real/unfold_miniboone_{file}.txt"
            assert np.array_equal(reader.histogram(path + name).values, np.loadtxt(shared / path)[index])
    assert (saved.axes[0].edges.tolist(), saved.flow.values[0]) == ([0, 1, 2, 3], 1)
    assert background.axes[0].edges.tolist() == list(range(200, 501, 25))
    assert background.variances[1] == pytest.approx(0.46**2)
    assert (observed.statistics, observed.values.sum(), observed.variances[0]) == ("counts", 85, 22)


names = st.lists(
    st.from_regex(r"h[A-Za-z]{0,5}[0-9]", fullmatch=True), min_size=1, max_size=4, unique_by=str.lower
)
numbers = st.floats(-1e12, 1e12) | st.integers(0, 10**6)


@given(names, st.integers(1, 40), st.sampled_from(",;\t "), st.booleans(), st.booleans(), st.data())
@settings(max_examples=120)
def test_round_trip(names, bins, separator, with_edges, quoted, data):
    values = data.draw(st.lists(st.tuples(*[numbers] * len(names)), min_size=bins, max_size=bins))
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL if quoted else csv.QUOTE_MINIMAL)
    writer.writerow(["low", "high"] * with_edges + names)
    writer.writerows(
        [row, row + 1] * with_edges + [f"{x:.17e}" for x in each] for row, each in enumerate(values)
    )
    for column, name in enumerate(names):
        # Counts may miss whole numbers by their float32 residue, and are then rounded.
        assert read(text.getvalue(), name).values == pytest.approx([row[column] for row in values], abs=1e-3)


PIECES = [
    "1",
    "2",
    "0",
    "-3.5",
    "1e400",
    "nan",
    "inf",
    "1,5",
    "5%",
    "low",
    "high",
    "bin",
    "a",
    "a_err",
    "ey",
    "x",
]
PIECES += ["y", "centre", "Total", "(0, 1]", "(1, 2]", '"', "#", "#:", "", "stat +", "é", "\x1b"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=5), max_size=7), st.sampled_from(",;\t |"))
@settings(max_examples=600)
def test_any_text_gives_histograms_or_a_clear_error(rows, separator):
    text = "\n".join(separator.join(row) for row in rows)
    try:
        listed = TableContents("t.csv", text.encode()).names()
    except InputError:
        listed = []
    for name in [None, "matrix", "row1", "col3", *listed]:
        try:
            outcome = read(text, name)
        except HepbayesError as error:
            outcome = str(error)
        assert "t.csv" in outcome if isinstance(outcome, str) else np.isfinite(outcome.values).all()


@pytest.mark.parametrize("corner", ["", "mass"])
def test_a_series_without_a_name(corner):
    found = read(f'{corner},0\n"(1, 3]",7\n"(0, 1]",5\n')
    assert (found.values.tolist(), found.axes[0].edges.tolist()) == ([5, 7], [0, 1, 3])


def test_errors_find_a_column_with_a_unit():
    assert read("S [pb],S error [pb],B [pb]\n1.5,2,1\n2.5,3,1\n", "S [pb]").variances.tolist() == [4, 9]


@pytest.mark.parametrize(
    "text",
    [
        'truth,"(0, 1]","(1, 2]"\nreco,,\n"(0, 1]",1,2\n"(1, 2]",3,4\n',
        "truth   (0, 1]  (1, 2]\nreco\n(0, 1]  1  2\n(1, 2]  3  4\n",
    ],
)
def test_a_pivot_tables_rows_are_not_named_after_its_columns(text):
    assert read(text, matrix=True).axes[0].title == "reco"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("reco,a,b,Total\nx,1,2,4\ny,3,4,9\n", "not the sums"),
        ("reco,a,b\nx,1,2\ny,3,4\nTotal,5,8\n", "not the sums"),
        ('x,"(0, 1]","(2, 3]"\n"(0, 1]",1,2\n"(1, 2]",3,4\n', "don't meet"),
    ],
)
def test_faults_of_a_matrix_are_named(text, message):
    with pytest.raises(InputError, match=message):
        read(text, matrix=True)


@pytest.mark.parametrize("name", ["data", "row1"])
def test_a_total_at_the_end_of_a_row_is_no_bin(name):
    assert read("sample,ee,em,mm,Total\ndata,5,6,7,18\nbkg,1,2,3,6\n", name).values.tolist() == [5, 6, 7]


@pytest.mark.parametrize(
    "text",
    [
        'x,"(0, 1]","(1, 2]","(2, 3]"\n"(0, 5]",1,2,\n"(5, 9]",4,5,\n',
        'x,"(0, 1]","(1, 2]","(2, 3]"\n"(0, 5]",,2,3\n"(5, 9]",,5,6\n',
        'x,"(0, 1]","(1, 2]","(2, 3]"\n"(0, 5]",1,2,\n"(5, 7]",4,5,\n"(7, 9]",1,5,6\n',
        "reco,1,2,3\n1,1,2,\n2,4,5,\n",
    ],
)
def test_an_empty_column_of_a_matrix_is_not_dropped(text):
    with pytest.raises(InputError, match=r"line 2 of t\.csv is empty in column"):
        read(text, matrix=True)


@pytest.mark.parametrize("end", [",", "]", ",checked"])
def test_a_stray_mark_does_not_cost_a_matrix_its_last_column(end):
    with pytest.raises(InputError, match=f"line 1 of t.csv has '0.25{end}' in column 3"):
        read(f"0.5 0.1 0.25{end}\n0.1 0.5 0.75{end}\n", matrix=True)


def test_remarks_beside_a_matrix_are_left_out():
    assert read("1 2 barrel\n3 4 endcap\n", matrix=True).values.tolist() == [[1, 2], [3, 4]]
