"""Streams and events. Work is done as soon as it is given, so there is never anything to wait for."""

import contextlib
import itertools
import threading
import time
from collections.abc import Iterator
from typing import Any

from .._timing import warn_of_emulation
from .memory import GPU


class Event:
    device = GPU

    def __init__(self, enable_timing: bool = False, *_: Any, **__: Any) -> None:
        self._is_timed = enable_timing
        self._time: float | None = None

    def record(self, stream: Any = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end_event: "Event") -> float:
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._time is None or end_event._time is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        warn_of_emulation()
        return (end_event._time - self._time) * 1e3

    def query(self) -> bool:
        return True

    def wait(self, stream: Any = None) -> None: ...
    def synchronize(self) -> None: ...


class Stream:
    device = GPU
    device_index = 0
    _handles = itertools.count()

    def __init__(self, device: Any = None, priority: int = 0, **_: Any) -> None:
        self.priority = priority
        self.cuda_stream = self.stream_id = next(self._handles)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -3

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def wait_event(self, event: Event) -> None: ...
    def wait_stream(self, stream: "Stream") -> None: ...
    def synchronize(self) -> None: ...

    def __enter__(self) -> "Stream":
        _thread.entered.append(_thread.stream)
        set_stream(self)
        return self

    def __exit__(self, *_: object) -> None:
        set_stream(_thread.entered.pop())


_DEFAULT = Stream()


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.stream = _DEFAULT
        self.entered: list[Stream] = []


_thread = _ThreadState()


def default_stream(device: Any = None) -> Stream:
    return _DEFAULT


def current_stream(device: Any = None) -> Stream:
    return _thread.stream


def set_stream(stream: Stream | None) -> None:
    _thread.stream = stream or _thread.stream


@contextlib.contextmanager
def stream(stream: Stream | None) -> Iterator[None]:
    with stream or current_stream():
        yield


STAND_INS = {each.__name__: each for each in (Event, Stream, current_stream, default_stream, set_stream, stream)}
STAND_INS["StreamContext"] = stream
