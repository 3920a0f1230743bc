"""The C function for a kernel, which picks a case from its arguments and hands its table to `despina_launch`."""

from . import c
from .functions import Case, Function, GridForm
from .launches import Kind, Leaf
from .parameters import has_type_of, values_of
from .recorder import Record

_OTHER_DEVICE = 1e12
"""As a part of the key, this puts the winners from the other kind of device behind all those from this one."""


def prototype(function: Function) -> str:
    grid = {
        GridForm.FORMULA: [],
        GridForm.PARAMETER: ["int64_t grid_x", "int64_t grid_y", "int64_t grid_z"],
        GridForm.CALLBACK: [f"void (*grid)(const {function.name}_choice*, int64_t sizes[3], void* user)", "void* user"],
    }[function.grid_form]
    declarations = ["despina_device device", *grid, *(each.declaration for each in function.parameters.values())]
    return f"int {function.name}(\n    " + ",\n    ".join(declarations) + ")"


def definition(function: Function) -> str:
    writers = [_CaseWriter(function, case) for case in function.cases]
    kernel = c.string(function.source.name)
    lines = [f"{prototype(function)} {{"]
    lines += [f"  {line}" for index, writer in enumerate(writers) for line in writer.keys(index)]
    lines += ["  double distances[] = {", *(f"      {w.distance(index)}," for index, w in enumerate(writers)), "  };"]
    lines += [
        "  int status = 0;",
        f"  for (int index; despina_tries_next(&index, distances, {len(writers)}, status);) {{",
    ]
    for index, writer in enumerate(writers):
        lines += [f"    if (index == {index}) {{", *(f"      {line}" for line in writer.launch(kernel)), "    }"]
    lines += ["    if (status == 0) return 0;", "  }", "  if (status != 0) return status;"]
    lines += [
        f'  if (!({condition}))\n    return despina_fail(DESPINA_NO_VARIANT, {kernel}, "%s", {c.string(complaint)});'
        for condition, complaint in _requirements(function, writers)
    ]
    reasons = dict.fromkeys(reason for record in function.records for _, reason in record.rules.conditions)
    complaint = ", or ".join(["it was not exported for this combination of types and constants", *reasons])
    lines += [f'  return despina_fail(DESPINA_NO_VARIANT, {kernel}, "%s", {c.string(complaint)});', "}"]
    return "\n".join(lines) + "\n"


def _requirements(function: Function, writers: list["_CaseWriter"]) -> list[tuple[str, str]]:
    """For each parameter, what every case asks of it alone, and what to say if that is not so."""
    found = []
    for name, parameter in function.parameters.items():
        conditions = [writer.matches(name) for writer in writers]
        choices = dict.fromkeys(parameter.describe(case.first.leaves[name]) for case in function.cases)
        if all(conditions):
            complaint = f"it was exported only for these as '{name}': {', '.join(choices)}"
            found.append((c.any_of(map(c.all_of, conditions)), complaint))
    return found


def _number(leaf: Leaf) -> str:
    return c.real(leaf.value) if leaf.kind == Kind.REAL else c.integer(leaf.value)


class _CaseWriter:
    def __init__(self, function: Function, case: Case) -> None:
        self.function, self.case, self.record = function, case, case.first
        # An expression for each run-time value: a parameter, a default, or what a decorator gives.
        self.arguments = {name: parameter.value for name, parameter in function.parameters.items()}
        for name, leaf in self.record.leaves.items():
            if name not in self.arguments and leaf.kind not in (Kind.NONE, Kind.CONSTANT):
                self.arguments[name] = _number(leaf)
        self.arguments |= {name: term.in_c(self.arguments) for name, term in self.record.rules.formulas.items()}
        self.tells_devices = len({record.is_on_gpu for record in function.records}) > 1

    def matches(self, name: str) -> list[str]:
        has_own_block = name not in self.record.rules.hooked_descriptors
        return self.function.parameters[name].matches(self.record.leaves[name], has_own_block)

    def _fits(self) -> str:
        conditions = [condition for name in self.function.parameters for condition in self.matches(name)]
        for name in self.record.rules.formulas:
            number = self.arguments[name]
            conditions += [f"{number} != DESPINA_UNDEFINED", *has_type_of(self.record.leaves[name], number)]
        if all(record.rules.conditions for record in self.case.records):
            conditions.append(c.any_of(map(self._decorators_agree, self.case.records)))
        return c.all_of(conditions)

    def _decorators_agree(self, record: Record) -> str:
        return c.all_of(f"{term.in_c(self.arguments)} > 0" for term, _ in record.rules.conditions)

    def _rows(self) -> list[tuple[float, ...]]:
        rows = (
            (
                *(record.leaves[name].value for name in self.function.key),
                *[record.is_on_gpu * _OTHER_DEVICE] * self.tells_devices,
            )
            for record in self.case.records
        )
        return [row for row in dict.fromkeys(rows) if row]

    def keys(self, index: int) -> list[str]:
        numbers = ", ".join(c.real(number) for row in self._rows() for number in row)
        return [f"static const double keys_{index}[] = {{{numbers}}};"] if numbers else []

    def distance(self, index: int) -> str:
        key = [f"(double){self.arguments[name]}" for name in self.function.key]
        key += [f"device.is_gpu * {_OTHER_DEVICE}"] * self.tells_devices
        nearest = (
            f"despina_distance((const double[]){{{', '.join(key)}}}, {len(key)}, keys_{index}, {len(self._rows())})"
        )
        return f"{self._fits()}\n          ? {nearest if key else 0} : -1"

    def launch(self, kernel: str) -> list[str]:
        pairs = [
            pair for name, leaf in self.record.leaves.items() for pair in values_of(leaf, self.arguments.get(name, ""))
        ]
        values, sizes = zip(*pairs or [("0", "0")], strict=True)
        lines = [
            f"const uint64_t values[] = {{{', '.join(values)}}};",
            f"const size_t sizes[] = {{{', '.join(sizes)}}};",
        ]
        if self.function.grid_form == GridForm.CALLBACK:
            lines += [
                f"const {self.function.name}_choice choice = {{{', '.join(map(self._chosen, self.function.chosen))}}};",
                "int64_t axes[] = {1, 1, 1};",
                "grid(&choice, axes, user);",
            ]
            grid = "axes[0], axes[1], axes[2]"
        elif self.function.grid_form == GridForm.FORMULA and not isinstance(self.record.grid, str):
            grid = ", ".join(axis.in_c(self.arguments) for axis in self.record.grid)
        else:
            grid = "grid_x, grid_y, grid_z"
        return [
            *lines,
            f"const despina_call call = {{{kernel}, device, {{{grid}}}, values, sizes}};",
            f"status = despina_launch(despina_table_{self.case.table}, &call);",
        ]

    def _chosen(self, name: str) -> str:
        field = self.function.chosen[name]
        if name not in self.record.rules.formulas:
            return field.spell(self.record.leaves[name], str)
        return f"&({field.type}){{{self.arguments[name]}}}" if field.is_optional else self.arguments[name]
