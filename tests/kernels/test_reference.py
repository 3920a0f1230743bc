"""What is generated from the declarations is up to date. If not, tools/describe_language.py says how to mend it."""

import ast
import re
import runpy
from pathlib import Path

from mypy import api

tool = runpy.run_path(str(Path(__file__).parents[2] / "tools/describe_language.py"))

TYPED = """
@triton.jit
def typed(X: tl.tensor, STEP: tl.constexpr = 4):
    HALF: tl.constexpr = STEP // 2
    at = X + tl.arange(0, HALF)
    tl.store(at, tl.math.exp2(tl.load(at)) + tl.extra.cuda.libdevice.pow(tl.random.rand(1, HALF), 2).to(X.dtype))
    tl.lod(at)
    tl.math.exp3(at)
"""


def test_the_page_lists_every_builtin():
    text = tool["PAGE"].read_text()
    assert text == tool["page"]()
    assert {each.group for each in tool["DECLARATIONS"].values()} - set(tool["GROUPS"]) == {"package", "python_math"}


def test_the_stubs_match():
    for path, text in ({tool["STUBS"]: tool["stubs"]()} | tool["submodule_stubs"]()).items():
        assert ast.dump(ast.parse(path.read_text())) == ast.dump(ast.parse(text))


def test_the_stubs_accept_right_kernels_and_catch_misspelt_names(tmp_path):
    source = (
        (tool["ROOT"] / "bench/yardstick/kernels.py")
        .read_text()
        .replace("import triton\n", "import despina as triton\n")
    )
    source = source.replace("import triton.language", "import despina.language") + TYPED
    (tmp_path / "kernels.py").write_text(source)
    (tmp_path / "mypy.ini").write_text(f"[mypy]\nmypy_path = {tool['ROOT'] / 'python'}\nfollow_imports = silent\n")
    options = [f"--config-file={tmp_path / 'mypy.ini'}", f"--cache-dir={tmp_path}", "--check-untyped-defs"]
    report, _, _ = api.run([*options, str(tmp_path / "kernels.py")])
    assert re.findall(r"error: (.*?)(?:;|  \[)", report) == [
        'Module has no attribute "lod"',
        'Module has no attribute "exp3"',
    ]
