"""CrossQ's networks, and the batch renormalisation in them."""
