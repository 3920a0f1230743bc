"""Compiling ahead of a search that tries one configuration after another.

Coordinate descent doubles or halves one parameter of its best configuration, compiles that, times it, and goes on to
the next. Most of its time is spent waiting for the assembler on one core. So while one configuration compiles, spare
cores compile those that are likely to follow: the other neighbours of the one that it came from, and the next step in
its own direction. A wrong guess only wastes those cores.
"""

import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from .. import _native

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Point = tuple[int, ...]
"""The values of the parameters that are searched."""

_MOST_THREADS = 8


class Search:
    """The configurations of one kernel."""

    def __init__(self) -> None:
        self._known: set[Point] = set()
        self._has_begun = False
        self._guesses: dict[Point, tuple[str, Future[Any]] | None] = {}

    def note_loaded(self, point: Point) -> None:
        """Until one is loaded, configurations come from a list and not from each other."""
        self._known.add(point)
        self._has_begun = True

    def compile(self, point: Point, wanted: _native.Specialization, at: Callable[[Point], Any]) -> Any:
        """Gives the artifact of `wanted`. `at` makes the specialisation for another point."""
        self._known.add(point)
        if not self._has_begun or (pool := _pool()) is None:
            return wanted.compile()
        guess = self._guesses.pop(point, None)
        own = guess[1] if guess and guess[0] == wanted.hash() else pool.submit(wanted.compile)
        # The front end holds the GIL. So it runs here, in the wait, where it cannot disturb the search's timings.
        for other in () if own.done() else self._likely_after(point):
            if other not in self._known and other not in self._guesses:
                self._guesses[other] = None
                with suppress(Exception):  # the search will meet the error itself, if it comes that way
                    specialization = at(other)
                    self._guesses[other] = specialization.hash(), pool.submit(specialization.compile)
        return wanted.compile() if own.cancel() else own.result()

    def _likely_after(self, point: Point) -> Iterator[Point]:
        for origin in self._known.intersection(_neighbours(point)):
            onward = tuple(new * new // old for old, new in zip(origin, point, strict=True))
            if all(onward):
                yield onward
            yield from _neighbours(origin)


def _neighbours(point: Point) -> Iterator[Point]:
    for axis, value in enumerate(point):
        for other in (value * 2, value // 2):
            if other > 0:
                yield (*point[:axis], other, *point[axis + 1 :])


@cache
def search_for(kernel: Hashable) -> Search:
    return Search()


@cache
def _pool() -> "ThreadPoolExecutor | None":
    """Half of the cores, so that the thread that times launches keeps one to itself."""
    from concurrent.futures import ThreadPoolExecutor  # slow to import, and few programs search

    threads = min(len(os.sched_getaffinity(0)) // 2, _MOST_THREADS)
    return ThreadPoolExecutor(threads, "despina-lookahead") if threads > 1 else None


os.register_at_fork(after_in_child=_pool.cache_clear)
os.register_at_fork(after_in_child=search_for.cache_clear)
