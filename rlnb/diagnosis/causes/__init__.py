"""One file for each cause: the reasoning, the threshold, and a `check` that gives a finding or None."""
