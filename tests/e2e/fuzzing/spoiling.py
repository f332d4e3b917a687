"""Strategies that spoil good input, since random input would get no further than a parser."""

import contextlib
import copy

from hypothesis import strategies as st

_NUMBERS = st.sampled_from([-(2**48), -1, 0, 1, 2, 3, 5000, 2**48, 2**63, 0.5, 1e15, -1e15, 1e300])
_TEXTS = st.sampled_from(["", "0", "world", "~", "~0-1", "a/b>c#d", "\0", "send", "pending"])
_VALUES = st.recursive(
    st.none() | st.booleans() | _NUMBERS | st.floats() | _TEXTS | st.text(max_size=12),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXTS, inner, max_size=3),
    max_leaves=4,
)


def _places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, (dict, list)):
            yield from _places(value)


@st.composite
def spoiled(draw, tree, most=4):
    """A copy of the JSON value with a few parts changed or gone, mostly keeping their types."""
    tree, by_name = copy.deepcopy(tree), {}
    for holder, key in _places(tree):  # by name, or long lists would get all of the attention
        by_name.setdefault(key if isinstance(key, str) else min(key, 3), []).append((holder, key))
    for _ in range(draw(st.integers(1, most))):
        places = by_name[draw(st.sampled_from(list(by_name)))]
        if draw(st.booleans()):
            places = [places[draw(st.integers(0, len(places) - 1))]]
        with contextlib.suppress(LookupError):  # it has gone already
            like = places[0][0][places[0][1]]
            alike = {int: _NUMBERS, float: _NUMBERS, str: _TEXTS, bool: st.booleans()}
            way = draw(st.integers(0, 7))
            value = draw(alike.get(type(like), st.builds(type(like))) if way > 1 else _VALUES)
            for holder, key in places:
                if way == 0:
                    del holder[key]
                else:
                    holder[key] = value
    return tree


@st.composite
def damaged(draw, data):
    """The bytes with a stretch replaced, or cut off."""
    start = draw(st.integers(0, len(data)))
    stop = draw(st.sampled_from([start, start + 1, start + 8, len(data)]))
    return data[:start] + draw(st.binary(max_size=8)) + data[stop:]
