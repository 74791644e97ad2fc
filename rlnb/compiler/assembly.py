"""Writing LLVM's assembly language. Integers and addresses are all i64, and floats are all double."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

# Each function takes the address of these words. NEXT and END bound the memory that is free to allocate.
NEXT, END, CALLBACK, ROOT, GLOBALS, SYMBOLS, COUNTDOWN = CONTEXT = range(7)
# The first two reasons to call Python. The compiler numbers the rest.
CHECK_SIGNALS, MORE_MEMORY = range(2)
TYPES = {"q": "i64", "d": "double"}
Block = list[str]

_RUNTIME = f"""
@format = private constant [4 x i8] c"LLL\\00"
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i64 @PyEval_SaveThread()
declare void @PyEval_RestoreThread(i64)
declare i64 @PyObject_CallFunction(i64, [4 x i8]*, ...)
declare void @Py_DecRef(i64)

define internal i1 @python(i64* %context, i64 %reason, i64 %a, i64 %b) cold noinline {{
  %state = call i32 @PyGILState_Ensure()
  %place = getelementptr i64, i64* %context, i64 {CALLBACK}
  %callback = load i64, i64* %place
  %result = call i64 (i64, [4 x i8]*, ...)
    @PyObject_CallFunction(i64 %callback, [4 x i8]* @format, i64 %reason, i64 %a, i64 %b)
  call void @Py_DecRef(i64 %result)
  call void @PyGILState_Release(i32 %state)
  %succeeded = icmp ne i64 %result, 0
  ret i1 %succeeded
}}

