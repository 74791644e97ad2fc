"""Stable-Baselines3's import paths, served from one table."""
