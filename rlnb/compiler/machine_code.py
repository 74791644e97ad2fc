"""From LLVM assembly to functions that Python can call, through a cache on disk."""

import ctypes
import hashlib
import os
import re
import sys
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from rlnb.files import replacing

# ctypes raises the exception that such a function leaves set.
_Function = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
_DIGEST_SIZE = 32


def cache_folder() -> Path:
    """Beside numba's files, where the user has chosen a place for those."""
    home = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "rlnb")


@cache
def _processor() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _target() -> Any:
    triple, name, features = _processor()
    relocation = "static" if triple.startswith("x86") else "default"
    return llvm.Target.from_triple(triple).create_target_machine(name, features, 1, relocation, "jitdefault", jit=True)


def _object_code(assembly: str) -> bytes:
    target, module = _target(), llvm.parse_assembly(assembly, llvm.create_context())
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    builder = llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(speed_level=1))
    builder.getModulePassManager().run(module, builder)
    return target.emit_object(module)


def _cached_object_code(assembly: str, subject: str) -> bytes:
    """A file begins with its own digest, since damaged machine code must never run."""
    key = hashlib.sha256(repr((assembly, _processor(), llvm.llvm_version_info)).encode()).hexdigest()
    path = cache_folder() / f"{key[:32]}.o"
    stored = path.read_bytes() if os.access(path, os.R_OK) else b""
    if stored[:_DIGEST_SIZE] == hashlib.sha256(stored[_DIGEST_SIZE:]).digest():
        return stored[_DIGEST_SIZE:]
    print(f"rlnb: compiling {subject}. This happens once for its source.", file=sys.stderr)
    code = _object_code(assembly)
    try:
        with replacing(path) as file:
            file.write(hashlib.sha256(code).digest() + code)
    except OSError as error:
        print(f"rlnb: {path.parent} cannot be written ({error.strerror}), so it will compile again.", file=sys.stderr)
    return code


class MachineCode:
    def __init__(self, assembly: str, subject: str) -> None:
        code = _cached_object_code(assembly, subject)
        # NumPy exports its distributions for this use, so the draws are the very same.
        libraries = {"random_": ctypes.CDLL(np.random._generator.__file__), "Py": ctypes.pythonapi}
        for name, prefix in re.findall(r"declare \S+ @((random_|Py)\w+)", assembly):
            llvm.add_symbol(name, ctypes.cast(getattr(libraries[prefix], name), ctypes.c_void_p).value)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", llvm.create_context()), _target())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.address: Callable[[str], int] = cache(self._engine.get_function_address)

    def function(self, name: str) -> Callable[[int], int]:
        """It is valid for as long as this object lives."""
        return _Function(self.address(name))


machine_code = lru_cache(maxsize=32)(MachineCode)
