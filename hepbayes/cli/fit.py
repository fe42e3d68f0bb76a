"""`hepbayes fit`: the posterior of sources' strengths and of models, from templates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from hepbayes.cli import options, running
from hepbayes.cli.help import examples
from hepbayes.cli.job import JobCommand
from hepbayes.cli.values import EDGES, LOCATOR, Named, PerChannel
from hepbayes.errors import UsageError
from hepbayes.jobs import fit_tables

if TYPE_CHECKING:
    from rich.console import Console

    from hepbayes.fitting.specification import Specification
    from hepbayes.parallel import Map


def _repeated(flag: str, metavar: str, kind: Any, text: str) -> options.Decorator[Any]:
    return click.option(flag, type=kind, multiple=True, metavar=metavar, help=text)


_inputs = options.stack(
    click.option("--data", type=LOCATOR, help="The observed counts. A {placeholder} in it makes channels."),
    _repeated("--channel", "NAME=LOC", Named(LOCATOR), "A channel and its counts, in place of --data."),
    _repeated(
        "--source",
        "NAME=LOC",
        Named(LOCATOR),
        "A template with a free strength. A {label} in LOC makes a model of each value found.",
    ),
    _repeated(
        "--background",
        "NAME=LOC",
        Named(LOCATOR),
        "A source whose strength is 1: only its statistics and its nuisances move it.",
    ),
    _repeated("--exact", "NAME", str, "This template has no statistical uncertainty."),
    click.option(
        "--data-as",
        type=click.Choice(["asimov", "weighted"], case_sensitive=False),
        help="What the data are, if not counts: an expectation, or weighted events.",
    ),
)
_parameters = options.stack(
    _repeated(
        "--group", "NAME=SOURCE,…", Named(), "These sources share one strength, and are reported together."
    ),
    _repeated("--per-channel", "NAME", str, "This source or group has a strength in each channel."),
    _repeated(
        "--prior",
        "KEY=DIST",
        Named(),
        "KEY is NAME.strength, NAME.yield or a label. DIST is flat (default), fixed(v), uniform(lo,hi), "
        "normal(mean,sd), lognormal(median,kappa), gamma(shape,scale), or weights(VALUE=odds,…).",
    ),
    _repeated("--discrete", "LABEL", str, "Its values are alternatives."),
    _repeated(
        "--continuous",
        "LABEL",
        str,
        "Its values are points of a quantity. The default for 5 or more numbers.",
    ),
)
_nuisances = options.stack(
    _repeated(
        "--shape",
        "NUISANCE[=SCALE]",
        Named(default="1"),
        "A nuisance that moves each source with templates LOC_NUISANCEUp and LOC_NUISANCEDown. Takes globs.",
    ),
    _repeated("--no-shape", "NUISANCE", str, "Leave these out of --shape. Takes globs."),
    _repeated("--up", "NUISANCE:SOURCE=LOC", Named(LOCATOR), "An Up template that is named otherwise."),
    _repeated("--down", "NUISANCE:SOURCE=LOC", Named(LOCATOR), "The Down template that goes with it."),
    _repeated(
        "--norm",
        "NUISANCE=KAPPA[:SOURCE,…]",
        Named(repeats=True),
        "A log-normal factor on these sources (default: all). KAPPA is DOWN/UP if asymmetric.",
    ),
)
_bins = options.stack(
    _repeated("--range", "LO:HI[@CHANNEL]", PerChannel(), "Use the bins inside; LO:HI,LO:HI for two axes."),
    _repeated("--rebin", "N[@CHANNEL]", PerChannel(), "Merge N bins into one; 2,1 for two axes."),
    _repeated(
        "--mask", "X[@CHANNEL]", PerChannel(repeats=True), "Leave out the bin at X, or those in LO:HI."
    ),
    _repeated(
        "--edges",
        "EDGES[@CHANNEL]",
        PerChannel(EDGES, repeats=True),
        "Edges that the files lack, as 0,10,20,50 or BINS:LO:HI; once for each axis.",
    ),
)
_method = options.stack(
    click.option("--asimov", is_flag=True, help="Fit the expectation instead of the data."),
    _repeated("--truth", "KEY=VALUE", Named(), "The true NAME.strength, NAME.yield, label or nuisance."),
    _repeated("--credibility", "P", str, "Also give upper limits at this credibility, such as 0.9."),
    _repeated(
        "--bayes-factor", "NAME", str, "Weigh this source or group against its absence. Needs a proper prior."
    ),
    click.option(
        "--samples", type=int, default=0, metavar="N", help="Keep N weighted samples of the posterior."
    ),
    click.option(
        "--evidence-procedure",
        is_flag=True,
        help="Weigh each model at its best strengths, not by its integral.",
    ),
    click.option(
        "--as-published",
        is_flag=True,
        help="The paper's literal choices: A + 1, priors flat in strength, and labels on their grid.",
    ),
)
model_options = options.stack(_inputs, _parameters, _nuisances, _bins, _method)


@click.command(
    "fit",
    cls=JobCommand,
    tables=fit_tables.expand,
    epilog=examples(
        """
        # A mass, from a template for each mass
        hepbayes fit --data top.root:data --source 'top=top.root:signal_m{mass}' \\
            --source bkg=top.root:background -o fit.json

        # Limits at each mass, from two channels with systematics
        hepbayes fit --data 'search.root:{ch}/data_obs' \\
            --source 'H=search.root:{ch}/ggH{mass}' --discrete mass \\
            --background 'zjets=search.root:{ch}/zjets' \\
            --background 'ttbar=search.root:{ch}/ttbar' \\
            --background 'diboson=search.root:{ch}/diboson' \\
            --shape '*' --norm lumi=1.025 -o limits.json
        """
    ),
)
@model_options
@options.running
def command(**given: Any) -> None:
    """Fit templates to a histogram.

    Gives the posterior of each source's strength, yield and fraction, of each model and of each nuisance,
    with the templates' own statistics integrated out. LOC is FILE or FILE:NAME. Wherever a source is named,
    NAME@CHANNEL means it in one channel. JOB.toml holds the same options, and flags override it.
    """
    from hepbayes.jobs import fit

    if given["truth"] and not given["asimov"]:
        raise UsageError("--truth says what --asimov expects. Add --asimov, or fix a value with --prior.")
    running.run(given, fit.resolve, preview, _compute, "models")


def preview(spec: Specification, console: Console) -> None:
    """Show the model, for --dry-run."""
    from hepbayes.fitting.model.reach import check_possible
    from hepbayes.fitting.specify import outline
    from hepbayes.report import fit_preview

    check_possible(spec)
    fit_preview.render(outline.describe(spec), console)


def _compute(spec: Specification, map_: Map) -> dict[str, Any]:
    from hepbayes.fitting.inference import infer

    return infer(spec, map_).to_dict()
