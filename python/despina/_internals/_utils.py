"""Paths into nested tuples and lists."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

Path = tuple[int, ...]


def get_iterable_path(iterable: Any, path: Path) -> Any:
    return functools.reduce(operator.getitem, path, iterable)


def find_paths_if(iterable: Any, pred: Callable[[Path, Any], bool]) -> list[Path]:
    return [path for path, leaf in _leaves(iterable, ()) if pred(path, leaf)]


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if not isinstance(value, (tuple, list)):
        yield path, value
        return
    for index, item in enumerate(value):
        yield from _leaves(item, (*path, index))
