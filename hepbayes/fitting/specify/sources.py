"""The sources as given, sorted into one draft for each source in each channel, and found again by name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from hepbayes.errors import InputError, UsageError, suggestion
from hepbayes.fitting.family import Family, Varied
from hepbayes.fitting.specification import LabelValue, Point
from hepbayes.fitting.specify import parsing
from hepbayes.histogram import Histogram, as_histogram

MOST_SOURCES = 200
LONE_CHANNEL = "data"

Variations = Mapping[str, tuple[Any, Any]]


@dataclass(eq=False, slots=True)
class Draft:
    """One source in one channel, on its way to becoming a Term. Messages call its templates `name`."""

    source: str
    channel: str
    background: bool
    name: str
    labels: tuple[str, ...]
    templates: dict[Point, Histogram]
    variations: dict[Point, Variations]

    @property
    def address(self) -> str:
        return f"{self.source}@{self.channel}"


def check_count(names: Iterable[str]) -> None:
    count = len({name.partition("@")[0] for name in names})
    if count > MOST_SOURCES:
        raise InputError(
            f"{count} sources are past the limit of {MOST_SOURCES}. Add the small ones together."
        )
    if count == 0:
        raise UsageError("there is nothing to fit the data with. Add --source NAME=LOC.")


def gather(
    sources: Mapping[str, Any], backgrounds: Mapping[str, Any], channels: Sequence[str]
) -> list[Draft]:
    """The drafts, by source and then by channel. An entry for NAME@CHANNEL overrides the one for NAME."""
    check_count([*sources, *backgrounds])
    found: dict[str, dict[str, Any]] = {}
    fixed: dict[str, bool] = {}
    for background, entries in ((False, sources), (True, backgrounds)):
        for key, given in entries.items():
            source, at, channel = key.partition("@")
            if "," in source:
                raise UsageError(f"the source {key!r} has a comma in its name, which would part it in lists.")
            if not source or fixed.setdefault(source, background) != background:
                cause = "is both a --source and a --background. Keep one" if source else "lacks a name"
                raise UsageError(f"the source {key!r} {cause}.")
            placed = _by_channel(key, {channel: given} if at else given, channels)
            earlier = found.get(source, {})
            found[source] = earlier | placed if at else placed | earlier

    drafts = [
        _draft(source, channel, fixed[source], placed[channel], len(channels) > 1)
        for source, placed in found.items()
        for channel in channels
        if channel in placed
    ]
    filled = {draft.channel for draft in drafts}
    for channel in channels:
        if channel not in filled:
            raise InputError(
                f"the channel {channel} has no source. Give it one, or leave it out of the data."
            )
    return drafts


def _by_channel(key: str, given: Any, channels: Sequence[str]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        if len(channels) > 1:
            raise UsageError(
                f"the data have {len(channels)} channels, so the source {key} needs a template for each that "
                f"it is in. Put the data's placeholder in its locator, or name it {key}@{channels[0]}."
            )
        return {channels[0]: given}
    if not given:
        raise UsageError(f"the source {key} has no templates.")
    for channel in given:
        if str(channel) not in channels:
            hint = suggestion(str(channel), channels) or f" The channels are {', '.join(channels)}."
            if "@" not in key:
                hint += " Templates for the values of a label go in a Family."
            raise UsageError(f"the source {key}: there is no channel {channel!r}.{hint}")
    return {str(channel): template for channel, template in given.items()}


def _draft(source: str, channel: str, background: bool, given: Any, several_channels: bool) -> Draft:
    name = f"{source}@{channel}" if several_channels else source
    if not isinstance(given, Family):
        draft = Draft(source, channel, background, name, (), {}, {})
        draft.name = _add(draft, (), given, name).name or name
        return draft

    labels = (given.labels,) if isinstance(given.labels, str) else tuple(given.labels)
    if not given.templates or len(set(labels)) < len(labels):
        raise UsageError(f"the Family of {name} needs at least one template, and distinct labels.")
    draft = Draft(source, channel, background, given.name or name, labels, {}, {})
    for key, template in given.templates.items():
        point = tuple(_label_value(value, name) for value in (key if isinstance(key, tuple) else (key,)))
        if len(point) != len(labels):
            raise UsageError(f"the Family of {name}: {key!r} must have a value for each of {labels}.")
        _add(draft, point, template, f"{name}[{key!r}]")
    return draft


def _add(draft: Draft, point: Point, template: Any, name: str) -> Histogram:
    if isinstance(template, Varied):
        draft.variations[point], template = template.variations, template.nominal
    histogram = draft.templates[point] = as_histogram(template, name)
    return histogram


def _label_value(value: Any, name: str) -> LabelValue:
    return value if isinstance(value, str) else parsing.number(value, f"the Family of {name}")


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """The name itself if it is there, since names may hold brackets, or else those that the glob matches."""
    names = list(names)
    return [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]


class Directory:
    """Finds drafts by NAME or NAME@CHANNEL, where NAME is a source or a group and both parts may be globs."""

    def __init__(self, drafts: Sequence[Draft], groups: Mapping[str, Any]) -> None:
        self.drafts = drafts
        self.sources: dict[str, list[Draft]] = {}
        for draft in drafts:
            self.sources.setdefault(draft.source, []).append(draft)
        self.groups: dict[str, list[Draft]] = {}
        self.group_of: dict[Draft, str] = {}
        self.groups = {name: self._group(name, members) for name, members in groups.items()}

    def _group(self, name: str, members: Any) -> list[Draft]:
        place = f"--group {name}"
        if name in self.sources or "@" in name:
            raise UsageError(f"{place}: a group needs a name that no source has, without an @.")
        drafts = self.find_all(members, place)
        if not drafts:
            raise UsageError(f"{place} has no sources. Give them as {name}=SOURCE,SOURCE.")
        if len({draft.background for draft in drafts}) > 1:
            raise UsageError(f"{place} mixes a --source with a --background, but a group has one strength.")
        for draft in drafts:
            if self.group_of.setdefault(draft, name) != name:
                raise UsageError(f"{place}: {draft.source} is in the group {self.group_of[draft]} already.")
        return drafts

    def find(self, pattern: str, place: str) -> list[Draft]:
        name, at, channel = pattern.partition("@")
        drafts = self.groups.get(name) or [
            d for found in matching(name, self.sources) for d in self.sources[found]
        ]
        if not drafts:
            known = [*self.sources, *self.groups]
            hint = suggestion(name, known) or f" The sources are {', '.join(known)}."
            raise UsageError(f"{place}: there is no source {name!r}.{hint}")
        if not at:
            return drafts
        channels = dict.fromkeys(draft.channel for draft in drafts)
        chosen = matching(channel, channels)
        if not chosen:
            raise UsageError(f"{place}: {name} is in no channel {channel!r}. It is in {', '.join(channels)}.")
        return [draft for draft in drafts if draft.channel in chosen]

    def find_all(self, patterns: str | Iterable[str], place: str) -> list[Draft]:
        found = (draft for pattern in parsing.names(patterns) for draft in self.find(pattern, place))
        return list(dict.fromkeys(found))

    def members(self, group: str, kept: Iterable[Draft]) -> tuple[str, ...]:
        """A group's sources among those kept. One that is only partly in it is named SOURCE@CHANNEL."""
        inside, kept = set(self.groups[group]), set(kept)
        names = (
            draft.source if inside.issuperset(self.sources[draft.source]) else draft.address
            for draft in self.groups[group]
            if draft in kept
        )
        return tuple(dict.fromkeys(names))
