"""`python -m despina.puzzles`."""

import re
import subprocess
import sys

import pytest

from despina.puzzles.__main__ import main
from despina.puzzles._catalogue import PUZZLES
from despina.puzzles._judge import judge

BY_NAME = {puzzle.name: puzzle for puzzle in PUZZLES}
each_puzzle = pytest.mark.parametrize("puzzle", PUZZLES, ids=BY_NAME)


@pytest.fixture
def attempt(tmp_path):
    def run(puzzle, text):
        path = tmp_path / puzzle.file_name
        path.write_text(text)
        return judge(puzzle, path)

    return run


@each_puzzle
def test_the_solution_passes(attempt, puzzle):
    assert attempt(puzzle, puzzle.solved_text) is None


@each_puzzle
def test_the_blank_fails(attempt, puzzle):
    assert attempt(puzzle, puzzle.starter_text).endswith("Nothing was written to Out.")


@pytest.mark.parametrize(
    ("name", "right", "wrong", "report"),
    [
        ("add_ten", "+ 10)", "+ 10", r"SyntaxError: '\(' was never closed"),
        ("add_ten", "tl.load(X + i)", "tl.lode(X + i)", r"01_add_ten.py:\d+:\d+: .*lode"),
        ("add_ten", "tl.store(Out + i", "tl.store(X + i", r"01_add_ten.py:14:5: .*(read-only|const)"),
        ("add_ten", "def add_ten(X,", "def add_ten(Y,", r"must keep .*\n\n@triton.jit\ndef add_ten\(X, Out,"),
        ("add_ten", "@triton.jit", "", "must keep"),
        ("add_ten", "@triton.jit", "1 / 0", r"line 5, in <module>\n +1 / 0\n[ ~^\n]*ZeroDivisionError"),
        ("short_vector", "10, mask=i < n", "10", r"n=5, BLOCK=8 .*\n\n.*out of bounds.*Out\[5\]"),
        ("long_vectors", "(0) * BLOCK", "(0) * (BLOCK + 1)", r"Out\[4\] should be \d+, but no program wrote it"),
        ("row_maxima", ', other=-float("inf")', "", r"Out\[0\] should be -1, but program 0 made it 0"),
        ("tally", "tl.atomic_add(", "tl.store(", r"but programs 0 and 1 and 2 made it 1\n"),
        ("softmax", "x - tl.max(x)", "x", r"10 of the 20 elements of Out are wrong"),
        ("log_sum_exp", "mass * tl.exp(peak - new_peak)", "mass", "wrong"),
        ("attention", 'tl.trans(k)), -float("inf"))', "tl.trans(k)), 0.0)", "wrong"),
    ],
)
def test_a_usual_slip(attempt, name, right, wrong, report):
    puzzle = BY_NAME[name]
    head, found, tail = puzzle.solved_text.rpartition(right)
    assert found
    assert re.search(report, attempt(puzzle, head + wrong + tail))


def test_the_picture_shows_who_wrote_what(attempt):
    puzzle = BY_NAME["transpose"]
    text = puzzle.solved_text.replace("mask=live), mask=live", "mask=live & (r < 5)), mask=live & (c < 6)")
    assert attempt(puzzle, text).endswith(
        "  0,0  0,0  0,0  0,0  1,0  1,0*\n" * 4 + "  0,1  0,1  0,1  0,1  1,1  1,1*\n" * 2 + "    .*" + "   .*" * 5
    )


def test_a_course_from_start_to_finish(tmp_path, monkeypatch, capsys):
    command = [sys.executable, "-m", "despina.puzzles"]
    first = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert first.returncode == 1 and first.stdout.count("not started") == 12
    assert first.stdout.endswith("Next, fill in puzzles/01_add_ten.py and run this again.\n")

    monkeypatch.chdir(tmp_path)
    for puzzle in PUZZLES:
        assert main([str(puzzle.number)]) == 1
        capsys.readouterr()
        assert main([str(puzzle.number), "--solution"]) == 0
        (tmp_path / "puzzles" / puzzle.file_name).write_text(capsys.readouterr().out)
    assert main([]) == 0  # so no attempt was written over
    assert capsys.readouterr().out.count("solved") == 12


@pytest.mark.parametrize("arguments", [["13"], ["--solution"], ["--folder", __file__]])
def test_bad_arguments(arguments):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert stop.value.code
