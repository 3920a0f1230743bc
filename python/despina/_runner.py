"""Runs a Python program, and its child processes, with `triton` meaning Despina."""

import builtins
import os
import pkgutil
import runpy
import sys
from importlib import import_module
from importlib.machinery import BuiltinImporter, SourceFileLoader, SourcelessFileLoader
from typing import Any

from . import __version__, _native, install

USAGE = f"""\
usage: python -m despina [option ...] [script.py | -m module | -c code] [argument ...]
       python -m despina --demo | --cmake-dir | --version

{__doc__}

  --emulate GPU   pass for a machine with that GPU, such as sm_90: kernels compile for it, and run on the CPU
  --strict        refuse what Triton 3.6 would refuse, and warn where its results would differ
  --check         run kernels on the evaluator, and stop at an access out of bounds, a race or a false hint
  --explain FILE  time the kernels, and annotate their source: as a page in FILE.html, else as text; - is the terminal
  --export FOLDER write the kernels that the program launches as a C and C++ library, which needs no Python
  --target NAME   export for this GPU or processor too, such as sm_80 or cpu:x86-64-v3; it may be given several times
  --demo          run and time a softmax, a matmul and attention
  --cmake-dir     print the folder in which find_package(despina) finds the C++ library
  --version       print Despina's version"""

SWITCHES = {"--check": "DESPINA_CHECK", "--strict": "DESPINA_STRICT"}
"""Each sets a variable, which child processes inherit."""

VALUES = {
    "--emulate": "the name of a GPU, such as sm_90",
    "--explain": "the name of a file to write",
    "--export": "the name of a folder to write",
    "--target": "the name of a GPU or a processor, such as sm_90 or cpu:x86-64-v3",
}
"""The options that take a value, and what that is."""


def run_program(arguments: list[str]) -> None:
    """Runs it in the real `__main__`, which lasts until Python ends: `atexit` and finalizers need its names then."""
    scope = vars(sys.modules["__main__"])
    scope.clear()
    scope.update(__name__="__main__", __doc__=None, __package__=None, __loader__=BuiltinImporter, __spec__=None)
    scope.update(__annotations__={}, __builtins__=builtins)
    run_module = vars(runpy)["_run_module_as_main"]  # as Python itself does; the public functions use a passing module
    if arguments[0] == "-m":
        sys.argv = ["-m", *arguments[2:]]
        run_module(arguments[1])
    elif arguments[0] == "-c":
        sys.argv = ["-c", *arguments[2:]]
        search_first("")
        exec(compile(arguments[1], "<string>", "exec", dont_inherit=True), scope)
    elif pkgutil.get_importer(path := os.path.join(os.getcwd(), arguments[0]).removesuffix("/.")):
        sys.argv = arguments  # of a folder or an archive
        sys.path[: 0 if has_safe_path() else 1] = [path]
        run_module("__main__", False)
    else:
        sys.argv = arguments
        search_first(os.path.dirname(os.path.realpath(path)))
        run_file(path, scope)


def has_safe_path() -> bool:
    return bool(getattr(sys.flags, "safe_path", sys.flags.isolated))


def search_first(folder: str) -> None:
    if not has_safe_path():
        sys.path[0] = folder


def run_file(path: str, scope: dict[str, Any]) -> None:
    scope.update(__file__=path, __cached__=None)
    if path.endswith(".pyc"):
        scope["__loader__"] = SourcelessFileLoader("__main__", path)
        code = scope["__loader__"].get_code("__main__")
    else:
        scope["__loader__"] = SourceFileLoader("__main__", path)
        with open(path, "rb") as file:
            code = compile(file.read(), path, "exec", dont_inherit=True)
    exec(code, scope)


def report(error: Exception) -> None:
    """Shows the traceback as if Python had run the program itself."""
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_globals.get("__spec__") in (__spec__, runpy.__spec__):
        trace = trace.tb_next
    sys.last_type, sys.last_value, sys.last_traceback = type(error), error.with_traceback(trace), trace
    sys.excepthook(type(error), error, trace)


def complaint_about(arguments: list[str]) -> str | None:
    if not arguments:
        return "no program was named"
    if arguments[0] in ("-m", "-c"):
        return None if len(arguments) > 1 else f"{arguments[0]} needs an argument"
    if arguments[0].startswith("-"):
        return f"unknown option {arguments[0]}"
    return None if os.path.exists(arguments[0]) else f"cannot find {arguments[0]}"


def take_options(arguments: list[str]) -> tuple[dict[str, str], list[str]]:
    """Sets the switches, and gives the other options' values and the program's arguments. Raises ValueError."""
    values: dict[str, str] = {}
    while arguments and arguments[0] in (*SWITCHES, *VALUES):
        option, *arguments = arguments
        if option in SWITCHES:
            os.environ[SWITCHES[option]] = "1"
            continue
        value, *arguments = arguments or [""]
        if not value or value.endswith(".py") or value in ("-m", "-c", *SWITCHES, *VALUES):
            raise ValueError(f"{option} needs {VALUES[option]}")
        values[option] = f"{values[option]},{value}" if option == "--target" and option in values else value
    if "--target" in values and "--export" not in values:
        raise ValueError("--target needs --export")
    if arguments == ["--demo"]:
        arguments = ["-m", "despina._demo"]
    if complaint := complaint_about(arguments):
        raise ValueError(complaint)
    return values, arguments


def run_and_report(arguments: list[str]) -> int:
    install()
    try:
        run_program(arguments)
    except Exception as error:
        report(error)
        return 1
    return 0


def run_and_explain(arguments: list[str], path: str) -> int:
    """The file is opened first, so that a bad name does not waste a long run. It is written however the run ends."""
    try:
        file = os.fdopen(os.dup(1), "wb") if path == "-" else open(path, "wb")
    except OSError as error:
        print(f"despina: cannot write {path}: {error.strerror}", file=sys.stderr)
        return 2
    explanations, process = _native.new_report(), os.getpid()
    _native.swap_report(explanations)
    with file:
        try:
            return run_and_report(arguments)
        finally:
            if os.getpid() == process:
                sys.stdout.flush()
                file.write(explanations.html() if path.endswith((".html", ".htm")) else explanations.text())


def run_command_line(arguments: list[str]) -> int:
    answers = {
        "-h": USAGE,
        "--help": USAGE,
        "--version": f"despina {__version__}",
        "--cmake-dir": os.path.join(os.path.dirname(__file__), "lib", "cmake", "despina"),
    }
    if arguments and arguments[0] in answers:
        print(answers[arguments[0]])
        return 0
    try:
        values, arguments = take_options(arguments)
        if "--emulate" in values:
            import_module("despina._emulation").emulate(values["--emulate"])
    except ValueError as complaint:
        print(f"despina: {complaint}\n{USAGE}", file=sys.stderr)
        return 2

    def run() -> int:
        return run_and_explain(arguments, values["--explain"]) if "--explain" in values else run_and_report(arguments)

    if "--export" in values:
        return int(import_module("despina._export").run_and_export(run, values["--export"], values.get("--target")))
    return run()


def main() -> None:
    if status := run_command_line(sys.argv[1:]):
        sys.exit(status)
