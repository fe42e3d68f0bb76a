"""The one histogram type, how other libraries' histograms become it, and how two are put on one binning."""

from hepbayes.histogram.alignment import align, edges_per_axis, same_bins, with_edges
from hepbayes.histogram.contents import MAX_BINS, check_size, from_contents
from hepbayes.histogram.conversion import as_histogram
from hepbayes.histogram.model import Axis, Flow, Histogram, ResponseParts, Statistics, bin_name
from hepbayes.histogram.roounfold import as_response

__all__ = [
    "MAX_BINS",
    "Axis",
    "Flow",
    "Histogram",
    "ResponseParts",
    "Statistics",
    "align",
    "as_histogram",
    "as_response",
    "bin_name",
    "check_size",
    "edges_per_axis",
    "from_contents",
    "same_bins",
    "with_edges",
]
