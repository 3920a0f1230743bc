"""Which release of Triton Despina follows, where they disagree."""

import os
import re
from importlib.machinery import PathFinder

RELEASES = ("3.6.0", "3.7.1")
"""Those whose language and host API Despina implements. The tests compare it with whichever is installed."""

_VARIABLE = "DESPINA_TRITON_VERSION"


def followed() -> str:
    chosen = os.environ.get(_VARIABLE) or RELEASES[0]
    for release in RELEASES:
        if chosen in (release, release.rpartition(".")[0]):
            return release
    raise ValueError(f"{_VARIABLE} is {chosen!r}, but must be {' or '.join(RELEASES)}")


def follow_installed() -> None:
    """A program that ran on a later Triton than 3.6 may rely on that. Child processes inherit the choice."""
    if not os.environ.get(_VARIABLE):
        os.environ[_VARIABLE] = RELEASES[_installed() >= (3, 7)]


def _installed() -> tuple[int, ...]:
    """From its source: its distribution has several names, and importing it takes a second."""
    spec = PathFinder.find_spec("triton")
    if spec is None or spec.origin is None:
        return ()
    with open(spec.origin, "rb") as file:
        found = re.search(rb"^__version__ = .(\d+)\.(\d+)", file.read(), re.MULTILINE)
    return tuple(map(int, found.groups())) if found else ()
