"""Observed events that no source of any model can explain."""

from __future__ import annotations

import numpy as np

from hepbayes.arrays import Bools
from hepbayes.errors import InputError
from hepbayes.fitting.specification import Specification, Term
from hepbayes.histogram import bin_name


def check_possible(spec: Specification) -> None:
    """Refuse data in a bin to which no source of any model can send an event."""
    if found := impossible_events(spec):
        raise InputError(
            f"{found}, but every template is exactly 0 there.\n"
            "Add a source that reaches it, give the templates their statistics, "
            "or leave it out with --mask, --range or --rebin."
        )


def impossible_events(spec: Specification) -> str | None:
    """The first such bin, as in "bin 3 has 2 events"."""
    absent = {strength.name for strength in spec.strengths if strength.prior.support[1] <= 0}
    for channel in spec.channels:
        impossible = channel.used & (channel.counts > 0)
        for term in spec.terms:
            if term.channel == channel.name and term.strength not in absent and impossible.any():
                impossible &= ~_reach(term)
        if impossible.any():
            index = int(impossible.argmax())
            where = bin_name(channel.axes, index) + (f" of {channel.name}" if len(spec.channels) > 1 else "")
            return f"{where} has {channel.counts.flat[index]:g} events"
    return None


def _reach(term: Term) -> Bools:
    """Where a term can have events: anywhere, if it has statistics."""
    templates = np.concatenate([term.sumw, *(sides.max(0) for sides in term.shapes.values())])
    reach: Bools = (templates.max(0) > 0) | (term.sumw2.any() or term.absent_event > 0)
    return reach
