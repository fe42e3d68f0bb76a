"""Run the sections, print their tables, and write them into docs/speed.md after a whole run."""

from __future__ import annotations

import os
import platform
import secrets
import time
from importlib.metadata import version
from pathlib import Path

import click

from benchmarks import pages
from benchmarks.speed import commands, ensembles, fits, peers, reading, startup, unfoldings

SECTIONS = {
    "fits": fits.against_best_fits,
    "slow-peers": fits.against_slow_peers,
    "events": fits.against_events,
    "toys": ensembles.per_toy,
    "workers": ensembles.two_processes,
    "pyunfold": unfoldings.against_pyunfold,
    "large-unfolding": unfoldings.large,
    "startup": startup.against_reading,
    "commands": commands.every_command,
    "ls": reading.listing,
    "fill": reading.fill_against_uproot,
}
LIBRARIES = ("numpy", "uproot", "iminuit", "numba", "pyhf", "emcee", "pyunfold", "boost-histogram")


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option(
    "--seed", type=click.IntRange(min=0), help="Seed of all shapes and events. [default: a fresh one]"
)
def main(sections: tuple[str, ...], seed: int | None) -> None:
    """Time hepbayes beside its peers. With no SECTIONS, run them all and update docs/speed.md.

    A wrong answer gives exit code 1, and leaves the page as it was. A missed target is only reported.
    """
    seed = secrets.randbelow(10**6) if seed is None else seed
    blocks, targets, wrong = {"setup": _setup(seed)}, [], []
    click.echo(blocks["setup"])
    for name in sections or SECTIONS:
        start = time.perf_counter()
        report = SECTIONS[name](seed)
        blocks[name] = "\n\n".join(report.tables)
        targets += report.targets
        wrong += report.wrong
        click.echo(f"\n## {name} ({time.perf_counter() - start:.0f} s)\n\n{blocks[name]}")
    blocks["targets"] = pages.table(["work", "target", "measured", "met"], targets)
    click.echo(f"\n## targets\n\n{blocks['targets']}")
    if wrong:
        raise click.ClickException("wrong answers:\n" + "\n".join(wrong))
    if not sections:
        for name, text in blocks.items():
            pages.update("speed.md", name, text)


def _setup(seed: int) -> str:
    libraries = [f"{name} {version(name)}" for name in LIBRARIES]
    libraries += [f"ROOT {root}"] if (root := peers.root_version()) else []
    machine = f"{_processor()}, {os.cpu_count()} cores, {platform.system()} {platform.machine()}"
    return f"{machine}. Python {platform.python_version()}, {', '.join(libraries)}. Seed {seed}."


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    return next((line.split(":")[1].strip() for line in lines if "model name" in line), platform.processor())


if __name__ == "__main__":
    main()
