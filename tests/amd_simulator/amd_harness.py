"""Runs code objects on the simulator through its HIP interface, with nothing of Despina in between."""

import ctypes
import functools
import os
import tempfile
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]
LIBRARY = Path(os.environ.get("DESPINA_BUILD_DIR", ROOT / "build/dev")) / "libdespina_amd_simulator.so"


class SimulatorFault(Exception):
    pass


@functools.cache
def hip():
    library = ctypes.CDLL(LIBRARY)
    library.hipGetErrorString.restype = ctypes.c_char_p
    return library


def call(name, *arguments):
    if status := getattr(hip(), name)(*arguments):
        raise SimulatorFault(hip().hipGetErrorString(status).decode())


def triton_tools():
    library = pytest.importorskip("triton._C.libtriton")
    library.llvm.init_targets()
    return library.amd


def link(relocatable):
    """Makes a code object with the LLD inside Triton."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "kernel.o"), Path(folder, "kernel.hsaco")
        source.write_bytes(relocatable)
        triton_tools().link_hsaco(str(source), str(target))
        return target.read_bytes()


def to_parameter(argument):
    if isinstance(argument, torch.Tensor):
        return ctypes.c_void_p(argument.data_ptr())
    return ctypes.c_float(argument) if isinstance(argument, float) else ctypes.c_int64(argument)


def run_code_object(image, name, arguments, *, grid=(1,), threads=64, lds=0, cooperative=False):
    module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    storages = [argument.untyped_storage() for argument in arguments if isinstance(argument, torch.Tensor)]
    call("hipModuleLoadData", ctypes.byref(module), image)
    try:
        for storage in storages:
            call("simulatorRegisterMemory", ctypes.c_void_p(storage.data_ptr()), ctypes.c_size_t(storage.nbytes()))
        call("hipModuleGetFunction", ctypes.byref(kernel), module, name.encode())
        values = [to_parameter(argument) for argument in arguments]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        launch = (kernel, *(*grid, 1, 1)[:3], threads, 1, 1, lds, None, pointers)
        if cooperative:
            call("hipModuleLaunchCooperativeKernel", *launch)
        else:
            call("hipModuleLaunchKernel", *launch, None)
    finally:
        call("hipModuleUnload", module)
        for storage in storages:
            call("simulatorForgetMemory", ctypes.c_void_p(storage.data_ptr()))


# v0 is the thread, v1 is four times that, v2 is the same for the other wave's lane, and s[4:5] is `data`.
PROGRAM = """
.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
.amdhsa_code_object_version 5
.text
.protected kernel
.globl kernel
.p2align 8
.type kernel,@function
kernel:
  s_load_dwordx2 s[4:5], s[0:1], 0
  v_lshlrev_b32 v1, 2, v0
  v_xor_b32 v2, 256, v1
  s_waitcnt lgkmcnt(0)
  BODY
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel kernel
  .amdhsa_private_segment_fixed_size 16
  .amdhsa_enable_private_segment 1
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_next_free_vgpr 16
  .amdhsa_accum_offset 12
  .amdhsa_next_free_sgpr 16
  .amdhsa_float_denorm_mode_32 3
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.target: amdgcn-amd-amdhsa--gfx942
amdhsa.kernels:
  - {.name: kernel, .symbol: kernel.kd, .args: [{.offset: 0, .size: 8, .value_kind: global_buffer}],
     .kernarg_segment_size: 8, .kernarg_segment_align: 8, .group_segment_fixed_size: 0, .private_segment_fixed_size: 16,
     .max_flat_workgroup_size: 128, .wavefront_size: 64, .sgpr_count: 16, .vgpr_count: 16}
.end_amdgpu_metadata
"""
# s[8:11] becomes a buffer of the first 24 bytes of `data`.
BUFFER = "s_mov_b64 s[8:9], s[4:5]; s_mov_b32 s10, 24; s_mov_b32 s11, 0x27000;"


def assemble(body):
    """Instructions are parted by semicolons."""
    return triton_tools().assemble_amdgcn(PROGRAM.replace("BODY", body.replace(";", "\n")), "gfx942", "")


def run_assembly(body, threads=128, **options):
    data = torch.arange(128, dtype=torch.int32)
    run_code_object(link(assemble(body)), "kernel", [data], threads=threads, lds=512, **options)
    return data
