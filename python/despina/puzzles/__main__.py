"""Twelve kernels to fill in. Writes any starter files that are missing, and tries what is in them."""

import argparse
import importlib.util
import sys
from pathlib import Path


def main(arguments: list[str]) -> int:
    """Gives 0 if all that was tried is solved."""
    if not importlib.util.find_spec("numpy"):
        sys.exit("The puzzles need NumPy: pip install numpy")
    from ._catalogue import PUZZLES
    from ._judge import judge

    parser = argparse.ArgumentParser(prog="python -m despina.puzzles", description=__doc__)
    numbers = [puzzle.number for puzzle in PUZZLES]
    parser.add_argument("number", nargs="?", type=int, choices=numbers, metavar="number", help="try only this puzzle")
    parser.add_argument("--folder", type=Path, default=Path("puzzles"), help="where the files are (default: puzzles)")
    parser.add_argument("--solution", action="store_true", help="print that puzzle's solution")
    options = parser.parse_args(arguments)
    if options.solution:
        if options.number is None:
            parser.error("--solution needs the number of a puzzle")
        print(PUZZLES[options.number - 1].solved_text, end="")
        return 0

    try:
        options.folder.mkdir(parents=True, exist_ok=True)
        missing = [puzzle for puzzle in PUZZLES if not (options.folder / puzzle.file_name).exists()]
        for puzzle in missing:
            (options.folder / puzzle.file_name).write_text(puzzle.starter_text, encoding="utf-8")
    except OSError as error:
        sys.exit(f"Cannot write the puzzles: {error}")
    if missing:
        print(f"Wrote {len(missing)} of the {len(PUZZLES)} puzzles to {options.folder}.\n")

    advice = []
    for puzzle in PUZZLES if options.number is None else [PUZZLES[options.number - 1]]:
        path = options.folder / puzzle.file_name
        complaint = judge(puzzle, path)
        if complaint and path.is_file() and path.read_bytes() == puzzle.starter_text.encode():
            verdict = "not started"
            advice.append(f"Next, fill in {path} and run this again.")
        elif complaint:
            verdict = "not yet"
            advice.append(f"{path} is not right yet. {complaint}")
        else:
            verdict = "solved"
        print(f"{puzzle.number:3}  {puzzle.name:16}{verdict}")
    if advice:
        print(f"\n{advice[0]}")
    return 1 if advice else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
