"""The exceptions that are Despina's own. A mistake in a launch is a plain TypeError or ValueError."""

from typing import Any


class TritonError(Exception):
    """The base of them all. `diagnostic` is the stable name of the mistake, such as "undefined-name"."""

    diagnostic = ""


class CompilationError(TritonError):
    """A mistake in a kernel. Its text shows the place; `error_message` is the cause alone."""

    def __init__(self, src: str | None, node: Any = None, error_message: str | None = None) -> None:
        super().__init__(src, node, error_message)
        self.src = src
        self.node = node
        self.error_message = error_message
        self.message = src or error_message or ""

    def __str__(self) -> str:
        return self.message


class CompileTimeAssertionFailure(CompilationError):
    """A `tl.static_assert` that does not hold."""


class UnsupportedLanguageConstruct(CompilationError):
    """Python that a kernel cannot hold."""


class OutOfResources(TritonError):
    """A kernel needs more of something than the device has. Autotuning skips such a configuration."""

    def __init__(self, required: int | None, limit: int | None, name: str) -> None:
        super().__init__(required, limit, name)
        self.required = required
        self.limit = limit
        self.name = name

    def __str__(self) -> str:
        if self.required is None:
            return self.name
        return f"out of {self.name}: {self.required} needed, where the device has {self.limit}"


class InterpreterError(TritonError):
    """Never raised: a kernel fails on the evaluator as it does when compiled. Programs written for Triton catch it."""


class PTXASError(TritonError):
    """NVIDIA's assembler refused a kernel."""


class AutotunerError(TritonError):
    """Autotuning was left with no configuration."""
