"""Reading the files that SB3 saves, without importing SB3 and without running code from them."""
