"""One env at a time. Nothing here imports torch."""
