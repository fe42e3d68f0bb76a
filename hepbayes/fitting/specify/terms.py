"""From drafts to terms: templates stacked on the fit's bins, and what the result says was read."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from hepbayes.arrays import Bools
from hepbayes.errors import InputError
from hepbayes.fitting.specification import Strength, Term
from hepbayes.fitting.specify.binning import Binning
from hepbayes.fitting.specify.sources import Directory, Draft
from hepbayes.fitting.specify.systematics import Factors, Shapes
from hepbayes.histogram import Statistics


def build(
    directory: Directory,
    binnings: Mapping[str, Binning],
    strengths: Mapping[Draft, Strength],
    exact: Collection[Draft],
    shapes: Shapes,
    factors: Factors,
    notes: list[str],
    *,
    guarded: bool,
) -> dict[Draft, Term]:
    """The term of each draft, unless it is empty and can be left out."""
    every = {}
    for draft in directory.drafts:
        binning, templates = binnings[draft.channel], draft.templates.values()
        sumw = binning.reduce(np.array([template.values for template in templates]))
        sumw2 = binning.reduce(np.array([template.variances for template in templates]))
        every[draft] = Term(
            source=draft.source,
            channel=draft.channel,
            strength=strengths[draft].name,
            sumw=sumw,
            sumw2=np.zeros_like(sumw) if draft in exact else sumw2,
            labels=draft.labels,
            points=tuple(draft.templates),
            shapes=shapes.get(draft, {}),
            norms=factors.get(draft, {}),
        )
    full = {draft: term for draft, term in every.items() if filled(term, binnings[term.channel].used).any()}
    kept = {}
    for draft, term in every.items():
        if draft in full:
            kept[draft] = term
        elif guarded and (event := _absent_event(term, full)):
            nothing = np.zeros_like(term.sumw[:1])
            kept[draft] = Term(term.source, term.channel, term.strength, nothing, nothing, absent_event=event)
            notes.append(
                f"{draft.address} has no positive content, which would leave one source alone there. "
                f"The fit allows for its simulation having missed an event, of weight {event:.3g}."
            )
    if len(kept) < len(every):
        _report_empty(directory, kept, notes)
    return kept


def _absent_event(empty: Term, full: Mapping[Draft, Term]) -> float:
    """The weight of a source's events in its other channels, or 0 if this one can do without the source.

    It can't if a signal would be left alone, since any event there would then prove that signal.
    """
    here = [draft for draft in full if draft.channel == empty.channel]
    rivals = {full[draft].strength for draft in here}
    if len(rivals) != 1 or empty.strength in rivals or any(draft.background for draft in here):
        return 0.0
    own = [term for term in full.values() if (term.source, term.strength) == (empty.source, empty.strength)]
    if not own or empty.labels:
        return 0.0
    return float(sum(term.sumw2.sum() for term in own) / sum(np.abs(term.sumw).sum() for term in own))


def filled(term: Term, used: Bools) -> Bools:
    """Whether each of a term's templates has anything positive in the bins used."""
    return np.asarray(((term.sumw > 0) & used).reshape(len(term.points), -1).any(1))


def _report_empty(directory: Directory, kept: Collection[Draft], notes: list[str]) -> None:
    """Say which sources are left out. A channel can't do without all of its own."""
    for channel in dict.fromkeys(draft.channel for draft in directory.drafts):
        if not any(draft.channel == channel for draft in kept):
            names = ", ".join(draft.name for draft in directory.drafts if draft.channel == channel)
            raise InputError(f"no template has events in the bins used: {names}. Check --range and --mask.")
    for source, drafts in directory.sources.items():
        empty = [draft for draft in drafts if draft not in kept]
        for name in [source] if empty == drafts else [draft.address for draft in empty]:
            notes.append(f"{name} is left out: it has no positive content in the bins used.")


def describe(drafts: Sequence[Draft], exact: Collection[Draft]) -> list[dict[str, Any]]:
    """The sources' rows of the result's `inputs`. Channels that one locator stands for share a row."""
    folded: dict[tuple[str, str, str], list[tuple[Draft, dict[str, Any]]]] = {}
    for draft in drafts:
        row = _family_row(draft)
        if draft in exact:
            row["statistics"] = Statistics.EXACT.value
        folded.setdefault((draft.source, draft.name, row["statistics"]), []).append((draft, row))
    rows_of = Counter(source for source, _, _ in folded)
    described = []
    for (source, name, _), members in folded.items():
        row = members[0][1] if len(members) == 1 else _summed([row for _, row in members])
        where = "" if rows_of[source] == 1 else "@" + ",".join(draft.channel for draft, _ in members)
        described.append(row | {"role": f"source {source}{where}", "name": name})
    return described


def _family_row(draft: Draft) -> dict[str, Any]:
    """A family is one row, with its members' mean total."""
    rows = [template.describe() | {"count": 1} for template in draft.templates.values()]
    if len(rows) == 1:
        return rows[0]
    row = _summed(rows)
    return row | {
        "shape": rows[0]["shape"],
        "total": row["total"] / len(rows),
        "flow": row["flow"] / len(rows),
    }


def _summed(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    # An empty histogram passes for counts, so the fullest one says what they all are.
    return {
        **max(rows, key=lambda row: row["total"]),
        **{key: sum(row[key] for row in rows) for key in ("total", "flow", "count")},
        "shape": [sum(math.prod(row["shape"]) for row in rows)],
        "notes": list(dict.fromkeys(note for row in rows for note in row["notes"])),
    }
