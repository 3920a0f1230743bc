"""despina.install() puts this folder on PYTHONPATH, so that each child process runs this as it starts."""

import contextlib
import importlib
import os
import sys

_folder = os.path.dirname(__file__)
sys.path[:] = [path for path in sys.path if path != _folder]

with contextlib.suppress(ImportError):  # the child may be a Python that has no Despina
    _despina = importlib.import_module("despina")
    _despina.install()
    if _target := os.environ.get("DESPINA_EMULATE"):
        _despina.emulate(_target)

# This module hides the system's own of the same name, which must still run.
_this = sys.modules.pop(__name__)
_is_installed = _folder in sys.path
sys.path[:] = [path for path in sys.path if path != _folder]
try:
    importlib.import_module(__name__)
except ModuleNotFoundError:
    sys.modules[__name__] = _this
finally:
    if _is_installed:
        sys.path.insert(0, _folder)
