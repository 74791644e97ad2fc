"""The vec env that runs its envs' own `step` and `reset` as machine code."""
