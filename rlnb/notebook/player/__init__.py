"""`rlnb.play`: the widget that steps an env. `player.py` describes how a key press reaches the env."""
