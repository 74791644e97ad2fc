"""An object whose methods run as machine code, and the passes that compile them."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from operator import call, is_
from types import CodeType
from typing import Any

from rlnb.compiler import assembly
from rlnb.compiler.calls import Shared
from rlnb.compiler.copying import copier
from rlnb.compiler.flow import Frame
from rlnb.compiler.kinds import Reference, Tuple, references_in
from rlnb.compiler.library import (  # noqa: F401
    builtin_functions,
    containers,
    creation,
    draws,
    indices,
    linear_algebra,
    math_functions,
    reductions,
    shapes,
    standard_library,
)
from rlnb.compiler.machine_code import machine_code
from rlnb.compiler.memory import Memory, Misfit, Tables
from rlnb.compiler.source import Refusal
from rlnb.compiler.statements import Compiler
from rlnb.compiler.values import Value

MOST_PASSES = 200


class Program:
    """Machine code for some methods, which serves any object that has the kinds of the one that it was made from."""

    def __init__(self, example: object, methods: Sequence[str], subject: str) -> None:
        shared = Shared()
        kind = shared.inference.observe(example)
        assert isinstance(kind, Reference)
        self.kind, self.methods = kind, methods
        for _ in range(MOST_PASSES):
            shared.inference.has_widened, compiler = False, Compiler(shared)
            for name in methods:
                self._write(compiler, name)
            if not shared.inference.has_widened:
                break
        else:
            raise compiler.refusal or Refusal("Its types never settle. Keep each attribute and variable to one type")
        if compiler.refusal is not None:
            raise compiler.refusal
        self.code = machine_code(compiler.text(), subject)
        self.callouts, self.symbols, self.tables = compiler.callouts, compiler.symbols, Tables()
        self.globals = shared.globals_kind, shared.globals
        self._readers, self._assumed = zip(*shared.assumptions.values(), (tuple, ()), strict=True)
        for each in references_in(kind, {}).values():
            del each.contents.examples[isinstance(each.cls, CodeType) :]  # Or the program would keep them alive.

    def _write(self, compiler: Compiler, name: str) -> None:
        def call_method() -> None:
            instance = Value(self.kind, (compiler.load(compiler.context(), 8 * assembly.ROOT),))
            compiler.call_value(compiler.attribute(instance, name), [], {})

        compiler.variables, compiler.stack = {}, [Frame(None, None, (), is_library=True, node=name)]  # type: ignore[arg-type]
        with compiler.function(name):
            compiler.join(compiler.attempt(call_method))

    def serves(self, instance: object, methods: Sequence[str]) -> bool:
        return self.kind.cls is type(instance) and self.methods == methods and self.is_current()

    def is_current(self) -> bool:
        """Whether the global constants and the methods are still those that were compiled."""
        return all(map(is_, map(call, self._readers), self._assumed))


_recent = deque[Program](maxlen=16)


class Compiled:
    """The object's state is ahead in Python or in compiled memory, and is moved when the other side needs it.

    Args:
        subject: What is being compiled, for the notice.
        check: Called with a program before this object first uses it.
    """

    def __init__(
        self, instance: Any, methods: Sequence[str], subject: str, check: Callable[[Program], None] = lambda _: None
    ) -> None:
        self.instance, self._methods, self._subject, self._check = instance, methods, subject, check
        self.program: Program | None = None
        self._is_pushed = False

    def use(self, program: Program) -> None:
        """Raises Misfit if the object is not of the program's kinds."""
        memory = self.memory if program is self.program else Memory(program.callouts, program.symbols, program.tables)
        memory.push({assembly.ROOT: (program.kind, self.instance), assembly.GLOBALS: program.globals})
        if program is not self.program:
            self._check(program)
            self._copiers: dict[str, tuple[Callable[[int], Any], int]] = {}
            names = [*self._methods, *(f"{name}.without_gil" for name in self._methods)]
            self.functions = {name: partial(program.code.function(name), memory.address) for name in names}
        self.memory: Memory = memory
        self.program, self._is_pushed = program, True

    def is_ready(self) -> bool:
        """Whether compiled memory has the present state, and room for a call."""
        if self.program is None or not self._is_pushed:
            return False
        return not self.memory.is_spent and not self.memory.is_edited() and self.program.is_current()

    def push(self) -> Program:
        """Make it ready, and compile if the object has changed too much for the code that there is."""
        program = self.program
        self.pull()
        for candidate in (program, *_recent):
            if candidate and candidate.serves(self.instance, self._methods):
                try:
                    self.use(candidate)
                    break
                except Misfit:
                    pass
        else:
            candidate = Program(self.instance, self._methods, self._subject)
            try:
                self.use(candidate)
            except Misfit:
                raise Refusal("Its attributes hold values that cannot be compiled. Use numbers and arrays") from None
            _recent.appendleft(candidate)
        return candidate

    def pull(self) -> None:
        """Bring the Python object up to date. It may then be changed in any way."""
        if self._is_pushed and self.program is not None:
            roots = Tuple((self.program.kind, self.program.globals[0]))
            self.memory.read(roots, self.memory.address + 8 * assembly.ROOT)
        self._is_pushed = False

    def call(self, name: str) -> None:
        """It must be ready."""
        self.functions[name]()

    def read(self, name: str) -> Any:
        """A copy of one attribute, straight after a call."""
        if (found := self._copiers.get(name)) is None:
            assert self.program is not None
            contents = self.program.kind.contents
            found = self._copiers[name] = copier(self.memory, contents.fields[name]), contents.offset(name)
        return found[0](self.memory.context[assembly.ROOT] + found[1])
