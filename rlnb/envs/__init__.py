"""Single envs: the monitor, the checker, the old gym adapter, Atari wrappers and toys. Nothing here imports torch."""
