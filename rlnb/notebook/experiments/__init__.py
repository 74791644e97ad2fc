"""`rlnb.compare` and `rlnb.tune`, with their live view and plots. `rlnb.experiments` does the training."""
