"""Triton's settings as attributes. Each is an environment variable, which a kernel reads when it is defined."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any


class _Text:
    def __init__(self, variable: str, default: Any = None) -> None:
        self.variable = variable
        self.default = default

    def __get__(self, group: object, kind: type | None = None) -> Any:
        text = os.environ.get(self.variable)
        return self.parse(text) if text else self.default

    def __set__(self, group: object, value: Any) -> None:
        if value is None:
            self.__delete__(group)
        else:
            os.environ[self.variable] = str(value)

    def __delete__(self, group: object) -> None:
        os.environ.pop(self.variable, None)

    def parse(self, text: str) -> Any:
        return text


class _Flag(_Text):
    def parse(self, text: str) -> bool:
        return text.lower() in ("1", "true", "on", "yes", "y")


class _Group:
    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Puts the group's settings back on leaving."""
        knobs = [knob for knob in vars(type(self)).values() if isinstance(knob, _Text)]
        before = {knob: os.environ.get(knob.variable) for knob in knobs}
        try:
            yield
        finally:
            for knob, text in before.items():
                knob.__set__(self, text)


class _Runtime(_Group):
    interpret = _Flag("TRITON_INTERPRET", False)
    debug = _Flag("TRITON_DEBUG", False)
    override_arch = _Text("TRITON_OVERRIDE_ARCH")


class _Language(_Group):
    fp32_default = _Text("TRITON_F32_DEFAULT")
    default_fp_fusion = _Flag("TRITON_DEFAULT_FP_FUSION", True)


class _Autotuning(_Group):
    print = _Flag("TRITON_PRINT_AUTOTUNING", False)
    cache = _Flag("TRITON_CACHE_AUTOTUNING", True)


class _Cache(_Group):
    dir = _Text("TRITON_CACHE_DIR", os.path.expanduser("~/.triton/cache"))


runtime = _Runtime()
language = _Language()
autotuning = _Autotuning()
cache = _Cache()
