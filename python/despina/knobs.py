"""Triton's settings as attributes. All but the hooks are environment variables."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from . import _hooks
from ._hooks import HookChain

__all__ = ["HookChain", "amd", "autotuning", "cache", "compilation", "language", "nvidia", "runtime"]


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


class _Hook:
    def __init__(self, default: HookChain | None = None) -> None:
        self.default = default

    def __set_name__(self, group: type, name: str) -> None:
        self.name = name
        _hooks.set_hook(name, self.default)

    def __get__(self, group: object, kind: type | None = None) -> Any:
        return _hooks.hooks[self.name]

    def __set__(self, group: object, value: Any) -> None:
        _hooks.set_hook(self.name, value)

    def __delete__(self, group: object) -> None:
        _hooks.set_hook(self.name, self.default)


class _Group:
    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Puts the group's settings back on leaving."""
        knobs = vars(type(self)).values()
        before: dict[Any, Any] = {knob: os.environ.get(knob.variable) for knob in knobs if isinstance(knob, _Text)}
        before |= {knob: knob.__get__(self) for knob in knobs if isinstance(knob, _Hook)}
        try:
            yield
        finally:
            for knob, value in before.items():
                knob.__set__(self, value)


class _Runtime(_Group):
    interpret = _Flag("TRITON_INTERPRET", False)
    debug = _Flag("TRITON_DEBUG", False)
    override_arch = _Text("TRITON_OVERRIDE_ARCH")
    launch_enter_hook = _Hook(HookChain())
    launch_exit_hook = _Hook(HookChain(reversed=True))
    jit_post_compile_hook = _Hook()
    # Libraries read these, which are never called.
    jit_cache_hook = add_stages_inspection_hook = None
    kernel_load_start_hook, kernel_load_end_hook = HookChain(), HookChain()


class _Language(_Group):
    fp32_default = _Text("TRITON_F32_DEFAULT")
    default_fp_fusion = _Flag("TRITON_DEFAULT_FP_FUSION", True)


class _Autotuning(_Group):
    print = _Flag("TRITON_PRINT_AUTOTUNING", False)
    cache = _Flag("TRITON_CACHE_AUTOTUNING", True)


class _CacheFolder(_Text):
    def __get__(self, group: Any, kind: type | None = None) -> Any:
        return super().__get__(group) or os.path.join(cache.home_dir, ".triton", "cache")


class _Cache(_Group):
    home_dir = _Text("TRITON_HOME", os.path.expanduser("~/"))
    dir = _CacheFolder("TRITON_CACHE_DIR")


class _Compilation(_Group):
    """Libraries read and set these. They steer Triton's own compiler, and have no effect here."""

    always_compile = _Flag("TRITON_ALWAYS_COMPILE", False)
    disable_line_info = _Flag("TRITON_DISABLE_LINE_INFO", False)
    dump_ir = _Flag("TRITON_KERNEL_DUMP", False)
    front_end_debugging = _Flag("TRITON_FRONT_END_DEBUGGING", False)
    instrumentation_mode = _Text("TRITON_INSTRUMENTATION_MODE", "")
    override = _Flag("TRITON_KERNEL_OVERRIDE", False)
    store_binary_only = _Flag("TRITON_STORE_BINARY_ONLY", False)


class _Nvidia(_Group):
    """As with `compilation`, these have no effect."""

    disable_ptxas_opt = _Flag("DISABLE_PTXAS_OPT", False)
    dump_nvptx = _Flag("NVPTX_ENABLE_DUMP", False)
    dump_ptxas_log = _Flag("TRITON_DUMP_PTXAS_LOG", False)
    libcuda_path = _Text("TRITON_LIBCUDA_PATH")
    libdevice_path = _Text("TRITON_LIBDEVICE_PATH")
    ptxas_options = _Text("PTXAS_OPTIONS")


class _Amd(_Group):
    """Nor have these."""

    use_async_copy = _Flag("TRITON_HIP_USE_ASYNC_COPY", False)
    use_buffer_ops = _Flag("AMDGCN_USE_BUFFER_OPS", True)


runtime = _Runtime()
language = _Language()
autotuning = _Autotuning()
cache = _Cache()
compilation = _Compilation()
nvidia = _Nvidia()
amd = _Amd()
