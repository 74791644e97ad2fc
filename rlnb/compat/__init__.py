"""Compatibility with Stable-Baselines3 (SB3): its import paths and its saved files."""
