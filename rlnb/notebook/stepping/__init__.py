"""Stepping and rendering an env for a widget or a recording, without affecting training."""
