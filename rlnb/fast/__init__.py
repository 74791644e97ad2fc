"""The fused CPU engine. The library works without it, and the torch losses are its specification."""
