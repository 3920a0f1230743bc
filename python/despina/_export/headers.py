"""What a package's C and C++ headers say of each function."""

import os
import textwrap

from . import c
from .dispatch import prototype
from .functions import Function, GridForm
from .parameters import Parameter

_WIDTH = 114


def notes_on(function: Function) -> list[str]:
    """Where C's caller must know more than Python's."""
    notes = []
    if function.elder:
        notes.append(f"It is apart from {function.elder.name}, whose arguments could not stand for its launches.")
    if function.grid_form != GridForm.FORMULA:
        form = "a parameter" if function.grid_form == GridForm.PARAMETER else "a parameter, a function of the choice"
        notes.append(f"The grid is {form}, since {function.why_no_formula}.")
    untranslated = {name: reason for record in function.records for name, reason in record.rules.untranslated.items()}
    return notes + [
        f"The heuristic's `{name}` is a parameter, since {reason}." for name, reason in untranslated.items()
    ]


def signatures_of(function: Function) -> list[str]:
    """The types and constants that it takes together."""
    signatures = (
        ", ".join(f"{name}={each.describe(case.first.leaves[name])}" for name, each in function.parameters.items())
        for case in function.cases
    )
    return sorted(set(signatures))


def in_c(function: Function) -> str:
    name, path, line = function.source
    lines = [f"{name}, from {os.path.basename(path)}:{line}.", *notes_on(function), "It takes one of:"]
    for signature in signatures_of(function):
        lines += textwrap.wrap(signature, _WIDTH, initial_indent="- ", subsequent_indent="  ", break_long_words=False)
    text = f"{c.comment(lines)}\n{prototype(function)};\n"
    if function.grid_form != GridForm.CALLBACK:
        return text
    fields = "".join(f"  {field.declaration};\n" for field in function.chosen.values())
    return f"/* What its decorators have chosen. */\ntypedef struct {{\n{fields}}} {function.name}_choice;\n\n{text}"


def _in_cpp(parameter: Parameter) -> tuple[str, str]:
    """A declaration, and the argument for C."""
    name = parameter.name
    if parameter.is_optional:
        return f"std::optional<{parameter.type}> {name}", f"{name} ? &*{name} : nullptr"
    if parameter.type == "despina_tensor":
        return f"{'Output' if parameter.is_written else 'Input'} {name}", name
    return parameter.declaration, name


def in_cpp(function: Function, name: str, prefix: str) -> str:
    pairs = [("despina_device device", "device")]
    heading = "inline"
    if function.grid_form == GridForm.PARAMETER:
        pairs.append(("Grid grid", "grid.x, grid.y, grid.z"))
    elif function.grid_form == GridForm.CALLBACK:
        heading = "template <typename GridOfChoice>\ninline"
        callback = f"::despina::exported::callGrid<::{function.name}_choice, GridOfChoice>"
        pairs.append(("GridOfChoice grid", f"{callback}, &grid"))
    declarations, arguments = zip(*pairs, *map(_in_cpp, function.parameters.values()), strict=True)
    listed = ",\n    ".join(declarations)
    return (
        f"{heading} void {name}(\n    {listed}) {{\n"
        f"  if (const int status = ::{function.name}({', '.join(arguments)}))\n"
        f"    throw Error(status, ::{prefix}_error());\n}}\n"
    )
