"""Each snippet runs in Python and as machine code, from the same random state, and must give the same."""
# ruff: noqa: E501

import copy
import heapq
import itertools
import linecache
import math
import textwrap
import traceback
import zlib
from collections import OrderedDict, deque, namedtuple
from dataclasses import dataclass, field
from enum import Enum, IntEnum

import numpy as np
import pytest

from rlnb.compiler import assembly
from rlnb.compiler.program import Compiled
from rlnb.compiler.registry import INTRINSICS
from rlnb.compiler.source import Refusal

Point = namedtuple("Point", "x y")
Mode, Move = Enum("Mode", "IDLE BUSY"), IntEnum("Move", "UP DOWN")
MOVES, NAMES = {0: (0, 1), 1: (1, 0), 2: (-1, 0)}, ["left", "right", "up"]


@dataclass
class Job:
    size: float
    done: bool = False
    marks: list = field(default_factory=list)

    def half(self):
        return self.size / 2


def twice(x, by=2, *rest, **named):
    return x * by + sum(rest) + named.get("plus", 0)


SETUP = """
class Subject:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.i, self.j, self.x, self.y = int(rng.integers(3)), int(rng.integers(-9, -1)), rng.normal(), rng.uniform(1, 3)
        self.v, self.m, self.k = rng.normal(size=5), rng.normal(size=(3, 3)), rng.integers(-4, 5, (3, 4))
        self.f, self.small = rng.normal(size=3).astype(np.float32), rng.integers(-99, 99, 4).astype(np.int8)
        self.items, self.pair, self.flag = rng.integers(9, size=6).tolist(), (1, 2.5), bool(seed % 2)
        self.rows, self.text, self.nothing = ["#..", ".#a"], "easy", None
        self.out = None

    def run(self):
        i, j, x, y, v, m, k, f, rng = self.i, self.j, self.x, self.y, self.v, self.m, self.k, self.f, self.rng
"""

