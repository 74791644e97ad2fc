"""Vec envs and their wrappers. Nothing here imports torch."""
