"""Finds the text of a function, wherever it was defined."""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any


def find_lines(function: Callable[..., Any]) -> tuple[list[str], int]:
    """All the lines of the function's file as they are now, and the index of the function's first."""
    code = function.__code__
    try:
        return inspect.findsource(function)
    except OSError:
        for text in _texts_in_reach():
            if f"def {code.co_name}" in text and _defines(text, code):
                return text.splitlines(keepends=True), code.co_firstlineno - 1
    raise ValueError(
        f"cannot find the source of {function.__name__}(), which `jit` compiles: "
        "define it in a file or a notebook, or keep the text given to exec() in a variable"
    )


def from_def(text: str) -> str:
    """A function's text, without its indentation and its decorators."""
    text = textwrap.dedent(text)
    start = re.search(r"^[ \t]*def\s", text, re.MULTILINE)
    return text[start.start() if start else 0 :]


def _texts_in_reach() -> Iterator[str]:
    """What `python -c` or a running exec() may have been given."""
    yield from sys.orig_argv
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        for value in (*frame.f_locals.values(), *frame.f_code.co_consts, *frame.f_globals.values()):
            if type(value) is str:
                yield value
        frame = frame.f_back


def _defines(text: str, code: CodeType) -> bool:
    """Whether the text compiles to this very code. Constants count, so a template's other instances do not match."""

    def holds(outer: CodeType) -> bool:
        inner = (constant for constant in outer.co_consts if isinstance(constant, CodeType))
        return outer.replace(co_flags=code.co_flags) == code or any(map(holds, inner))

    try:
        return holds(compile(ast.parse(text), code.co_filename, "exec"))
    except (SyntaxError, ValueError):
        return False
