"""What `rlnb.diagnose` concludes from a run, without the probing and the display."""
