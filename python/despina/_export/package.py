"""Writes the CMake package."""

import json
import os
from pathlib import Path
from string import Template
from typing import Any

from .. import __version__, _native
from . import c, dispatch, headers
from .functions import Case, Function, functions_of
from .launches import text_of
from .recorder import Record, Source
from .replay import Replay

FORMAT = 1
MANIFEST = "manifest.json"
_TEMPLATES = Path(__file__).with_name("templates")


class _Template(Template):
    delimiter = "@"  # CMake has its own use for `$`


def earlier_files(folder: Path) -> list[Path]:
    """Those of an earlier export. Raises OSError for a folder that is neither empty nor such an export."""
    if not folder.exists() or not any(folder.iterdir()):
        return []
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["generator"].startswith("despina ") and manifest["format"] <= FORMAT:
            return [path for path in folder.iterdir() if path.name in manifest["files"]]
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        pass
    raise FileExistsError("it is not empty, and holds no export that this version can replace")


class Package:
    def __init__(self, folder: Path, records: list[Record]) -> None:
        self.folder = folder
        self.prefix = c.identifier(folder.name)
        if not _native.is_free_c_name(f"{self.prefix}_kernels") or not self.prefix:
            self.prefix = f"exported_{self.prefix}".rstrip("_")
        self.library = self.prefix if self.prefix.endswith("kernels") else f"{self.prefix}_kernels"
        self.functions = functions_of(records, self.prefix)
        self.failures: list[tuple[Source, str]] = []
        self.replay = Replay()
        self.replayed = {function.name: self.replay.add(function) for function in self.functions}

    def _compile(self) -> str:
        cases = [(function, case) for function in self.functions for case in function.cases]
        tables: list[list[_native.Variants]] = []
        for _, case in cases:
            case.table = len(tables)
            variants = {id(each): each for record in case.records for each in record.variants.values()}
            tables.append(list(variants.values()))
        text, omissions = _native.c_source(self.prefix, tables)
        for table, target, reason in omissions:
            function, case = cases[table]
            case.targets = [other for other in case.targets if other != target]
            if case.first.was_launched:
                self.failures.append((function.source, f"a variant does not compile for {target}: {reason}"))
        return text

    def write(self) -> None:
        variants = self._compile()
        targets = {target for function in self.functions for case in function.cases for target in case.targets}
        taken = {"Error", "Grid", "Input", "Output"}
        fields = {
            "prefix": self.prefix,
            "library": self.library,
            "interface": _native.c_interface(),
            "declarations": "\n".join(map(headers.in_c, self.functions)),
            "wrappers": "\n".join(headers.in_cpp(f, c.claim(f.short_name, taken), self.prefix) for f in self.functions),
            "arithmetic": (_TEMPLATES / "arithmetic.c").read_text(),
            "matching": (_TEMPLATES / "matching.c").read_text(),
            "has_cpu_code": int(any(target.startswith("cpu") for target in targets)),
            "has_gpu_code": int(not all(target.startswith("cpu") for target in targets)),
            "definitions": "\n".join(map(dispatch.definition, self.functions)),
            "launches": "\n".join(self.replay.definitions),
            "rows": "".join(self.replay.rows),
        }
        templates = {"CMakeLists.txt": "CMakeLists.txt", "replay.c": "replay.c"}
        templates |= {f"{self.library}.{ending}": f"library.{ending}" for ending in ("h", "hpp", "c")}
        files = {
            name: _Template((_TEMPLATES / f"{template}.in").read_text()).substitute(fields).encode()
            for name, template in templates.items()
        }
        files |= {"variants.inc": variants.encode(), "replay.bin": bytes(self.replay.data)}

        stale = [path for path in earlier_files(self.folder) if path.name not in files]
        self.folder.mkdir(parents=True, exist_ok=True)
        # First, so that a folder which is left half written can be written again.
        (self.folder / MANIFEST).write_text(json.dumps(self._manifest(sorted(files)), indent=2) + "\n")
        for path in stale:
            path.unlink()
        for name, contents in files.items():
            (self.folder / name).write_bytes(contents)

    def _manifest(self, files: list[str]) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "generator": f"despina {__version__}",
            "library": self.library,
            "files": files,
            "functions": [
                {
                    "name": function.name,
                    "kernel": function.source.name,
                    "file": os.path.basename(function.source.path),
                    "grid": function.grid_form.value,
                    "parameters": {name: each.declaration for name, each in function.parameters.items()},
                    "notes": headers.notes_on(function),
                    "replayed": self.replayed[function.name],
                    "cases": [_describe(function, case) for case in function.cases],
                }
                for function in self.functions
            ],
        }


def _describe(function: Function, case: Case) -> dict[str, Any]:
    leaves = case.first.leaves
    keys = dict.fromkeys(tuple(record.leaves[name].value for name in function.key) for record in case.records)
    return {
        "takes": {name: each.describe(leaves[name]) for name, each in function.parameters.items()},
        "chooses": {
            name: text_of(leaves[name].value) for name in function.chosen if name not in case.first.rules.formulas
        },
        "options": case.first.options,
        "keys": [dict(zip(function.key, key, strict=True)) for key in keys if key],
        "targets": case.targets,
    }
