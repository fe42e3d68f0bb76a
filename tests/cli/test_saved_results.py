"""show, plot and diff."""

import json
import re
from pathlib import Path

import pytest


@pytest.fixture
def saved(stored, tmp_path):
    for command in ("fit", "unfold"):
        (tmp_path / f"{command}.json").write_text(json.dumps(stored(command)))


@pytest.mark.parametrize("command", [["show"], ["plot", "-o", "x.png"], ["diff", "fit.json"]])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"root\x00\x00", "is not JSON"),
        (b'{"schema": "hepbayes/fit/1", "sour', "cut short"),
        (b"[1, 2]", "is not a result of hepbayes"),
        (b'{"schema": "hepbayes/ls/1"}', "is a listing"),
        (b'{"schema": "hepbayes/fit/2"}', "Upgrade hepbayes"),
        (b'{"schema": "hepbayes/fit/1"}', "does not follow its schema"),
    ],
)
def test_a_bad_result_is_explained(run, saved, command, content, message):
    if content is not None:
        Path("bad.json").write_bytes(content)
    outcome = run(*command, "bad.json")
    assert outcome.exit_code == 3
    assert "bad.json" in outcome.stderr
    assert message in outcome.stderr
    assert not Path("x.png").exists()


def test_show_reads_a_pipe_and_never_overwrites_its_input(run, saved):
    assert (
        run("show", "-", stdin=Path("fit.json").read_bytes()).stdout == run("show", "fit.json").stdout != ""
    )
    assert run("show", "fit.json", "-o", "fit.json").exit_code == 2


def test_diff_prints_what_moved_and_exits_1(run, saved, stored):
    result = stored("unfold")
    result["unfolded"][2] += 0.5 * result["error"][2]
    Path("new.json").write_text(json.dumps(result))
    outcome = run("diff", "unfold.json", "new.json")
    assert outcome.exit_code == 1
    assert re.search(r"unfolded\[2\] .* \+0\.50σ", outcome.stdout)
    assert run("diff", "unfold.json", "new.json", "--sigma", 0.6).exit_code == 0
    assert run("diff", "unfold.json", "new.json", "--sigma", "nan").exit_code == 2


def test_a_pdf_has_a_page_for_each_plot(run, saved):
    assert run("plot", "unfold.json", "-o", "x.pdf", "--header", "CMS Preliminary").exit_code == 0
    assert b"/Count 5" in Path("x.pdf").read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "x.jpg"], ".pdf, .png, .svg"),
        (["-o", "x.png", "--kind", "spectrum"], "Choose --kind from postfit"),
        (["-o", "x.png", "--select", "mumuu"], "Did you mean 'mumu'?"),
    ],
)
def test_plot_names_the_way_out(run, saved, options, message):
    outcome = run("plot", "fit.json", *options)
    assert outcome.exit_code == 2
    assert message in outcome.stderr


def test_diff_fails_one_moved_template_event_and_passes_another_order(run):
    def fitted(output, table, *names):
        Path("t.csv").write_text(table)
        sources = [f"--source={name}=t.csv:{name}" for name in names]
        assert run("fit", "--data", "t.csv:data", *sources, "-o", output).exit_code == 0
        return output

    table = "data,s,b\n2500,150,2280\n1900,910,1130\n600,220,460\n"
    old = fitted("old.json", table, "s", "b")
    moved = fitted("moved.json", table.replace("150", "151").replace("910", "909"), "s", "b")
    assert run("diff", old, moved).exit_code == 1
    assert run("diff", old, moved, "--sigma", 0.1).exit_code == 0
    assert run("diff", old, fitted("swapped.json", table, "b", "s")).exit_code == 0


def test_diff_passes_another_seed_where_the_data_exclude_most_models(run, testdata):
    top = testdata / "top.root"
    sources = "--source", f"top={top}:signal_m{{mass}}", "--source", f"bkg={top}:background"
    for seed in (0, 1):
        run("fit", "--data", f"{top}:data_4000", *sources, "--seed", seed, "-o", f"{seed}.json")
    outcome = run("diff", "0.json", "1.json")
    assert outcome.exit_code == 0, outcome.stdout
