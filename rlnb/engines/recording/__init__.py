"""Running a torch function once to learn its tensor operations, and the Python state that they depend on."""