EXPRESSIONS = """
i + j, i - j * 2, j // 2, j % 3, 7 % j, 7 // j, j / 2, j**2, 2**i, y**-1, j**-1, -j, ~j, abs(j), i << 2, j >> 1, j & 6
x // 0.3, x % 0.3, x % -0.3, y**x, divmod(j, 4), round(x), round(x * 100, 1), round(2.675 + i, 2), int(x * 9), float(i)
i < 1 <= j, i == 1.0, not x, i and x, i or j, x if i else y, bool(i) + True, (i > 0) & (j < -3), min(i, j), max(x, y, 0)
math.sin(x), math.atan2(x, y), math.exp(x), math.log(y), math.log(y, 2), math.floor(x), math.ceil(x), math.hypot(x, y)
math.sqrt(y), math.isnan(x), math.copysign(1, x), math.radians(x), math.isclose(x, y), math.dist((x, y), (i, j)), math.erf(x)
f * 0.1, f + v[:3], f[0] * 0.1, f[0] * v[0], np.float32(x) + 1, self.small + self.small, self.small * 1.5, k / 2, k // 3
k % 3, k > 0, ~(k > 0), (k > 0) & (k < 3), -k, k**2, k // 0, np.sqrt(np.abs(k)), np.sign(v), np.tanh(f), np.deg2rad(v)
np.clip(x, -0.5, 0.5), np.clip(f, -0.5, 0.5), v.clip(0, None), np.clip(k, 0, [1, 2, 3, 4]), np.maximum(0, v), np.round(v, 1)
v[i], v[-1], v[1:], v[::-1], v[j:3], v[4:0:-2], m[i], m[:, i], m[i, -1], m[1:, :2], m[..., 0], v[None], m[(i, i)], m.T
v[v > 0], m[m > 0], k[[0, 2]], k[:, [1, 1, 3]], k[[0, 1], [2, 3]], k[k[:, 0] > 0], k[tuple(np.array([i, 1]))], k[i, [0, 1]]
v.sum(), k.sum(axis=0), m.mean(1), m.std(), v.var(), k.min(), m.max(axis=-1), v.argmax(), k.argmin(1), (k > 0).sum(), v.prod()
np.any(k > 3), (k != 9).all(axis=1), np.count_nonzero(k), np.cumsum(k), np.diff(v), np.median(v), m.sum(0, keepdims=True)
np.array([x, i]), np.array([f[0], f[1]]), np.array([[i, j], [1, 2]]), np.array([v, v]), np.float32([x, y]), np.array(self.pair)
np.zeros(i), np.ones((2, i), int), np.full(2, x), np.zeros_like(f), np.eye(3)[i], np.arange(j, 3), np.linspace(0, y, 4)
np.concatenate([v, f, [x]]), np.append(f, x), np.hstack((f, i)), np.vstack([f, f]), np.stack([v, v], axis=1)
np.concatenate((k, m), axis=1), np.concatenate([f, f], dtype=np.float64), np.column_stack((v, v)), np.array([*f, *self.pair])
k.reshape(2, -1), k.T.ravel(), k.flatten(), k.shape, k.size, len(k), k.ndim, k.astype(bool), v.astype(int), np.expand_dims(v, 1)
np.roll(v, j), np.roll(k, 1, axis=1), np.flip(k), np.fliplr(k), np.rot90(k, i), np.diag(m), np.diag(f), np.trace(m), k.diagonal(1)
np.tile(f, 2), np.repeat(f, i), np.delete(v, i), np.pad(k, 1, constant_values=7), k.tolist(), v[:1].item(), np.atleast_1d(x)
np.where(v > 0, v, 0), np.where(k > 0), np.flatnonzero(k), np.argwhere(k == 1), np.unravel_index(i + 5, k.shape), np.isin(k, [1, 2])
np.sort(v), np.argsort(v), np.unique(k), np.bincount(self.items), np.digitize(x, [-1, 0, 1]), np.interp(v, [0, 1], [2, 5])
m @ f, f @ m, m @ m, v.dot(v), np.outer(f, v), np.cross(f, m[0]), np.linalg.norm(v), np.linalg.norm(k, axis=1), np.linalg.norm(v, 1)
np.linalg.solve(m, v[:3]), np.linalg.inv(m), np.array_equal(v, v), np.array_equal(f, [1, 2]), np.allclose(v, v + 1e-9)
np.nan_to_num(f / 0), np.isfinite(v), np.logical_and(k > 0, k), np.average(f, weights=[1, 2, 3]), np.ravel_multi_index((i, 1), k.shape)
rng.random(), rng.random(3), rng.uniform(-1, 1), rng.uniform(-v**2, 1), rng.normal(x, y, (2, 2)), rng.standard_normal(3, np.float32)
rng.integers(5), rng.integers(j, 9, 4), rng.integers(0, [2, 50]), rng.integers(2**40), rng.integers(1, 6, endpoint=True)
rng.integers(-3, 4, 9, np.int8), rng.integers(2, size=5, dtype=bool), rng.integers(999, dtype=np.int16), np.insert(v, i, 1), np.ptp(k)
rng.poisson(y * 9), rng.binomial(100, 0.4), rng.exponential(y), rng.beta(2, y), rng.gamma(y), rng.lognormal(), rng.geometric(0.2)
rng.choice(5), rng.choice(v, 2), rng.choice([-1, 1]), rng.choice(9, 4, replace=False), rng.choice(3, p=[0.2, 0.5, 0.3]), rng.choice(k)
rng.permutation(6), rng.permutation(k), str(rng.choice(NAMES)), rng.choice(np.flatnonzero(k + 9)), rng.laplace(), rng.random(dtype=np.float32)
self.items[j % 6], self.items[1:-1], self.items + [i], [0] * i, sorted(self.items, reverse=True), sum(self.items), 3 in self.items
[a * b for a, b in zip(self.items, v) if a > 2], list(range(9, j, -3)), [n for n, _ in enumerate(v, 1)], list(reversed(self.items))
max(self.items, key=lambda a: -a), min(range(5), key=lambda a: v[a]), any(a > 7 for a in self.items), self.items.count(3)
[i, 1] == (i, 1), self.pair[i % 2], self.pair + (i,), (i, j) == (1, j), (i, j) < (1, 0), (i, 1) in [(0, 1), (2, 1)], tuple(k[0]) == (0, 1, 2, 3)
MOVES[i], NAMES[i], NAMES[i] == "up", {"a": x, "b": v}, {n: n * x for n in range(i)}, list(MOVES.values()), MOVES.get(j, (0, 0))
self.rows[i % 2][i], self.rows[1][i] in "#a", self.text == "easy", str(j), str(i) == "1", len(set(self.items)), self.nothing is None
Point(x, i).y, Point(x, y), Job(x).half(), Mode.BUSY if i else Mode.IDLE, i == Move.DOWN, Move.UP.value, twice(x, 3, 1, 2, plus=y)
isinstance(x, float), isinstance(v, (list, np.ndarray)), hasattr(self, "z"), getattr(self, "z", 4), next((a for a in v if a > 0), None)
Move(1 + i % 2), Move(1 + i % 2).value, Mode(1 + i % 2), Mode(1 + i % 2) is Mode.IDLE, Move(1 + i % 2) is Move.UP, Point(x, y)._replace(y=i)
list(itertools.product(range(i), v[:2])), list(itertools.product((-1, 1), repeat=3)), list(itertools.combinations(self.items, 3))
list(itertools.chain(range(i), self.items)), list(np.ndindex(i, 2)), list(np.ndindex(k.shape)), list(np.ndenumerate(k)), list(filter(None, k[0]))
np.r_[x, v, i], np.r_[f, 1.0], np.r_[m, m], np.squeeze(f[:1]), np.inner(m, f), np.inner(v, v), np.polyval(f, x), np.polyval([1, 2], v)
np.convolve(v, [1, -2]), np.convolve(v, v[:4], "same"), np.convolve(f, v, "same"), np.convolve(f, v, mode="valid"), np.cumprod(self.small)
np.percentile(v, 5), np.quantile(k, [0, 0.3, 1]), math.hypot(*v), math.atan2(*v[:2]), np.hypot(*f[:2]), Point(*v[:2]), Point(x, *self.items[:1])
np.sort(np.r_[v, np.nan, f]), np.argsort(np.r_[x, np.nan, v]), np.unique(np.r_[np.nan, v, np.nan]), np.median(np.r_[np.nan, v]), np.quantile(np.r_[v, np.nan], [0, 0.4])
np.searchsorted(np.r_[np.sort(v), np.nan], [np.nan, x]), np.digitize(np.r_[v, np.nan], [0.0, 1.0]), np.interp(np.r_[v, np.nan], [0, 1], [2, 3])
np.mean(k, axis=(0, 1)), np.stack([k, -k]).max(axis=(-1, 0)), np.roll(k, (i, 1), axis=(0, 1)), np.roll(k, j, (1, 0)), np.argsort(m)
np.cross(m, m.T), np.cross(m, f), np.linalg.norm(k[0], 0), np.linalg.norm(v, -np.inf)
rng.gumbel(x, y), rng.weibull(y, 2), rng.standard_t(3), rng.triangular(-1, 0, y, 3), rng.dirichlet([9, y, 0.05]), rng.multinomial(50, [0.2, 0.5, 0.3])
np.swapaxes(k, 0, -1), m[None].swapaxes(2, 0), np.split(k, 3), np.split(v, [i, 4]), np.meshgrid(v, f), np.meshgrid(f, k[0], indexing="ij"), math.gcd(j, 6), math.factorial(i + 2), math.fsum(a for a in v)
""".strip().splitlines()

