"""The options of `fit`, with their locators turned into histograms."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hepbayes import io
from hepbayes.errors import InputError, UsageError, suggestion
from hepbayes.fitting.family import Family, Varied
from hepbayes.fitting.specification import Point, Specification
from hepbayes.fitting.specify import grid, parsing, sources, specify
from hepbayes.histogram import Histogram

Options = Mapping[str, Any]

# The options that `specify` takes as the command has them, and those that it takes as mappings.
_AS_THEY_ARE = (
    *("per_channel", "discrete", "continuous", "exact", "no_shape", "data_as", "asimov"),
    *("credibility", "bayes_factor", "samples", "evidence_procedure", "as_published", "seed"),
)
_MAPPINGS = ("group", "prior", "range", "rebin", "truth")


def resolve(options: Options, reader: io.Reader) -> Specification:
    """Read what the options name, and build the model."""
    sources.check_count(name for name, _ in (*options["source"], *options["background"]))
    templates = _Templates(options, reader)
    data = templates.read_data()
    free = {name: templates.find(name, locator) for name, locator in options["source"]}
    fixed = {name: templates.find(name, locator) for name, locator in options["background"]}
    if data is None and options["asimov"]:
        templates.check_labels()
    templates.read_sources()
    others = {key: options[key] for key in _AS_THEY_ARE}
    others.update({key: dict(options[key]) for key in _MAPPINGS})
    return specify(
        data,
        free,
        background=fixed,
        shape={nuisance: 1.0 for nuisance, _ in templates.stated} | dict(options["shape"]),
        norm=_listed(options["norm"]),
        mask=_listed(options["mask"]),
        edges=_listed(options["edges"]),
        **others,
    )


def _listed(pairs: Sequence[tuple[str, Any]]) -> dict[str, list[Any]]:
    lists = defaultdict(list)
    for name, value in pairs:
        lists[name].append(value)
    return dict(lists)


class _Templates:
    """Sorts the placeholders into channels and labels, and reads each source's family in each channel."""

    def __init__(self, options: Options, reader: io.Reader) -> None:
        self.options, self.reader = options, reader
        if options["data"] and options["channel"]:
            raise UsageError("--data and --channel both give the data. List every channel with --channel.")
        found = reader.find(options["data"], io.placeholders(options["data"])) if options["data"] else None
        # Where no locator of the data says which placeholder is the channel, it is {channel}.
        self.placeholders = list(found[0].values) if found else ["channel"]
        self.data = dict(options["channel"])
        for match in found or ():
            if self.data.setdefault(self._channel(match), match.locator) != match.locator:
                raise InputError(f"{options['data']} finds two channels named {self._channel(match)}.")
        self.stated = _stated_variations(options)
        self.found: list[tuple[str, str, Family, dict[Point, Any]]] = []
        self.beside: dict[str, dict[frozenset[tuple[str, str]], str]] = {}

    def check_labels(self) -> None:
        """Without data, a placeholder that all sources share may as well be meant as their channel."""
        if len({source for source, _, _, _ in self.found}) < 2:
            return
        shared = set.intersection(*(set(family.labels) for _, _, family, _ in self.found))
        for name in sorted(
            shared - {*parsing.names([*self.options["discrete"], *self.options["continuous"]])}
        ):
            raise UsageError(
                f"{{{name}}} is in every source, and there is no --data to say whether it makes channels.\n"
                f"If it does, add --data or call it {{channel}}. If not, add --discrete {name} or "
                f"--continuous {name}."
            )

    def read_sources(self) -> None:
        """Put each template in the place of its match, once the names have shown that the job is sound."""
        addresses = {name for source, channel, _, _ in self.found for name in (source, f"{source}@{channel}")}
        for nuisance, name in self.stated:
            if name not in addresses:
                hint = suggestion(name, addresses) or " Write it as NUISANCE:SOURCE=LOC."
                raise UsageError(f"--up and --down of {nuisance!r}: there is no source {name!r}.{hint}")
        families = [
            (family.name, family.labels, points) for _, _, family, points in self.found if family.labels
        ]
        if math.prod(len(points) for _, _, points in families) > grid.MOST_MODELS:
            grid.join(families)  # refuses a grid past the limit
        for source, channel, _, templates in self.found:
            templates.update(
                {point: self._template(source, channel, match) for point, match in templates.items()}
            )

    def read_data(self) -> Histogram | dict[str, Histogram] | None:
        data = {channel: self.reader.histogram(locator) for channel, locator in self.data.items()}
        return data.get("", data or None)

    def _channel(self, match: io.Match) -> str:
        """The channel that a match is in, or "" if its locator does not say."""
        return "_".join(match.values[name] for name in self.placeholders if name in match.values)

    def find(self, name: str, locator: str) -> Family | dict[str, Family]:
        """A source's family, or one for each channel, still unread. A lone template has no labels."""
        matches = self.reader.find(locator, self.placeholders)
        source, _, only = name.partition("@")
        missing = [each for each in self.placeholders if each not in matches[0].values]
        if missing and self.options["data"] and not only:
            raise UsageError(
                f"{{{missing[0]}}} in --data makes channels, so the source {name} needs it too: {locator} "
                f"lacks it.\nFor a source of one channel alone, name it {name}@{next(iter(self.data))}."
            )
        if missing or not self.placeholders:
            return self._family(source, only or next(iter(self.data), ""), matches, locator)

        found = _listed([(self._channel(match), match) for match in matches])
        wanted = [only] if only else list(self.data or found)
        families = {
            channel: self._family(source, channel, found[channel], locator)
            for channel in wanted
            if channel in found
        }
        if not families:
            raise InputError(f"{locator} is in {', '.join(found)}, but not in {' or '.join(wanted)}.")
        return families[only] if only else families

    def _family(self, source: str, channel: str, matches: Sequence[io.Match], pattern: str) -> Family:
        labels = [name for name in matches[0].values if name not in self.placeholders]
        templates = {}
        for match in matches:
            point = tuple(io.label_value(match.values[label]) for label in labels)
            if point in templates:
                raise UsageError(f"{pattern} finds several templates for {source}@{channel}. Name one.")
            templates[point] = match
        family = Family(labels, templates, str(pattern))
        self.found.append((source, channel, family, templates))
        return family

    def _template(self, source: str, channel: str, match: io.Match) -> Histogram | Varied:
        nominal = self.reader.histogram(match.locator)
        pairs: dict[str, tuple[str, str]] = {}
        if self.options["shape"]:
            pairs |= self.reader.variations(match.locator)
        for (nuisance, name), (down, up) in self.stated.items():
            if name in (source, f"{source}@{channel}"):
                pairs[nuisance] = (self._beside(down, match), self._beside(up, match))
        return Varied(nominal, _Unread(pairs, self.reader)) if pairs else nominal

    def _beside(self, pattern: str, nominal: io.Match) -> str:
        """The locator that a pattern of --up or --down gives with the nominal template's placeholders."""
        if pattern not in self.beside:
            matches = self.reader.find(pattern, self.placeholders)
            self.beside[pattern] = {frozenset(match.values.items()): match.locator for match in matches}
        locator = self.beside[pattern].get(frozenset(nominal.values.items()))
        if locator is None:
            raise InputError(f"{pattern} finds no variation for {nominal.locator}. Check its placeholders.")
        return locator


