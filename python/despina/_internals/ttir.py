"""As much of Triton's IR as PyTorch walks to learn which tensors a kernel writes.

Despina knows the answer, and shows it as one function with a load for each tensor that is read, and stores for each
that is written. There are two of those, since PyTorch may fuse other work into a kernel's only store.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


class Node:
    """A value or a region."""

    def id(self) -> int:
        return id(self)


@dataclass
class Block(Node):
    region: Node
    arguments: list[Node]

    def get_parent(self) -> Node:
        return self.region

    def get_num_arguments(self) -> int:
        return len(self.arguments)

    def get_argument(self, index: int) -> Node:
        return self.arguments[index]


@dataclass
class Operation:
    name: str
    block: Block | None = None
    operands: Sequence[Node] = ()
    regions: Sequence[Node] = ()
    symbol: str = ""

    def get_name(self) -> str:
        return self.name

    def get_block(self) -> Block | None:
        return self.block

    def get_num_operands(self) -> int:
        return len(self.operands)

    def get_operand(self, index: int) -> Node:
        return self.operands[index]

    def get_num_results(self) -> int:
        return 0

    def get_num_regions(self) -> int:
        return len(self.regions)

    def get_region(self, index: int) -> Node:
        return self.regions[index]

    def get_str_attr(self, name: str) -> str:
        return self.symbol


class Module:
    def __init__(self, name: str, parameters: Sequence[tuple[Any, tuple[bool, bool]]]) -> None:
        """Each parameter that is not a constant has its type, whether it is read, and whether it is written."""
        body = Block(Node(), [])
        self.operations = []
        for kind, (reads, writes) in parameters:
            argument = Node()
            rank = kind.count(",") + 1 if isinstance(kind, str) and kind.startswith("tensordesc") else 0
            body.arguments += [argument, *(Node() for _ in range(2 * rank))]  # with a descriptor's sizes and strides
            self.operations += [Operation("tt.load", body, [argument])] * reads
            self.operations += [Operation("tt.store", body, [argument])] * (2 * writes)
        self.operations += [Operation("tt.return", body), Operation("tt.func", regions=[body.region], symbol=name)]

    def verify(self) -> bool:
        return True

    def walk(self, visit: Callable[[Operation], Any]) -> None:
        for operation in self.operations:
            visit(operation)
