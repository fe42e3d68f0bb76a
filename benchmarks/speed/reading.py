"""Large inputs: `fill` beside uproot with boost-histogram, and `ls` of many histograms or long tables."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import pages
from benchmarks.speed import files
from benchmarks.speed.commands import growth_table
from benchmarks.speed.timing import HEPBAYES, Process, Report, factor, process
from hepbayes.io import Reader

UNEVEN = "20,30,40,55,70,90,110,135,160,190,230,280,350"

_PEER = """
import awkward as ak, boost_histogram as bh, numpy as np, uproot
uneven = bh.axis.Variable([{uneven}])
h = bh.Histogram({axes}, storage=bh.storage.Weight())
for e in uproot.iterate("events.root:{tree}", {branches}, library="{library}"):
    {fill}
np.save("peer.npy", h.values())
"""


class Fill(NamedTuple):
    """Our options, and the same in the peer's terms."""

    tree: str
    options: list[str]
    axes: str
    branches: list[str]
    fill: str


# Even bins are a power of two wide, as boost-histogram may put a value on any other edge in the bin below.
FILLS = {
    "one branch, even bins": Fill(
        "flat",
        ["--histogram=h=reco", "--bins=128:0:512"],
        "bh.axis.Regular(128, 0, 512)",
        ["reco"],
        "h.fill(e['reco'])",
    ),
    "a weight and a cut, uneven bins": Fill(
        "flat",
        ["--histogram=h=reco", f"--bins={UNEVEN}", "--weight=weight", "--cut=true_pt > 30"],
        "uneven",
        ["reco", "true_pt", "weight"],
        "k = e['true_pt'] > 30; h.fill(e['reco'][k], weight=e['weight'][k])",
    ),
    "a weighted response": Fill(
        "flat",
        ["--response=h=reco,true_pt", f"--bins={UNEVEN}", "--weight=weight"],
        "uneven, uneven",
        ["reco", "true_pt", "weight"],
        "h.fill(e['reco'], e['true_pt'], weight=e['weight'])",
    ),
    "two jagged branches and a cut, a third of the events": Fill(
        "jagged",
        ["--histogram=h=pt", f"--bins={UNEVEN}", "--cut=abs(eta) < 2"],
        "uneven",
        ["pt", "eta"],
        "h.fill(ak.flatten(e['pt'][abs(e['eta']) < 2]))",
    ),
}


def fill_against_uproot(seed: int) -> Report:
    """Each pair of programs must give the same histogram."""
    report, rows = Report(), {work: [work] for work in FILLS}
    for events in (3 * 10**6, 3 * 10**7):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            files.write_events(events, folder / "events.root", np.random.default_rng(seed))
            for work, case in FILLS.items():
                ours, plain = _fill_both(case, folder)
                with Reader(folder) as reader:
                    found = reader.histogram("ours.uhi.json:h").values
                same = np.allclose(found, np.load(folder / "peer.npy"), rtol=1e-9)
                report.check(same, f"fill and boost-histogram differ on {events} events: {work}")
                rows[work] += [str(ours), f"{plain} ({factor(plain.seconds / ours.seconds)})"]
    headers = ["whole process", "`fill`, 3e6 events", "the script", "`fill`, 3e7 events", "the script"]
    report.tables.append(pages.table(headers, rows.values()))
    return report


def _fill_both(case: Fill, folder: Path) -> tuple[Process, Process]:
    ours = [*HEPBAYES, "fill", f"--events=events.root:{case.tree}", *case.options, "-o", "ours.uhi.json"]
    script = _PEER.format(uneven=UNEVEN, library="ak" if case.tree == "jagged" else "np", **case._asdict())
    return process(ours, folder), process([sys.executable, "-c", script], folder)


def listing(seed: int) -> Report:
    """`ls` reads one histogram of a family, and every other."""
    report, columns = Report(), []
    inputs = {
        "2000 or 20,000 histograms in 20 families": "families.root",
        "as many unrelated ones, each of which is read": "unrelated.root",
        "a table of 1e5 or 1e6 bins, with edges and two histograms": "long.csv",
        "a text matrix of 4e5 or 4e6 numbers": "matrix.txt:matrix",
    }
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            files.write_listings(scale, folder, np.random.default_rng(seed))
            columns.append({work: process([*HEPBAYES, "ls", each], folder) for work, each in inputs.items()})
    report.tables.append(growth_table("`ls`, whole process", *columns))
    return report
