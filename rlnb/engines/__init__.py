"""How the torch code of an algorithm is run: eagerly, or recorded once and replayed."""
