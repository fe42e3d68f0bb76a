"""Flags, job files and Python build the same specification."""

import dataclasses
import shutil

import pytest
import uproot
from numpy.testing import assert_equal

from hepbayes import Family, Varied
from hepbayes.cli.fit import command
from hepbayes.cli.job import JobCommand
from hepbayes.fitting.specify import specify
from hepbayes.io import Reader
from hepbayes.jobs import fit

FLAGS = """
    --data search.root:{ch}/data_obs --source ggH=search.root:{ch}/ggH{mass=300,400}
    --source qqH=search.root:{ch}/qqH{mass} --group H=ggH,qqH --prior H.strength=uniform(0,20)
    --background ttbar=search.root:{ch}/ttbar --background diboson@mumu=search.root:mumu/diboson
    --exact diboson@mumu --shape topPt=0.5 --norm lumi=1.025 --norm xs=0.9/1.2:ttbar,diboson
    --range 200:800 --rebin 3@ee --mask 510@mumu --mask 700:800@mumu --credibility 0.9 --evidence-procedure
""".split()  # noqa: SIM905

PLAIN_KEYS = """
data = "search.root:{ch}/data_obs"
source = ["ggH=search.root:{ch}/ggH{mass=300,400}", "qqH=search.root:{ch}/qqH{mass}"]
background = { ttbar = "search.root:{ch}/ttbar", "diboson@mumu" = "search.root:mumu/diboson" }
group.H = ["ggH", "qqH"]
prior.H.strength = "uniform(0, 20)"
exact = "diboson@mumu"
shape = { topPt = 0.5 }
norm = { lumi = 1.025, xs = ["0.9/1.2:ttbar,diboson"] }
range = "200:800"
rebin = { ee = 3 }
mask = ["510@mumu", "700:800@mumu"]
credibility = 0.9
evidence-procedure = true
"""

TABLES = """
range = [200, 800]
credibility = [0.9]
Evidence_Procedure = true
group = { H = "ggH,qqH" }

[source]
ggH = "search.root:{channel}/ggH{mass=300,400}"
qqH.locator = "search.root:{channel}/qqH{mass}"
H.strength = "uniform(0,20)"

[[background]]
name = "ttbar"
locator = "search.root:{channel}/ttbar"

[channel.ee]
data = "search.root:ee/data_obs"
rebin = 3

[channel.mumu]
data = "search.root:mumu/data_obs"
mask = [510, "700:800"]
background.diboson = { locator = "search.root:mumu/diboson", exact = true }

[variation.topPt]
shape = 0.5

[variation.lumi]
norm = 1.025

[variation.xs]
norm = [0.9, 1.2]
sources = ["ttbar", "diboson"]
"""


