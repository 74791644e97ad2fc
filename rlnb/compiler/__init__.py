"""Compiles the methods of a Python object to machine code, from their source. See docs/architecture.md."""