def _stated_variations(options: Options) -> dict[tuple[str, str], tuple[str, str]]:
    """The locators of --down and --up, by nuisance and source. One for a single channel comes last."""
    down, up = dict(options["down"]), dict(options["up"])
    stated = {}
    for key in sorted(down | up, key=lambda key: "@" in key):
        nuisance, _, name = key.partition(":")
        if key not in down or key not in up:
            raise UsageError(f"{key} needs both --up and --down. For no shift, give the nominal template.")
        stated[nuisance, name] = (down[key], up[key])
    return stated


class _Unread(Mapping[str, tuple[Histogram, Histogram]]):
    """Pairs of variations that are read only if --shape takes them."""

    def __init__(self, locators: Mapping[str, tuple[str, str]], reader: io.Reader) -> None:
        self.locators, self.reader = locators, reader

    def __getitem__(self, nuisance: str) -> tuple[Histogram, Histogram]:
        down, up = self.locators[nuisance]
        try:
            return self.reader.histogram(down), self.reader.histogram(up)
        except InputError as error:
            raise InputError(f"{error}\nTo fit without this pair, add --no-shape {nuisance}.") from error

    def __contains__(self, nuisance: object) -> bool:
        return nuisance in self.locators

    def __iter__(self) -> Iterator[str]:
        return iter(self.locators)

    def __len__(self) -> int:
        return len(self.locators)
