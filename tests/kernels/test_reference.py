"""What is generated from the declarations is up to date. If not, tools/describe_language.py says how to mend it."""

import ast
import runpy
from pathlib import Path

tool = runpy.run_path(str(Path(__file__).parents[2] / "tools/describe_language.py"))


def test_the_page_lists_every_builtin():
    text = tool["PAGE"].read_text()
    assert text == tool["page"]()
    assert {each.group for each in tool["DECLARATIONS"].values()} - set(tool["GROUPS"]) == {"package", "python_math"}


def test_the_stubs_match():
    assert ast.dump(ast.parse(tool["STUBS"].read_text())) == ast.dump(ast.parse(tool["stubs"]()))
