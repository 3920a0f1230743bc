"""Sorts records into C functions, and those into cases: one for each set of types, constants and options."""

import enum
from functools import cached_property
from typing import Any

from . import c
from .launches import Kind, text_of
from .parameters import Parameter
from .recorder import Record, Source


class GridForm(enum.Enum):
    FORMULA = "formula"
    PARAMETER = "parameter"
    CALLBACK = "callback"  # since it may depend on what the decorators choose


def _selector(record: Record) -> tuple[Any, ...]:
    return tuple(leaf.selector for leaf in record.leaves.values())


def _meanings(record: Record) -> dict[Any, Any]:
    """What the launch did, by all that C could tell it from another launch by."""
    leaves, fixed = record.leaves, record.rules.fixed
    selector = tuple(None if name in fixed else leaf.selector for name, leaf in leaves.items())
    values = [text_of(leaves[name].value) for name in sorted(fixed)]
    return {(selector, target): (each.meaning, values) for target, each in record.variants.items()}


class Case:
    """Records that share a table of variants. The latest comes first."""

    def __init__(self, records: list[Record]) -> None:
        self.records = sorted(records, key=lambda record: (not record.was_launched, -record.last_use))
        self.first = self.records[0]
        self.table = 0
        self.targets = list(dict.fromkeys(target for record in self.records for target in record.variants))


class Function:
    """The launches of a kernel that one C function can take, and tell apart."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.name = self.short_name = ""
        self.elder: Function | None = None  # the kernel's first function, unless this is it
        self._groups: dict[Any, list[Record]] = {}
        self._meanings: dict[Any, Any] = {}

    def _admits(self, record: Record) -> bool:
        for other, *_ in self._groups.values():
            if list(other.leaves) != list(record.leaves) or other.rules.key != record.rules.key:
                return False
            if other.rules.configurations != record.rules.configurations:
                return False
            if other.rules.passed & record.rules.supplied or other.rules.supplied & record.rules.passed:
                return False
            if any(len({leaf.kind, other.leaves[name].kind} - {Kind.NONE}) > 1 for name, leaf in record.leaves.items()):
                return False
        # The same arguments may have meant something else, under other globals, heuristics or options.
        return all(self._meanings.get(key, meaning) == meaning for key, meaning in _meanings(record).items())

    def add(self, record: Record) -> bool:
        if record.source != self.source or not self._admits(record):
            return False
        self._meanings |= _meanings(record)
        rules = record.rules
        supplied = tuple(
            rules.formulas[name].form if name in rules.formulas else text_of(leaf.value)
            for name, leaf in record.leaves.items()
            if leaf.parameter in rules.supplied
        )
        self._groups.setdefault((_selector(record), tuple(record.options.values()), supplied), []).append(record)
        return True

    @cached_property
    def cases(self) -> list[Case]:
        """The latest comes first, and wins a tie."""
        return sorted(map(Case, self._groups.values()), key=lambda case: -case.first.last_use)

    @cached_property
    def records(self) -> list[Record]:
        return [record for case in self.cases for record in case.records]

    def _parameters_for(self, names: set[str]) -> dict[str, Parameter]:
        """By the names of their leaves. The suffix keeps clear of keywords and macros."""
        taken: set[str] = set()
        return {
            name: Parameter(
                c.claim(c.identifier(name) or "x", taken, "_"), [each.leaves[name] for each in self.records]
            )
            for name, leaf in self.records[0].leaves.items()
            if leaf.parameter in names
        }

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """All that any launch passed."""
        return self._parameters_for(set().union(*(record.rules.passed for record in self.records)))

    @cached_property
    def chosen(self) -> dict[str, Parameter]:
        """What the decorators supply, which a grid's callback is shown."""
        return self._parameters_for(set().union(*(record.rules.supplied for record in self.records)))

    @cached_property
    def why_no_formula(self) -> str:
        """For the grid; empty if there is one."""
        for case in self.cases:
            grids = [record.grid for record in case.records]
            if reason := next((grid for grid in grids if isinstance(grid, str)), None):
                return reason
            if len({tuple(axis.form for axis in grid) for grid in grids if not isinstance(grid, str)}) > 1:
                return "launches work it out in different ways"
        return ""

    @cached_property
    def grid_form(self) -> GridForm:
        if not self.why_no_formula:
            return GridForm.FORMULA
        is_function = any(record.grid_is_function for record in self.records)
        return GridForm.CALLBACK if is_function and self.chosen else GridForm.PARAMETER

    @cached_property
    def key(self) -> list[str]:
        """Among cases that take the same arguments, a call gets that whose launches were nearest in these."""
        if self.records[0].rules.key:
            names = self.records[0].rules.key
        elif len({_selector(case.first) for case in self.cases}) < len(self.cases):
            names = list(self.parameters)
        else:
            return []
        numbers = (Kind.INTEGER, Kind.REAL) if self.records[0].rules.key else (Kind.INTEGER,)
        return [name for name in names if all(case.first.leaves[name].kind in numbers for case in self.cases)]


def functions_of(records: list[Record], prefix: str) -> list[Function]:
    functions: list[Function] = []
    for record in records:
        if not any(function.add(record) for function in functions) and record.was_launched:
            functions.append(Function(record.source))
            functions[-1].add(record)
    taken = {"error", "kernels", "Error", "Grid", "Input", "Output"}
    for index, function in enumerate(functions):
        stem = c.identifier(function.source.name) or "kernel"
        name = c.claim(f"{prefix}_{stem}", {f"{prefix}_{each}" for each in taken}).removeprefix(f"{prefix}_")
        taken |= {name, f"{name}_choice"}
        function.name, function.short_name = f"{prefix}_{name}", name
        function.elder = next((other for other in functions[:index] if other.source == function.source), None)
    return functions
