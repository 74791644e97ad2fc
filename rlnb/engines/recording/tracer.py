"""Following a function's Python, bytecode by bytecode, to see what it reads and to stop it before it has an effect.

Python does not show a trace function its value stack, so each frame gets a shadow of it. Only loads are modelled.
The result of anything else is UNKNOWN, which is always safe: an attribute of it is guarded on every object that it
could be, and setting one is refused. So a bytecode that a later Python adds needs no code here.
"""

import dis
import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from torch import Tensor

from rlnb.engines.recording import allowlist
from rlnb.engines.recording.refusal import NotReplayable, is_library, package_of, refuse
from rlnb.engines.recording.state import UNKNOWN, ReachedState
from rlnb.engines.recording.symbols import is_symbol

_REFUSED = {
    **dict.fromkeys(["STORE_GLOBAL", "DELETE_GLOBAL"], "sets a global variable"),
    **dict.fromkeys(["LOAD_NAME", "STORE_NAME", "LOAD_BUILD_CLASS"], "defines a class or runs text as code"),
    "IMPORT_NAME": "imports a module",
}
# The bytecode at which a call's arguments are still on the stack.
_CALL = "PRECALL" if "PRECALL" in dis.opmap else "CALL"
_LEAVE_THE_REST = ("POP_", "JUMP", "NOP", "NOT_TAKEN", "KW_NAMES", "RESUME")


@lru_cache(maxsize=1024)
def _instructions(code: CodeType, identity: int) -> dict[int, dis.Instruction]:
    """By offset. Python reports an instruction with a long argument at the offset of its prefix."""
    found: dict[int, dis.Instruction] = {}
    prefixes = []
    for instruction in dis.get_instructions(code):
        prefixes.append(instruction.offset)
        if instruction.opname != "EXTENDED_ARG":
            found |= dict.fromkeys(prefixes, instruction)
            prefixes = []
    return found


def _has_try(instructions: dict[int, dis.Instruction]) -> bool:
    names = [each.opname for each in instructions.values()]
    return any(name == "PUSH_EXC_INFO" and names[i + 1] != "WITH_EXCEPT_START" for i, name in enumerate(names))


class Tracer:
    def __init__(self, state: ReachedState) -> None:
        self.state, self.paused, self.saw_bytecode = state, False, False
        handlers = (signal.getsignal(number) for number in signal.valid_signals())
        self._signal_handlers = {getattr(each, "__code__", None) for each in handlers}

    @contextmanager
    def active(self) -> Iterator[None]:
        previous, was_collecting = sys.gettrace(), gc.isenabled()
        gc.disable()  # A finaliser would look like part of the function.
        sys._getframe().f_trace_opcodes = True  # Python 3.12 reports no bytecodes unless some frame has asked before.
        sys.settrace(self._on_call)
        try:
            yield
            if sys.gettrace() != self._on_call:  # Python stops tracing once a trace function has raised.
                raise NotReplayable("it has a __del__ or an __exit__ that hides what a replay cannot follow")
        finally:
            sys.settrace(previous)
            if was_collecting:
                gc.enable()

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        if code is Tensor.__array__.__code__ and not self.paused:
            raise refuse("gives a tensor to NumPy")
        if self.paused or allowlist.is_untraced(code, str(frame.f_globals.get("__name__"))):
            return None
        if code in self._signal_handlers:
            self.paused = True
            return self._until_return
        if _is_helper_of_untraced(frame) and code not in self.state.known_code:
            return None
        if code.co_argcount:
            self.state.enter(code, frame.f_locals.get(code.co_varnames[0]))
        if code not in self.state.known_code:
            if set(code.co_freevars) - {"__class__"}:
                raise refuse(f"leads to a call of {code.co_qualname}, which a replay cannot follow")
            self.state.add_code(code, set())
        instructions = _instructions(code, id(code))
        # Its handlers would run when a recording is abandoned, and then again in the eager call.
        if not is_library(package_of(frame)) and _has_try(instructions):
            raise refuse("begins a function with a try statement")
        frame.f_trace_lines, frame.f_trace_opcodes = False, True
        frame.f_trace = shadow = _ShadowStack(self, instructions)
        return shadow

    def _until_return(self, frame: FrameType, event: str, _: Any) -> Any:
        self.paused = event != "return"
        return self._until_return


def _is_helper_of_untraced(frame: FrameType) -> bool:
    is_from_untraced = frame.f_back is not None and not isinstance(frame.f_back.f_trace, _ShadowStack)
    return is_from_untraced and package_of(frame) != "rlnb" and is_library(package_of(frame))


