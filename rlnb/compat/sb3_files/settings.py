"""Converting the classes, schedules and noise in an SB3 file from unpickled records to rlnb's serialized forms."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from rlnb.compat.sb3_files.safe_unpickle import Record, rebuild_allowed

_SB3 = ("stable_baselines3", "torchy_baselines", "sb3_contrib")
_FAMILIES = {"dqn": "DQN", "sac": "SAC", "td3": "TD3", "ppo": "ActorCritic", "a2c": "ActorCritic"}
_FAMILIES |= {"qrdqn": "QRDQN", "tqc": "TQC", "crossq": "CrossQ"}
_POLICIES = {
    "PPOPolicy": "{}Policy",
    "MlpPolicy": "{}Policy",
    "CnnPolicy": "{}CnnPolicy",
    "MultiInputPolicy": "MultiInput{}Policy",
}
_BUFFERS = {"DictReplayBuffer": "ReplayBuffer", "DictRolloutBuffer": "RolloutBuffer"}
_BUFFERS |= dict.fromkeys(["MaskableRolloutBuffer", "MaskableDictRolloutBuffer"], "RolloutBuffer")
# The placeholder for a function, which an SB3 file holds only as bytecode.
BYTECODE = {"@": "omitted", "repr": "a function"}
# The function in which SB3 wraps a number is small, so a larger pickle is not searched for it.
_MOST_PARTS = 50


def as_setting(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: as_setting(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(as_setting, value))
    if isinstance(value, type) and issubclass(value, Record):
        return _class(value.module, value.name)
    if not isinstance(value, Record):
        return value
    if value.module.startswith("cloudpickle"):
        return _by_value(value)
    fields = rebuild_allowed(value.state) if isinstance(value.state, dict) else {}
    match value.name if value.module.startswith(_SB3) else None:
        case "TrainFreq":
            return as_setting(value.args)
        case "TrainFrequencyUnit" | "GoalSelectionStrategy":
            return value.args[0] if isinstance(value.args[0], str) else ("future", "final", "episode")[value.args[0]]
        case "FloatSchedule":
            return as_setting(fields["value_schedule"])
        case "ConstantSchedule":
            return fields["val"]
        case "LinearSchedule":
            return {"@": "linear", **fields}
        case "VectorizedActionNoise":
            return as_setting(fields["_base_noise"])
        case "NormalActionNoise" | "OrnsteinUhlenbeckActionNoise":
            names = {"_mu": "mean", "_sigma": "sigma", "_theta": "theta", "_dt": "dt", "initial_noise": "initial_noise"}
            return {
                "@": "noise",
                "kind": value.name,
                "arguments": {names[k]: v for k, v in fields.items() if k in names},
            }
    return {"@": "omitted", "repr": repr(value)}


def _class(module: str, name: str) -> dict[str, str]:
    package, family, *_ = [*module.split("."), ""]
    if package in _SB3:
        name = _POLICIES[name].format(_FAMILIES[family]) if name in _POLICIES else _BUFFERS.get(name, name)
    return {
        "@": "class",
        "module": "rlnb" if package in _SB3 else "torch" if package == "torch" else module,
        "name": name,
    }


def _by_value(record: Record) -> Any:
    """cloudpickle stores a script's own classes and functions by value. A class is looked up by its name."""
    if record.name == "_rehydrate_skeleton_class":
        return as_setting(record.args[0])
    if record.name == "_make_skeleton_class":
        return _class(record.args[3].get("__module__", "__main__"), record.args[1])
    # SB3 before 2.7 wraps even a plain number in a function of its own, where it is the only float.
    if len(record.made) > _MOST_PARTS:
        return BYTECODE
    atoms = list(islice(_atoms([(each.args, each.state) for each in record.made]), 100 * _MOST_PARTS))
    files = {atom.replace("\\", "/") for atom in atoms if isinstance(atom, str) and atom.endswith((".py", ">"))}
    sources = {file for file in files if "/" in file or file.startswith(("<ipython", "<string", "<stdin"))}
    numbers = {atom for atom in atoms if isinstance(atom, float)}
    if len(numbers) == 1 and "val" in atoms and sources and all(file.endswith("3/common/utils.py") for file in sources):
        return numbers.pop()
    return BYTECODE


def _atoms(value: Any) -> Iterator[Any]:
    """Every container yields too, so that a limit on the atoms is one on the work."""
    yield value if isinstance(value, str | float) else None
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _atoms(item)
