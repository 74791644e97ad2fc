"""The `rlnb` command. A subcommand is a parser with a function `run`, which returns the exit code."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from rlnb.errors import UsageError
from rlnb.version import __version__


def _doctor(_: argparse.Namespace) -> int:
    from rlnb.commands.doctor import doctor

    return 0 if doctor() else 1


def _lab(parsed: argparse.Namespace) -> int:
    from rlnb.commands import lab

    folder = (parsed.folder or lab.usual_folder()).expanduser().absolute()
    print(lab.report(folder, lab.copy_course(folder)))
    return 0 if parsed.copy_only else lab.open_jupyterlab(folder, parsed.for_jupyterlab)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rlnb", description="Reinforcement learning for Jupyter.")
    parser.add_argument("--version", action="version", version=f"rlnb {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    commands.add_parser("doctor", help="print versions and check that this machine works").set_defaults(run=_doctor)
    lab = commands.add_parser(
        "lab",
        help="copy the course to a folder and open JupyterLab there",
        usage="rlnb lab [folder] [--copy-only] [-- JUPYTERLAB ARGUMENTS]",
        description="Copy the course and open JupyterLab on it. A file that is already there is never written over.",
    )
    lab.add_argument("folder", nargs="?", type=Path, help="by default rlnb-course, or the one that you are in")
    lab.add_argument("--copy-only", action="store_true", help="do not open JupyterLab")
    lab.set_defaults(run=_lab)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    words, parser = list(sys.argv[1:] if arguments is None else arguments), _parser()
    # Without the `--`, the 9000 of `--port 9000` could not be told from a folder.
    split = words.index("--") if "--" in words else len(words)
    parsed, unknown = parser.parse_known_args(words[:split])
    parsed.for_jupyterlab = words[split + 1 :]
    opens_jupyterlab = parsed.run is _lab and not parsed.copy_only
    if unknown or (parsed.for_jupyterlab and not opens_jupyterlab):
        hint = ". JupyterLab's go after --, as in: rlnb lab -- --port=9000" if opens_jupyterlab else ""
        parser.error(f"unrecognized arguments: {' '.join(unknown or parsed.for_jupyterlab)}{hint}")
    try:
        return parsed.run(parsed)
    except UsageError as error:
        print(f"rlnb: {error}", file=sys.stderr)
        return 1
