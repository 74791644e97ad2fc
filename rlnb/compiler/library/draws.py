"""The methods of NumPy's `Generator`. They call NumPy's own C functions, so a seed gives the same numbers."""

import numpy as np

from rlnb.compiler.library.primitives import address_of, allocate, external, refuse
from rlnb.compiler.registry import Operand, implements

Generator = np.random.Generator
# NumPy chooses without replacement from more items than this in another way.
LARGEST_POPULATION = 10_000


def _fill(draw: Operand, dtype: Operand, size: Operand, a: Operand = 0.0, b: Operand = 0.0) -> Operand:
    """Call `draw(a, b)` once, or for each element of the size to which the parameters are broadcast."""
    if size is None and not np.ndim(a) and not np.ndim(b):
        return draw(a, b)
    result = allocate(np.shape(np.add(a, b)) if size is None else size, dtype)
    flat = result.ravel()
    firsts = np.full(result.shape, a).ravel() if np.ndim(a) else a
    seconds = np.full(result.shape, b).ravel() if np.ndim(b) else b
    for i in range(len(flat)):
        flat[i] = draw(firsts[i] if np.ndim(a) else a, seconds[i] if np.ndim(b) else b)
    return result


def _at_least_0(value: Operand, name: str) -> float:
    if not value >= 0:
        raise ValueError(f"{name} < 0 or {name} is NaN")
    return float(value)


def _positive(value: Operand, name: str) -> float:
    if not value > 0:
        raise ValueError(f"{name} <= 0")
    return float(value)


def _chance(p: Operand) -> float:
    if not 0 <= p <= 1:
        raise ValueError("p < 0, p > 1 or p is NaN")
    return float(p)


def _standard(rng: Generator, name: str, size: Operand, dtype: Operand) -> Operand:
    if np.dtype(dtype) == np.float64:
        return _fill(lambda *_: external(name, float, rng), float, size)
    result = allocate(1 if size is None else size, np.float32)
    external(name + "_fill_f", int, rng, result.size, address_of(result))
    return result.item() if size is None else result


@implements(Generator.random)
def _random(rng: Generator, size: Operand = None, dtype: Operand = float) -> Operand:
    return _standard(rng, "random_standard_uniform", size, dtype)


@implements(Generator.standard_normal)
def _standard_normal(rng: Generator, size: Operand = None, dtype: Operand = float) -> Operand:
    return _standard(rng, "random_standard_normal", size, dtype)


@implements(Generator.uniform)
def _uniform(rng: Generator, low: Operand = 0.0, high: Operand = 1.0, size: Operand = None) -> Operand:
    def draw(a: float, b: float) -> float:
        if not np.isfinite(float(b) - float(a)):
            raise OverflowError("high - low range exceeds valid bounds")
        return external("random_uniform", float, rng, float(a), _at_least_0(float(b) - float(a), "high - low"))

    return _fill(draw, float, size, low, high)


def _located(rng: Generator, name: str, loc: Operand, scale: Operand, size: Operand) -> Operand:
    return _fill(lambda a, b: external(name, float, rng, float(a), _at_least_0(b, "scale")), float, size, loc, scale)


@implements(Generator.normal)
def _normal(rng: Generator, loc: Operand = 0.0, scale: Operand = 1.0, size: Operand = None) -> Operand:
    return _located(rng, "random_normal", loc, scale, size)


@implements(Generator.lognormal)
def _lognormal(rng: Generator, mean: Operand = 0.0, sigma: Operand = 1.0, size: Operand = None) -> Operand:
    return _located(rng, "random_lognormal", mean, sigma, size)


@implements(Generator.laplace)
def _laplace(rng: Generator, loc: Operand = 0.0, scale: Operand = 1.0, size: Operand = None) -> Operand:
    return _located(rng, "random_laplace", loc, scale, size)


@implements(Generator.gumbel)
def _gumbel(rng: Generator, loc: Operand = 0.0, scale: Operand = 1.0, size: Operand = None) -> Operand:
    return _located(rng, "random_gumbel", loc, scale, size)


