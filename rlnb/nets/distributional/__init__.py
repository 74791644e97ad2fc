"""Networks that estimate the quantiles of the return rather than its mean: QRDQN's and TQC's."""