STATEMENTS = [
    "view = v[1:3]; view += 1; self.alias = v; self.alias[0] = 7; self.out = v",
    "v[1:] = v[:-1]; k[k < 0] = 0; m[i] = 1; m[:, 0] *= 2; k[[0, 1], [1, 2]] += 5; f[:] = [1, 2, i]; self.out = v, k, m, f",
    "v[::2].ravel()[0] = 9; m[:, 1].reshape(-1, 1)[i] = 8; np.flip(k)[0, i] = 7; k[::2].reshape(-1)[0] = 6; self.out = v, m, k",
    "self.out = np.diff(v > 0), (j + 1) // 9 << 63, k << 62 + i, np.flip(m.T), m[::-1, ::-1].reshape(9), m[:, :1].reshape(1, 3)",
    "a = self.items\nfor p, q in zip(a, range(9)):\n  if q < 2: a.pop()\nd = {i: 1}; view = d.items(); d[9] = 2; self.out = p, q, list(view)",
    "old = self.v; self.v = self.v + 1; self.out = old, self.v",
    "a = self.items; a.append(i); a.insert(0, j); a.pop(2); a.extend([1, 2]); a.remove(i); del a[0]; a.sort(); self.out = a",
    "a = self.items; a[1:3] = [i]; a.reverse(); rng.shuffle(a); rng.shuffle(k); self.out = a, k, a.index(i)",
    "d = deque([1.0], maxlen=3); d.extend(v); d.appendleft(x); self.out = d.popleft(), d, len(d), np.array(d)",
    "s = {(0, 0)}; s.add((i, 0)); s.add((1, 1)); s.discard((2, 0)); self.out = len(s), (1, 0) in s, sorted(s)",
    "d = {}; d[i] = x; d[j] = 2; d[i] += 1; d.setdefault(0, 5.0); d.pop(j); self.out = d, 1 in d",
    "d = {'a': 1}\nif i: d['b'] = v\nd.update(c=x); self.out = d, 'b' in d, {**d, 'e': 0}, copy.deepcopy(d)",
    "total = 0\nfor a in v:\n  if a < -1: break\n  if a < 0: continue\n  total += a\nelse: total = -total\nself.out = total",
    "n = 0\nwhile True:\n  n += 1\n  if rng.random() < 0.3: break\nself.out = n",
    "for n in range(i + 1): last = n\nif i == 0: z = 1\nelif i < 3: z = 2\nself.out = last, z, n",
    "best = None\nfor a in v:\n  if best is None or a > best: best = a\nself.out = best",
    "a, (b, c) = x, f[:2]; a, b = b, a; self.out = a, b, c",
    "try: z = v[j]\nexcept IndexError: z = 0.0\nelse: z += 1\nself.out = z",
    "match i, self.text:\n  case 0, 'easy': z = 1\n  case (1 | 5), _ if x > 0: z = 2\n  case _: z = 3\nself.out = z",
    "def scaled(a, by=y): return a * by + x\nself.out = scaled(2), list(map(scaled, v))",
    "jobs = [Job(a) for a in v]; jobs[i].done = True; jobs[0].marks.append(i); self.out = [vars for vars in jobs if not vars.done]",
    "grid = [[0] * 3 for _ in range(2)]; grid[1][i] = 1; same = [[0] * 2] * 2; same[0][1] = i; self.out = grid, same",
    "self.state = (x, y)\nif i: self.state = v[:2]\nself.out = self.state[1]",
    "a, *b, c = v; d, *e = x, i, 2; *g, h = self.items; _, *rest = 1, True, {}; e.append(3); self.out = a, b, c, d, e, g, h, (0, *rest)",
    "h = []\nfor a in rng.integers(5, size=20): heapq.heappush(h, (a, len(h) % 2))\nself.out = [heapq.heappop(h) for _ in range(7 + i)], h",
    "h = [x]; self.out = heapq.heappop(h), h, dict(OrderedDict([('a', x), ('b', y)]))",
    "d = deque(v, maxlen=5); d.rotate(j); d.rotate(); np.fill_diagonal(k, i); np.maximum(v, 0, out=v); self.out = d, k, v",
    "if (z := x * 2) > 0 and self.flag: z = 0\nimport math as maths\nself.out = z + maths.pi",
]


