"""`compare` and `tune` without their widgets: running jobs on a backend, storing them, and their statistics."""
