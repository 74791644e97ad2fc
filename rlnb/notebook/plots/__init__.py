"""Outputs that need no widget: learning curves, policy maps and episode recordings."""
