"""Many runs and what they add up to: seeds, statistics, tuning, and the backends that do the runs."""
