"""Feature extractors, distributions and policies: ordinary torch modules."""
