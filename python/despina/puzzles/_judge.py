"""Runs an attempt under the checker, and says what is wrong with it."""

import itertools
import os
import runpy
import traceback
from pathlib import Path
from typing import Any
from unittest import mock

import numpy

from .. import JITFunction, jit
from .. import language as tl
from ._catalogue import Puzzle, Trial

_UNWRITTEN = numpy.array(0x7FC0BEEF, "uint32").view("float32")  # a NaN that no arithmetic makes
_MOST_LISTED = 6

Program = tuple[int, ...]


def judge(puzzle: Puzzle, path: Path) -> str | None:
    """What is wrong with the file's kernel, or None if it is right."""
    with mock.patch.dict(os.environ, DESPINA_CHECK="1"):  # a kernel reads this when it is defined
        try:
            kernel = runpy.run_path(str(path)).get(puzzle.name)
        except Exception as error:
            return _describe_exception(error, path)
        if not isinstance(kernel, JITFunction) or kernel.arg_names != puzzle.solution.arg_names:
            header = puzzle.solution.src.partition("\n")[0]
            return f"{path} must keep `import despina as triton`, and these lines:\n\n@triton.jit\n{header}"
        for trial in puzzle.trials():
            if complaint := _try(kernel, trial):
                numbers = ", ".join(f"{name}={value}" for name, value in trial.numbers.items())
                return f"With {numbers} and a grid of {trial.grid}:\n\n{complaint}"
    return None


def _describe_exception(error: Exception, path: Path) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    return "".join([*traceback.format_list(frames), *traceback.format_exception_only(error)]).rstrip()


def _fresh_output(trial: Trial) -> Any:
    return numpy.full(trial.expected.shape, 0 if trial.starts_as_zeros else _UNWRITTEN, "float32")


def _try(kernel: JITFunction[Any], trial: Trial) -> str | None:
    for array in trial.inputs:
        array.flags.writeable = False
    out = _fresh_output(trial)
    try:
        kernel[trial.grid](*trial.inputs, out, **trial.numbers)
    except Exception as error:
        return str(error)
    wrong = ~numpy.isclose(out, trial.expected, rtol=1e-4, atol=1e-4)
    if not wrong.any():
        return None
    writers = _find_writers(kernel, trial)
    if not any(writers.flat):
        return "Nothing was written to Out."
    places = [tuple(map(int, place)) for place in numpy.argwhere(wrong)]
    lines = [f"{len(places)} of the {out.size} elements of Out {'is' if len(places) == 1 else 'are'} wrong.", ""]
    for place in places[:_MOST_LISTED]:
        who = " and ".join(map(_name, writers[place]))
        if not who:
            found = "no program wrote it"
        else:
            found = f"program{'s' if len(writers[place]) > 1 else ''} {who} made it {out[place]:.6g}"
        lines.append(f"  Out{list(place)} should be {trial.expected[place]:.6g}, but {found}")
    if len(places) > _MOST_LISTED:
        lines.append(f"  and {len(places) - _MOST_LISTED} more")
    legend = "Which program wrote each element (. none, + several, * wrong):"
    return "\n".join([*lines, "", legend, "", _picture(writers, wrong)])


def _run_one_program(KERNEL: tl.constexpr, arguments: Any, chosen: Any) -> None:
    if tl.program_id(0) == chosen[0] and tl.program_id(1) == chosen[1]:
        KERNEL(*arguments)


def _find_writers(kernel: JITFunction[Any], trial: Trial) -> Any:
    """For each element of Out, the programs that change it when they run alone."""
    alone = jit(_run_one_program)
    constants = {param.name for param in kernel.params if param.is_constexpr}
    numbers = [tl.constexpr(value) if name in constants else value for name, value in trial.numbers.items()]
    writers = numpy.empty(trial.expected.shape, object)
    writers.fill(())
    for program in itertools.product(*map(range, trial.grid)):
        out = _fresh_output(trial)
        alone[trial.grid](kernel, (*trial.inputs, out, *numbers), (*program, 0))
        for place in numpy.argwhere(out.view("uint32") != _fresh_output(trial).view("uint32")):
            writers[tuple(place)] += (program,)
    return writers


def _name(program: Program) -> str:
    return str(program[0] if len(program) == 1 else program)


def _picture(writers: Any, wrong: Any) -> str:
    def cell(programs: tuple[Program, ...], is_wrong: bool) -> str:
        who = ",".join(map(str, programs[0])) if len(programs) == 1 else "+" if programs else "."
        return who + ("*" if is_wrong else " ")

    rows = [list(map(cell, *row)) for row in zip(numpy.atleast_2d(writers), numpy.atleast_2d(wrong), strict=True)]
    width = max(len(text) for row in rows for text in row)
    return "\n".join(("  " + " ".join(text.rjust(width) for text in row)).rstrip() for row in rows)
