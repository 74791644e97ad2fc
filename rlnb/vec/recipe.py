"""A vec env's recipe is its id, arguments and wrappers as plain data. A checkpoint uses it to rebuild the env."""

from contextlib import suppress
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb.envs.atari import AtariWrapper
from rlnb.envs.make import counts_as, is_wrapped
from rlnb.envs.monitor import Monitor
from rlnb.envs.names import as_data
from rlnb.envs.settings import digests
from rlnb.errors import UsageError, notice
from rlnb.spaces import leaves
from rlnb.vec.base import VecEnv, layers
from rlnb.vec.cautions import envs_have
from rlnb.vec.dummy import DummyVecEnv
from rlnb.vec.make import make_vec_env
from rlnb.vec.transforms import vec_transforms
from rlnb.vec.wrappers.normalize import VecNormalize
from rlnb.vec.wrappers.observations import VecExtractDictObs, VecFrameStack
from rlnb.vec.wrappers.transpose import VecTransposeImage, has_channels_last

Recipe = dict[str, Any]
# The only wrappers that a checkpoint may name. They have no side effects, and no state that training depends on.
_GYMNASIUM_WRAPPERS = (
    "AtariPreprocessing ClipAction ClipReward FilterObservation FlattenObservation FrameStackObservation "
    "GrayscaleObservation RescaleAction RescaleObservation ReshapeObservation ResizeObservation TimeAwareObservation"
)
WRAPPERS: dict[str, Any] = {"AtariWrapper": AtariWrapper} | {
    n: getattr(gym.wrappers, n) for n in _GYMNASIUM_WRAPPERS.split()
}
_VEC_WRAPPERS: dict[Any, tuple[str, ...]] = {
    VecExtractDictObs: ("key",),
    VecFrameStack: ("n_stack", "channels_order"),
    VecNormalize: (),
    VecTransposeImage: ("skip",),
}
_VEC_CLASSES = {cls.__name__: cls for cls in _VEC_WRAPPERS}
_NAMES = ("observation_names", "action_names")
_PASSIVE_WRAPPERS = {
    "Monitor",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "VecCheckNan",
    "VecMonitor",
    "VecVideoRecorder",
}


def recipe_of(env: VecEnv) -> Recipe:
    """Wrappers are listed from the inside out, each as [name, arguments]. None stands for arguments not known."""
    *outer, core = layers(env)
    spec: Any = None
    with suppress(Exception):  # A user's own vec env may not support get_attr.
        spec = core.get_attr("spec", [0])[0]
    arguments = getattr(spec, "kwargs", None) or getattr(core, "_env_kwargs", {})
    if getattr(spec, "max_episode_steps", None) is not None:
        arguments = arguments | {"max_episode_steps": spec.max_episode_steps}
    wrappers = [(each.name, each.entry_point, each.kwargs) for each in getattr(spec, "additional_wrappers", ())]
    if any(name == "AtariWrapper" for name, _, _ in wrappers):
        wrappers = [each for each in wrappers if each[0] == "AtariWrapper" or not each[1].startswith("rlnb.envs.atari")]
    transposed = [each for each in outer if counts_as(each, VecTransposeImage) and not each.skip]
    return {
        "id": getattr(spec, "id", None),
        "arguments": {name: value for name, value in arguments.items() if _is_data(value) and name != "render_mode"},
        "other_arguments": [name for name, value in arguments.items() if not _is_data(value)],
        "settings": _settings(core) if spec is not None else None,
        "wrappers": [
            [name, given if _is_data(given) and home.startswith(("gymnasium.", "rlnb.")) else None]
            for name, home, given in wrappers
            if name not in _PASSIVE_WRAPPERS
        ],
        "vec_wrappers": [
            [type(each).__name__, arguments_of(each)]
            for each in outer[::-1]
            if type(each).__name__ not in _PASSIVE_WRAPPERS
        ],
        "transforms": vec_transforms(env),
        "names": {name: as_data(core.get_attr(name, [0])[0]) for name in _NAMES if envs_have(core, name)},
        "channels_last": [
            p for each in transposed for p, leaf in leaves(each.venv.observation_space) if has_channels_last(leaf)
        ],
    }


def _settings(core: Any, scalars_only: bool = False) -> dict[str, int] | None:
    """None where the envs are in another process."""
    return digests(core.envs[0].unwrapped, scalars_only) if getattr(core, "envs", None) else None


def with_current_settings(recipe: Recipe | None, env: VecEnv) -> Recipe | None:
    """Only scalars are read again, because stepping an env changes its lists and arrays in place."""
    if recipe is None or recipe.get("settings") is None:
        return recipe
    return recipe | {"settings": recipe["settings"] | (_settings(layers(env)[-1], scalars_only=True) or {})}


def arguments_of(wrapper: Any) -> dict[str, Any] | None:
    cls = type(wrapper)
    if cls.__module__.startswith("stable_baselines3."):
        cls = next((ours for ours in _VEC_WRAPPERS if ours.__name__ == cls.__name__), cls)
        if cls is VecFrameStack:
            return {"n_stack": wrapper.stacked_obs.n_stack, "channels_order": _sb3_order(wrapper.stacked_obs)}
    names = _VEC_WRAPPERS.get(cls)
    return None if names is None else {name: getattr(wrapper, name) for name in names}


def _sb3_order(stacker: Any) -> Any:
    if parts := getattr(stacker, "sub_stacked_observations", None):
        return {key: _sb3_order(part) for key, part in parts.items()}
    return "first" if stacker.channels_first else "last"


