"""`python -m rlnb` is the `rlnb` command."""

import sys

from rlnb.commands.main import main

if __name__ == "__main__":
    sys.exit(main())