define internal i64 @allocate(i64* %context, i64 %size) noinline {{
start:
  br label %try
try:
  %next = load i64, i64* %context
  %place = getelementptr i64, i64* %context, i64 {END}
  %end = load i64, i64* %place
  %free = sub i64 %end, %next
  %fits = icmp ult i64 %size, %free
  br i1 %fits, label %take, label %ask
take:
  %padded = add i64 %size, 8
  %rounded = and i64 %padded, -8
  %after = add i64 %next, %rounded
  store i64 %after, i64* %context
  ret i64 %next
ask:
  %given = call i1 @python(i64* %context, i64 {MORE_MEMORY}, i64 %size, i64 0)
  br i1 %given, label %try, label %failed
failed:
  ret i64 0
}}
"""
_WITHOUT_GIL = """
define i64 @{0}.without_gil(i64* %context) {{
  %thread = call i64 @PyEval_SaveThread()
  %result = call i64 @{0}(i64* %context)
  call void @PyEval_RestoreThread(i64 %thread)
  ret i64 %result
}}
"""


class Unreachable(Exception):
    """The code being written cannot run: what came before it always returns, breaks or raises."""


def float_word(number: float) -> str:
    return "0x" + struct.pack(">d", number).hex()


class Assembly:
    """One module. Each of its functions returns 1, or 0 with a Python exception set."""

    def __init__(self) -> None:
        self._functions: list[str] = []
        self._declarations: dict[str, str] = {}
        self._count = 0

    @contextmanager
    def function(self, name: str) -> Iterator[None]:
        self._blocks: list[Block] = []
        self._slots = self.new_block()
        self.block = first = self.new_block()
        self._failed = self.new_block()
        self._failed.append("ret i64 0")
        with suppress(Unreachable):
            yield
            self.emit("ret i64 1")
        self._slots.append(f"br label %{first[0][:-1]}")
        body = "\n".join(
            line for block in self._blocks for line in (*block, "unreachable")[: len(block) + _open(block)]
        )
        self._functions.append(f"define i64 @{name}(i64* %context) noinline {{\n{body}\n}}{_WITHOUT_GIL.format(name)}")

    def text(self) -> str:
        return "\n".join([_RUNTIME, *self._declarations.values(), *self._functions])

    def new_block(self) -> Block:
        self._blocks.append(block := [f"b{len(self._blocks)}:"])
        return block

    def emit(self, instruction: str) -> None:
        self.block.append(instruction)

    def result(self, instruction: str) -> str:
        self._count += 1
        self.block.append(f"%v{self._count} = {instruction}")
        return f"%v{self._count}"

    def op(self, name: str, a: str | int, b: str | int, of: str = "i64") -> str:
        return self.result(f"{name} {of} {a}, {b}")

    def compare(self, relation: str, a: str | int, b: str | int) -> str:
        return self.result(f"icmp {relation} i64 {a}, {b}")

    def select(self, condition: str, a: str | int, b: str | int, of: str = "i64") -> str:
        return self.result(f"select i1 {condition}, {of} {a}, {of} {b}")

    def jump(self, target: Block) -> None:
        self.emit(f"br label %{target[0][:-1]}")

    def fork(self, condition: str) -> tuple[Block, Block]:
        yes, no = self.new_block(), self.new_block()
        self.emit(f"br i1 {condition}, label %{yes[0][:-1]}, label %{no[0][:-1]}")
        return yes, no

    def leave(self) -> None:
        """Return with the exception that Python has raised."""
        self.jump(self._failed)

    def leave_unless(self, condition: str) -> None:
        going_on = self.new_block()
        self.emit(f"br i1 {condition}, label %{going_on[0][:-1]}, label %{self._failed[0][:-1]}")
        self.block = going_on

    def slots(self, layout: str) -> list[tuple[str, str]]:
        """Local variables, which LLVM turns into registers."""
        here, self.block = self.block, self._slots
        made = [(TYPES[code], self.result(f"alloca {TYPES[code]}")) for code in layout]
        self.block = here
        return made

    def put(self, slots: Sequence[tuple[str, str]], words: Sequence[str]) -> None:
        self.block += [f"store {of} {word}, {of}* {slot}" for (of, slot), word in zip(slots, words, strict=True)]

    def get(self, slots: Sequence[tuple[str, str]]) -> tuple[str, ...]:
        return tuple(self.result(f"load {of}, {of}* {slot}") for of, slot in slots)

    def _pointer(self, of: str, address: str, offset: int) -> str:
        return self.result(f"inttoptr i64 {self.op('add', address, offset) if offset else address} to {of}*")

    def load(self, address: str, offset: int = 0, of: str = "i64") -> str:
        return self.result(f"load {of}, {of}* {self._pointer(of, address, offset)}, align 1")

    def store(self, word: str | int, address: str, offset: int = 0, of: str = "i64") -> None:
        self.emit(f"store {of} {word}, {of}* {self._pointer(of, address, offset)}, align 1")

    def load_words(self, layout: str, address: str, offset: int = 0) -> tuple[str, ...]:
        return tuple(self.load(address, offset + 8 * i, TYPES[code]) for i, code in enumerate(layout))

    def store_words(self, layout: str, words: Sequence[str], address: str, offset: int = 0) -> None:
        for i, (code, word) in enumerate(zip(layout, words, strict=True)):
            self.store(word, address, offset + 8 * i, TYPES[code])

    def context(self) -> str:
        return self.result("ptrtoint i64* %context to i64")

    def call(self, name: str, result: str, *arguments: tuple[str, str | int]) -> str:
        """Call a C function, or one of LLVM's."""
        self._declarations[name] = f"declare {result} @{name}({', '.join(of for of, _ in arguments)})"
        return self.result(f"call {result} @{name}({', '.join(f'{of} {word}' for of, word in arguments)})")

    def call_python(self, reason: int, a: str | int = 0, b: str | int = 0) -> str:
        return self.result(f"call i1 @python(i64* %context, i64 {reason}, i64 {a}, i64 {b})")

    def allocate(self, size: str | int) -> str:
        address = self.result(f"call i64 @allocate(i64* %context, i64 {size})")
        self.leave_unless(self.compare("ne", address, 0))
        return address

    def copy_bytes(self, target: str, source: str, size: str | int) -> None:
        self.call("memmove", "i64", ("i64", target), ("i64", source), ("i64", size))

    @contextmanager
    def only_if(self, condition: str) -> Iterator[None]:
        self.block, after = self.fork(condition)
        with suppress(Unreachable):
            yield
            self.jump(after)
        self.block = after

    @contextmanager
    def repeat(self, count: str) -> Iterator[str]:
        """A loop that assigns no Python variable. It gives the index."""
        counter, head = self.slots("q"), self.new_block()
        self.put(counter, ["0"])
        self.jump(head)
        self.block = head
        (index,) = self.get(counter)
        self.block, after = self.fork(self.compare("slt", index, count))
        with suppress(Unreachable):
            yield index
            self.put(counter, [self.op("add", index, 1)])
            self.jump(head)
        self.block = after

    def check_signals(self) -> None:
        """Now and then, so that a loop which never ends can be interrupted."""
        context = self.context()
        self.store(left := self.op("sub", self.load(context, 8 * COUNTDOWN), 1), context, 8 * COUNTDOWN)
        with self.only_if(self.compare("eq", self.op("and", left, 2**20 - 1), 0)):
            self.leave_unless(self.call_python(CHECK_SIGNALS))


def _open(block: Block) -> bool:
    return not block[-1].startswith(("br ", "ret "))