@implements(Generator.weibull)
def _weibull(rng: Generator, a: Operand, size: Operand = None) -> Operand:
    return _fill(lambda x, _: external("random_weibull", float, rng, _at_least_0(x, "a")), float, size, a)


@implements(Generator.standard_t)
def _standard_t(rng: Generator, df: Operand, size: Operand = None) -> Operand:
    return _fill(lambda x, _: external("random_standard_t", float, rng, _positive(x, "df")), float, size, df)


@implements(Generator.triangular)
def _triangular(rng: Generator, left: float, mode: float, right: float, size: Operand = None) -> Operand:
    if np.ndim(left) or np.ndim(mode) or np.ndim(right):
        refuse("triangular() is compiled for numbers, not arrays. Draw one at a time")
    if left > mode or mode > right or left == right:
        raise ValueError("left <= mode <= right and left < right must hold")
    return _fill(
        lambda *_: external("random_triangular", float, rng, float(left), float(mode), float(right)), float, size
    )


@implements(Generator.dirichlet)
def _dirichlet(rng: Generator, alpha: Operand) -> Operand:
    if np.max(alpha) < 0.1:
        raise ValueError("Compiled code cannot draw with every alpha below 0.1. Normalise draws of gamma() instead")
    draws = rng.gamma(np.asarray(alpha, float))
    return draws * (1 / draws.sum())


@implements(Generator.multinomial)
def _multinomial(rng: Generator, n: int, pvals: Operand) -> Operand:
    if np.ndim(pvals) != 1:
        refuse("multinomial() is compiled for one vector of probabilities. Draw one row at a time")
    chances, counts = np.array(pvals, float), np.zeros(len(pvals), int)
    # The C function writes its last count without looking at the length.
    if not len(chances) or not np.all((chances >= 0) & (chances <= 1)) or chances[:-1].sum() > 1 + 1e-12:
        raise ValueError("pvals must be probabilities, with a sum of at most 1")
    state, trials = address_of(np.zeros(32)), int(_at_least_0(n, "n"))
    external("random_multinomial", int, rng, trials, address_of(counts), address_of(chances), len(counts), state)
    return counts


@implements(Generator.exponential)
def _exponential(rng: Generator, scale: Operand = 1.0, size: Operand = None) -> Operand:
    return _fill(lambda a, _: external("random_exponential", float, rng, _at_least_0(a, "scale")), float, size, scale)


@implements(Generator.gamma)
def _gamma(rng: Generator, shape: Operand, scale: Operand = 1.0, size: Operand = None) -> Operand:
    def draw(a: float, b: float) -> float:
        return external("random_gamma", float, rng, _at_least_0(a, "shape"), _at_least_0(b, "scale"))

    return _fill(draw, float, size, shape, scale)


@implements(Generator.beta)
def _beta(rng: Generator, a: Operand, b: Operand, size: Operand = None) -> Operand:
    return _fill(
        lambda x, y: external("random_beta", float, rng, _positive(x, "a"), _positive(y, "b")), float, size, a, b
    )


@implements(Generator.poisson)
def _poisson(rng: Generator, lam: Operand = 1.0, size: Operand = None) -> Operand:
    def draw(rate: float, _: float) -> int:
        if rate > 9e18:
            raise ValueError("lam value too large")
        return external("random_poisson", int, rng, _at_least_0(rate, "lam"))

    return _fill(draw, int, size, lam)


@implements(Generator.geometric)
def _geometric(rng: Generator, p: Operand, size: Operand = None) -> Operand:
    return _fill(lambda a, _: external("random_geometric", int, rng, _chance(_positive(a, "p"))), int, size, p)


@implements(Generator.binomial)
def _binomial(rng: Generator, n: Operand, p: Operand, size: Operand = None) -> Operand:
    state = address_of(np.zeros(32))  # The C function keeps its constants there.
    return _fill(
        lambda a, b: external("random_binomial", int, rng, _chance(b), int(_at_least_0(a, "n")), state), int, size, n, p
    )


