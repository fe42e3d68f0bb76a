"""The tables of a fit's job file, for channels, sources and variations, rewritten as the options' keys."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from hepbayes.errors import UsageError
from hepbayes.jobs.jobfile import WHERE_OPTIONS_GO, Table, checked, flatten, spell

Entries = Iterator[tuple[str, Any]]

_BINNING = ("range", "rebin", "mask", "edges")
_SOURCE_KEYS = ("locator", "strength", "yield", "exact", "per-channel")
_CHANNEL_KEYS = ("data", "source", "background", *_BINNING)
_VARIATION_KEYS = ("shape", "norm", "sources", "up", "down")


def expand(job: Table) -> Table:
    """The same job with no table that a flag could not say."""
    expanded: dict[str, Any] = {}
    listed = defaultdict(list)
    for key, value in job.items():
        if key in ("source", "background", "channel", "variation"):
            for option, entry in _section(key, value):
                listed[option].append(entry)
        elif key in ("exact", "shape", "per-channel") and isinstance(value, bool):
            expanded[key] = ["*"] * value
        elif key == "norm" and isinstance(value, dict):
            expanded[key] = {name: _norms(each) for name, each in value.items()}
        else:
            expanded[key] = _binning(key, value)
    for option, entries in listed.items():
        if option not in expanded:
            expanded[option] = entries
        else:
            own = expanded[option]
            expanded[option] = [*(own if isinstance(own, list) and option != "edges" else [own]), *entries]
    return expanded


def _section(key: str, value: Any, channel: str = "") -> Entries:
    """The entries of [key.NAME] tables, of [[key]] tables with a name, or of the flag's NAME=VALUE texts."""
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, dict):
            if channel or key == "variation":
                raise UsageError(f"{key!r} must hold tables or names, as in [{key}.NAME].")
            yield key, item
            continue
        if isinstance(value, list) and "name" in item:
            item = {spell(item["name"]): {inner: each for inner, each in item.items() if inner != "name"}}
        for name, entry in item.items():
            if key == "channel":
                yield from _channel(name, entry)
            elif key == "variation":
                yield from _variation(name, entry)
            else:
                yield from _source(key, f"{name}@{channel}" if channel else name, entry)


def _source(key: str, name: str, entry: Any) -> Entries:
    place = f"[{key}.{name}]"
    table = checked(entry, _SOURCE_KEYS, place) if isinstance(entry, dict) else {"locator": entry}
    if not isinstance(table.get("locator", ""), str):
        raise UsageError(f"the {key} {name} needs a locator in quotes. {WHERE_OPTIONS_GO}")
    if "locator" in table:
        yield key, {name: table["locator"]}
    elif not table:
        raise UsageError(f'{place} needs a key such as locator = "FILE:NAME".')
    for quantity in ("strength", "yield"):
        if quantity in table:
            yield "prior", {f"{name}.{quantity}": table[quantity]}
    for option in ("exact", "per-channel"):
        if _switch(table, option, place):
            yield option, name


def _switch(table: Table, key: str, place: str) -> bool:
    value = table.get(key, False)
    if not isinstance(value, bool):
        raise UsageError(f"{key} in {place} is true or false, without quotes.")
    return value


def _channel(name: str, entry: Any) -> Entries:
    table = checked(entry, _CHANNEL_KEYS, f"[channel.{name}]") if isinstance(entry, dict) else {"data": entry}
    for key, value in table.items():
        if key in ("source", "background"):
            yield from _section(key, value, name)
        else:
            yield "channel" if key == "data" else key, {name: _binning(key, value)}


def _variation(name: str, entry: Any) -> Entries:
    place = f"[variation.{name}]"
    table = checked(entry, _VARIATION_KEYS, place)
    # `shape` is a scale or a switch. A table that says nothing else can only mean the Up/Down pairs.
    if scale := table.get("shape", not table):
        yield "shape", {name: 1 if scale is True else scale}
    for side in ("up", "down"):
        locators = table.get(side, {})
        if not isinstance(locators, dict):
            raise UsageError(f'{side} in {place} names each source, as in {side}.ttbar = "FILE:NAME".')
        yield from ((side, {f"{name}:{source}": locator}) for source, locator in locators.items())

    norm = table.get("norm", {})
    if "sources" in table and isinstance(norm, dict):
        raise UsageError(f"sources in {place} goes with one factor, as in norm = 1.05.")
    if "sources" in table:
        norm = {spell(table["sources"]): norm}
    if norm != {}:
        yield "norm", {name: _norms(norm)}


def _norms(value: Any) -> Any:
    """`[0.9, 1.2]` as DOWN/UP, and a table by source as KAPPA:SOURCE. Any other value stays as it is."""
    if isinstance(value, dict):
        return [f"{spell(_norms(each))}:{source}" for source, each in flatten(value)]
    is_pair = isinstance(value, list) and all(isinstance(each, int | float) for each in value)
    return "/".join(map(spell, value)) if is_pair else value


def _binning(key: str, value: Any) -> Any:
    """`range = [100, 200]` and `rebin = [2, 1]` as the flags spell them. Any other value stays as it is."""
    if key not in ("range", "rebin", "mask") or not isinstance(value, list | dict):
        return value
    if isinstance(value, dict):
        return {channel: _binning(key, each) for channel, each in value.items()}
    if key == "mask" and any(isinstance(each, list) for each in value):
        raise UsageError('in a mask, write an interval as "2:4", and a bin on two axes as "2,4".')
    if key == "mask" or any(isinstance(each, str | dict) for each in value):
        return value
    if key == "rebin" or any(isinstance(each, list) for each in value):
        return ",".join(spell(_binning(key, each)) for each in value)
    return ":".join(map(spell, value))