@pytest.fixture
def folder(tmp_path, testdata, monkeypatch):
    shutil.copy(testdata / "search.root", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def resolve(*args):
    def callback(**options):
        with Reader() as reader:
            return fit.resolve(options, reader), reader.provenance()

    options = [param for param in command.params if param.name != "job"]
    twin = JobCommand("fit", params=options, callback=callback, tables=command.tables)
    return twin.main(list(map(str, args)), standalone_mode=False)


def essence(spec):
    """All but what the inputs are called."""
    return {key: value for key, value in dataclasses.asdict(spec).items() if key not in ("inputs", "notes")}


@pytest.mark.parametrize("text", [PLAIN_KEYS, TABLES, "\ufeff" + TABLES.replace("\n", "\r\n")])
def test_a_job_file_says_what_flags_say_from_any_folder(folder, monkeypatch, text):
    expected, _ = resolve(*FLAGS)
    (folder / "job.toml").write_bytes(text.encode())
    monkeypatch.chdir(folder.parent)
    assert_equal(essence(resolve(f"{folder.name}/job.toml")[0]), essence(expected))


def test_a_table_under_a_norm_gives_each_sources_factor(folder):
    by_source = PLAIN_KEYS.replace('["0.9/1.2:ttbar,diboson"]', "{ ttbar = [0.9, 1.2], diboson = 1.3 }")
    (folder / "job.toml").write_text(by_source)
    flags = [each.removesuffix(",diboson") for each in FLAGS]
    expected, _ = resolve(*flags, "--norm", "xs=1.3:diboson")
    assert_equal(essence(resolve("job.toml")[0]), essence(expected))


def test_python_says_what_flags_say(folder):
    with uproot.open("search.root") as file:

        def each(make):
            return {channel: make(file[channel]) for channel in ("ee", "mumu")}

        spec = specify(
            each(lambda at: at["data_obs"]),
            {
                "ggH": each(lambda at: Family("mass", {m: at[f"ggH{m}"] for m in (300, 400)})),
                "qqH": each(lambda at: Family("mass", {m: at[f"qqH{m}"] for m in (400, 300)})),
            },
            background={
                "ttbar": each(
                    lambda at: Varied(at["ttbar"], {"topPt": (at["ttbar_topPtDown"], at["ttbar_topPtUp"])})
                ),
                "diboson": {"mumu": file["mumu/diboson"]},
            },
            group={"H": ["ggH", "qqH"]},
            prior={"H.strength": "uniform(0,20)"},
            exact="diboson@mumu",
            shape={"topPt": 0.5},
            norm={"lumi": 1.025, "xs": "0.9/1.2:ttbar,diboson"},
            range=(200, 800),
            rebin={"ee": 3},
            mask={"mumu": [510, (700, 800)]},
            credibility=0.9,
            evidence_procedure=True,
        )
    assert_equal(essence(spec), essence(resolve(*FLAGS)[0]))


def test_a_flag_replaces_its_own_entry_and_keeps_its_own_paths(folder):
    (folder / "jobs").mkdir()
    (folder / "jobs/job.toml").write_text(PLAIN_KEYS.replace("search.root", "../search.root"))
    flags = ["--source", "ggH=search.root:{ch}/ggH{mass=500}", "--rebin", "2@mumu", "--credibility", "0.68"]
    spec, _ = resolve("jobs/job.toml", *flags)
    assert (spec.grid, spec.groups, spec.credibility) == (((500,),), {"H": ("ggH", "qqH")}, (0.68,))
    assert [channel.counts.size for channel in spec.channels] == [5, 6]


def test_only_the_variations_in_use_are_read(folder):
    varied = [entry["locator"] for entry in resolve(*FLAGS)[1] if entry["locator"].endswith("Up")]
    assert varied == ["search.root:ee/ttbar_topPtUp", "search.root:mumu/ttbar_topPtUp"]


def test_variations_that_are_named_otherwise(folder):
    (folder / "job.toml").write_text(
        """
        data = "search.root:{ch}/data_obs"
        source.H = "search.root:{ch}/ggH{mass}"
        [variation.scale]
        up.H = "search.root:{ch}/ggH{mass}_scaleUp"
        down.H = "search.root:{ch}/ggH{mass}_scaleDown"
        """
    )
    by_name = resolve(*FLAGS[:2], "--source", "H=search.root:{ch}/ggH{mass}", "--shape", "scale")
    assert_equal(essence(resolve("job.toml")[0]), essence(by_name[0]))


def test_a_source_may_be_absent_from_a_channel_and_data_may_take_only_some(folder):
    sources = ["--source", "V=search.root:{ch}/diboson", "--source", "Z=search.root:{ch}/zjets"]
    assert len(resolve(*FLAGS[:2], *sources)[0].terms) == 3
    spec, _ = resolve("--data", "search.root:{ch=mumu}/data_obs", *sources)
    assert [(term.source, term.channel) for term in spec.terms] == [("V", "mumu"), ("Z", "mumu")]


def test_too_many_models_are_refused_before_a_template_is_read(folder, run):
    (folder / "t.csv").write_text(
        ",".join(f"s{n}" for n in range(50)) + "\n" + "1," * 49 + "nan\n" + "1," * 49 + "1\n"
    )
    result = run("fit", "--data", "t.csv:s0", *(f"--source={name}=t.csv:s{{{name}}}" for name in "abc"))
    assert result.exit_code == 3
    assert "125000 models" in result.stderr


def test_asimov_needs_no_data(folder):
    spec, _ = resolve("--source", "Z=search.root:{channel}/zjets", "--asimov")
    assert [channel.name for channel in spec.channels] == ["ee", "mumu"]


def test_of_the_thirty_pairs_in_a_combine_file_one_is_not_statistics(shared):
    file = f"{shared}/real/fit_htt_tt_masses.root:{{ch}}"
    spec, _ = resolve(
        "--data", f"{file}/data_obs", "--shape", "*", *(f"--source={s}={file}/{s}" for s in ("ZTT", "QCD"))
    )
    assert [nuisance.name for nuisance in spec.nuisances] == ["CMS_scale_t_tautau_8TeV"]
    assert "leaves out 29 " in spec.notes[0]


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        ("sources = []", 2, "job.toml: unknown key 'sources' in the job. Did you mean 'source'?"),
        ("[source.a]\nlocater = 'x'", 2, "in [source.a]. Did you mean 'locator'?"),
        ("[channel.ee]\nrebinn = 2", 2, "Did you mean 'rebin'?"),
        ("[variation.x]\nup = 'f.root'", 2, "names each source"),
        ("[source]\ntop = 'search.root:ee/zjets'\nasimov = true", 2, "above the first [table]"),
        ("seed = 1.5", 2, "the key 'seed': '1.5' is not a valid integer"),
        ("asimov = 'perhaps'", 2, "the key 'asimov'"),
        ("data = { a = 1 }", 2, "not a table"),
        ("data = search.root", 2, "not valid TOML"),
        ("seed = 1\nrebin =\u00a02", 2, r"The line is: rebin =\xa02"),
        ("range = [1,", 2, "not valid TOML"),
        ("as-published = true\nas_published = false", 2, "twice"),
        ("data = 'serch.root:x'\nsource.a = 'x'", 3, "Did you mean 'search.root'?"),
        ("data = 'search.root:{ch}/data_obs'\nsource.a = 'search.root:ee/zjets'", 2, "name it a@ee"),
    ],
)
def test_a_bad_job_file(folder, run, text, code, message):
    (folder / "job.toml").write_text(text, encoding="utf-8")
    result = run("fit", "job.toml")
    assert result.exit_code == code
    assert message in result.stderr


@pytest.mark.parametrize(
    ("job", "message"), [("absent.toml", "No such file"), ("search.root", "not a job file")]
)
def test_what_is_no_job_file(folder, run, job, message):
    result = run("fit", job)
    assert result.exit_code == 3
    assert message in result.stderr
