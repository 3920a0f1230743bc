"""Fills a folder with first inputs for one fuzzer, cut from the project's own kernels and tests."""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[2]


def sources(*patterns: str) -> list[str]:
    return [path.read_text() for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def definitions() -> Iterator[str]:
    for text in sources("bench/**/*.py", "src/**/*.py", "tests/**/*.py", "tests/**/*.test", "python/**/*.py"):
        try:
            tree = ast.parse(text.partition("\n# ---- expected")[0])
        except SyntaxError:  # a test in IR, or of a syntax error
            continue
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                yield ast.unparse(node)


def functions_in_ir() -> Iterator[str]:
    for text in sources("tests/unit/**/*.cpp", "docs/ir.md"):
        yield from re.findall(r"kernel \w+\(.*?\}(?=\s*(?:\)\"|```))", text, re.DOTALL)


def main(target: str, folder: str) -> None:
    seeds = {
        "parser": definitions(),
        "reader": functions_in_ir(),
        "compiler": (text.replace("@despina.", "@triton.") for text in definitions() if re.match(r"@\w+\.jit", text)),
    }[target]
    for number, text in enumerate(seeds):
        Path(folder, f"seed-{number}").write_text(text + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
