"""The policies of MaskablePPO and RecurrentPPO."""
