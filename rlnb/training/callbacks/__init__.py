"""Callbacks: their base class, periodic ones such as evaluation, and those that stop a run."""
