"""For scripts that use the simulator as their driver, with no redirection: arrays on its GPUs, and its state."""

import ctypes
import os

import numpy as np

driver = ctypes.CDLL(os.environ["DESPINA_CUDA_DRIVER"])
driver.simulatorTakeLog.restype = ctypes.c_char_p


class GpuArray:
    """Offers the CUDA Array Interface. `host` is the same memory."""

    def __init__(self, host, **fields):
        self.host = host
        whole = host if host.base is None else host.base
        driver.simulatorRegisterMemory(ctypes.c_void_p(whole.ctypes.data), ctypes.c_size_t(whole.nbytes))
        self.__cuda_array_interface__ = host.__array_interface__ | fields


def ones(size=8, **fields):
    return GpuArray(np.ones(size, "float32"), **fields)


def log():
    return driver.simulatorTakeLog().decode().splitlines()


def set_conditions(largest_allocation=-1, is_capturing=False, is_busy=False):
    driver.simulatorSetConditions(ctypes.c_size_t(largest_allocation), is_capturing, is_busy)


def current_context():
    context = ctypes.c_void_p()
    driver.cuCtxGetCurrent(ctypes.byref(context))
    return context.value


def enter_new_context(gpu, multiprocessors):
    context = ctypes.c_void_p()
    driver.simulatorCreateContext(ctypes.byref(context), gpu, multiprocessors)
    driver.cuCtxSetCurrent(context)
    return context.value
