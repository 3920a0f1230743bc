"""Checks or explains some of a program's launches, as `--check` and `--explain` do all of them."""

import contextlib
import html
import sys
from collections.abc import Callable, Iterator
from typing import Any, overload

from . import _native

Launch = Callable[..., Any]

_FIT_TO_CONTENTS = "this.style.height = this.contentDocument.documentElement.scrollHeight + 'px'"


class Explanation:
    """It prints as text, and a notebook shows it as a page."""

    def __init__(self) -> None:
        self._report = _native.new_report()

    def __repr__(self) -> str:
        return self._report.text().decode(errors="replace")

    def html(self) -> str:
        return self._report.html().decode(errors="replace")

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles and the notebook's leave each other alone."""
        page = self.html() + '<base href="about:srcdoc">'  # or its links would lead to the notebook
        style = "width: 100%; height: 40em; border: 0"
        return f'<iframe srcdoc="{html.escape(page)}" style="{style}" onload="{_FIT_TO_CONTENTS}"></iframe>'


@contextlib.contextmanager
def _checking() -> Iterator[None]:
    before = _native.swap_checks(True)
    try:
        yield
    finally:
        _native.swap_checks(before)


@contextlib.contextmanager
def _explaining(shows: bool) -> Iterator[Explanation]:
    explanation = Explanation()
    before = _native.swap_report(explanation._report)
    try:
        yield explanation
    finally:
        _native.swap_report(before)
    if shows and (ipython := sys.modules.get("IPython")) and ipython.get_ipython():
        sys.modules["IPython.display"].display(explanation)


@overload
def check() -> contextlib.AbstractContextManager[None]: ...
@overload
def check(launch: Launch, /, *args: Any, **kwargs: Any) -> Any: ...


def check(launch: Launch | None = None, /, *args: Any, **kwargs: Any) -> Any:
    """`check(kernel[grid], ...)` launches under the checker, as does everything inside `with check():`."""
    if launch is None:
        return _checking()
    with _checking():
        return launch(*args, **kwargs)


@overload
def explain() -> contextlib.AbstractContextManager[Explanation]: ...
@overload
def explain(launch: Launch, /, *args: Any, **kwargs: Any) -> Explanation: ...


def explain(launch: Launch | None = None, /, *args: Any, **kwargs: Any) -> Any:
    """`explain(kernel[grid], ...)` launches, and gives the explanation. `with explain() as explanation:` gathers the
    launches inside it, and a notebook shows them as the block ends."""
    if launch is None:
        return _explaining(shows=True)
    with _explaining(shows=False) as explanation:
        launch(*args, **kwargs)
    return explanation
