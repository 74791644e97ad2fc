"""`itertools`, `heapq`, NumPy's iterators, and finding an enum's member."""

import heapq
import itertools
from enum import Enum

import numpy as np

from rlnb.compiler.registry import Operand, implements


def _product_of(pools: Operand) -> Operand:
    if len(pools) == 1:
        return ((item,) for item in pools[0])
    return ((item, *rest) for item in pools[0] for rest in _product_of(pools[1:]))


@implements(itertools.product)
def _product(*iterables: Operand, repeat: int = 1) -> Operand:
    return _product_of(tuple(tuple(each) for each in iterables) * repeat)


def _combinations_from(pool: Operand, start: int, slots: Operand) -> Operand:
    places = range(start, len(pool))
    if len(slots) == 1:
        return ((pool[i],) for i in places)
    return ((pool[i], *rest) for i in places for rest in _combinations_from(pool, i + 1, slots[1:]))


@implements(itertools.combinations)
def _combinations(iterable: Operand, r: int) -> Operand:
    return _combinations_from(list(iterable), 0, (None,) * r)


@implements(itertools.chain)
def _chain(*iterables: Operand) -> Operand:
    return (item for each in iterables for item in each)


@implements(np.ndindex)
def _ndindex(*shape: Operand) -> Operand:
    return _product_of(tuple(range(size) for size in (shape[0] if isinstance(shape[0], tuple) else shape)))


@implements(np.ndenumerate)
def _ndenumerate(arr: Operand) -> Operand:
    return ((index, arr[index]) for index in np.ndindex(arr.shape))


def _move_up(heap: Operand, place: int) -> None:
    while place and heap[place] < heap[parent := (place - 1) // 2]:
        heap[place], heap[parent], place = heap[parent], heap[place], parent


@implements(heapq.heappush)
def _heappush(heap: Operand, item: Operand) -> None:
    heap.append(item)
    _move_up(heap, len(heap) - 1)


@implements(heapq.heappop)
def _heappop(heap: Operand) -> Operand:
    """The gap sinks to a leaf and the last item rises from there, which leaves the list in Python's order."""
    smallest, last, gap = heap[0], heap.pop(), 0
    while (child := 2 * gap + 1) < len(heap):
        child += child + 1 < len(heap) and not heap[child] < heap[child + 1]
        heap[gap], gap = heap[child], child
    if heap:
        heap[gap] = last
        _move_up(heap, gap)
    return smallest


@implements(Enum)
def _member(pairs: Operand, value: Operand) -> Operand:
    """An enum's member by its value, given each value with its member."""
    for known, member in pairs:
        if known == value:
            return member
    raise ValueError(f"{value} is not the value of any member")
