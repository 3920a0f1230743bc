"""The `despina` command that pip puts on the PATH."""

import os
import sys
from typing import NoReturn


def main() -> NoReturn:
    """Becomes the native program, which lies in the package beside the library that it needs."""
    os.execv(os.path.join(os.path.dirname(__file__), "bin", "despina"), ["despina", *sys.argv[1:]])
