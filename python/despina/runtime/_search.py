"""What autotuning needs to know about Python's arguments, and how it shows its progress."""

import copy
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TextIO

from .. import _tensors
from .._devices import default_device

if TYPE_CHECKING:
    from .autotuner import Config


def is_descriptor(argument: Any) -> bool:
    return hasattr(argument, "block_shape") and hasattr(argument, "base")


def private_copies(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The arguments, with copies of the tensor descriptors, which a configuration's hook may change."""

    def own(argument: Any) -> Any:
        return copy.copy(argument) if is_descriptor(argument) else argument

    return [own(argument) for argument in args], {name: own(argument) for name, argument in kwargs.items()}


def _flat(arguments: Iterable[Any]) -> Iterator[Any]:
    for argument in arguments:
        yield from _flat(argument) if isinstance(argument, (tuple, list)) else [argument]


def device_of(arguments: Iterable[Any]) -> int:
    """Where a launch with these arguments runs."""
    found = [_tensors.describe(argument.base if is_descriptor(argument) else argument) for argument in _flat(arguments)]
    gpus = [tensor.gpu for tensor in found if not isinstance(tensor, str) and tensor.gpu is not None]
    return max(gpus) if gpus else default_device()


def distinct_on_cpu(configs: list["Config"]) -> list["Config"]:
    """The first of each group that differs only in options for the GPU."""
    choices = [(config.kwargs, config.pre_hook) for config in configs]
    return [config for index, config in enumerate(configs) if choices.index(choices[index]) == index]


class Progress:
    """One line on a terminal, once tuning has taken long enough to wonder about."""

    PATIENCE_S = 0.5

    def __init__(self, kernel: str, total: int, stream: TextIO | None) -> None:
        self.kernel = kernel
        self.total = total
        self.stream = stream if stream is not None and stream.isatty() else None
        self.start = time.monotonic()
        self.is_shown = False

    def show(self, step: str, done: int) -> None:
        if self.stream and time.monotonic() - self.start > self.PATIENCE_S:
            print(
                f"\r\x1b[KAutotuning {self.kernel}: {step} {done + 1} of {self.total}",
                end="",
                file=self.stream,
                flush=True,
            )
            self.is_shown = True

    def erase(self) -> None:
        if self.is_shown:
            print("\r\x1b[K", end="", file=self.stream, flush=True)
