"""The parser, on all of the standard library of the Python that runs the tests."""

import ast
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest


def is_python_in_utf8(path):
    try:
        ast.parse(Path(path).read_bytes().decode("utf-8-sig"))
    except (SyntaxError, ValueError):
        return False
    return True


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="the parser reads Python 3.12")
@pytest.mark.filterwarnings("ignore")
def test_the_parser_accepts_whatever_python_does(build):
    paths = [
        str(path) for path in Path(sysconfig.get_path("stdlib")).rglob("*.py") if "site-packages" not in path.parts
    ]
    assert len(paths) > 400
    command = [build / "tests/tools/parse_files"]
    output = subprocess.check_output(command, input="\n".join(paths), text=True, errors="replace")
    assert [line for line in output.splitlines() if is_python_in_utf8(line.split("\t")[0])] == []
