import hist
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hepbayes import InputError, UsageError, Varied
from hepbayes.fitting.specify import specify

DATA = np.arange(1.0, 7)
EDGES = [0, 10, 20, 30, 40, 50, 60]


def weighted(values, variances):
    histogram = hist.Hist.new.Reg(len(values), 0, len(values)).Weight()
    histogram[...] = np.stack([values, variances], axis=-1)
    return histogram


def one_source(data=DATA, **options):
    return specify(data, {"s": np.full(np.shape(data), 10)}, **options)


def test_range_comes_before_rebin_and_reaches_every_template():
    template = Varied(10 * DATA, {"jes": (9 * DATA, 12 * DATA)})
    spec = specify(DATA, {"s": template}, edges=EDGES, range="10:50", rebin=2)
    (channel,), (term,) = spec.channels, spec.terms
    assert_array_equal(channel.axes[0].edges, [10, 30, 50])
    assert_array_equal(channel.counts, [5, 9])
    assert_array_equal([term.sumw, term.sumw2], [[[50, 90]]] * 2)
    assert_array_equal(term.shapes["jes"], [[[45, 81]], [[60, 108]]])
    assert not spec.notes


def test_a_range_keeps_whole_bins_and_says_which():
    spec = one_source(edges=EDGES, range=(5, 45))
    assert_array_equal(spec.channels[0].counts, [2, 3, 4])
    assert "from 10 to 40" in spec.notes[0]


def test_edges_in_single_precision_are_what_the_user_types():
    spec = one_source(edges=np.float32(np.arange(7) / 10), range="0.1:0.6", mask=0.3)
    assert_array_equal(spec.channels[0].counts, [2, 3, 4, 5, 6])
    assert_array_equal(spec.channels[0].used, [1, 1, 0, 1, 1])
    assert not spec.notes


def test_rebinning_loses_no_remainder():
    spec = one_source(rebin=4)
    assert_array_equal(spec.channels[0].counts, [10, 11])
    assert "remaining 2" in spec.notes[0]


@pytest.mark.parametrize(
    ("mask", "masked"), [(20, [2]), ("15:30", [1, 2]), (["5", (50, None)], [0, 5]), ("5,25", [0, 2])]
)
def test_masks(mask, masked):
    assert_array_equal(np.flatnonzero(~one_source(edges=EDGES, mask=mask).channels[0].used), masked)


def test_without_edges_bins_go_by_their_numbers_from_one():
    (channel,) = one_source(range="2:5", mask=3).channels
    assert_array_equal(channel.counts[channel.used], [2, 4, 5])


@pytest.mark.parametrize("mask", [40, "40:40", "45:45", (40, 40)])
def test_a_mask_without_width_is_the_bin_that_holds_it(mask):
    assert_array_equal(one_source(edges=EDGES, mask=mask).channels[0].used, [1, 1, 1, 1, 0, 1])


def test_three_dimensions():
    data = np.arange(48.0).reshape(2, 4, 6)
    (channel,) = one_source(data, range=",2:3,", rebin=(1, 2, 3), mask="2,,4").channels
    assert_array_equal(channel.counts, data[:, 1:3].reshape(2, 1, 2, 2, 3).sum((2, 4)))
    assert_array_equal(channel.used, [[[1, 1]], [[1, 0]]])


def test_categories_match_by_label_and_are_never_merged():
    def filled(labels):
        return hist.Hist.new.StrCat(labels).Reg(2, 0, 2).Double().fill(["ee", "mm", "mm"], [0, 0, 1])

    spec = specify(filled(["ee", "mm"]), {"s": filled(["mm", "ee"])}, rebin=2, mask="ee,")
    assert_array_equal(spec.terms[0].sumw, [[[1], [2]]])
    assert_array_equal(spec.channels[0].used, [[0], [1]])
    with pytest.raises(UsageError, match="labelled bins"):
        specify(filled(["ee", "mm"]), {"s": filled(["mm", "ee"])}, rebin="2,1")


def test_a_channel_overrides_what_is_said_of_all():
    both = {"a": DATA, "b": DATA}
    spec = specify(both, {"s": both}, rebin={"b": 3, "": 2}, mask={"": 1, "a": 5})
    assert [channel.used.tolist() for channel in spec.channels] == [[0, 1, 0], [0, 1]]


def test_bare_data_take_the_edges_of_a_template():
    spec = specify(DATA, {"s": (DATA, np.array(EDGES))})
    assert_array_equal(spec.channels[0].axes[0].edges, EDGES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"range": "7:9"}, "no whole bin"),
        ({"range": "3:1"}, "LO must not be above HI"),
        ({"edges": EDGES, "range": "40:40"}, "no whole bin"),
        ({"edges": EDGES, "range": "45:45"}, "no whole bin"),
        ({"edges": EDGES, "mask": "70:70"}, "touches no bin"),
        ({"range": "0:1,0:1"}, "an entry for each axis"),
        ({"rebin": 1.5}, "whole number"),
        ({"rebin": {"ee": 2}}, "no channel 'ee'"),
        ({"rebin": 7}, "more than the 6 bins"),
        ({"mask": 9}, "touches no bin"),
        ({"mask": "0:6"}, "leaves no bin"),
    ],
)
def test_bad_binning(options, message):
    with pytest.raises(UsageError, match=message):
        one_source(**options)


def test_four_dimensions_are_refused():
    with pytest.raises(InputError, match="4 axes"):
        one_source(np.ones((2, 2, 2, 2)))


def test_negative_counts_are_refused_even_inside_a_merged_bin_but_not_in_a_masked_one():
    data = [5, 3, -1, 4]
    with pytest.raises(InputError, match="-1 events in bin"):
        one_source(data, rebin=2)
    assert_array_equal(one_source(data, mask=3).channels[0].counts, [5, 3, 0, 4])


@pytest.mark.parametrize("variances", [[0, 0], [2.5, 7.25]])
def test_fractions_with_poisson_errors_or_none_are_asimov_data(variances):
    spec = specify(weighted([2.5, 7.25], variances), {"s": [10, 10]})
    assert_array_equal(spec.channels[0].counts, [2.5, 7.25])
    assert "Asimov" in spec.notes[0]


def test_other_variances_need_the_user_to_say_what_the_data_are():
    data, sources = weighted([20, 60, 0], [10, 30, 0]), {"s": [10, 10, 10]}
    with pytest.raises(UsageError, match="--data-as asimov"):
        specify(data, sources)
    assert_array_equal(specify(data, sources, data_as="asimov").channels[0].counts, [20, 60, 0])
    (channel,) = specify(data, sources, data_as="weighted").channels
    assert_allclose(channel.counts, [40, 120, 0])
    assert_allclose(channel.weight, 0.5)


def test_asimov_shows_nothing_of_the_data():
    spec = one_source(asimov=True)
    assert not spec.channels[0].counts.any()
    assert [row["role"] for row in spec.inputs] == ["source s"]


@pytest.mark.parametrize("mask", [True, [True, False], np.array([False, True])])
def test_booleans_are_not_taken_for_positions(mask):
    with pytest.raises(UsageError, match="not True and False"):
        specify([1, 2], {"a": [3, 4]}, mask=mask)


def test_a_range_of_bin_numbers_may_be_one_bin():
    spec = specify(np.arange(1.0, 7.0), {"s": np.ones(6)}, range="4:4")
    assert spec.channels[0].counts.tolist() == [4]
