"""`breakpoint()` in a kernel: the debugger gets a Python frame that stands for the kernel's."""

import ast
import sys
from typing import Any


def make_array(kind: Any, bits: bytes) -> Any:
    """A tensor of the language's type `kind`, from the 64-bit patterns of its elements. Pointers become addresses."""
    import numpy

    element = kind.scalar
    name = "uint64" if element.is_ptr() else "bool" if element.is_bool() else element.codegen_name()
    dtype = numpy.dtype(name)
    elements = numpy.frombuffer(bits, "u8").astype(f"u{dtype.itemsize}").view(dtype)
    return elements.reshape(tuple(kind.shape) if kind.is_block() else ())[()]


def pause(path: str, line: int, variables: dict[str, Any]) -> None:
    import numpy

    tree = ast.parse(f"def kernel({', '.join(variables)}):\n    __breakpoint__()\n    pass")
    # Before Python 3.13 the debugger stops at the first line after the call.
    lines = {1: line, 2: line if sys.version_info >= (3, 13) else max(line - 1, 1), 3: line}
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt | ast.expr | ast.arg):
            node.lineno = node.end_lineno = lines[node.lineno]
            node.col_offset = node.end_col_offset = 0
    scope = {"__breakpoint__": breakpoint, "np": numpy}
    exec(compile(tree, path, "exec"), scope)
    scope["kernel"](**variables)
