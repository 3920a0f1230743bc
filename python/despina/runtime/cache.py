"""Triton's folder cache, for the libraries that keep files of their own in it. Despina's kernels are kept elsewhere."""

import os
from typing import Any

from .. import _native, _release, knobs


class FileCacheManager:
    """The files that belong to one key."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        self.key = key
        self.cache_dir = os.path.join(knobs.cache.dir, key)

    def _make_path(self, filename: str) -> str:
        return os.path.join(self.cache_dir, filename)

    def has_file(self, filename: str) -> bool:
        return os.path.exists(self._make_path(filename))

    def get_file(self, filename: str) -> str | None:
        return self._make_path(filename) if self.has_file(filename) else None

    def put(self, data: Any, filename: str, binary: bool = True) -> str:
        """Others see the file whole or not at all. Gives its path."""
        os.makedirs(self.cache_dir, exist_ok=True)
        path = self._make_path(filename)
        partial = f"{path}.{os.urandom(8).hex()}.partial"
        with open(partial, "wb") as file:
            file.write(data if isinstance(data, bytes) else str(data).encode())
        os.replace(partial, path)
        return path


def get_cache_manager(key: str) -> FileCacheManager:
    return FileCacheManager(key)


def triton_key() -> str:
    """Names this build of the compiler, for others' cache keys."""
    return f"despina-{_native.build_key()}-{_release.followed()}"
