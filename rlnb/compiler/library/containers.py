"""The methods and operators of lists, tuples, deques, sets and dicts. Sets and tables are searched item by item."""

import operator
from collections import OrderedDict, deque

import numpy as np

from rlnb.compiler.library.primitives import append, as_class, forget_key, is_record, limit_of, new, remove
from rlnb.compiler.registry import Operand, implements


def _find(items: Operand, item: Operand) -> int:
    for index, each in enumerate(items):
        if each == item:
            return index
    return -1


@implements(operator.contains)
def _contains(container: Operand, item: Operand) -> bool:
    if isinstance(container, np.ndarray):
        return bool(np.any(container == item))
    if isinstance(container, dict):
        return _find_key(container, item) >= 0
    return any(each == item for each in container)


@implements(operator.eq)
def _equal(a: Operand, b: Operand) -> bool:
    if len(a) != len(b):
        return False
    if isinstance(a, dict):
        return all(key in b and a[key] == b[key] for key in a)
    if isinstance(a, (set, frozenset)):
        return all(item in b for item in a)
    return all(x == y for x, y in zip(a, b, strict=False))


@implements(operator.lt)
def _less(a: Operand, b: Operand) -> bool:
    if isinstance(a, (set, frozenset)):
        return len(a) < len(b) and all(item in b for item in a)
    for x, y in zip(a, b, strict=False):
        if x != y:
            return bool(x < y)
    return len(a) < len(b)


@implements(operator.le)
def _less_or_equal(a: Operand, b: Operand) -> bool:
    return a < b or a == b


@implements(operator.gt)
def _greater(a: Operand, b: Operand) -> bool:
    return b < a


@implements(operator.ge)
def _greater_or_equal(a: Operand, b: Operand) -> bool:
    return b <= a


@implements(operator.add)
def _joined(a: Operand, b: Operand) -> Operand:
    if not isinstance(a, (list, tuple)) or not isinstance(b, (list, tuple)):
        return np.add(a, b)  # One of NumPy's integers, with a list.
    return as_class([*a, *b], type(a))


@implements(operator.mul)
def _repeated(a: Operand, b: Operand) -> Operand:
    if not isinstance(a, (list, tuple)):
        return _repeated(b, a)
    return as_class([item for _ in range(b) for item in a], type(a))


@implements(list.index, tuple.index, deque.index)
def _index(items: Operand, item: Operand) -> int:
    if (index := _find(items, item)) < 0:
        raise ValueError(f"{item!r} is not in the list")
    return index


@implements(list.count, tuple.count, deque.count)
def _count(items: Operand, item: Operand) -> int:
    return sum(1 for each in items if each == item)


@implements(list.copy, set.copy)
def _copy(items: Operand) -> Operand:
    return as_class([item for item in items], type(items))  # noqa: C416


@implements(list.clear, deque.clear, set.clear)
def _clear(items: Operand) -> None:
    remove(items, 0, len(items))


@implements(list.extend, deque.extend)
def _extend(items: Operand, others: Operand) -> None:
    for item in list(others):
        items.append(item)


@implements(list.pop, deque.pop)
def _pop(items: Operand, index: int = -1) -> Operand:
    item = items[index]
    remove(items, index % len(items), 1)
    return item


@implements(list.remove, deque.remove)
def _remove(items: Operand, item: Operand) -> None:
    remove(items, items.index(item), 1)


@implements(list.insert)
def _insert(items: Operand, index: int, item: Operand) -> None:
    index = max(index + len(items), 0) if index < 0 else min(index, len(items))
    append(items, item)
    for later in range(len(items) - 1, index, -1):
        items[later] = items[later - 1]
    items[index] = item


@implements(list.__setitem__)
def _replace(items: Operand, start: int, count: int, others: Operand) -> None:
    rest = [*others, *items[start + count :]]
    remove(items, start, len(items) - start)
    items.extend(rest)


