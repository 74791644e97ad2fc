"""`rlnb.inspect_normalizer` and `rlnb.plot_normalizer`: views of the statistics of a `VecNormalize`."""
