"""Hyperparameters are declared once, as annotated class attributes:

    gamma: Fraction = 0.99

That line makes a constructor argument that shows in Shift-Tab, an attribute that is checked whenever it is set,
and an entry in the checkpoint. It works the same in a subclass written in a notebook cell.
"""

import inspect
import sys
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, get_args, get_origin

from rlnb.checks import Check, Flag, Keywords
from rlnb.errors import UnknownArgumentError, UsageError, nearest, suggest

# Marks a hyperparameter that shapes the model, and so cannot change once it is built.
FIXED = "fixed"
# Marks one that SB3 lacks. It is given by name only, so that SB3's arguments keep their places.
BY_NAME = "by name"
FixedFlag = Annotated[Flag, FIXED]
FixedKeywords = Annotated[Keywords, FIXED]
# What papers and other libraries call them. Spelling alone would not find these.
_OTHER_NAMES = {
    "lr": "learning_rate",
    "discount": "gamma",
    "discount_factor": "gamma",
    "lam": "gae_lambda",
    "clip_ratio": "clip_range",
    "clip_coef": "clip_range",
    "eps_clip": "clip_range",
    "noptepochs": "n_epochs",
    "random_state": "seed",
    "alpha": "ent_coef",
    "polyak": "tau",
    "epsilon": "exploration_final_eps",
    "replay_size": "buffer_size",
}


@dataclass(frozen=True)
class Declaration:
    hint: Any
    check: Check | None = None
    fixed: bool = False
    by_name: bool = False


def _declarations(cls: type) -> dict[str, Declaration]:
    """Those in this class's own body: public, annotated, with a default, and no ClassVar."""
    found = {}
    for name, hint in inspect.get_annotations(cls).items():
        if name.startswith("_") or name not in vars(cls):
            continue
        if isinstance(hint, str):
            hint = _evaluated(hint, cls)
        if get_origin(hint) is Annotated:
            plain, check, *marks = get_args(hint)
            found[name] = Declaration(plain, check if callable(check) else None, FIXED in marks, BY_NAME in marks)
        elif ClassVar not in (hint, get_origin(hint)):
            found[name] = Declaration(hint)
    return found


def _evaluated(hint: str, cls: type) -> Any:
    try:
        return eval(hint, vars(sys.modules[cls.__module__]))
    except (NameError, KeyError):
        return hint


class HasHyperparameters:
    """The direct subclass declares the hyperparameters that every algorithm has, and they come last in signatures."""

    _declared: ClassVar[dict[str, Declaration]] = {}
    _signature: ClassVar[inspect.Signature]
    # Hyperparameters of a base class that this algorithm does not have.
    _not_inherited: ClassVar[tuple[str, ...]] = ()
    _built = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        common, *specific = (c for c in reversed(cls.__mro__) if HasHyperparameters in c.__mro__[1:])
        cls._declared = {name: d for c in (*specific, common) for name, d in _declarations(c).items()}
        cls._declared = {name: d for name, d in cls._declared.items() if name not in cls._not_inherited}
        plain, named = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
        parameters = [
            *(inspect.Parameter(name, plain) for name in ("self", "policy", "env")),
            *(
                inspect.Parameter(name, named if d.by_name else plain, default=getattr(cls, name), annotation=d.hint)
                for name, d in cls._declared.items()
            ),
            *(inspect.Parameter(name, plain, default="auto", annotation=str) for name in ("device", "engine")),
        ]
        cls._signature = inspect.Signature(sorted(parameters, key=lambda parameter: parameter.kind))
        inherited = cls.__init__
        if "__init__" not in vars(cls) and getattr(inherited, "__module__", "").startswith("rlnb."):

            def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
                super(cls, self).__init__(*args, **kwargs)

            __init__.__signature__ = cls._signature  # type: ignore[attr-defined]
            cls.__init__ = __init__  # type: ignore[method-assign]

    def _take_arguments(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Check and set the hyperparameters, and return the other arguments."""
        self._refuse_unknown(kwargs)
        try:
            bound = self._signature.bind(self, *args, **kwargs)
        except TypeError as error:
            name = type(self).__name__
            raise UnknownArgumentError(f"{name}: {error}. Call it as {name}('MlpPolicy', env, ...).") from None
        bound.apply_defaults()
        for name in self._declared:
            setattr(self, name, bound.arguments.pop(name))
        return bound.arguments

    @classmethod
    def _refuse_unknown(cls, names: Any) -> None:
        known = list(cls._signature.parameters)[1:]
        for name in names:
            if name not in known:
                hint = cls._belongs_elsewhere(name) or suggest(_OTHER_NAMES.get(name, name), known)
                raise UnknownArgumentError(f"{cls.__name__} has no argument {name!r}. {hint}")

    @classmethod
    def _belongs_elsewhere(cls, name: str) -> str | None:
        return None

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._declared}

    def _changed_settings(self) -> dict[str, Any]:
        """Those that differ from the class's defaults."""
        changed = {}
        for name, value in self._settings().items():
            check, default = self._declared[name].check, getattr(type(self), name)
            if repr(value) != repr(default if check is None else check(name, default)):
                changed[name] = value
        return changed

    def _setting_changed(self, name: str) -> None:
        """Pass a new value on to any part of the built model that keeps a copy."""

    def __setattr__(self, name: str, value: Any) -> None:
        declaration = self._declared.get(name)
        if declaration is None:
            if name in self._not_inherited:
                raise UsageError(f"{type(self).__name__} has no hyperparameter {name!r}, so it cannot be set.")
            if name[0] != "_" and self._built and not hasattr(self, name):
                self._refuse_misspelt(name)
            object.__setattr__(self, name, value)
            return
        if declaration.check is not None:
            value = declaration.check(name, value)
        if declaration.fixed and self._built and value != getattr(self, name):
            raise UsageError(f"{name} shapes the model and cannot change once it is built. Make a new model with it.")
        before = getattr(self, name)
        object.__setattr__(self, name, value)
        try:
            if self._built:
                self._setting_changed(name)
        except UsageError:
            object.__setattr__(self, name, before)
            raise

    def _refuse_misspelt(self, name: str) -> None:
        # A user's subclass may have attributes of its own with any names.
        is_stock = type(self).__module__.startswith("rlnb.")
        if is_stock and (match := nearest(_OTHER_NAMES.get(name, name), self._declared, cutoff=0.85)):
            raise UsageError(f"{type(self).__name__} has no hyperparameter {name!r}. Did you mean {match!r}?")