def subject(body):
    source = SETUP + textwrap.indent(body, " " * 8) + "\n"
    name = f"<snippet {zlib.crc32(source.encode())}>"
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    names = dict(
        globals(), math=math, copy=copy, deque=deque, heapq=heapq, itertools=itertools, OrderedDict=OrderedDict
    )
    exec(compile(source, name, "exec"), names)
    return names["Subject"]


def compiled_run(instance):
    compiled = Compiled(instance, ("run",), "a snippet")
    compiled.push()
    try:
        compiled.call("run")
    finally:
        compiled.pull()
    return instance.out


def assert_same(ours, theirs, where=""):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs), where
        ours, theirs = list(ours.values()), list(theirs.values())
    if isinstance(theirs, tuple | list | deque):
        assert type(ours) is type(theirs) and len(ours) == len(theirs), where
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{where}[{index}]")
    elif isinstance(theirs, np.ndarray | np.generic | float):
        if isinstance(theirs, np.ndarray | np.float32):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
        np.testing.assert_allclose(ours, theirs, 1e-5 if np.result_type(theirs) == np.float32 else 1e-10, err_msg=where)
    else:
        assert ours == theirs, where


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("body", [f"self.out = {each}" for each in EXPRESSIONS] + STATEMENTS)
def test_compiled_code_gives_what_python_gives(body):
    cls = subject(body)
    for seed in range(8):
        ours, theirs = cls(seed), cls(seed)
        theirs.run()
        assert_same(compiled_run(ours), theirs.out)
        assert ours.rng.random() == theirs.rng.random()


