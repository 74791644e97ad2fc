"""The `rlnb` command. A subcommand is a parser with a function `run`, which returns the exit code."""

import argparse
from collections.abc import Sequence

from rlnb.version import __version__


def _doctor(_: argparse.Namespace) -> int:
    from rlnb.commands.doctor import doctor

    return 0 if doctor() else 1


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="rlnb", description="Reinforcement learning for Jupyter.")
    parser.add_argument("--version", action="version", version=f"rlnb {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    commands.add_parser("doctor", help="print versions and check that this machine works").set_defaults(run=_doctor)
    parsed = parser.parse_args(arguments)
    return parsed.run(parsed)
