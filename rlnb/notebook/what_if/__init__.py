"""`rlnb.what_if`: sliders that train again."""