class _ShadowStack:
    """The trace function of one frame."""

    def __init__(self, tracer: Tracer, instructions: dict[int, dis.Instruction]) -> None:
        self._tracer, self._state, self._instructions = tracer, tracer.state, instructions
        self._stack: list[Any] = []
        self._prefixed: dis.Instruction | None = None
        self._attribute_functions_held = 0

    def __call__(self, frame: FrameType, event: str, _: Any) -> "_ShadowStack":
        if event == "opcode":
            self._tracer.saw_bytecode = True
            instruction = self._instructions[frame.f_lasti]
            if instruction is not self._prefixed:
                self._follow(frame, instruction)
            self._prefixed = instruction if instruction.offset != frame.f_lasti else None
        elif event == "exception":
            self._stack.clear()
        elif event == "return" and self._attribute_functions_held:
            raise refuse("passes getattr, hasattr or setattr on to other code")
        return self

    def _peek(self, depth: int) -> Any:
        return self._stack[-depth] if depth <= len(self._stack) else UNKNOWN

    def _replace(self, popped: int, *pushed: Any) -> None:
        self._stack[max(len(self._stack) - popped, 0) :] = pushed

    def _follow(self, frame: FrameType, instruction: dis.Instruction) -> None:
        name, argument, state = instruction.opname, instruction.argval, self._state
        effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
        if name in _REFUSED:
            raise refuse(_REFUSED[name])
        if name.startswith("LOAD_FAST") or name == "LOAD_DEREF":
            variables = frame.f_locals
            self._stack += [variables.get(each, UNKNOWN) for each in ([argument] if effect == 1 else argument)]
        elif name in ("LOAD_CONST", "LOAD_SMALL_INT", "PUSH_NULL"):
            self._stack.append(argument)
        elif name == "LOAD_GLOBAL":
            value = state.read_global(frame, argument)
            self._attribute_functions_held += _is_attribute_function(value)
            self._stack += [value] * effect  # With a slot for `self`, which lies on either side of it.
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            self._replace(1, *[state.read_attribute(self._peek(1), argument)] * (1 + effect))
        elif name == "COPY":
            self._stack.append(self._peek(argument))
        elif name == "SWAP":
            top, *between, deep = map(self._peek, range(1, argument + 1))
            self._replace(argument, top, *reversed(between), deep)
        elif name == "BINARY_SUBSCR" or (name == "BINARY_OP" and instruction.argrepr == "[]"):
            self._replace(2, _item(self._peek(2), self._peek(1)))
        elif effect != dis.stack_effect(instruction.opcode, instruction.arg, jump=True) or name == "FOR_ITER":
            self._stack.clear()
        elif name.startswith(_LEAVE_THE_REST):
            self._replace(-effect)
        else:
            self._check(frame, instruction)
            self._replace(1 + max(-effect, 0), *[UNKNOWN] * (1 + max(effect, 0)))

    def _check(self, frame: FrameType, instruction: dis.Instruction) -> None:
        name, argument = instruction.opname, instruction.argval
        if name in ("STORE_ATTR", "DELETE_ATTR"):
            self._check_store(self._peek(1), argument)
        elif name in ("STORE_DEREF", "DELETE_DEREF") and argument in self._state.known_code[frame.f_code]:
            raise refuse(f"sets {argument}, which outlives the call")
        elif name in ("STORE_SUBSCR", "DELETE_SUBSCR"):
            if self._state.existed(target := self._peek(2)) and not isinstance(target, Tensor):
                raise refuse(f"changes a {type(target).__name__} that outlives the call")
        elif name == "LOAD_SUPER_ATTR":
            self._state.read_attribute(UNKNOWN, argument)
        elif name == "MATCH_CLASS" and (argument or self._peek(1)):
            raise refuse("reads attributes in a class pattern")
        elif name == _CALL and argument == 1 and self._peek(2) is type and is_symbol(self._peek(1)):
            raise TypeError("type() needs the plain number")  # The function is then recorded without symbols.
        elif name == _CALL and self._attribute_functions_held:
            function = next(filter(_is_attribute_function, map(self._peek, (argument + 1, argument + 2))), None)
            if function is not None:
                self._attribute_functions_held -= 1
                self._check_attribute_call(function, self._peek(argument), self._peek(max(argument - 1, 1)))

    def _check_attribute_call(self, function: Any, owner: Any, name: Any) -> None:
        if function is setattr:
            self._check_store(owner, name if isinstance(name, str) else "an attribute")
        elif isinstance(name, str):
            self._state.read_optional_attribute(owner, name)
        else:
            self._state.read_any_attribute(owner)

    def _check_store(self, owner: Any, name: str) -> None:
        if owner is UNKNOWN or self._state.existed(owner):
            raise refuse(f"sets {name}, which outlives the call")


def _is_attribute_function(value: Any) -> bool:
    return any(value is each for each in allowlist.ATTRIBUTE_FUNCTIONS)


def _item(container: Any, key: Any) -> Any:
    if type(container) is dict and type(key) in (str, int):
        return container.get(key, UNKNOWN)
    is_index = type(container) in (list, tuple) and type(key) is int and -len(container) <= key < len(container)
    return container[key] if is_index else UNKNOWN


def untraceable() -> NotReplayable:
    return NotReplayable("this Python does not report bytecodes to a trace function")
