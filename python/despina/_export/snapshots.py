"""The memory of small launches, before and after, for a package's test."""

from dataclasses import dataclass

from .. import _native
from .launches import Leaf

_MOST_BYTES_IN_ONE = 4 << 20
_MOST_BYTES = 32 << 20


@dataclass
class Storage:
    address: int
    size: int
    gpu: int
    written_type: str  # empty if it is only read
    before: bytes | None = None
    after: bytes | None = None

    def holds(self, address: int) -> bool:
        return self.address <= address < self.address + self.size


@dataclass
class Snapshot:
    storages: list[Storage]
    stream: int
    is_finished: bool = False

    def read(self, storage: Storage) -> bytes | None:
        return _native.memory_contents(storage.address, storage.size, storage.gpu, self.stream)

    def finish(self) -> None:
        for storage in self.storages:
            storage.after = self.read(storage) if storage.written_type else storage.before
        self.is_finished = True


class Snapshots:
    def __init__(self) -> None:
        self._bytes_left = _MOST_BYTES

    def take(self, leaves: list[Leaf], gpu: int, stream: int) -> Snapshot | None:
        """Before the launch. None if its memory is large, unknown or elsewhere, or while a CUDA graph is captured."""
        storages: list[Storage] = []
        tensors = [(leaf.tensor, leaf) for leaf in leaves if leaf.tensor and leaf.tensor.address]
        for tensor, leaf in sorted(tensors, key=lambda pair: pair[0].reach):
            start, size = tensor.reach
            if size == 0 or tensor.gpu not in (gpu, None):
                return None
            if not storages or not storages[-1].holds(start):
                storages.append(Storage(start, size, gpu, ""))
            last = storages[-1]
            last.size = max(last.size, start + size - last.address)
            last.written_type = last.written_type or (leaf.type if leaf.is_written else "")
        total = sum(storage.size * (2 if storage.written_type else 1) for storage in storages)
        if total > min(_MOST_BYTES_IN_ONE, self._bytes_left) or not storages:
            return None
        snapshot = Snapshot(storages, stream)
        for storage in storages:
            storage.before = snapshot.read(storage)
            if storage.before is None:
                return None
        self._bytes_left -= total
        return snapshot