def _is_data(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_data(item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return len(value) <= 10_000 and all(map(_is_data, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf" and value.size <= 10_000
    return value is None or type(value) in (bool, int, float, str)


def _why_not_rebuildable(recipe: Recipe | None) -> str | None:
    if recipe is None or recipe["id"] is None:
        return "its file does not name a registered env"
    if recipe["id"] not in gym.registry:
        return f"{recipe['id']!r} is not registered here; importing its package may do that"
    if recipe["other_arguments"]:
        return f"the env's argument {recipe['other_arguments'][0]} could not be stored"
    known = {*WRAPPERS, *_VEC_CLASSES}
    for name, arguments in recipe["wrappers"] + recipe["vec_wrappers"]:
        if arguments is None or name not in known:
            return f"its env had the wrapper {name}, which a file cannot hold"
    return None


def remake(recipe: Recipe | None, n_envs: int, statistics: VecNormalize | None, seed: int) -> VecEnv:
    if (reason := _why_not_rebuildable(recipe)) or recipe is None:
        raise UsageError(
            f"This model has no env, and cannot make one: {reason}. Load it with env=..., or call set_env."
        )

    wrap = partial(_wrapped, recipe["wrappers"])
    env = make_vec_env(recipe["id"], n_envs, seed, wrapper_class=wrap, env_kwargs=recipe["arguments"])
    _tell_of_lost_settings(recipe, _settings(env) or {})
    for name, arguments in recipe["vec_wrappers"]:
        if name != "VecNormalize":
            env = _VEC_CLASSES[name](env, **arguments)
        elif statistics is not None:
            env = statistics._copy_around(env)
    return env


def _wrapped(wrappers: list[Any], env: gym.Env) -> gym.Env:
    for name, arguments in wrappers:
        env = WRAPPERS[name](env, **arguments)
    return env


def _tell_of_lost_settings(recipe: Recipe, now: dict[str, int]) -> None:
    made = f"The model has made {recipe['id']} again from its id and arguments"
    fix = "To use an env that you have configured, load the model with env=..., or call set_env."
    if (then := recipe.get("settings")) is None:
        if not str(gym.registry[recipe["id"]].entry_point).startswith(("gymnasium.", "ale_py.", "rlnb.")):
            notice(f"{made}, without anything that was set on the env after it was made. {fix}")
    elif changed := [name for name in then if then[name] != now.get(name)]:
        notice(f"{made}, and it differs from the env of training in: {', '.join(changed)}. {fix}")


def with_missing_wrappers(env: VecEnv, recipe: Recipe) -> VecEnv:
    """`env` in those of the recipe's wrappers that it lacks and that can be made, except the normaliser."""
    own = recipe_of(env)

    def missing(kind: str, known: Any) -> list[Any]:
        wanted = {*known} - {"VecNormalize", *(name for name, _ in own[kind])}
        return [[name, given] for name, given in recipe[kind] if name in wanted and given is not None]

    if (wrappers := missing("wrappers", WRAPPERS)) and isinstance(env, DummyVecEnv):
        # The monitor goes inside, since the wrappers may clip rewards or end episodes early.
        singles, bare = [each if is_wrapped(each, Monitor) else Monitor(each) for each in env.envs], env
        env = DummyVecEnv([partial(_wrapped, wrappers, each) for each in singles])
        env._seeds, env._options, env._was_seeded = bare._seeds, bare._options, bare._was_seeded
        bare._reset_seeds()
        bare._reset_options()
    for name, arguments in missing("vec_wrappers", _VEC_CLASSES):
        env = _VEC_CLASSES[name](env, **arguments)
    return env


def under_statistics(env: VecEnv, statistics: VecNormalize) -> VecEnv:
    """Wrap `env` in a copy of the normaliser, inside any wrappers that were outside it in training."""
    arguments = arguments_of(env)
    may_transpose = not statistics._fits(env.observation_space) and has_channels_last(env.observation_space)
    if may_transpose and statistics._fits((transposed := VecTransposeImage(env)).observation_space):
        return statistics._copy_around(transposed)
    if statistics._fits(env.observation_space) or arguments is None:
        return statistics._copy_around(env)
    inner = under_statistics(env.venv, statistics)  # type: ignore[attr-defined]
    return _VEC_CLASSES[type(env).__name__](inner, **arguments)


def tell_of_moved_names(saved: Recipe | None, now: Recipe) -> None:
    """The spaces still match where two buttons or inputs have changed places, and only the names show it."""
    for kind, then in (saved or {}).get("names", {}).items():
        if None not in (then, found := now["names"].get(kind)) and then != found:
            notice(
                f"The model was trained with the {kind} {then}, and this env has {found}. It knows them only by their "
                "places, so keep their order and meaning."
            )


def differences(saved: Recipe | None, now: Recipe) -> list[str]:
    """Phrases such as "extra_buttons=False then, extra_buttons=True now"."""
    if saved is None:
        return []

    def described(recipe: Recipe) -> dict[str, str]:
        facts = {name: f"{name}={value!r}" for name, value in recipe["arguments"].items()}
        for name, arguments in recipe["wrappers"] + recipe["vec_wrappers"]:
            if name not in ("VecNormalize", "VecTransposeImage"):
                facts[name] = (
                    f"{name}({', '.join(f'{k}={v!r}' for k, v in (arguments or {}).items() if v is not None)})"
                )
        facts |= {kind: f"{kind}={names}" for kind, names in recipe.get("names", {}).items() if "names" in saved}
        return ({} if recipe["id"] is None else {"id": repr(recipe["id"])}) | facts

    before, after = described(saved), described(now)
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    return [f"{before.get(name, f'no {name}')} then, {after.get(name, f'no {name}')} now" for name in changed]
