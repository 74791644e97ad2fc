"""The way back to SB3."""
