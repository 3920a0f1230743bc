"""A cubin's machine code, as NVIDIA's `cuobjdump` lists it."""

import os

from .. import _tools

__all__ = ["extract", "get_sass"]


def extract(file_path: str | os.PathLike[str], fun: str | None) -> str:
    """Of the function that `fun` names, or of all."""
    return _tools.run("cuobjdump", "-sass", *(("-fun", fun) if fun else ()), os.path.abspath(file_path))


def get_sass(cubin_asm: bytes, fun: str | None = None) -> str:
    import tempfile  # slow to import

    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin_asm)
        file.flush()
        return extract(file.name, fun)
