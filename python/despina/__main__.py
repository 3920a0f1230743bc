"""Runs a Python program, and its child processes, with `triton` meaning Despina."""

import os
import sys

from . import __version__, _native, install

USAGE = f"""\
usage: python -m despina [--check | --explain FILE] [script.py | -m module | -c code] [argument ...]
       python -m despina --demo | --cmake-dir | --version

{__doc__}

  --check      run kernels on the evaluator, and stop at an access out of bounds, a race or a false hint
  --explain    time the kernels, and annotate their source: as a page in FILE.html, else as text; - is the terminal
  --demo       run and time a softmax, a matmul and attention
  --cmake-dir  print the folder in which find_package(despina) finds the C++ library
  --version    print Despina's version"""


def run_program(arguments: list[str]) -> None:
    import runpy

    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif arguments[0] == "-c":
        sys.argv = ["-c", *arguments[2:]]
        exec(compile(arguments[1], "<string>", "exec"), {"__name__": "__main__"})
    else:
        sys.argv = arguments
        if not getattr(sys.flags, "safe_path", False):
            sys.path[0] = os.path.dirname(os.path.realpath(arguments[0]))
        runpy.run_path(arguments[0], run_name="__main__")


def report(error: Exception) -> None:
    """Shows the traceback as if Python had run the program itself."""
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_globals.get("__spec__") in (__spec__, sys.modules["runpy"].__spec__):
        trace = trace.tb_next
    sys.excepthook(type(error), error.with_traceback(trace), trace)


def complaint_about(arguments: list[str]) -> str | None:
    if not arguments:
        return "no program was named"
    if arguments[0] in ("-m", "-c"):
        return None if len(arguments) > 1 else f"{arguments[0]} needs an argument"
    if arguments[0].startswith("-"):
        return f"unknown option {arguments[0]}"
    return None if os.path.exists(arguments[0]) else f"cannot find {arguments[0]}"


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


def main(arguments: list[str]) -> int:
    answers = {
        "-h": USAGE,
        "--help": USAGE,
        "--version": f"despina {__version__}",
        "--cmake-dir": os.path.join(os.path.dirname(__file__), "lib", "cmake", "despina"),
    }
    if arguments and arguments[0] in answers:
        print(answers[arguments[0]])
        return 0
    path = None
    if arguments[:1] == ["--explain"]:
        path, arguments = "".join(arguments[1:2]), arguments[2:]
    elif arguments[:1] == ["--check"]:
        os.environ["DESPINA_CHECK"] = "1"
        arguments = arguments[1:]
    if arguments == ["--demo"]:
        arguments = ["-m", "despina._demo"]
    forgot_path = path is not None and (not path or path.endswith(".py") or path in ("-m", "-c"))
    if complaint := "--explain needs the name of a file to write" if forgot_path else complaint_about(arguments):
        print(f"despina: {complaint}\n{USAGE}", file=sys.stderr)
        return 2
    return run_and_report(arguments) if path is None else run_and_explain(arguments, path)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
