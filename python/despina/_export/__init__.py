"""`python -m despina --export`: runs a program, and writes the kernels that it launched as a C library.

recorder    keeps each distinct launch: its arguments (launches), its decorators and grid as formulas (decorators,
            grids, terms, sandbox), and for small ones their memory (snapshots)
functions   sorts those records into C functions
package     writes them (dispatch, headers, replay) around the code that despina/c_source.h gives
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from .. import _native
from ..errors import TritonError
from .headers import notes_on
from .package import Package, earlier_files
from .recorder import Recorder


def _say(text: str) -> None:
    print(f"despina: {text}", file=sys.stderr)


def _check_folder(folder: Path) -> None:
    earlier_files(folder)
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise PermissionError(f"{nearest} is not a folder that can be written to")


def run_and_export(run: Callable[[], int], name: str, target_names: str | None) -> int:
    """The folder and the targets are checked first, so that a mistake does not waste a long run."""
    targets = [target.strip() for target in target_names.split(",")] if target_names else []
    folder = Path(os.path.abspath(name))
    try:
        _check_folder(folder)
        for target in targets:
            _native.check_target(target)
    except (OSError, TritonError, TypeError, ValueError) as error:
        _say(f"cannot export to {name}: {getattr(error, 'strerror', None) or error}")
        return 2

    recorder, process = Recorder(targets), os.getpid()
    _native.record_launches(recorder)
    try:
        status = run()
    except SystemExit as leaving:
        if leaving.code not in (0, None):
            raise
        status = 0
    finally:
        _native.record_launches(None)
    if status != 0 or os.getpid() != process:
        return status
    sys.stdout.flush()
    try:
        return _export(recorder, folder, name)
    except OSError as error:
        _say(f"cannot export to {name}: {error.strerror or error}")
        return 1


def _export(recorder: Recorder, folder: Path, name: str) -> int:
    failures = list(recorder.failures)
    if recorder.records:
        package = Package(folder, recorder.records)
        package.write()
        failures += package.failures
        _say(f"wrote the library {package.library} in {name}")
        for function in package.functions:
            targets = dict.fromkeys(target for case in function.cases for target in case.targets)
            notes = notes_on(function) + ["The test replays no launch of it."] * (not package.replayed[function.name])
            print(f"  {function.name}, for {', '.join(targets) or 'no target'}", *notes, sep="\n    ", file=sys.stderr)
    elif not failures:
        _say("the program launched no kernel in this process, so there is nothing to export")
    for source, reason in dict.fromkeys(failures):
        _say(f"{source.name}() is not exported in full: {reason}")
    return int(bool(failures) or not recorder.records)
