"""What the defaults must reach in an ensemble."""

LOWEST, HIGHEST = 0.62, 0.76  # the coverage of ±1σ
MOST_BIAS = 0.3  # of a fit, in σ
