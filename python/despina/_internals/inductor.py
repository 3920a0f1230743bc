"""What Despina reads of Inductor's own objects."""

import re
import sys
from typing import Any


def launches_through_run(fn: Any) -> bool:
    """Whether this is a kernel of Inductor's, which will not take its cubin as AOTInductor and `cpp_wrapper` do.

    In a generated module the kernel's name stands for Inductor's autotuner, in a worker process too.
    """
    settings = getattr(fn._definition.__globals__.get(fn.__name__), "inductor_meta", None)
    return isinstance(settings, dict) and settings.get("store_cubin") is False


def searched_constants(fn: Any) -> tuple[str, ...]:
    """The block sizes that coordinate descent will vary, along with `num_warps`. For a kernel of Inductor's."""
    tuner = fn._definition.__globals__[fn.__name__]
    if not tuner.inductor_meta.get("coordinate_descent_tuning") or getattr(tuner, "custom_kernel", False):
        return ()
    return tuple(name for name in fn.arg_names if re.fullmatch(r"([XYZ]|R\d_)BLOCK", name))


def use_workers_assembler() -> None:
    """Inductor's workers take PyTorch's own `ptxas`, but the process that times their templates only sometimes does.
    With another it would miss the cache, and compile each template again."""
    tasks = sys.modules.get("torch._inductor.runtime.compile_tasks")
    if choose := getattr(tasks, "_set_triton_ptxas_path", None):
        choose()
