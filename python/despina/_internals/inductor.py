"""What Despina reads of Inductor's own objects."""

from typing import Any


def launches_through_run(fn: Any) -> bool:
    """Whether this is a kernel of Inductor's, which will not take its cubin as AOTInductor and `cpp_wrapper` do.

    In a generated module the kernel's name stands for Inductor's autotuner, in a worker process too.
    """
    settings = getattr(fn._definition.__globals__.get(fn.__name__), "inductor_meta", None)
    return isinstance(settings, dict) and settings.get("store_cubin") is False
