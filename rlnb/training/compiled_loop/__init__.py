"""Many steps in one call, for a compiled env and the fused engine. It gives the very results of the Python loop."""
