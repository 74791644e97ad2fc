"""Python's and NumPy's functions, written in the Python that the compiler takes. They are compiled, and never run."""
