"""Runs PTX on the simulator through its driver interface, with nothing of Despina in between."""

import ctypes
import os
import struct
from pathlib import Path

import torch

ROOT = Path(__file__).parents[2]
LIBRARY = Path(os.environ.get("DESPINA_BUILD_DIR", ROOT / "build/dev")) / "libdespina_simulator.so"
ORDINALS = {80: 0, 90: 1, 75: 2, 86: 3, 89: 4, 100: 5, 120: 6}


class SimulatorFault(Exception):
    pass


def call(name, *arguments):
    driver = ctypes.CDLL(LIBRARY)
    if status := getattr(driver, name)(*arguments):
        text = ctypes.c_char_p()
        driver.cuGetErrorString(status, ctypes.byref(text))
        raise SimulatorFault(text.value.decode())


def to_parameter(argument):
    if isinstance(argument, torch.Tensor):
        storage = argument.untyped_storage()
        call("simulatorRegisterMemory", ctypes.c_void_p(storage.data_ptr()), ctypes.c_size_t(storage.nbytes()))
        return ctypes.c_void_p(argument.data_ptr())
    return ctypes.c_float(argument) if isinstance(argument, float) else ctypes.c_int64(argument)


def run_ptx(ptx, name, arguments, *, arch=90, grid=(1,), threads=32, shared=0, cluster=1):
    context, module, kernel = (ctypes.c_void_p() for _ in range(3))
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), ORDINALS[arch])
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", ctypes.byref(module), ptx.encode())
    try:
        call("cuModuleGetFunction", ctypes.byref(kernel), module, name.encode())
        call("cuFuncSetAttribute", kernel, 8, shared)
        values = [to_parameter(argument) for argument in arguments]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        attribute = (ctypes.c_uint32 * 18)(4, 0, cluster, 1, 1)
        sizes = (*(*grid, 1, 1)[:3], threads, 1, 1, shared)
        config = struct.pack("7I2PI", *sizes, 0, ctypes.addressof(attribute), cluster > 1)
        call("cuLaunchKernelEx", config, kernel, pointers, None)
    finally:
        call("cuModuleUnload", module)
