"""One file for each algorithm: its idea, its loss, its hyperparameters and its update."""