def _up_to(rng: Generator, highest: int) -> int:
    return external("random_bounded_uint64", int, rng, 0, int(highest), 0, 0)


@implements(Generator.integers)
def _integers(
    rng: Generator,
    low: Operand,
    high: Operand = None,
    size: Operand = None,
    dtype: Operand = int,
    endpoint: bool = False,
) -> Operand:
    if np.dtype(dtype).itemsize < 4:
        if high is None:
            low, high = 0, low
        if low >= high + endpoint:
            raise ValueError("low >= high")
        # NumPy cuts several small numbers from one draw.
        result = allocate(1 if size is None else size, dtype)
        name = "bool" if result.dtype.kind == "b" else "uint8" if result.dtype.itemsize == 1 else "uint16"
        mask = 256**result.dtype.itemsize - 1
        bounds = int(low) & mask, int(high) + endpoint - 1 - int(low)
        external("random_bounded_" + name + "_fill", int, rng, *bounds, result.size, 0, address_of(result))
        return result.ravel()[0] if size is None else result

    def draw(a: int, b: int) -> Operand:
        if int(a) >= int(b) + endpoint:
            raise ValueError("low >= high")
        return np.dtype(dtype).type(int(a) + _up_to(rng, int(b) + endpoint - 1 - int(a)))

    return _fill(draw, dtype, size, 0, low) if high is None else _fill(draw, dtype, size, low, high)


@implements(Generator.shuffle)
def _shuffle(rng: Generator, x: Operand) -> None:
    for i in range(len(x) - 1, 0, -1):
        j = external("random_interval", int, rng, i)
        x[i], x[j] = (x[j].copy(), x[i].copy()) if isinstance(x, np.ndarray) else (x[j], x[i])


@implements(Generator.permutation)
def _permutation(rng: Generator, x: Operand) -> Operand:
    result = np.array(x) if np.ndim(x) else np.arange(x)
    rng.shuffle(result)
    return result


def _distinct(rng: Generator, count: int, size: Operand) -> Operand:
    """Floyd's algorithm, then a shuffle."""
    result = allocate(1 if size is None else size, int)
    picks = result.ravel()
    if len(picks) > count:
        raise ValueError("Cannot take a larger sample than population when replace is False")
    if count > LARGEST_POPULATION and len(picks) > count // 50:
        raise ValueError("Compiled code cannot draw so many without replacement. Slice a permutation() instead")
    for i in range(len(picks)):
        pick = _up_to(rng, last := count - len(picks) + i)
        picks[i] = last if pick in picks[:i] else pick
    for i in range(len(picks) - 1, 0, -1):
        j = _up_to(rng, i)
        picks[i], picks[j] = picks[j], picks[i]
    return picks[0] if size is None else result


@implements(Generator.choice)
def _choice(rng: Generator, a: Operand, size: Operand = None, replace: bool = True, p: Operand = None) -> Operand:
    count = len(a) if np.ndim(a) else int(a)
    if count <= 0:
        raise ValueError("a cannot be empty unless no samples are taken")
    if p is None:
        picks = rng.integers(count, size=size) if replace else _distinct(rng, count, size)
    else:
        if not replace:
            refuse("choice() is not compiled with both p and replace=False. Draw one at a time")
        sums = np.cumsum(np.asarray(p, float))
        if (
            len(p) != count
            or np.min(p) < 0
            or not abs(sums[-1] - 1) < (4e-4 if np.result_type(p) == np.float32 else 1.5e-8)
        ):
            raise ValueError("p must have a probability for each item, and they must sum to 1")
        picks = np.searchsorted(sums / sums[-1], rng.random(size), "right")
    if not np.ndim(a):
        return int(picks) if size is None else picks
    return a[picks] if size is None and isinstance(a[0], str) else np.asarray(a)[picks]
