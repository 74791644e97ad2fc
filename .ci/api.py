"""Write docs/api.md and rlnb/__init__.pyi from the table of public names and the code: python .ci/api.py"""

import inspect
import re
import textwrap
from enum import Enum
from pathlib import Path
from typing import Any

import rlnb
from rlnb.compat.public_names import HOMES, SYNONYMS

ROOT = Path(__file__).resolve().parent.parent
INTRODUCTION = """\
# API reference

Every public name, by task. Each is imported from `rlnb`, and those that SB3 has are also at
[SB3's import paths](from-sb3.md). `help(rlnb.PPO)`, or Shift-Tab in a notebook, describes the arguments.
`python .ci/api.py` makes this page from the code.
"""
# A heading -> its page, and its modules or packages. A name goes under the longest of these that holds it.
TASKS = {
    "Make or load an agent": ("algorithms.md", "algorithms.presets algorithms.loading algorithms.ppo algorithms"),
    "Train, act and evaluate": (
        "training.md",
        "notebook.dashboard.train training.agent.base training.run training.evaluation training.imitation.imitate",
    ),
    "Watch, plot and compare": ("plots.md", "notebook.player.player notebook"),
    "Export": ("export.md", "exporting notebook.export_panel.export_panel"),
    "Make and check envs": (
        "environments.md",
        "vec.make vec.dummy vec.remote.subproc vec.remote.ray_vec_env envs.checker envs.monitor training.self_play "
        "vec.compiled.make",
    ),
    "Normalise and wrap vec envs": ("environments.md", "vec envs.make"),
    "Callbacks": ("training.md", "training.callbacks.base training.callbacks.periodic training.callbacks.stopping"),
    "Schedules, noise and seeds": ("training.md", "schedules nets.noise seeding training.replay_storage"),
    "Buffers": ("replay.md", "buffers"),
    "Policies and networks": ("algorithms.md", "nets"),
    "Write an algorithm": ("algorithms.md", "training spaces"),
    "Logs": ("plots.md", "metrics"),
    "Atari and toy envs": ("environments.md", "envs vec.atari"),
    "Errors, and the machine": ("troubleshooting.md", "errors commands devices"),
    "Other libraries": ("other-libraries.md", "interop compat.rllib"),
    "Other names that SB3's programs use": ("from-sb3.md", "sb3_aliases"),
}
# Users call these classes' methods, and not only their constructors.
WITH_METHODS = ("BaseAlgorithm", "OffPolicyAlgorithm", "Run", "Results", "Diagnosis", "VecEnv", "VecNormalize")
# rlnb makes these, so their constructors' arguments are private.
RETURNED = ("Run", "Results", "Diagnosis")


def heading_of(module: str) -> str:
    places = {place: heading for heading, (_, places) in TASKS.items() for place in places.split()}
    if heading := places.get(module) or places.get(module.partition(".")[0]):
        return heading
    raise LookupError(f"rlnb.{module} has public names, but no place in TASKS in .ci/api.py. Give it one.")


def summary(thing: Any) -> str:
    """The first paragraph of its own docstring. A named tuple's automatic one says nothing."""
    text = " ".join((thing.__doc__ or "").split("\n\n")[0].split())
    return "" if re.fullmatch(r"\w+\(.*\)", text) else text


def shown(default: Any) -> str:
    if isinstance(default, str):
        return f'"{default}"'
    return default.__name__ if inspect.isclass(default) or inspect.isfunction(default) else str(default)


def arguments(thing: Any) -> str:
    if isinstance(thing, property) or (inspect.isclass(thing) and issubclass(thing, Exception | Enum)):
        return ""
    words: list[str] = []
    for each in inspect.signature(thing).parameters.values():
        if each.kind is each.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        words.append(stars + each.name + ("" if each.default is each.empty else f"={shown(each.default)}"))
    return f"({', '.join(word for word in words if word != 'self')})"


def entry(name: str, thing: Any, in_full: bool, indent: str = "") -> str:
    text, call = summary(thing), "" if name in RETURNED else arguments(thing)
    if not text and inspect.isclass(thing) and (base := thing.__base__.__name__) in rlnb.__all__:
        text = f"A subclass of `{base}`."
    line = f"{indent}- **`{name}`**" + (f"`{call}`" if call else "")
    rest = inspect.cleandoc(thing.__doc__ or "").partition("\n\n")[2] if in_full else ""
    more = textwrap.indent(f"\n\n{rest}\n", indent + " " * 8) if rest else ""
    return (f"{line}<br>\n{indent}  {text}" if text else line) + more + "\n" * in_full


def entries(name: str, in_full: bool) -> list[str]:
    thing = getattr(rlnb, name)
    # What it inherits from a private class is found nowhere else.
    private = [base for base in getattr(thing, "__mro__", ()) if base.__name__ not in rlnb.__all__]
    owners = [thing, *filter(is_defined_here, private)] if name in WITH_METHODS else []
    members = {key: getattr(thing, key) for owner in owners for key in vars(owner) if key[0] != "_"}
    calls = {key: value for key, value in members.items() if inspect.isroutine(value) or isinstance(value, property)}
    return [entry(name, thing, in_full), *(entry(f".{key}", value, in_full, "    ") for key, value in calls.items())]


def is_defined_here(thing: Any) -> bool:
    return (inspect.isclass(thing) or inspect.isfunction(thing)) and thing.__module__.startswith("rlnb.")


def reference(in_full: bool = False) -> str:
    """The site shows each whole docstring, and the page in the repository its first paragraph."""
    sections = [INTRODUCTION]
    for heading, (page, places) in TASKS.items():
        first = places.split()
        modules = [module for module in HOMES if heading_of(module) == heading]
        modules.sort(key=lambda module: first.index(module if module in first else module.partition(".")[0]))
        things = {name: getattr(rlnb, name) for module in modules for name in HOMES[module].split()}
        lines = [line for name, thing in things.items() if is_defined_here(thing) for line in entries(name, in_full)]
        lines += [f"- **`{name}`** is another name for `{same}`." for name, same in SYNONYMS.items() if same in things]
        constants = {name: thing for name, thing in things.items() if isinstance(thing, int | str)}
        types = [name for name, thing in things.items() if not is_defined_here(thing) and name not in constants]
        if constants:
            lines.append(
                "- Constants: " + ", ".join(f"**`{key}`** = `{shown(each)}`" for key, each in constants.items())
            )
        if types:
            lines.append("- Types, for annotations: " + ", ".join(f"**`{name}`**" for name in types))
        sections.append("\n".join([f"## {heading}\n\nSee [{page}]({page}).\n", *lines, ""]))
    return "\n".join(sections)


def stub() -> str:
    """`rlnb` imports its names on first use, where no editor or type checker can see them."""
    lines = [
        "# Made by .ci/api.py from compat/public_names.py, for editors and type checkers.",
        "# ruff: noqa: E501, I001",
        "",
    ]
    for module, names in {**HOMES, "version": "__version__"}.items():
        lines += [f"from rlnb.{module} import {name} as {name}" for name in names.split()]
    lines += ["", *(f"{name} = {same}" for name, same in SYNONYMS.items()), ""]
    return "\n".join(lines)


FILES = {"docs/api.md": reference, "rlnb/__init__.pyi": stub}

if __name__ == "__main__":
    for path, make in FILES.items():
        (ROOT / path).write_text(make(), encoding="utf-8")
