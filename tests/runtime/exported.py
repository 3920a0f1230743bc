"""Builds an exported package as a shared library, and calls its C functions with tensors of PyTorch's."""

import ctypes
import json

import torch

NO_VARIANT, ASSERTION_FAILED, NO_CODE = -1, -2, -4
STRICT = ("-Wall", "-Wextra", "-Werror")
DTYPES = {torch.int32: 4, torch.int64: 5, torch.float16: 12, torch.bfloat16: 13, torch.float32: 14, torch.float64: 15}


class Tensor(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("bytes", ctypes.c_size_t), ("dtype", ctypes.c_int))


class Device(ctypes.Structure):
    _fields_ = (("is_gpu", ctypes.c_bool), ("index", ctypes.c_int), ("stream", ctypes.c_void_p))


DEVICES = {"cpu": Device(False), "sim80": Device(True, 0), "sim90": Device(True, 1), "cuda": Device(True, 0)}
TYPES = {
    "bool": ctypes.c_bool,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
    "double": ctypes.c_double,
    "despina_dtype": ctypes.c_int,
    "const char*": lambda text: ctypes.c_char_p(text and text.encode()),
    "const double*": lambda number: None if number is None else ctypes.byref(ctypes.c_double(number)),
}


def tensor(x, size=None):
    """`size` is in bytes; by default the tensor is dense."""
    return Tensor() if x is None else Tensor(x.data_ptr(), x.nbytes if size is None else size, DTYPES[x.dtype])


class Library:
    def __init__(self, project, name, compiler=("gcc", "-fopenmp")):
        folder = project.folder / name
        self.name = name
        self.manifest = json.loads((folder / "manifest.json").read_text())
        self.functions = {each["name"].removeprefix(f"{name}_"): each for each in self.manifest["functions"]}
        source = folder / f"{self.manifest['library']}.c"
        project.run(*compiler, *STRICT, "-O1", "-shared", "-fPIC", source, "-lm", "-o", folder / "library.so")
        self.native = ctypes.CDLL(folder / "library.so")

    def call(self, device, name, *arguments, grid=()):
        """`device` is the fixture, or a Device."""
        values = []
        for declaration, argument in zip(self.functions[name]["parameters"].values(), arguments, strict=True):
            if isinstance(argument, torch.Tensor) and not isinstance(device, Device):
                device.expose(argument)
            make = TYPES.get(declaration.rpartition(" ")[0], tensor)
            values.append(argument if isinstance(argument, ctypes.Structure) else make(argument))
        grid = [ctypes.c_int64(size) if isinstance(size, int) else size for size in grid]
        place = device if isinstance(device, Device) else DEVICES[device.name]
        return self.native[f"{self.name}_{name}"](place, *grid, *values)

    def run(self, *arguments, **options):
        assert self.call(*arguments, **options) == 0, self.error()

    def refusal(self, *arguments, **options):
        assert self.call(*arguments, **options) == NO_VARIANT
        return self.error()

    def error(self):
        function = self.native[f"{self.name}_error"]
        function.restype = ctypes.c_char_p
        return function().decode()
