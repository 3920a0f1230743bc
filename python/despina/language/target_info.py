"""What a kernel is being compiled for. Called from Python, these describe the default device instead."""

from typing import Any

from .. import _devices
from ._declarations import stands_for


def current_target() -> Any:
    return _devices.target_of(_devices.default_device())


@stands_for("target_info.is_cuda")
def is_cuda() -> bool:
    return bool(current_target().backend == "cuda")


@stands_for("target_info.cuda_capability_geq")
def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    return is_cuda() and current_target().arch >= major * 10 + minor


@stands_for("target_info.is_hip")
def is_hip() -> bool:
    return bool(current_target().backend == "hip")


@stands_for("target_info.is_hip_cdna3")
def is_hip_cdna3() -> bool:
    return bool(current_target().arch == "gfx942")


@stands_for("target_info.is_hip_cdna4")
def is_hip_cdna4() -> bool:
    return bool(current_target().arch == "gfx950")
