"""Keeps what an export needs of each distinct launch."""

import itertools
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

from .. import _native
from .._devices import CPU
from ..errors import TritonError
from .call_sites import calling_frame
from .decorators import NeedsPython, Rules, Tracing
from .grids import formula_of_grid
from .launches import Kind, Launch, Leaf, leaves_of
from .snapshots import Snapshot, Snapshots
from .terms import Term, Untranslatable

_MOST_SIZES = 256
"""Of one variant's launches from one place. More would teach little about grids and winners, and take memory."""
_MOST_SWITCHES = 3
"""Each doubles the variants."""


class Source(NamedTuple):
    """Tells kernels apart. A function that makes one makes the same at each call."""

    name: str
    path: str
    line: int


@dataclass
class Record:
    """A launch, or one like it for which heuristics give other bools."""

    source: Source
    leaves: dict[str, Leaf]
    variants: dict[str, _native.Variants]  # by target
    options: dict[str, Any]
    is_on_gpu: bool
    is_emulated: bool
    was_launched: bool
    rules: Rules
    sizes: tuple[int, int, int]
    grid: tuple[Term, ...] | str  # a formula, or why there is none
    grid_is_function: bool
    snapshot: Snapshot | None = None
    last_use: int = 0


@dataclass
class _Place:
    """The launches of one variant by one statement."""

    compiled: Any  # keeps its id from being used again
    variants: dict[Any, dict[str, _native.Variants]] = field(default_factory=dict)  # by the heuristics' changes
    records: dict[Any, list[Record]] = field(default_factory=dict)  # by sizes


class Recorder:
    def __init__(self, targets: list[str]) -> None:
        self.records: list[Record] = []
        self.failures: dict[tuple[Source, str], None] = {}
        self._targets = targets
        self._places: dict[Any, _Place] = {}
        self._snapshots = Snapshots()
        self._clock = itertools.count()
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._is_tracing = False

    def __call__(self, *fields: Any) -> Callable[[], None] | None:
        if os.getpid() != self._process:
            return None
        launch, frame = Launch(*fields), calling_frame()
        with self._lock:
            if self._is_tracing:  # a heuristic of the user's has launched a kernel, again
                return None
            self._is_tracing = True
            try:
                return self._record(launch, frame)
            finally:
                self._is_tracing = False

    def _record(self, launch: Launch, frame: FrameType | None) -> Callable[[], None] | None:
        statement = (frame.f_code, frame.f_lasti) if frame else None
        decorators = tuple(id(decorator) for decorator, _ in launch.decorators)
        place = self._places.setdefault((id(launch.compiled), statement, decorators), _Place(launch.compiled))
        sizes = (launch.sizes, *(value for value in launch.arguments.values() if type(value) is int))
        is_new = sizes not in place.records and len(place.records) < _MOST_SIZES
        if is_new:
            place.records[sizes] = list(self._trace(launch, frame, place))
            self.records += place.records[sizes]
        records, now = place.records.get(sizes, []), next(self._clock)
        for record in records:
            record.last_use = now
        if not (is_new and records and all(each.is_reproducible for each in records[0].variants.values())):
            return None
        if 0 in launch.sizes or any(others and others[0].snapshot for others in place.records.values()):
            return None
        records[0].snapshot = self._snapshots.take(list(records[0].leaves.values()), launch.gpu, launch.stream)
        return records[0].snapshot.finish if records[0].snapshot else None

    def _trace(self, launch: Launch, frame: FrameType | None, place: _Place) -> Iterator[Record]:
        code = launch.kernel._definition.__code__
        source = Source(launch.kernel.__name__, code.co_filename, code.co_firstlineno)
        variants = self._variants(launch, {}, place, source)
        if not variants:
            return
        leaves = leaves_of(launch, launch.arguments, next(iter(variants.values())))
        try:
            tracing = Tracing(launch, leaves, {})
        except NeedsPython as reason:
            self.failures[source, str(reason)] = None
            return
        yield _record_of(source, tracing, leaves, variants, frame)

        for changes in _opposites({name: launch.arguments[name] for name in tracing.rules.switches}):
            try:
                other = Tracing(launch, leaves, changes)
            except NeedsPython:
                continue
            if other.rules.supplied != tracing.rules.supplied:
                continue
            constants = {leaf.name for leaf in leaves if leaf.kind == Kind.CONSTANT} & other.rules.supplied
            if variants := self._variants(launch, {name: other.arguments[name] for name in constants}, place, None):
                other_leaves = leaves_of(launch, other.arguments, next(iter(variants.values())))
                yield _record_of(source, other, other_leaves, variants, frame)

    def _variants(
        self, launch: Launch, changes: dict[str, Any], place: _Place, blamed: Source | None
    ) -> dict[str, _native.Variants]:
        key = repr(sorted(changes.items()))
        if key not in place.variants:
            place.variants[key] = {}
            for target in dict.fromkeys([launch.target, *self._targets]):
                try:
                    place.variants[key][target] = launch.variants(target, changes)
                except (TritonError, TypeError, ValueError) as error:
                    if blamed:
                        self.failures[blamed, f"it does not compile for {target}: {error}"] = None
        return place.variants[key]


def _opposites(switches: dict[str, bool]) -> Iterator[dict[str, bool]]:
    """Every other setting. Of too many, that with all false, which usually means that nothing is assumed."""
    settings = itertools.product((False, True), repeat=len(switches))
    for setting in itertools.islice(settings, 1 if len(switches) > _MOST_SWITCHES else None):
        if list(setting) != list(switches.values()):
            yield dict(zip(switches, setting, strict=True))


def _record_of(
    source: Source, tracing: Tracing, leaves: list[Leaf], variants: dict[str, _native.Variants], frame: FrameType | None
) -> Record:
    launch = tracing.launch
    grid: tuple[Term, ...] | str
    try:
        grid = formula_of_grid(tracing, frame)
    except Untranslatable as reason:
        grid = str(reason)
    return Record(
        source=source,
        leaves={leaf.name: leaf for leaf in leaves},
        variants=variants,
        options={name: launch.compiled._options[name] for name in ("num_warps", "num_stages", "maxnreg")},
        is_on_gpu=launch.target != "cpu",
        is_emulated=launch.target != "cpu" and launch.gpu == CPU,
        was_launched=not tracing.changes,
        rules=tracing.rules,
        sizes=launch.sizes,
        grid=grid,
        grid_is_function=callable(launch.grid),
    )
