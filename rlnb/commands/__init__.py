"""The `rlnb` command and its subcommands."""