@implements(list.reverse, deque.reverse)
def _reverse(items: Operand) -> None:
    for index in range(len(items) // 2):
        items[index], items[-1 - index] = items[-1 - index], items[index]


@implements(list.sort)
def _sort(items: Operand, key: Operand = None, reverse: bool = False) -> None:
    """A merge sort, which is stable as Python's is."""
    pairs, width = [(item if key is None else key(item), item) for item in items], 1
    while width < len(pairs):
        merged = []
        for start in range(0, len(pairs), 2 * width):
            middle, end = min(start + width, len(pairs)), min(start + 2 * width, len(pairs))
            left, right = start, middle
            while left < middle or right < end:
                is_right = left == middle
                if left < middle and right < end:
                    is_right = bool(pairs[left][0] < pairs[right][0] if reverse else pairs[right][0] < pairs[left][0])
                merged.append(pairs[right if is_right else left])
                left, right = left + (not is_right), right + is_right
        pairs, width = merged, 2 * width
    for index in range(len(pairs)):
        items[index] = pairs[index][1]


@implements(deque)
def _deque(iterable: Operand = (), maxlen: int | None = None) -> Operand:
    result = new(deque, maxlen)
    result.extend(iterable)
    return result


@implements(deque.copy)
def _copy_deque(items: Operand) -> Operand:
    return deque(items, limit_of(items))


@implements(deque.maxlen)
def _maxlen(items: Operand) -> int | None:
    return None if limit_of(items) < 0 else limit_of(items)


@implements(deque.append)
def _append_right(items: Operand, item: Operand) -> None:
    append(items, item)
    remove(items, 0, 0 <= limit_of(items) < len(items))


@implements(deque.appendleft)
def _append_left(items: Operand, item: Operand) -> None:
    _insert(items, 0, item)
    remove(items, len(items) - 1, 0 <= limit_of(items) < len(items))


@implements(deque.rotate)
def _rotate(items: Operand, n: int = 1) -> None:
    for _ in range(n % max(len(items), 1)):
        items.appendleft(items.pop())


@implements(deque.popleft)
def _pop_left(items: Operand) -> Operand:
    return _pop(items, 0)


@implements(set, frozenset)
def _set(iterable: Operand = ()) -> Operand:
    result = new(set)
    result.update(iterable)
    return result


@implements(set.update)
def _add_all(items: Operand, others: Operand) -> None:
    for item in others:
        items.add(item)


@implements(set.add)
def _add(items: Operand, item: Operand) -> None:
    if item not in items:
        append(items, item)


@implements(set.discard)
def _discard(items: Operand, item: Operand) -> None:
    if (index := _find(items, item)) >= 0:
        remove(items, index, 1)


@implements(set.remove)
def _remove_member(items: Operand, item: Operand) -> None:
    if item not in items:
        raise KeyError(item)
    items.discard(item)


@implements(operator.or_, set.union)
def _union(a: Operand, b: Operand) -> Operand:
    result = a.copy()
    result.update(b)
    return result


@implements(operator.and_, set.intersection)
def _intersection(a: Operand, b: Operand) -> Operand:
    return {item for item in a if item in b}


@implements(operator.sub, set.difference)
def _difference(a: Operand, b: Operand) -> Operand:
    if not isinstance(a, (set, frozenset)):
        return np.subtract(a, b)
    return {item for item in a if item not in b}


def _find_key(table: Operand, key: Operand) -> int:
    pairs = as_class(table, list)
    if isinstance(key, (int, np.integer)) and 0 <= key < len(pairs) and pairs[key][0] == key:
        return int(key)
    for index in range(len(pairs)):
        if pairs[index][0] == key:
            return index
    return -1


@implements(dict.__getitem__)
def _value_of(table: Operand, key: Operand) -> Operand:
    if (index := _find_key(table, key)) < 0:
        raise KeyError(key)
    return as_class(table, list)[index][1]


@implements(dict.__setitem__)
def _set_value(table: Operand, key: Operand, value: Operand) -> None:
    if (index := _find_key(table, key)) < 0:
        append(table, (key, value))
    else:
        as_class(table, list)[index] = key, value


@implements(dict, OrderedDict)
def _dict(source: Operand = (), **values: Operand) -> Operand:
    result: Operand = {}
    result.update(source)
    result.update(values)
    return result


@implements(dict.update)
def _update(mapping: Operand, source: Operand = (), **values: Operand) -> None:
    for key, value in source.items() if isinstance(source, dict) else source:
        mapping[key] = value
    for key in values:
        mapping[key] = values[key]


@implements(dict.copy)
def _copy_dict(mapping: Operand) -> Operand:
    return dict(mapping)


@implements(dict.get)
def _get(mapping: Operand, key: Operand, default: Operand = None) -> Operand:
    return mapping[key] if key in mapping else default  # noqa: SIM401


@implements(dict.setdefault)
def _set_default(mapping: Operand, key: Operand, default: Operand = None) -> Operand:
    if key not in mapping:
        mapping[key] = default
    return mapping[key]


@implements(dict.pop)
def _pop_key(mapping: Operand, key: Operand, *default: Operand) -> Operand:
    if default and key not in mapping:
        return default[0]
    value = mapping[key]
    if is_record(mapping, key):
        forget_key(mapping, key)
    else:
        remove(mapping, _find_key(mapping, key), 1)
    return value


@implements(dict.clear)
def _clear_dict(mapping: Operand) -> None:
    if is_record(mapping, ""):
        for key in mapping:
            forget_key(mapping, key)
    else:
        remove(mapping, 0, len(mapping))


@implements(dict.keys)
def _keys(mapping: Operand) -> Operand:
    return (key for key in mapping)


@implements(dict.values)
def _values(mapping: Operand) -> Operand:
    return (pair[1] for pair in mapping.items())


@implements(dict.items)
def _items(mapping: Operand) -> Operand:
    if is_record(mapping, ""):
        return ((key, mapping[key]) for key in mapping)
    pairs = as_class(mapping, list)
    # The outer loop of one turn puts off reading the size until the view is used.
    return (pairs[i] for _ in (0,) for n in (len(pairs),) for i in range(n + 1) if i < _unchanged_size(pairs, n))


def _unchanged_size(pairs: Operand, size: int) -> int:
    if len(pairs) != size:
        raise RuntimeError("dictionary changed size during iteration")
    return size
