"""Replaying a record on the CPU, in precompiled kernels."""
