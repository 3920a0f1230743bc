"""Writes the reference in docs/language.md and the stubs of despina.language, from the compiler's declarations.

PYTHONPATH=build/dev/python .venv/bin/python tools/describe_language.py && make format
"""

import ast
import textwrap
from collections.abc import Iterator
from pathlib import Path

from despina.language._declarations import DECLARATIONS, OBJECTS, Builtin, Declaration

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/language.md"
STUBS = ROOT / "python/despina/language/__init__.pyi"
MARK = "<!-- tools/describe_language.py writes the rest from src/frontend/prelude. -->\n"

GROUPS = (
    "types control creation shapes memory atomics arithmetic math matrices reductions scans random debugging "
    "builtins target_info cuda hip libdevice"
).split()

STUBS_HEAD = """\
# Written by tools/describe_language.py from src/frontend/prelude.

from typing import Any

from . import _types
from . import core as core
from . import extra as extra
from . import math as math
from . import random as random
from . import standard as standard
from . import target_info as target_info
from ._annotations import constexpr as constexpr
from ._annotations import tensor as tensor
from ._annotations import tensor_descriptor as tensor_descriptor
from ._types import dtype as dtype
from ._types import str_to_ty as str_to_ty
from ._types import void as void

TRITON_MAX_TENSOR_NUMEL: int
"""


def _section(group: str) -> Iterator[str]:
    summary = ast.get_docstring(ast.parse((ROOT / f"src/frontend/prelude/{group}.py").read_text())) or group
    title, _, introduction = " ".join(summary.split("\n\n")[0].split()).partition(". ")
    yield f"### {title.removesuffix('.')}\n"
    if introduction:
        yield textwrap.fill(introduction, 120) + "\n"
    members = [declaration for declaration in DECLARATIONS.values() if declaration.group == group]
    if documented := [member for member in members if member.documentation]:
        yield "| Name | Meaning |\n|---|---|"
        for member in documented:
            signature = f"{member.name}({member.parameters})" if member.is_function else member.name
            yield f"| `{signature}` | {' '.join(member.documentation.split())} |"
        yield ""
    if others := [f"`{member.name}`" for member in members if not member.documentation]:
        yield textwrap.fill(", ".join(others if documented else sorted(others)), 120) + "\n"


def page() -> str:
    lines = (line for group in GROUPS for line in _section(group))
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n" + "\n".join(lines)


def _stub(declaration: Declaration) -> str:
    value = OBJECTS[f"{declaration.space}.{declaration.name}"]
    if not isinstance(value, Builtin):
        return f"{declaration.name} = _types.{value.__name__}" if callable(value) else f"{declaration.name}: dtype"
    parameters = declaration.parameters if declaration.is_function else "*args, **kwargs"
    function = ast.parse(f"def {declaration.name}({parameters}) -> Any: ...").body[0]
    for node in ast.walk(function):
        if isinstance(node, ast.arg):
            node.annotation = ast.Name("Any")
        elif isinstance(node, ast.arguments):
            node.defaults = [ast.Constant(...) for _ in node.defaults]
            node.kw_defaults = [ast.Constant(...) for _ in node.kw_defaults]
    return ast.unparse(function)


def stubs() -> str:
    members = [
        each for each in DECLARATIONS.values() if each.space == "language" and f" {each.name}\n" not in STUBS_HEAD
    ]
    lines = sorted(map(_stub, members), key=lambda line: (line.startswith("def "), line))
    return STUBS_HEAD + "\n".join(lines) + "\n"


def submodule_stubs() -> dict[Path, str]:
    """For the modules that get their functions from the compiler."""
    head = "# Written by tools/describe_language.py from src/frontend/prelude.\n\nfrom typing import Any\n\n"
    groups = {"math": ("math", "arithmetic"), "random": ("random",), "extra/libdevice": ("libdevice",)}
    texts = {}
    for module, wanted in groups.items():
        members = [each for each in DECLARATIONS.values() if each.group in wanted]
        texts[STUBS.parent / f"{module}.pyi"] = head + "\n".join(sorted(map(_stub, members))) + "\n"
    return texts


if __name__ == "__main__":
    PAGE.write_text(page())
    STUBS.write_text(stubs())
    for path, text in submodule_stubs().items():
        path.write_text(text)
