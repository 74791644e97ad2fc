"""The numba kernels. They are a fixed set, so a new loss or network compiles nothing."""
