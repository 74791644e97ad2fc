"""The processes behind `SubprocVecEnv`: starting them, talking to them, and saying what became of them."""
