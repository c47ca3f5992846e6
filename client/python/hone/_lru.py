"""The insides of an `lru_cache`, which only the collector can list."""

import gc
import itertools
from typing import Any


def parts_of(cache: Any) -> list[Any]:
    return [part for part in gc.get_referents(cache) if part is not vars(cache)]


def table_of(cache: Any) -> dict[Any, Any]:
    """Results come before it, and may be dicts too."""
    return [part for part in parts_of(cache) if type(part) is dict][-1]


def results_in(cache: Any) -> list[object]:
    """In an order that does not change with their use."""
    table = table_of(cache)
    if cache.cache_info().maxsize is None:
        return [*table.values()]
    # A bounded cache shows each entry's key, and then its result.
    following = {id(part): after for part, after in [*itertools.pairwise(parts_of(cache))][::-1]}
    return [following.get(id(key)) for key in [*table]]


def keep_only(keys: set[object], cache: Any) -> None:
    """A bounded cache takes a key that is gone from its table for one that another thread has
    evicted."""
    if not keys:
        cache.cache_clear()
    table = table_of(cache)
    for key in table.keys() - keys:
        table.pop(key, None)
