"""Lazy imports of `rlnb`'s public names, and virtual modules for SB3's import paths and for modules that moved."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from rlnb.compat import unsupported
from rlnb.compat.moved_modules import MOVED_MODULES
from rlnb.compat.public_names import HOMES, SB3_PATHS, SYNONYMS

_HOME_OF = {name: module for module, names in HOMES.items() for name in names.split()}
PUBLIC_NAMES = sorted([*_HOME_OF, *SYNONYMS])


def resolve(path: str, name: str) -> Any:
    """The attribute `name` of the module at `path`, which is "" for `rlnb` itself."""
    served = _names_at(path)
    if name in served:
        own_name = SYNONYMS.get(served[name], served[name])
        return getattr(importlib.import_module(f"rlnb.{_HOME_OF[own_name]}"), own_name)
    child = f"{path}.{name}".lstrip(".")
    if child in SB3_PATHS:
        return importlib.import_module(f"rlnb.{child}")
    if name in unsupported.NAMES:
        raise _unsupported_error(name, unsupported.NAMES[name])
    from rlnb.errors import nearest

    match = nearest(name, served, cutoff=0.75)
    hint = f" Did you mean {match!r}?" if match else ""
    raise AttributeError(f"module {f'rlnb.{path}'.rstrip('.')!r} has no attribute {name!r}.{hint}")


def _unsupported_error(name: str, advice: str) -> ImportError:
    return ImportError(f"rlnb has no {name}, which SB3 has. {advice}.")


def _names_at(path: str) -> dict[str, str]:
    entries = SB3_PATHS[path].split() if path else PUBLIC_NAMES
    return {entry.partition("=")[0]: entry.rpartition("=")[2] for entry in entries}


class _SB3PathImporter:
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, inner = fullname.partition(".")
        if package == "rlnb" and inner in unsupported.MODULES:
            raise _unsupported_error(inner, unsupported.MODULES[inner])
        if package == "rlnb" and inner in SB3_PATHS:
            return ModuleSpec(fullname, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = module.__name__.removeprefix("rlnb.")
        names = list(_names_at(path))
        vars(module).update(__all__=names, __dir__=lambda: names, __getattr__=lambda name: resolve(path, name))


class _MovedModuleImporter:
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        # A dissolved package has to import too, because Python imports a module's parents first.
        if any(f"rlnb.{old}.".startswith(f"{fullname}.") for old in MOVED_MODULES):
            return ModuleSpec(fullname, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if new_path := MOVED_MODULES.get(module.__name__.removeprefix("rlnb.")):
            sys.modules[module.__name__] = importlib.import_module(f"rlnb.{new_path}")


def install() -> None:
    """The importers come after Python's own, so a module on disk always takes precedence."""
    sys.meta_path += [_SB3PathImporter(), _MovedModuleImporter()]
