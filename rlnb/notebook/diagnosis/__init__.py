"""`rlnb.diagnose`: probing an env, the report, and trying its fixes."""
