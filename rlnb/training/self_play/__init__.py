"""Two-player games as one-player envs, whose opponents are earlier copies of the learner."""
