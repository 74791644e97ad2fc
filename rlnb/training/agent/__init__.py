"""`BaseAlgorithm`, one file for each of its jobs. base.py puts them together."""