@pytest.mark.parametrize(
    "line",
    [
        "v[5 + i]",
        "v[j - 4] = 0",
        "k[[0, 3 + i]]",
        "v[f > 0]",
        "self.items[6 + i]",
        "self.pair[2 + i]",
        "self.rows[0][3 + i]",
        "[].pop()",
        "MOVES[j]",
        "{'a': 1}['b']",
        "v + f",
        "self.small[0] = 128 + i",
        "self.small + 300",
        "k[0, 0] = x * math.nan",
        "for key in (d := {i: 1, 5: 2}): d[key + 10] = 1",
        "for key, _ in (d := {i: 1}).items(): del d[key]",
        "np.convolve(v, f, 'every')",
        "v[:2] = f",
        "k += x",
        "a, b = f",
        "a, b, *c, d, e = f",
        "Move(j)",
        "Point(x, y)._replace(z=1)",
        "heapq.heappop(self.items[:0])",
        "rng.multinomial(3, [y, 0])",
        "rng.multinomial(3, v[:0])",
        "np.array([f, v])",
        "np.zeros(j)",
        "v.reshape(2, -1)",
        "v[:0].max()",
        "1 / (i - i)",
        "x % (i - i)",
        "math.sqrt(-y)",
        "math.log(0 * y)",
        "math.exp(1000 * y)",
        "int(math.inf * y)",
        "rng.normal(0, -y)",
        "rng.integers(0 * i)",
        "self.missing",
        "self.nothing + 1",
        "bool(v)",
        "assert j > 0, f'{j} and {self.x:.2f}'",
        "raise LookupError(j, v.sum())",
    ],
)
def test_an_error_is_pythons_own_at_its_line_with_the_state_as_it_was_then(line):
    cls = subject(f"self.out = 1\n{line}\nself.out = 2")
    with pytest.raises(Exception) as theirs:
        cls(0).run()
    with pytest.raises(next(each for each in theirs.type.__mro__ if each.__module__ == "builtins")) as ours:
        compiled_run(instance := cls(0))
    assert traceback.extract_tb(ours.tb)[-1].line == line and instance.out == 1
    assert str(ours.value) == str(theirs.value) or not line.startswith(("assert", "raise"))


@pytest.mark.parametrize("number", ["(j - 10) ** 40", "1 << 63 + i", "1 << 70 + i"])
def test_an_integer_that_outgrows_64_bits_is_an_error_and_not_a_wrong_number(number):
    with pytest.raises(OverflowError, match="64 bits"):
        compiled_run(subject(f"self.out = {number}")(0))


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("np.random.normal()", "self.np_random"),
        ("np.fft.fft(v)", "docs/compiling.md"),
        ("open('file')", "__init__"),
        ("self.out = f'{x}'", "fixed string"),
        ("self.x = v", "one type"),
        ("for a in set(self.items): pass", "sorted()"),
        ("g = (a for a in v); self.out = next(g), next(g)", "an index"),
        ("m.sum(axis=(0, 1), keepdims=True)", "Reshape"),
        ("twice(*v)", "one by one"),
        ("self.out = sum(row for row in m) + 1", "np.zeros"),
        ("np.add.at(v, [0], 1)", "np.add.at()"),
        ("rng.multinomial(3, m)", "one row at a time"),
        ("self.run()", "as a loop"),
        ("np.sum(v, where=v > 0)", "where="),
    ],
)
def test_a_refusal_has_the_line_and_what_to_write(line, advice):
    with pytest.raises(Refusal) as caught:
        compiled_run(subject(line)(0))
    assert advice in str(caught.value) and str(caught.value.lines[-1]).endswith(line)


def test_a_table_of_methods_is_refused_with_the_fix():
    instance = subject("self.table[i]()")(0)
    instance.table = {0: instance.run, 1: instance.__init__}
    with pytest.raises(Refusal, match="Choose among functions with `if`"):
        compiled_run(instance)


def test_a_fault_of_the_compiler_is_a_refusal_at_the_line(monkeypatch):
    monkeypatch.setitem(INTRINSICS, abs, lambda compiler, value: {}["missing"])
    with pytest.raises(Refusal, match="compiler failed here, with KeyError") as caught:
        compiled_run(subject("abs(x)")(0))
    assert str(caught.value.lines[-1]).endswith("abs(x)")


def test_state_and_aliases_outlive_the_memory_that_they_were_made_in():
    cls = subject(
        "if i < 5: self.i, self.whole = 5, np.zeros(4); self.part = self.whole[1:3]; self.both = [self.items] * 2\n"
        "self.part += np.ones(70_000)[:2]; self.both[0].append(len(self.both[1])); self.out = self.whole, self.items"
    )
    ours, theirs = cls(0), cls(0)
    compiled, pushes = Compiled(ours, ("run",), "a snippet"), 0
    for _ in range(200):
        theirs.run()
        pushes += not compiled.is_ready() and bool(compiled.push())
        compiled.call("run")
    compiled.pull()
    assert pushes > 5
    assert_same(ours.out, theirs.out)


def test_the_temporaries_of_a_function_from_arrays_to_a_number_are_reused():
    body = "kept = v + 1\nfor _ in range(1000): x += np.linalg.norm(kept) + np.std(m)\nself.out = x, kept, v * 2"
    ours, theirs = (cls := subject(body))(0), cls(0)
    (compiled := Compiled(ours, ("run",), "a snippet")).push()
    compiled.call("run")
    assert compiled.memory.context[assembly.NEXT] - compiled.memory._start < 1000
    compiled.pull(), theirs.run()
    assert_same(ours.out, theirs.out)
