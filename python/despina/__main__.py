"""Runs a Python program, and its child processes, with `triton` meaning Despina."""

import os
import sys

from . import __version__, install

USAGE = f"""\
usage: python -m despina [--check] [script.py | -m module | -c code] [argument ...]
       python -m despina --demo | --cmake-dir | --version

{__doc__}

  --check      run kernels on the evaluator, and stop at an access out of bounds, a race or a false hint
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
    if arguments[:1] == ["--check"]:
        os.environ["DESPINA_CHECK"] = "1"
        arguments = arguments[1:]
    if arguments == ["--demo"]:
        arguments = ["-m", "despina._demo"]
    if complaint := complaint_about(arguments):
        print(f"despina: {complaint}\n{USAGE}", file=sys.stderr)
        return 2
    install()
    try:
        run_program(arguments)
    except Exception as error:
        report(error)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
