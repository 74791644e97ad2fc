"""`rlnb.train` and its live dashboard."""
