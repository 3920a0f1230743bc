"""What a launch, or `warmup`, gives back."""

from collections.abc import Callable, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

from .. import _native
from ..runtime.driver import target_of

if TYPE_CHECKING:
    from ..runtime.jit import JITFunction


class CompiledKernel:
    """One specialisation of a kernel, on one device."""

    def __init__(
        self,
        fn: "JITFunction[Any]",
        launcher: _native.Launcher,
        native: _native.CompiledKernel,
        arguments: dict[str, Any],
        options: dict[str, Any],
    ) -> None:
        self.name = fn.__name__
        self._fn = fn
        self._launcher = launcher  # which owns the code
        self._native = native
        self._constants = {param.name: arguments[param.name] for param in fn.params if param.is_constexpr}
        self._options = options

    @cached_property
    def asm(self) -> dict[str, Any]:
        """The program at each step: "ir" and "optimized", then "ptx" and "cubin", or "llvm" and "asm"."""
        return self._native.forms()

    @cached_property
    def hash(self) -> str:
        return self._native.hash()

    @cached_property
    def metadata(self) -> SimpleNamespace:
        """The options, with `num_warps` as the compiler chose it, and `shared` in bytes."""
        threads, shared, _, _ = self._native.resources()
        chosen = self._options | ({"num_warps": threads // 32} if threads else {})
        target = target_of(self._native.gpu())
        return SimpleNamespace(name=self.name, hash=self.hash, target=target, shared=shared, num_ctas=1, **chosen)

    @property
    def n_regs(self) -> int:
        """Registers for each thread. It is 1 on a CPU, since programs divide by it."""
        return max(self._native.resources()[2], 1)

    @property
    def n_spills(self) -> int:
        """Words of local memory for each thread."""
        return self._native.resources()[3] // 4

    def _init_handles(self) -> None:
        """Programs written for Triton call this to load the kernel, which here is loaded already."""

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., Any]:
        """Launches with the same options. The constexpr arguments may be left out.

        Arguments that do not suit this specialisation get one that they do suit.
        """
        names = self._fn.arg_names
        options = {name: value for name, value in self._options.items() if name not in names}

        def launch(*arguments: Any) -> Any:
            given = names if len(arguments) >= len(names) else [name for name in names if name not in self._constants]
            if len(arguments) > len(given):
                raise TypeError(f"{self.name}() takes {len(given)} arguments, but got {len(arguments)}")
            return self._fn[grid](**(self._constants | dict(zip(given, arguments, strict=False))), **options)

        return launch


def compile(*args: Any, **kwargs: Any) -> NoReturn:
    """Triton's own compiler interface, which Despina does not have."""
    raise NotImplementedError(
        "Despina stands in for Triton here, and has no triton.compile(), so torch.compile cannot generate GPU code. "
        "To compile a kernel without launching it, use kernel.warmup(...) or the `despina compile` command."
    )


make_backend = compile  # the first that Inductor asks of Triton when it generates a kernel
