"""Replaying a record on a GPU, as CUDA graphs."""
