"""Reading the RL Baselines3 Zoo's YAML files. The zoo evaluates their strings as Python, and here they are parsed."""

import ast
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch
import yaml

from rlnb.errors import MissingFileError, UsageError, notice, suggest

_ALGORITHMS = {"ppo_lstm": "RecurrentPPO", "ppo_mask": "MaskablePPO"} | {
    name.lower(): name for name in "PPO A2C DQN SAC TD3 DDPG TQC QRDQN CrossQ".split()
}
# The classes that a file may name, beside torch's activations and optimisers.
_CLASSES = "RMSpropTFLike HerReplayBuffer PrioritizedReplayBuffer NatureCNN FlattenExtractor CombinedExtractor".split()


class CannotHonour(Exception):
    """The message says why, of one entry."""


class _Loader(yaml.SafeLoader):
    """A trained agent's config.yml has Python tags."""

    def python_object(self, tag: str, node: Any) -> Any:
        if tag == "object/apply:collections.OrderedDict":
            return dict(*self.construct_sequence(node, deep=True))
        if tag == "tuple":
            return tuple(self.construct_sequence(node, deep=True))
        return tag.removeprefix("name:") if tag.startswith("name:") else CannotHonour(f"it is the Python {tag}")


_Loader.add_multi_constructor("tag:yaml.org,2002:python/", _Loader.python_object)


def read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise MissingFileError(f"There is no file {str(path)!r}. Give one of the zoo's, such as hyperparams/ppo.yml.")
    try:
        content = yaml.load(path.read_bytes(), _Loader)
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise UsageError(f"{str(path)!r} is not valid YAML: {error}") from None
    if not isinstance(content, dict) or not all(isinstance(key, str) for key in content):
        raise UsageError(f"{str(path)!r} holds no settings. It needs lines such as `n_timesteps: 100000`.")
    return content


def _run_arguments(path: Path) -> dict[str, Any]:
    """The zoo writes its command line beside a trained agent's config.yml."""
    beside = path.with_name("args.yml")
    return read(beside) if path.stem == "config" and beside.is_file() else {}


def env_of(path: Path) -> str:
    env = _run_arguments(path).get("env", path.resolve().parent.name)
    if not isinstance(env, str) or env not in gym.registry:
        raise UsageError(f"{str(path)!r} names no registered env. Give one: preset(env, zoo={str(path)!r}).")
    return env


def algorithm_of(path: Path) -> str:
    """The zoo names its files and folders after the algorithm."""
    for name in (_run_arguments(path).get("algo"), path.stem, *path.resolve().parts[-2:-5:-1]):
        if str(name).lower() in _ALGORITHMS:
            return _ALGORITHMS[str(name).lower()]
    raise UsageError(f"{str(path)!r} does not say which of rlnb's algorithms it is for. Give one: algo='PPO'.")


def entries_for(path: Path, env: Any) -> dict[str, Any]:
    content = read(path)
    if not all(isinstance(each, dict | None) for each in content.values()):
        return {key: _run_arguments(path).get(key) for key in ["env_kwargs"] if _run_arguments(path).get(key)} | content
    name = env if isinstance(env, str) else getattr(env, "__name__", "")
    is_atari = name.startswith("ALE/") or "NoFrameskip" in name
    versions = sorted(key for key in content if key.partition("-v")[0].lower() == name.partition("-v")[0].lower())
    for key in (name, *versions[::-1], *["atari"] * is_atari, "default"):
        if key in content:
            if key != name and key in versions:
                notice(f"{path.name} has no entry for {name}, so that for {key} is used.")
            return dict(content[key] or {})
    raise UsageError(f"{str(path)!r} has no entry for {name!r}. {suggest(name, content)}")


def parsed(value: Any) -> Any:
    """Data, from a value that may be a Python expression such as "dict(activation_fn=nn.ReLU)"."""
    if isinstance(value, CannotHonour):
        raise value
    if isinstance(value, dict):
        return {key: _inner(key, each) for key, each in value.items()}
    try:
        return _value(ast.parse(value.strip(), mode="eval").body) if isinstance(value, str) else value
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise CannotHonour(f"{value!r:.100} is not plain data") from None


def _inner(key: Any, value: Any) -> Any:
    is_text = isinstance(value, str) and not str(key).endswith(("_fn", "_class"))
    return number(value) if is_text else parsed(value)


def number(value: Any) -> Any:
    """YAML reads 3e-4 as text."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords) if all(each.arg for each in keywords):
            return {each.arg: _value(each.value) for each in keywords}
        case ast.Dict(keys=keys, values=values):
            return {ast.literal_eval(key): _value(each) for key, each in zip(keys, values, strict=True)}  # type: ignore[arg-type]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return (list if isinstance(node, ast.List) else tuple)(map(_value, items))
        case ast.Name() | ast.Attribute():
            return _class(ast.unparse(node))
    return ast.literal_eval(node)


def _class(dotted: str) -> type:
    *modules, name = dotted.split(".")
    if name in _CLASSES:
        return getattr(import_module("rlnb"), name)
    if "nn" in modules and name in torch.nn.modules.activation.__all__:
        return getattr(torch.nn, name)
    if "optim" in modules and isinstance(found := getattr(torch.optim, name, None), type):
        return found
    raise CannotHonour(f"rlnb has no {dotted}")
