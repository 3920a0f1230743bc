"""The code in the README, docs/ and examples/, and their links.

```python      The blocks of a page run in order as script.py, under `python -m despina` with the options of the page's
               `<!-- run: ... -->`, if it has one.
```text        Straight after such a block, is part of its output; "..." stands for anything. Only then may it raise.
```cpp         A page's first block is a program, and the others continue its `main`.
```sh          Commands of Despina and of the C compiler are run. Of the rest, the goals and the paths must exist.
```cpp PATH    In any language, an excerpt from that file.
"""

import itertools
import json
import re
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted(path for pattern in ("*.md", "docs/*.md", "examples/**/*.md") for path in ROOT.glob(pattern))
FENCED = re.compile(r"^ *```(\w*) ?(\S*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)

RUNNER = """
import json, sys, traceback
scope, skipped = {"__name__": "__main__"}, ""
for block in json.loads(sys.argv[1]):
    try:
        exec(compile(skipped + block, "script.py", "exec"), scope)
    except Exception:
        print("RAISED", traceback.format_exc())
    print("END OF BLOCK", flush=True)
    skipped += "\\n" * block.count("\\n")
"""
MAIN_C = '#include "add.h"\nint main(void) { return launch_add(0, 1, 1, 0, 0, 0, 0); }\n'
SCRIPT = "import numpy\nfrom kernels import add\nx = numpy.ones(3)\nadd[(1,)](x, x, x, 3, 4)\n"


class Block(NamedTuple):
    language: str
    source: str
    text: str


def blocks_of(page):
    return [Block(*parts) for parts in FENCED.findall(page.read_text())]


def code_of(page, language):
    return [block.text for block in blocks_of(page) if block.language == language and not block.source]


def pages_with(language=None):
    pages = [page for page in PAGES if language is None or code_of(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def is_part_of(excerpt, whole):
    """Whatever the spacing, and with "..." for anything."""
    pieces = (re.escape(" ".join(piece.split())) for piece in excerpt.split("..."))
    return re.search(".*?".join(pieces), " ".join(whole.split()))


@pages_with("python")
def test_python(page, project):
    pairs = itertools.pairwise([*blocks_of(page), Block("", "", "")])
    steps = [(block.text, after) for block, after in pairs if block.language == "python" and not block.source]
    code = [text for text, _ in steps]
    project.write("script.py", "".join(code))
    options = "".join(re.findall(r"<!-- run:(.*?)-->", page.read_text())).split()
    outputs = project.despina(*options, project.write("runner.py", RUNNER), json.dumps(code)).stdout
    for (text, after), output in zip(steps, outputs.split("END OF BLOCK\n")[:-1], strict=True):
        assert is_part_of(after.text, output) if after.language == "text" else "RAISED" not in output, text + output


@pages_with("cpp")
def test_cpp(page, project, build):
    program, *others = code_of(page, "cpp")
    body = "".join(f"if ({int('cuda' not in text)}) {{\n{text}}}\n" for text in others)  # a GPU's is only compiled
    project.write("main.cpp", program.rstrip().removesuffix("}") + body + "}\n")
    library = [f"-I{ROOT / 'include'}", f"-L{build / 'lib'}", f"-Wl,-rpath,{build / 'lib'}", "-ldespina"]
    project.run("c++", "-std=c++20", "main.cpp", *library, "-o", "main")
    project.run("./main")


@pages_with("sh")
def test_commands(page, project, build):
    project.write("main.c", MAIN_C)
    project.write("script.py", SCRIPT)
    project.write("test_script.py", "def test_script():\n    import script\n    assert script.x.sum() == 6\n")
    programs = {"despina": build / "bin/despina", "cc": "cc", "python": sys.executable}
    goals = re.findall(r"^([a-z][\w-]*):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for line in "".join(code_of(page, "sh")).replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        paths = [word for word in words if re.match(r"(\.ci|bench|docs|examples|src|tests|tools)/", word)]
        assert [path for path in paths if not list(ROOT.glob(path))] == [], line
        if words[:1] == ["make"]:
            assert {word for word in words[1:] if "=" not in word} <= set(goals), line
        # The checkout's own scripts, the demonstration and the puzzles take longer, and have their own tests.
        elif re.match(r"(despina|cc|python -m despina) ", line) and not paths and "--demo" not in words:
            project.run(programs[words[0]], *words[1:])


@pages_with()
def test_excerpts_and_links(page):
    for block in blocks_of(page):
        assert not block.source or is_part_of(block.text, (ROOT / block.source).read_text()), block.text
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
